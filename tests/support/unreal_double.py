"""A stand-in for an Unreal project with the UnrealCV plug-in, on a loopback port of its own.

It follows the plug-in's source: Server/ for the framing and the command patterns, Commands/ for
the replies, and Sensor/ and AnnotationComponent.cpp for the images. It shares no conversion with
the runtime, as it makes none: the tracer is given Unreal's own centimetres and left-handed axes.

The mask and the depth draw annotation components alone: each is its mesh, once, with an opaque
material. The lit and the normal images draw the level itself.
"""

import io
import re
import socket
import struct
import threading
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import product
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation

from nameframe_core.dump.camera_models import Pinhole
from nameframe_core.dump.records import Actor
from nameframe_core.runtimes.unreal.settings import UnrealSettings
from nameframe_core.world.environment.light import daylight
from nameframe_core.world.models.shapes import shape_mesh
from nameframe_core.world.snapshot import Body, Snapshot, View

MAGIC = 0x9E2B83C1
CUBE = (((-50, -50, -50), (50, 50, 50)),)  # /Engine/BasicShapes/Cube, with its pivot in the middle
_PATTERNS = {"str": "([^ ]*)", "uint": r"(\d*)", "float": r"([-+]?\d*[.]?\d+)"}


@dataclass
class Thing:
    """An AActor. Its mesh is boxes, each a lowest and a highest corner."""

    boxes: tuple = CUBE
    location: tuple = (0, 0, 0)
    rotation: tuple = (0, 0, 0)  # pitch, yaw, roll
    scale: tuple = (1, 1, 1)
    label: str | None = None
    movable: bool = False
    is_static_mesh_actor: bool = True  # only such an actor has the function SetMobility
    has_mesh: bool = True  # a landscape is drawn, but takes no annotation
    drawn: bool = True  # a trigger has bounds, and nothing else
    cut_out: tuple | None = None  # the boxes that a masked material leaves of the mesh
    instances: tuple = ()  # of foliage: where its mesh is drawn, from its location
    hidden: bool = False
    children: tuple = ()  # the classes of the child actors that it spawns with
    color: tuple | None = None
    lens: dict | None = field(default=None, repr=False)  # of a camera

    @property
    def axes(self):
        """Forward, right and up as columns, by way of FRotator::Quaternion."""
        half = np.radians(self.rotation) / 2
        (sp, sy, sr), (cp, cy, cr) = np.sin(half), np.cos(half)
        x, y = cr * sp * sy - sr * cp * cy, -cr * sp * cy - sr * cp * sy
        z, w = cr * cp * sy - sr * sp * cy, cr * cp * cy + sr * sp * sy
        return Rotation.from_quat([x, y, z, w]).as_matrix()

    def seen(self):
        boxes = np.array(self.cut_out or self.boxes, float)
        return replace(self, boxes=[b + at for at in self.instances or [0] for b in boxes])

    def bounds(self):
        if not self.boxes:
            return np.zeros(6)
        points = np.reshape(self.seen().boxes if self.instances else self.boxes, (-1, 3))
        corners = np.array(list(product(*zip(points.min(0), points.max(0), strict=True))))
        placed = (corners * self.scale) @ self.axes.T + self.location
        return np.r_[placed.min(0), placed.max(0)]


def _camera(**fields):
    return Thing(boxes=(), movable=True, lens={"size": (640, 480), "fov": 90.0}, **fields)


def _blueprint(boxes, **fields):
    return lambda: Thing(boxes, **{"movable": True, "is_static_mesh_actor": False} | fields)


CLASSES = {
    "Actor": lambda: Thing(boxes=()),
    "CubeActor": Thing,
    "FusionCameraActor": _camera,
    # 2 x 1 x 1.5 m once scaled, with its pivot off centre, and a post at its front right corner.
    "BP_Cart_C": _blueprint(
        (((-20, -10, 5), (80, 40, 30)), ((60, 25, 30), (80, 40, 80))), scale=(2, 2, 2)
    ),
    "BP_Statue_C": _blueprint(CUBE, movable=False),
    "BP_Trigger_C": _blueprint(CUBE, has_mesh=False, drawn=False),
    "BP_Truck_C": _blueprint(CUBE, children=("BP_Trigger_C", "BP_Statue_C")),
    "BP_Trellis_C": _blueprint(
        (((-5, -150, 0), (5, 150, 300)),),
        cut_out=tuple(((-5, y, 0), (5, y + 60, 300)) for y in (-150, 90)),
    ),
    "BP_Logic_C": _blueprint(()),
}


def empty_level():
    """What even a new level holds."""
    return {
        "WorldSettings": Thing(boxes=()),
        "GameModeBase_0": Thing(boxes=()),
        "DefaultPawn_0": _camera(location=(-300, 0, 160)),
        "BP_Sky_Sphere_C_1": Thing(scale=(32_768,) * 3),
    }


