"""A stand-in for an NVIDIA card, which paints each frame's first pixel magenta."""

import pytest
from PIL import Image

import nameframe_core as nf
from nameframe_core.runtimes.builtin.runtime import BuiltinRuntime

CARD, _MARK = "NVIDIA Test 1", (255, 0, 255)


class Cards:
    def __init__(self, monkeypatch):
        self.name, self.frames_left = CARD, float("inf")
        self.uses = []  # the device and the cores of each runtime
        init, render = BuiltinRuntime.__init__, BuiltinRuntime.render

        def start(runtime, plan, workers):
            init(runtime, plan, workers)
            runtime.cores, runtime.paints = workers, False

        def use(runtime, device):
            self.uses.append((device, runtime.cores))
            runtime.paints = device == "cuda"
            if runtime.paints and not self.name:
                raise nf.InputError("No card.")
            return self.name if runtime.paints else None

        def paint(runtime, snapshot):
            if not self.frames_left:
                raise KeyboardInterrupt
            self.frames_left -= 1
            pixels = render(runtime, snapshot)
            if runtime.paints:
                pixels.rgb[0, 0] = _MARK
            return pixels

        for name, method in {"__init__": start, "use": use, "render": paint}.items():
            monkeypatch.setattr(BuiltinRuntime, name, method)

    def cut_off(self, scenario, dump, device, after=1):
        self.frames_left = after
        with pytest.raises(KeyboardInterrupt):
            nf.capture(scenario, dump, workers=1, device=device)
        self.frames_left = float("inf")


def painted(dump):
    """Whether each frame came from the card."""
    files = sorted(dump.glob("frames/*/rgb.png"))
    return [Image.open(file).getpixel((0, 0)) == _MARK for file in files]
