"""Random lives of a workspace, and the promises that must hold after each step.

What is checked is read from the exported files, as a trainer would: an image's split from its
folder, and its identity from its bytes.
"""

import hashlib
import json
import random
import shutil
from collections import defaultdict

import cv2
import numpy as np
from ruamel.yaml import YAML

import nameframe_core as nf
from tests.support import child, scenes
from tests.support.archive import configure
from tests.support.foreign import rectangles, tree_bytes, write_dump

CLASSES = ("cat", "dog", "bird", "fish")
SPLITS = ("train", "val", "test")


def picture(layout, light):
    """A layout's id map and its image. Under light 2 it is also moved by a pixel."""
    ids, noise = rectangles(layout), np.random.default_rng(layout).integers(0, 200, (16, 24, 3))
    rgb = cv2.resize(noise.astype(np.uint8), (96, 64), interpolation=cv2.INTER_CUBIC) // 2
    rgb = (rgb + 25 * ids[..., None] + 12 * light).astype(np.uint8)
    return (np.roll(ids, 1, 1), np.roll(rgb, 1, 1)) if light == 2 else (ids, rgb)


class History:
    def __init__(self, seed, folder, nameframe):
        self.random, self.folder, self.root = random.Random(seed), folder, folder / "_out"
        self.nameframe, self.log = nameframe, []
        self.settings = {"dataset": {}, "label": {}, "validate": {"fail_under": 0}}
        self.dumps, self.layouts, self.identity = {}, 1000 * seed, {}
        self.trained, self.ids, self.versions, self.renames = set(), {}, {}, {}
        self.root.mkdir()

    def live(self, steps):
        self.add()
        kinds = "add remove edit render fractions rules classes formats strategy kill".split()  # noqa: SIM905
        plan = ["add", *(kind for _ in range(steps) for kind in self.random.sample(kinds, 10))]
        for kind in plan[:steps]:
            self.log.append(kind)
            getattr(self, kind)()
            self._configure()
            done = self.nameframe("backfill", "--workers", "1")
            assert done.code == 0, (self.log, done)
            self.check(is_settled=True)

    def _configure(self):
        """To rename a class that no dump has is an error."""
        present = {name for _, classes in self.dumps.values() for name in classes}
        self.settings["dataset"]["rename"] = {a: b for a, b in self.renames.items() if a in present}
        configure(self.root, **self.settings)

    def _frames(self, count):
        """New layouts, and some that are old, under any light."""
        old = sorted({each for each in self.identity.values() if isinstance(each, int)})
        again = self.random.sample(old, min(len(old), self.random.randrange(3)))
        self.layouts += count
        new = range(self.layouts - count, self.layouts)
        return [(n, 0) for n in new] + [(n, self.random.randrange(3)) for n in again]

    def _write(self, name, frames, classes):
        shutil.rmtree(self.root / name / "dump", ignore_errors=True)
        ids, images = zip(*(picture(*frame) for frame in frames), strict=True)
        dump = write_dump(self.root / name / "dump", ids, classes, images=images)
        self.dumps[name] = frames, classes
        for number, (layout, _) in enumerate(frames):
            self.identity[_digest(dump / f"frames/f{number:04}/rgb.png")] = layout

    def add(self):
        name = self.random.choice([name for name in "abcdefghijkl" if name not in self.dumps])
        classes = ("cat", self.random.choice(CLASSES[1:]))[:: self.random.choice((1, -1))]
        self._write(name, self._frames(6), classes)

    def remove(self):
        if len(self.dumps) == 1:
            self.add()
        del self.dumps[name := self.random.choice(sorted(self.dumps))]
        shutil.rmtree(self.root / name)

    def edit(self):
        frames, classes = self.dumps[name := self.random.choice(sorted(self.dumps))]
        relit = [(layout, self.random.randrange(3)) for layout, _ in frames[1:]] + self._frames(2)
        self._write(name, self.random.sample(relit, len(relit)), classes)

    def render(self):
        for _ in range(2):
            scenario = scenes.yard(self.random.choice((5, 6)), (64, 36), name="yard")
            scenario["environment"] = {"clouds": self.random.random()}
            self._configure()
            file = scenes.write(self.root / "scenarios/yard.yaml", scenario)
            assert self.nameframe("run", file, "--workers", "1").code == 0, self.log
            for image in self.root.glob("yard/dump/frames/*/rgb.png"):
                self.identity[_digest(image)] = f"yard/{image.parent.name}"
            self.check()

    def fractions(self):
        self.settings["dataset"]["val_frac"] = self.random.choice((0.15, 0.3, 0.5))
        self.settings["dataset"]["test_frac"] = self.random.choice((0, 0.2, 0.3))

    def rules(self):
        self.settings["label"]["min_size"] = self.random.choice((1, 2, 4))

    def classes(self):
        renames = {}, {"dog": "cat"}, {"cat": "animal"}, {"bird": "crow", "fish": "cat"}
        self.renames = self.random.choice(renames)

    def formats(self):
        others = self.random.sample(["coco", "yolo-seg"], self.random.randrange(3))
        self.settings["dataset"]["format"] = [*others, "yolo"]

    def strategy(self):
        choices = "hash", "sequential", "grouped"
        self.settings["dataset"]["split_strategy"] = self.random.choice(choices)

    def kill(self):
        self.add()
        self.fractions()
        self._configure()
        child.run(self.folder, "backfill --workers 1", child.kill, self.random.randrange(200, 1800))
        self.check()

    def check(self, is_settled=False):
        """Until a backfill has ended, only what `status` calls fresh has to agree."""
        now = nf.status(self.root)
        states = {f"{d.name}/dataset": d.stages["dataset"].state for d in now.dumps}
        states["collection/dataset"] = now.collection["collection_dataset"].state
        states["published"] = now.collection["published"].state
        fresh = [self.root / name for name, state in states.items() if state == "fresh"]
        assert not is_settled or len(fresh) == len(states), (self.log, states)

        splits = defaultdict(set)
        for image in (file for export in fresh for file in export.glob("*/images/*/*")):
            splits[self.identity[_digest(image)]].add(image.parent.name)
        assert not {frame: own for frame, own in splits.items() if len(own) > 1}, self.log
        assert not {frame for frame in self.trained if splits[frame] - {"train"}}, self.log
        self.trained |= {frame for frame, own in splits.items() if "train" in own}

        for export in fresh:
            names = YAML(typ="safe").load(export / "yolo/data.yaml")["names"]
            numbered = [*(names.items() if isinstance(names, dict) else enumerate(names))]
            for file in export.glob("coco/annotations/*.json"):
                numbered += [
                    (c["id"] - 1, c["name"]) for c in json.loads(file.read_text())["categories"]
                ]
            for number, name in numbered:
                assert self.ids.setdefault(name, number) == number, self.log
        assert len({*self.ids.values()}) == len(self.ids), self.log

        if (self.root / "published").exists():
            folder = (self.root / "published").resolve()
            self.versions.setdefault(folder, tree_bytes(folder))
        for folder, content in self.versions.items():
            assert tree_bytes(folder) == content, self.log


def _digest(file):
    return hashlib.sha256(file.read_bytes()).hexdigest()
