"""Blender's Cycles as a runtime, in a process of its own."""
