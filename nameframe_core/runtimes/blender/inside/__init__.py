"""What runs in Blender's own Python. It has bpy and numpy, and nothing else of NameFrame.

NameFrame imports only `protocol`. The two share a folder: a line on stdin says that the request is
there, and DONE on stdout that the EXR files are.
"""
