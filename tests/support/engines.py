"""Capture with a named runtime, and read back what it made."""

import json
import time
from dataclasses import dataclass

import numpy as np
from PIL import Image

import nameframe_core as nf
from nameframe_core.dump.modalities import MODALITIES
from nameframe_core.runtimes.contract import RUNTIMES
from tests.support.scenes import write


@dataclass(frozen=True)
class Engine:
    name: str
    depth_rtol = 1e-7

    @property
    def runtime(self):
        return RUNTIMES.load(self.name)

    def scenario(self, scenario):
        """The same scenario, asking for every modality that this runtime has."""
        usual = [name for name in self.runtime.capabilities.modalities if MODALITIES[name].default]
        return {"modalities": sorted(usual)} | scenario

    def capture(self, dump, scenario, **options):
        file = write(dump.with_suffix(".yaml"), self.scenario(scenario))
        return nf.capture(file, dump, runtime=self.name, **options)

    def frames(self, dump, scenario):
        self.capture(dump, scenario)
        return frames_of(dump)


def until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def frames_of(dump):
    return sorted((dump / "frames").iterdir())


def actor_ids(frame):
    """The id of the actor at each pixel: 0 for black, and -1 for a colour that is not listed."""
    identity = np.array(Image.open(frame / "seg.png").convert("RGB"))
    ids = np.where(identity.any(axis=2), -1, 0)
    for actor in json.loads((frame / "frame.json").read_text())["actors"]:
        ids[(identity == actor["color"]).all(axis=2)] = actor["id"]
    return ids


def depth_of(frame):
    return np.load(frame / "depth.npy")


def image(frame):
    return np.array(Image.open(frame / "rgb.png").convert("RGB")).astype(float)