@cache
def _tracer(lit):
    from nameframe_core.runtimes.builtin.tracer import Tracer

    return Tracer({"depth", "rgb"} if lit else {"depth"}, 4, 1)


def _render(things, camera, colors, lit=False):
    bodies, shrink = [], 0.01 if lit else 1  # the tracer's haze is reckoned in metres
    for thing, color in zip(things, colors, strict=True):
        for low, high in np.array(thing.boxes, float):
            to_world, base = np.eye(4), np.r_[(low + high)[:2] / 2, low[2]]
            to_world[:3, :3] = thing.axes * thing.scale * (high - low)
            to_world[:3, 3] = thing.axes @ (base * thing.scale) + thing.location
            to_world[:3] *= shrink
            actor = Actor(id=len(bodies), class_name="any", color=color)
            mesh = shape_mesh("builtin:box", "plain")
            bodies.append(Body(actor, False, mesh, to_world, (0.5, 0.4, 0.3)))
    (width, height), fov = camera.lens["size"], camera.lens["fov"]
    if not bodies:
        black = np.zeros((height, width, 3), np.uint8)
        return black, np.full((height, width), np.inf), black
    focal = width / 2 / np.tan(np.radians(fov / 2))
    K = np.array([[focal, 0, width / 2], [0, focal, height / 2], [0, 0, 1]])
    forward, right, up = camera.axes.T
    to_camera = np.eye(4)
    to_camera[:3, :3] = right, -up, forward
    to_camera[:3, 3] = -to_camera[:3, :3] @ camera.location * shrink
    light = daylight("day", 40, 50, 0.3, (0.3, 0.3, 0.3), 0)
    view = View(width, height, Pinhole(K), to_camera)
    pixels = _tracer(lit).render(Snapshot(0, 0, None, view, light, tuple(bodies), {}, ()))
    return pixels.identity, pixels.depth, pixels.rgb


def _normals(things, camera):
    """Of the world, from -1 to 1 as 0 to 255. The sky has none."""
    boxes = [replace(thing, boxes=[box]) for thing in things for box in thing.boxes]
    numbers, depth, _ = _render(
        boxes, camera, [(*divmod(n + 1, 256), 0) for n in range(len(boxes))]
    )
    numbers = numbers[..., 0].astype(int) * 256 + numbers[..., 1] - 1
    (width, height), normals = camera.lens["size"], np.zeros((*depth.shape, 3))
    focal = width / 2 / np.tan(np.radians(camera.lens["fov"] / 2))
    for number in np.unique(numbers[numbers >= 0]):
        box, (y, x) = boxes[number], np.nonzero(numbers == number)
        rays = np.c_[np.full(len(x), focal), x + 0.5 - width / 2, height / 2 - y - 0.5] / focal
        points = camera.location + rays @ camera.axes.T * depth[y, x, None] - box.location
        gaps = abs((points @ box.axes)[:, None] - np.multiply(box.boxes[0], box.scale))
        side, axis = np.divmod(gaps.reshape(-1, 6).argmin(axis=1), 3)
        normals[y, x] = box.axes.T[axis] * (2 * side - 1)[:, None]
    return np.rint(127.5 * (normals + 1)).astype(np.uint8)


def _png(rgb, alpha):
    file = io.BytesIO()
    Image.fromarray(np.dstack([rgb, np.full(rgb.shape[:2], alpha, np.uint8)])).save(file, "PNG")
    return file.getvalue()


class Refused(Exception):
    pass


