"""Answer requests until stdin closes."""

import json
import os
import shutil
import threading
from pathlib import Path
from queue import SimpleQueue

from . import protocol

_OLDEST = (4, 5)


class Refused(Exception):
    """The user's input is at fault, and not Blender."""


def _say(line: str) -> None:
    os.write(1, f"{line}\n".encode(errors="replace"))


def _watch(requests: SimpleQueue[None], folder: Path) -> None:
    """Runs during a render too, so that Blender ends as soon as NameFrame does."""
    while os.read(0, 1):
        requests.put(None)
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(0)


def _answer(requests: SimpleQueue[None], folder: Path) -> None:
    import bpy

    if bpy.app.version < _OLDEST:
        raise Refused(
            f"Blender {bpy.app.version_string} is too old: the blender runtime needs "
            f"{_OLDEST[0]}.{_OLDEST[1]} or later. Install that, or run `make install-blender`."
        )
    import numpy as np

    from .scene import BlenderScene

    _say(f"{protocol.RELEASE}Blender {bpy.app.version_string}")
    scene = None
    while True:
        requests.get()
        request = json.loads((folder / protocol.REQUEST).read_bytes())
        if scene is None:
            scene = BlenderScene(request["settings"])
            bpy.app.handlers.render_stats.append(lambda *_: _say(protocol.ALIVE))
        with np.load(folder / protocol.ARRAYS) as arrays:
            scene.update(request, arrays)
        scene.render(folder)
        _say(protocol.DONE)


def serve(folder: str) -> None:
    requests: SimpleQueue[None] = SimpleQueue()
    watcher = threading.Thread(target=_watch, args=(requests, Path(folder)), daemon=True)
    watcher.start()
    try:
        _answer(requests, Path(folder))
    except BrokenPipeError:  # NameFrame has ended, and the watcher is about to clean up
        watcher.join()
    except Refused as refusal:
        _say(f"{protocol.REFUSED}{refusal}")
