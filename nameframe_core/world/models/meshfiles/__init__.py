"""PLY, OBJ and STL files, as programs really write them.

They are parsed here, because a mesh that is misread gives wrong labels with no error, and each
library fails on files in test_meshfiles.py or test_meshfile_dialects.py:

- trimesh 5.2 refuses a PLY that mixes triangles and quads, as Blender's do, and takes an OBJ's
  negative indices from the end of the file, which gives other triangles. It takes an STL's
  count of faces on trust.
- tinyobjloader 2.0.0rc13 reads a word that is no number as 0, and loses a first vertex that
  follows a byte order mark.
- trimesh, pyminiply 0.2 and assimp-py 1.1 all give a mesh for a PLY that is cut short.
- meshio 5.3 refuses a PLY that has edges, and an OBJ with a comment after a face.

plyfile is under the GPL, which would bind whoever ships NameFrame.
"""
