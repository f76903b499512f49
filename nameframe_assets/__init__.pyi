from .component import NameFrameComponent as NameFrameComponent
from .graph import build_definitions as build_definitions
