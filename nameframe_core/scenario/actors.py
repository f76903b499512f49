"""Compile a scenario's `actors`: load their models, and resolve clips, bones and classes."""

from dataclasses import dataclass
from typing import Any, Literal, cast

import numpy as np

from nameframe_core.base.documents import FieldPath
from nameframe_core.base.errors import InputError, suggest
from nameframe_core.dump.colors import class_color
from nameframe_core.dump.records import Keypoints, ObjectClass, Symmetry
from nameframe_core.scenario import parts
from nameframe_core.scenario.catalogues import find_models, is_catalogue
from nameframe_core.scenario.files import CAD, GLTF, conversion_advice, locate, path_of, read_model
from nameframe_core.scenario.optics import has_open_shutter
from nameframe_core.scenario.reading import CompileContext
from nameframe_core.scenario.schema import Actors
from nameframe_core.world.draws import Drawn, is_constant, outcomes
from nameframe_core.world.environment.random_images import takes_color
from nameframe_core.world.models.catalog.cycles import RIDER
from nameframe_core.world.models.catalog.figures import KEYPOINTS
from nameframe_core.world.models.catalog.kinds import (
    KINDS,
    PERSON,
    default_appearance,
    instance_classes,
    kind_of,
)
from nameframe_core.world.models.model import Clip, Model
from nameframe_core.world.models.props import PROP
from nameframe_core.world.models.resurfacing import OWN
from nameframe_core.world.models.shapes import BIN, CLUTTER, SHAPES
from nameframe_core.world.placement.poses import ANY, STABLE, UPRIGHT
from nameframe_core.world.placement.specs import ANY_COLOR
from nameframe_core.world.plan import CONVEYOR, ActorPlan
from nameframe_core.world.scenes.level import ENGINE_MODEL
from nameframe_core.world.scenes.registry import AUTOPILOT_REGION, SCENES, Scene
from nameframe_core.world.scenes.track import expert

BUILT_IN = (*SHAPES, CLUTTER, PROP, *(f"builtin:{kind}" for kind in KINDS))
CONVEYOR_CLASS = ObjectClass(name=CONVEYOR, kind="stuff", color=(70, 70, 70))
_OF_ONE_MODEL = ("animation", "keypoints", "instances", "symmetries", "variant")
_ANY_YAW = {"uniform": [0.0, 360.0]}
_BIN_M = [0.6, 0.4, 0.22]
PLAUSIBLE_M = (0.005, 30)
_OTHERS = {"thing": "labelled actors have", "stuff": "unlabelled actors have"}


@dataclass(frozen=True)
class _Member:
    """A group's fields, with one file of its catalogue as its model."""

    group: Actors
    class_name: str
    model: str

    def __getattr__(self, name: str) -> Any:
        return getattr(self.group, name)


