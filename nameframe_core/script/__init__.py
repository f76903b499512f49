"""Drive a world from Python, for what a scenario cannot express. Start from `World`."""

from nameframe_core.script.actors import Actor, Obstacle
from nameframe_core.script.arguments import SpawnPoint
from nameframe_core.script.cameras import Camera, Recording, Shot
from nameframe_core.script.dumps import DumpFrame, DumpFrames
from nameframe_core.script.labelled import Label
from nameframe_core.script.world import Junction, World

__all__ = [
    "Actor",
    "Camera",
    "DumpFrame",
    "DumpFrames",
    "Junction",
    "Label",
    "Obstacle",
    "Recording",
    "Shot",
    "SpawnPoint",
    "World",
]
