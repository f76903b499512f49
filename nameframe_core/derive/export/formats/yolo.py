"""Ultralytics' YOLO layout: data.yaml, and a text file of normalised rows for each image."""

import json

from nameframe_core.derive.export.contract import Format, Sample
from nameframe_core.derive.label.ledger import Row


class Yolo(Format):
    def write(self, sample: Sample) -> None:
        self.copy_image(sample, "images", sample.split, sample.image_name)
        lines = [
            f"{self.classes.thing_index[row['class']]} {self.numbers(sample, row)}"
            for row in sample.instances
            if not row["crowd"]  # YOLO cannot mark one, and its box would teach a single object
        ]
        self.append(self.path("labels", sample.split, f"{sample.stem}.txt"), lines)

    def numbers(self, sample: Sample, row: Row) -> str:
        width, height = sample.frame.record.width, sample.frame.record.height
        x, y, w, h = row["x"], row["y"], row["w"], row["h"]
        return (
            f"{(x + w / 2) / width:.7f} {(y + h / 2) / height:.7f} {w / width:.7f} {h / height:.7f}"
        )

    def more_keys(self) -> list[str]:
        return []

    def finish(self) -> None:
        # Ultralytics demands `val`. With no `path` key, the folder can be moved.
        splits = dict.fromkeys(["train", "val", *self.settings.fractions])
        for split in splits:
            for kind in ("images", "labels"):
                self.path(kind, split).mkdir(exist_ok=True)
        # Quoted, because the YAML 1.1 that Ultralytics reads takes a class named `no` for false.
        names = [json.dumps(c.name, ensure_ascii=False) for c in self.classes.things]
        lines = [
            *(f"{split}: images/{split}" for split in splits),
            f"nc: {len(names)}",
            "names:",
            *(f"  {number}: {name}" for number, name in enumerate(names)),
            *self.more_keys(),
        ]
        self.append(self.path("data.yaml"), lines)