class ActorCompiler:
    def __init__(self, reading: CompileContext, scene: Scene) -> None:
        self._reading, self._scene = reading, scene
        self._number = 0
        self.models: dict[str, Model] = {}  # by the name that the scenario uses
        self.names = [expert.NAME] if scene is SCENES["track"] else []
        self.classes = {known.name: known for known in scene.classes}
        self._used: set[str] = set()  # the classes that actors have

    def plan_classes(self) -> dict[str, Any]:
        """The plan's fields. A further class of the scene's gives way to the scenario's own.

        No id changes by them: stuff that becomes a thing hands its place to further stuff.
        """
        hashed, used = (
            tuple(self.classes.values()),
            {_plain(n): self.classes[n] for n in self._used},
        )

        def is_free(new: ObjectClass) -> bool:
            own = used.get(new.name, new)
            keeps_points = own.keypoints in (None, new.keypoints) or not new.keypoints
            return (own.name, own.kind) == (new.name, new.kind) and keeps_points

        further = {new.name: new for new in self._scene.further_classes if is_free(new)}
        stuff = (
            n for n, new in list(further.items()) if new.kind == "stuff" and n not in self.classes
        )
        own, classes = {known.name for known in self._scene.classes}, []
        for known in hashed:
            new = known
            if known.name in further:
                new = further.pop(next(stuff, known.name) if known.name in own else known.name)
            classes.append(new.model_copy(update={"keypoints": new.keypoints or known.keypoints}))
        return {"classes": (*classes, *further.values()), "hashed_classes": hashed}

    def _error(self, field: str, problem: str) -> InputError:
        return self._reading.error(("actors", self._number, field), problem)

    def _warn(self, field: str, problem: str) -> None:
        self._reading.warn(("actors", self._number, field), problem)

    def compile(self, number: int, actors: Actors) -> ActorPlan:
        self._number = number
        if files := self._catalogue(actors):
            plans = [self._compile(cast(Actors, _Member(actors, *file))) for file in files]
            self._refuse_twins(plans, files)
            catalogue = tuple((plan.class_name, plan.model) for plan in plans)
            plan = plans[0].model_copy(update={"catalogue": catalogue})
        elif actors.class_name is None:
            raise self._error("class", "is required.")
        else:
            plan = self._compile(actors)
        self._add_name(plan)
        return plan

    def _catalogue(self, actors: Actors) -> list[tuple[str, str]]:
        """The class and the name of each file, if the group draws from several."""
        home, is_list = self._reading.file.path.parent, isinstance(actors.model, list)
        paths = [path_of(self._reading, n) for n in (actors.model if is_list else [actors.model])]
        if not (is_list or is_catalogue(paths[0])):
            return []
        for field in _OF_ONE_MODEL:
            if self._reading.sets("actors", self._number, field):
                raise self._error(field, "is for one model, and `model` names several.")
        try:
            found = find_models(paths)
        except InputError as error:
            raise self._error("model", f"cannot be used. {error}") from None
        return [
            (
                actors.class_name or name,
                (f.relative_to(home) if f.is_relative_to(home) else f).as_posix(),
            )
            for name, f in found.items()
        ]

    def _refuse_twins(self, plans: list[ActorPlan], files: list[tuple[str, str]]) -> None:
        first: dict[str, tuple[str, str]] = {}
        for plan, (name, file) in zip(plans, files, strict=True):
            if plan.labelled and (other := first.setdefault(plan.model, (name, file)))[0] != name:
                problem = f"has one model as two classes: {other[1]} and {file}. Remove one."
                raise self._error("model", problem)

    def _compile(self, actors: Actors) -> ActorPlan:
        assert actors.class_name
        model, number = self._model(actors), self._number
        size = actors.size
        if model:
            model = self._measured(model, actors)
        kind, region, autopilot = kind_of(actors.model.lower()), None, actors.autopilot
        looks = default_appearance(kind) if kind else {}
        walks = PERSON in (kind, actors.class_name)
        if autopilot and not (self._scene.people if walks else self._scene.vehicles):
            needs = "pavements, which only `street` has" if walks else "lanes: `street` or `track`"
            raise self._error("autopilot", f"needs a scene with {needs}.")
        animation = self._clip(model, actors.animation) if model else None
        is_rigid = not (kind or autopilot) and animation is None
        drop = parts.compile_drop(self._reading, number, actors) if is_rigid else None
        timed = parts.has_time(self._reading) or self._scene is SCENES["track"]
        timed |= not actors.path and has_open_shutter(self._reading)
        moves = timed and not (drop or autopilot)
        motion = parts.compile_motion(self._reading, number, actors) if moves else {}
        position = (
            None if drop else motion["path"][0].position if "path" in motion else actors.position
        )
        if actors.model.lower() == BIN and not size:
            size = _BIN_M if actors.height is None else [*_BIN_M[:2], actors.height]
        if position is None and not (drop and (drop.target or drop.conveyor)):
            (x0, y0), (x1, y1) = actors.region or (
                AUTOPILOT_REGION if autopilot else self._scene.region
            )
            region = (min(x0, x1), min(y0, y1)), (max(x0, x1), max(y0, y1))
        bones = (
            self._bones(model, actors.keypoints)
            if model and actors.labelled and actors.keypoints
            else None
        )
        keypoints = self._keypoints(model, bones, actors) if bones else None
        part_classes: tuple[str, ...] = ()
        symmetries: tuple[Symmetry, ...] = ()
        if actors.labelled and is_rigid:
            part_classes = (
                parts.compile_parts(self._reading, number, actors, model)
                if model and not bones
                else ()
            )
            if not part_classes and (model or actors.model.lower() in SHAPES):
                symmetries = parts.compile_symmetries(self._reading, number, actors, model)
        part_classes = part_classes or instance_classes(kind, actors.class_name)
        if actors.labelled:
            rider = self.classes.get(RIDER) if instance_classes(kind, "") else None
            if rider and rider.kind == "stuff":
                raise self._error(
                    "model", f'brings a "{RIDER}", which unlabelled actors have. Rename those.'
                )
            for name in part_classes or [actors.class_name]:
                is_figure = kind == PERSON or (kind and name == RIDER)
                self._add_class(name, KEYPOINTS if is_figure else keypoints)
        else:
            self._add_stuff(actors.class_name)
            part_classes = (actors.class_name,) * len(part_classes)
        surface = None if model or kind else actors.surface
        if OWN in outcomes(surface):
            raise self._error("surface", f"can be `{OWN}`, which only a model file has.")
        is_whole = model and animation is None and not part_classes
        if is_whole and self._reading.sets("actors", number, "surface"):
            surface = None if actors.surface == OWN else actors.surface
        painted = takes_color(surface)
        finish = None if kind or actors.finish == OWN else actors.finish
        usual_color = None if model or finish else looks.get("color", ANY_COLOR)
        pose = UPRIGHT if autopilot or animation is not None else actors.pose
        if drop and not self._reading.sets("actors", number, "pose"):
            pose = STABLE if drop.conveyor else ANY
        yaw_deg = 0.0 if autopilot else actors.yaw_deg
        takes_turns = autopilot and not walks and self._scene is SCENES["street"]
        plan = ActorPlan(
            class_name=actors.class_name,
            model=model.content_hash if model else actors.model.lower(),
            count=actors.count,
            position=position,
            region=region,
            yaw_deg=(_ANY_YAW if region or drop else 0.0) if yaw_deg is None else yaw_deg,
            size=size,
            height=None if size else actors.height or looks.get("height"),
            color=(actors.color or usual_color) if painted else None,
            surface=surface,
            allow_overlap=not (autopilot or drop) and actors.allow_overlap,
            animation=animation,
            animation_time_s=None if animation is None else actors.animation_time_s,
            keypoints=bones,
            look=looks.get("look"),
            name=actors.name,
            autopilot=autopilot,
            route=actors.route if takes_turns else (),
            pose=None if pose == UPRIGHT else pose,
            roughness=None if kind else actors.roughness,
            metallic=None if kind else actors.metallic,
            finish=finish,
            absent=actors.absent,
            labelled=actors.labelled,
            drop=drop,
            parts=part_classes,
            symmetries=symmetries,
            **motion,
        )
        self._advise(plan, model)
        return plan

    def add_scenery(self, own: ObjectClass, field: FieldPath) -> None:
        if self.classes.setdefault(own.name, own).kind != "stuff":
            raise self._reading.error(field, "shares its name with a class. Rename that.")

    def _add_name(self, plan: ActorPlan) -> None:
        if plan.name in self.names:
            raise self._error("name", f'is "{plan.name}", which is taken. Choose another.')
        if plan.name and plan.is_fed:
            raise self._error("name", "names one actor, and the conveyor keeps bringing more.")
        if plan.name and (plan.count != 1 or plan.absent):
            raise self._error("name", "names one actor, so `count` must be 1, with no `absent`.")
        self.names += [plan.name] if plan.name else []

    def _model(self, actors: Actors) -> Model | None:
        """The model in the named file, or None for a built-in one or an engine's."""
        name = actors.model
        if name.lower() in BUILT_IN or name.lower().startswith(ENGINE_MODEL):
            return None
        if name.lower().startswith("builtin:") or f"builtin:{name.lower()}" in BUILT_IN:
            shape = "builtin:" + name.split(":")[-1].strip()
            raise self._error(
                "model", f'names "{name}", which is no built-in model. {suggest(shape, BUILT_IN)}'
            )
        return self.read(name, ("actors", self._number, "model"), self._variant(actors))

    def read(self, name: str, field: FieldPath, variant: str | None = None) -> Model:
        """The model in the file that a field names."""
        path = locate(self._reading, name, field)
        if advice := conversion_advice(path):
            raise self._reading.error(field, f"names {path}. {advice}")
        key = _model_key(name, variant)
        if key not in self.models:
            model = self.models[key] = read_model(path, variant)
            lights = ("lights",) if model.lamps and field[0] != "scene" else ()
            if left_out := model.not_drawn + lights:
                problem = f"names {name}, of which these are not drawn: {'; '.join(left_out)}."
                self._reading.warn(field, problem)
        model = self.models[key]
        if field[-1] == PERSON and (clip := model.walk_clip) is not None:
            self._check_playable(model.clips[clip], field)
        return model

    def _check_playable(self, clip: Clip, field: FieldPath) -> None:
        if clip.unplayable:
            raise self._reading.error(
                field,
                f'needs the clip "{clip.name}", which {clip.unplayable}. That would change the '
                "masks, and is not supported. Use another clip, or export it without that.",
            )

    def _measured(self, model: Model, actors: Actors) -> Model:
        is_cad = actors.model.lower().endswith(CAD)
        units = "m" if actors.size or actors.height or is_cad else actors.units
        measured = model.measured(units, actors.up)
        if measured is model:
            return model
        how = f"{units}, {actors.up} up" if actors.up else units
        name = _model_key(actors.model, self._variant(actors))
        return self.models.setdefault(f"{name} ({how})", measured)

    @staticmethod
    def _variant(actors: Actors) -> str | None:
        return actors.variant if actors.model.lower().endswith(GLTF) else None

    def _find(self, field: str, noun: str, name: str, known: dict[str, int]) -> int:
        alike = [number for key, number in known.items() if key.lower() == name.lower()]
        if name in known or len(alike) == 1:
            return known[name] if name in known else alike[0]
        hint = suggest(name, known) if known else "It has none."
        raise self._error(field, f'names "{name}", which is no {noun} of the model. {hint}')

    def _clip(self, model: Model, animation: Drawn) -> Drawn:
        if isinstance(animation, dict):
            [(how, options)] = animation.items()
            return {how: [self._clip(model, option) for option in options]}
        clips = {clip.name: number for number, clip in enumerate(model.clips)}
        if animation is None:
            return None
        number = self._find("animation", "clip", animation, clips)
        self._check_playable(model.clips[number], ("actors", self._number, "animation"))
        return number

    def _bones(self, model: Model, keypoints: dict[str, str]) -> dict[str, int]:
        nodes = {node.name: index for index, node in model.nodes.items()}
        return {k: self._find("keypoints", "bone", bone, nodes) for k, bone in keypoints.items()}

    def _keypoints(self, model: Model | None, bones: dict[str, int], actors: Actors) -> Keypoints:
        assert model
        place = {name: number for number, name in enumerate(bones)}
        for name in (name for limb in actors.skeleton or () for name in limb):
            if name not in place:
                problem = f'names "{name}", which is no keypoint. {suggest(name, place)}'
                raise self._error("skeleton", problem)
        skeleton = [(place[a], place[b]) for a, b in actors.skeleton or ()]
        return Keypoints.named(list(place), skeleton or _limbs(model, list(bones.values())))

    def _class(self, name: str, kind: Literal["thing", "stuff"]) -> ObjectClass:
        for other in self.classes:
            if other != name and other.lower() == name.lower():
                raise self._error("class", f'is "{name}", but "{other}" exists. Spell them alike.')
        color = class_color(len(self.classes) - len(self._scene.classes))
        known = self.classes.get(name, ObjectClass(name=name, kind=kind, color=color))
        if name not in self._used:  # a further class takes the place of a hashed one
            known = next(
                (
                    c
                    for c in self._scene.further_classes
                    if (c.name, c.kind) == (name, kind) and known.kind != kind
                ),
                known,
            )
        self._used.add(name)
        if known.kind != kind:
            user = "the scene uses" if known in self._scene.classes else _OTHERS[known.kind]
            raise self._error("class", f'is "{name}", which {user}. Choose another name.')
        return known

    def _add_stuff(self, name: str) -> None:
        self.classes[name] = self._class(name, "stuff")

    def _add_class(self, name: str, keypoints: Keypoints | None) -> None:
        known = self._class(name, "thing")
        if keypoints and known.keypoints and keypoints.names != known.keypoints.names:
            problem = f"differ from the earlier ones of {name}. List the same names, in one order."
            raise self._error("keypoints", problem)
        self.classes[name] = known.model_copy(update={"keypoints": known.keypoints or keypoints})

    @property
    def _is_hilly(self) -> bool:
        is_street = self._scene is SCENES["street"]
        return is_street and max(outcomes(self._reading.scenario.town.slope)) > 0

    def _advise(self, plan: ActorPlan, model: Model | None) -> None:
        extent = np.ptp(model.rest.mesh.bounds, axis=0) if model else np.ones(3)
        if plan.height is not None and model and model.is_flat:
            raise self._error("height", "cannot scale a model that is flat. Give `size`.")
        unscaled = plan.size is None and plan.height is None
        if unscaled and not PLAUSIBLE_M[0] <= extent.max() <= PLAUSIBLE_M[1]:
            length = f"is {extent.max():.3g} m long as it stands."
            self._warn("model", f"{length} Give its `units`, such as mm, or a `height`.")
        if plan.color and is_constant(plan.color) and max(plan.color) == 1:
            self._warn("color", "is almost black: channels run from 0 to 255, not to 1.")
        if plan.position and not plan.autopilot and self._is_hilly:
            self._warn(
                "position",
                "does not follow `town.slope`, so it may float or sink. Give a `region`.",
            )
        stacked = plan.position is not None and is_constant(plan.position)
        if stacked and max(outcomes(plan.count)) > 1 and not plan.allow_overlap:
            self._warn("count", "puts several actors in one place, so all but one will be refused.")


def _plain(name: str) -> str:
    return name.lower().replace("_", " ")


def _model_key(name: str, variant: str | None) -> str:
    return f"{name} [{variant}]" if variant else name


def _limbs(model: Model, bones: list[int]) -> list[tuple[int, int]]:
    """Join each keypoint to the nearest one above it in the tree of bones."""
    limbs = []
    for number, bone in enumerate(bones):
        parent = model.nodes[bone].parent
        while parent is not None and parent not in bones:
            parent = model.nodes[parent].parent
        if parent is not None:
            limbs.append((bones.index(parent), number))
    return limbs