class Project:
    """The game and the plug-in's commands."""

    def __init__(self, level=None, *, name="Demo", editor=True, console=True, normals=True):
        self.things = empty_level() | (level or {})
        for number, thing in enumerate(self.things.values()):  # as AnnotateWorld does
            if thing.boxes and thing.has_mesh:
                thing.color = (255, 127, number % 256)
        self.name, self._console = name, console
        self.paused, self.pausable = False, True
        self.running_images = 0  # taken while the game was not paused
        self.alter_mask = self.alter_depth = self.alter_normal = lambda image: image
        self._destroyed = set()
        xyz = "[float] [float] [float]"
        self._commands = {
            "vget /objects": lambda: "".join(f"{name} " for name in self.things),
            "vset /objects/spawn [str] [str]": self._spawn,
            "vget /object/[str]/bounds": lambda n: _numbers(self._find(n).bounds(), 2),
            "vget /object/[str]/color": self._color,
            "vset /object/[str]/color [uint] [uint] [uint]": self._set_color,
            "vset /object/[str]/destroy": self._destroy,
            "vset /object/[str]/hide": lambda n: setattr(self._find(n), "hidden", True),
            "vset /object/[str]/show": lambda n: setattr(self._find(n), "hidden", False),
            "vbp [str] [str] [str]": self._call,
            "vget /level/name": lambda: self.name,
            "vget /action/game/is_paused": lambda: str(self.paused).lower(),
            "vset /action/game/pause": lambda: setattr(self, "paused", self.pausable),
            "vset /action/game/resume": lambda: setattr(self, "paused", False),
            "vget /cameras": lambda: "FusionCamSensor " * len(self._cameras()),
            "vget /camera/[uint]/fov": lambda n: f"{self._sensor(n).lens['fov']:f}",
            "vset /camera/[uint]/fov [float]": lambda n, v: self._set_lens(n, fov=float(v)),
            "vset /camera/[uint]/size [uint] [uint]": (
                lambda n, w, h: self._set_lens(n, size=(int(w), int(h)))
            ),
            "vget /camera/[uint]/lit [str]": self._lit,
            "vget /camera/[uint]/object_mask [str]": self._mask,
            "vget /camera/[uint]/depth [str]": self._depth,
        }
        if normals:
            self._commands["vget /camera/[uint]/normal [str]"] = self._normal
        if editor:
            self._commands["vget /object/[str]/label"] = lambda n: self._find(n).label or n
        for path, find, keys in (
            ("/object/[str]", self._find, ("location", "rotation", "scale")),
            ("/camera/[uint]", self._sensor, ("location", "rotation")),
        ):
            for key in keys:
                self._commands[f"vget {path}/{key}"] = partial(_tell, find, key)
                self._commands[f"vset {path}/{key} {xyz}"] = partial(_move, find, key)

    def answer(self, command):
        for template, handler in reversed(self._commands.items()):
            if match := _pattern(template).match(command):
                try:
                    reply = handler(*match.groups()) or "ok"
                except Refused as refusal:
                    reply = f"error {refusal}"
                return reply if isinstance(reply, bytes) else reply.encode()
        return f"error No handler found for URI '{command}'".encode()

    def _find(self, name):
        if name not in self.things:
            raise Refused("Cannot find object")
        return self.things[name]

    def _spawn(self, class_name, name):
        if name in self.things:
            raise Refused(f"Failed to spawn {name}, object exists.")
        if class_name not in CLASSES:
            raise Refused(f"Can not find a class with name '{class_name}'")
        assert name not in self._destroyed, "Unreal crashes: the old actor is not yet collected"
        self.things[name] = CLASSES[class_name]()
        for child in self.things[name].children:
            self.things[f"Part_GEN_VARIABLE_{child}_CAT_0"] = CLASSES[child]()
        return name

    def _destroy(self, name):
        for child in self._find(name).children:
            del self.things[f"Part_GEN_VARIABLE_{child}_CAT_0"]
        self._destroyed.add(name)
        del self.things[name]

    def _call(self, name, function, argument):
        if not self._console:  # the handler writes to the viewport's, which Shipping leaves out
            raise Refused("No console is available")
        if function != "SetMobility" or not self._find(name).is_static_mesh_actor:
            raise Refused("Argument Invalid")
        self._find(name).movable = argument == "Movable"
        return "{}"

    def _color(self, name):
        return "(R={},G={},B={},A=255)".format(*self._find(name).color or (205, 205, 205))

    def _set_color(self, name, *channels):
        thing = self._find(name)
        if thing.boxes and thing.has_mesh:
            thing.color = tuple(int(channel) % 256 for channel in channels)

    def _cameras(self):
        """The pawn's is first. The rest come from a hash table, so the newest need not be last."""
        pawn, *others = (thing for thing in self.things.values() if thing.lens)
        return [pawn, *reversed(others)]

    def _sensor(self, number):
        if int(number) >= len(self._cameras()):
            raise Refused("Invalid sensor id")
        return self._cameras()[int(number)]

    def _set_lens(self, number, **values):
        self._sensor(number).lens.update(values)

    def _image(self, number, kind, expected, things, lit=False):
        if kind != expected:
            raise Refused(f"Invalid filename type, filename {kind}")
        self.running_images += not self.paused
        colors = [thing.color or (0, 0, 0) for thing in things]
        return _render(things, self._sensor(number), colors, lit)

    def _seen(self):
        # A sky dome gives light, and would only shade the tracer's sun.
        drawn = (t for t in self.things.values() if t.drawn and not t.hidden)
        return [thing.seen() for thing in drawn if min(thing.scale) < 10_000]

    def _annotated(self):
        return [thing for thing in self.things.values() if thing.color and not thing.hidden]

    def _lit(self, number, kind):
        return _png(self._image(number, kind, "png", self._seen(), lit=True)[2], alpha=0)

    def _normal(self, number, kind):
        self._image(number, kind, "png", [])
        return _png(self.alter_normal(_normals(self._seen(), self._sensor(number))), alpha=255)

    def _mask(self, number, kind):
        mask = self._image(number, kind, "png", self._annotated())[0]
        return _png(self.alter_mask(mask), alpha=255)

    def _depth(self, number, kind):
        things = self._annotated()
        depth = self.alter_depth(self._image(number, kind, "npy", things)[1])
        file = io.BytesIO()
        np.save(file, np.minimum(depth, 65504).astype(np.float16).astype(np.float32))
        return file.getvalue()


