"""Does a detector that has seen only our frames find four real objects in real photographs?

It runs the README's four commands, takes up to two hours of one core, and downloads
facebook/dinov2-small. What is done is kept, with its CPU time, so a second run goes on from there.

With FRAMES, it renders that many at the realistic quality, for a comparison at equal CPU time.

python -m tests.benchmarks.bench_transfer [LAST_COMMAND] [FRAMES]
"""

import json
import re
import shutil
import sys

from tests.benchmarks.timing import CACHE, cpu_minutes
from tests.support.outside import SHARED

SAMPLE = SHARED / "samples/catalogue"
TARGETS = {"ap50": 0.85, "ap": 0.5}
MOST_MINUTES = 120


def half(folder, first):
    """Every second photograph, in the order of their names."""
    content = json.loads((SAMPLE / "photos/val/_annotations.coco.json").read_text())
    images = sorted(content["images"], key=lambda each: each["file_name"])[first::2]
    (folder / "val").mkdir(parents=True, exist_ok=True)
    for image in images:
        shutil.copyfile(
            SAMPLE / "photos/val" / image["file_name"], folder / "val" / image["file_name"]
        )
    ids = {image["id"] for image in images}
    own = {
        "images": images,
        "annotations": [n for n in content["annotations"] if n["image_id"] in ids],
    }
    (folder / "val/_annotations.coco.json").write_text(json.dumps(content | own))
    return folder


def make_realistic(scenario, frames):
    text = scenario.read_text().replace("render: {", "render: {quality: realistic, ")
    scenario.write_text(re.sub(r"\nframes: \d+", f"\nframes: {frames}", text))


def main(last="evaluate", frames=None):
    (home := CACHE / ("transfer-realistic" if frames else "transfer")).mkdir(
        parents=True, exist_ok=True
    )
    given = (
        "--model",
        SAMPLE / "models",
        "--units",
        "mm",
        "--backgrounds",
        SHARED / "samples/backgrounds",
    )
    steps = {
        "init": ("work", *given),
        "run": ("work/scenarios/models.yaml", "--workspace", "work", "--workers", 1),
        "train": ("work/models/dataset", "model", "--workers", 1),
    }
    file = home / "minutes.json"
    minutes = json.loads(file.read_text()) if file.exists() else {}
    for command, words in steps.items():
        if command not in minutes:
            minutes[command] = cpu_minutes(home, command, *words)
            if frames and command == "init":
                make_realistic(home / "work/scenarios/models.yaml", frames)
            file.write_text(json.dumps(minutes))
        print(f"{command}: {minutes[command]:.1f} CPU minutes")
        if command == last:
            return True
    scores = []
    for first, name in enumerate(("chosen-on", "other")):
        cpu_minutes(
            home,
            "evaluate",
            half(home / name, first),
            "--model",
            "model",
            "--out",
            f"{name}-scores",
        )
        scores.append(json.loads((home / f"{name}-scores/evaluation.json").read_text()))
    is_met = all(each[key] >= least for each in scores for key, least in TARGETS.items())
    return is_met and sum(minutes.values()) <= MOST_MINUTES


if __name__ == "__main__":
    sys.exit(int(not main(*sys.argv[1:])))
