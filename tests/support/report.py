"""What the tests of report, metadata and analytics share: dumps, the export, and a browser page."""

import contextlib
import io
import json
from pathlib import Path

from pycocotools.coco import COCO

import nameframe_core as nf
from tests.support import scenes
from tests.support.foreign import edit_json, rehash
from tests.support.gltf import PUPPET_BONES, puppet

MARKUP = "</script><img src=x onerror=alert(1)><b>é</b> &amp; \"'{{ 1 }} `a` *b* |[c](d)\\"
ODD_FRAME = "<i>'ü' & \"%{x}\" $(a) `b`"


def busy_dump(factory):
    """Two sequences with keypoints, and things that are refused, unseen and rejected."""
    folder = factory.getbasetemp() / "busy"
    if not folder.exists():
        folder.mkdir()
        puppet(folder / "puppet.glb")
        scenario = scenes.slow_pan(6, 1.5, name="busy")
        scenario["sequence"] = {"count": 2, "step_s": 1}
        scenario["actors"] = [
            *scenario["actors"][:3],
            {
                "class": "doll",
                "model": "puppet.glb",
                "height": 1.5,
                "position": [-5, 0, 0],
                "keypoints": PUPPET_BONES,
            },
            scenes.box([20, 0, 0], (0.3, 0.3, 3), **{"class": "post"}),
            scenes.box([-30, 0, 0], count=2),
            scenes.box([-2, -6, 0], (0.05, 0.05, 2), **{"class": "post"}),
        ]
        scenes.captured(folder, scenario)
    return folder / "dump"


def exported(dump, out, **rules):
    """The kept labels as COCO, read by pycocotools. Each annotation gains `frame` and `class`."""
    settings = nf.DatasetSettings(
        format="coco", val_frac=0, masks="rle", split_strategy="hash", drop_rejected=True
    )
    nf.dataset(dump, out, settings, rules=nf.LabelRules(**rules))
    with contextlib.redirect_stdout(io.StringIO()):
        coco = COCO(out / "coco/annotations/instances_train.json")
    prefix = json.loads((dump / "dump.json").read_text())["name"] + "_"
    for image in coco.imgs.values():
        image["frame"] = Path(image["file_name"]).stem.removeprefix(prefix)
    for each in coco.anns.values():
        each["frame"] = coco.imgs[each["image_id"]]["frame"]
        each["class"] = coco.cats[each["category_id"]]["name"]
    return coco


def frame_files(dump, name):
    return {f.parent.name: json.loads(f.read_text()) for f in sorted(dump.glob(f"frames/*/{name}"))}


def set_environments(dump, environments):
    for file, values in zip(sorted(dump.glob("frames/*/frame.json")), environments, strict=True):
        edit_json(file, lambda record, values=values: record.update(environment=values))
    rehash(dump)
    return dump


@contextlib.contextmanager
def opened(browser, file):
    """The page, which must log no error, raise no dialog, and ask for nothing but itself."""
    page, trouble = browser.new_page(viewport={"width": 1280, "height": 800}), []
    page.set_default_timeout(20_000)
    page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
    page.on("pageerror", lambda error: trouble.append(str(error)))
    page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.context.set_offline(True)
    page.goto(file.as_uri())
    yield page
    page.close()
    assert trouble == []
    assert [url for url in asked if not url.startswith("data:")] == [file.as_uri()]


def table(page, selector):
    return page.eval_on_selector_all(
        f"{selector} tr:has(td)",
        "rows => rows.map(r => [...r.cells].map(c => c.textContent.trim()))",
    )


def plotted(page, name):
    """The values that Plotly holds for a chart: those of each trace, or of each row of a grid."""
    return page.eval_on_selector(
        f"#chart-{name}",
        "plot => plot.data[0].z || plot.data.map(t => t.orientation === 'h' ? t.x : t.y)",
    )


def ticks(page, name, axis):
    return page.locator(f"#chart-{name} .{axis}tick text").all_text_contents()


def fits_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 700})
    page.wait_for_function("document.documentElement.scrollWidth <= 360")
    page.set_viewport_size({"width": 1280, "height": 800})
    return True
