"""The `level` scene: whatever a running engine has open. Its runtime supplies the geometry."""

from collections.abc import Mapping

from nameframe_core.dump.records import ObjectClass
from nameframe_core.world.models.model import Model
from nameframe_core.world.plan import Plan
from nameframe_core.world.scenes.static import SKY, StaticScene

SCENE = "level"
ENGINE_MODEL = "unreal:"  # followed by the name of a class
CUBE = "builtin:box"
GROUND = "ground"  # the class of the objects that scattered actors stand on
SCENERY = ObjectClass(name="scenery", kind="stuff", color=(110, 110, 110))
CLASSES = (SCENERY, SKY)


def build(plan: Plan, models: Mapping[str, Model], episode: int) -> StaticScene:
    return StaticScene((), (0.25, 0.25, 0.25))