@cache
def _pattern(template):
    return re.compile(re.sub(r"\[(\w+)\]", lambda m: _PATTERNS[m[1]], template) + "[ ]*$")


def _numbers(values, decimals):
    return " ".join(f"{value:.{decimals}f}" for value in values)


def _tell(find, key, name):
    return _numbers(getattr(find(name), key), 3)


def _move(find, key, name, *values):
    thing = find(name)
    if thing.movable or key == "scale":  # a static actor stays, and the reply is still `ok`
        setattr(thing, key, tuple(np.array(values, np.float32).tolist()))


def frame(payload):
    return struct.pack("<II", MAGIC, len(payload)) + payload


class UnrealDouble:
    """Serves a Project to one client at a time.

    With `linux`, it leaves TCP for a Unix socket after the first client, as the plug-in does there.
    """

    def __init__(self, project=None, *, linux=False):
        self.project = project or Project()
        self.commands = []
        self._linux, self._faults, self._held = linux, [], []
        self._listeners = [socket.create_server(("127.0.0.1", 0))]
        self.port = self._listeners[0].getsockname()[1]
        self._unix_path = Path(f"/tmp/unrealcv_{self.port}.socket")
        self._client, self._stopped, self._crash = None, threading.Event(), None
        self._thread = threading.Thread(target=self._serve, daemon=True)
        # The first image can take a minute, while numba compiles the tracer.
        self.settings = UnrealSettings(port=self.port, timeout_s=600)
        self.flags = ["--port", self.port, "--timeout-s", 600]

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *error):
        self._stopped.set()
        for opened in (*self._listeners, self._client):
            with suppress(OSError, AttributeError):
                opened.shutdown(socket.SHUT_RDWR)
        self._thread.join()
        for listener in self._listeners:
            listener.close()
        if len(self._listeners) > 1:
            self._unix_path.unlink()
        if self._crash:
            raise self._crash

    def fail(self, fault, at, after=0):
        """Misbehave once, at a command that contains `at`, when `after` such have gone well.

        error: refuse it. garbage: answer with other bytes. drop: hang up halfway through the reply.
        late: do it, but hold all replies back until the client gives up and asks for the objects.
        hang: never answer this client again. A function is called, before the command is run.
        """
        self._faults.append([fault, at, after])

    def _fault_for(self, command):
        for entry in self._faults:
            if entry[1] in command:
                entry[2] -= 1
                if entry[2] == -1:
                    return entry[0]
        return None

    def _serve(self):
        while not self._stopped.is_set():
            try:
                self._client, _ = self._listeners[-1].accept()
            except OSError:
                return
            try:
                with self._client, suppress(OSError):
                    self._talk(self._client)
            except Exception as crash:
                self._crash = crash
            if self._linux and len(self._listeners) == 1 and not self._stopped.is_set():
                self._listeners.append(
                    socket.create_server(str(self._unix_path), family=socket.AF_UNIX)
                )

    def _talk(self, client):
        if client.family == socket.AF_INET:
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # Replies go to whoever is connected when they are ready.
        client.sendall(b"".join([frame(b"connected to Sample"), *self._held]))
        self._held, stalled = [], None
        with client.makefile("rb") as stream:
            while len(header := stream.read(8)) == 8:
                magic, length = struct.unpack("<II", header)
                assert magic == MAGIC
                number, command = re.match(r"(\d{1,8}):(.*)", stream.read(length).decode()).groups()
                self.commands.append(command)
                fault = self._fault_for(command)
                if callable(fault):
                    fault()
                body = {"error": b"error Captured data is empty", "garbage": b"\x89PN?"}.get(fault)
                self._held.append(
                    frame(f"{number}:".encode() + (body or self.project.answer(command)))
                )
                if fault in ("late", "hang"):
                    stalled = fault
                elif stalled == "late" and command == "vget /objects":
                    stalled = None
                if not stalled:
                    replies, self._held = b"".join(self._held), []
                    if fault == "drop":
                        client.sendall(replies[: len(replies) // 2])
                        return
                    client.sendall(replies)
