"""The dataset of `datasets.frames`, as other formats and tools lay it out."""

from functools import partial

from tests.support.datasets import HEIGHT, NAMES, WIDTH, frames, save, yolo_row


def _append(file, line):
    save(file, (file.read_text() if file.exists() else "") + f"{line}\n")


def voc_text(rows, corner="{}", first=1, more=""):
    objects = "".join(
        f"<object><name>{NAMES[label]}</name>{more}<bndbox><ymin>{corner.format(y + first)}</ymin>"
        f"<xmin>{corner.format(x + first)}</xmin><xmax>{x + w}</xmax><ymax>{y + h}</ymax></bndbox>"
        "</object>"
        for label, x, y, w, h in rows
    )
    size = f"<size><width>{WIDTH}</width><height>{HEIGHT}</height></size>"
    return f"<annotation><filename>stale.jpg</filename>{size}{objects}</annotation>"


def kitti_text(rows):
    return "".join(
        f"{NAMES[label]} 0.00 0 -10 {x} {y} {x + w} {y + h} -1 -1 -1 -1000 -1000 -1000 -10\n"
        for label, x, y, w, h in rows
    )


def labelme_content(rows, *more):
    shapes = [
        {"label": NAMES[label], "points": [[x + w, y], [x, y + h]], "shape_type": "rectangle"}
        for label, x, y, w, h in rows
    ]
    size = {"imageWidth": WIDTH, "imageHeight": HEIGHT}
    return {"shapes": [*shapes, *more], "imagePath": "..\\stale.png", **size}


def yolo_text(rows):
    return "".join(yolo_row("box", *row) for row in rows)


def write(images, labels, content, lists, line, root, **files):
    for split, stem, image, rows in frames():
        save(root / images.format(split=split, stem=stem), image)
        save(root / labels.format(split=split, stem=stem), content(rows))
        if lists:
            _append(root / lists.format(split=split), line.format(split=split, stem=stem))
    for name, text in files.items():
        save(root / name.replace("__", "."), text)
    return root


def _beside(folder, suffix, content, lists=None, line=None, **files):
    return partial(
        write, folder + "/{stem}.png", folder + "/{stem}" + suffix, content, lists, line, **files
    )


_NAMES = "\n".join(NAMES)
_DATA = "classes = 3\ntrain = data/train.txt\nvalid = data/val.txt\nnames = data/obj.names"
LAYOUTS = {
    "voc": partial(
        write,
        "JPEGImages/{stem}.png",
        "Annotations/{stem}.xml",
        voc_text,
        "ImageSets/Main/{split}.txt",
        "{stem}",
    ),
    "voc from cvat": _beside("{split}", ".xml", partial(voc_text, corner="{}.0", first=0)),
    "voc in other folders": partial(
        write, "photos/{split}/{stem}.png", "boxes/{stem}.XML", voc_text, None, None
    ),
    "kitti": partial(
        write,
        "training/image_2/{stem}.png",
        "training/label_2/{stem}.txt",
        kitti_text,
        "ImageSets/{split}.txt",
        "{stem}",
    ),
    "kitti for tao": partial(
        write, "{split}/images/{stem}.png", "{split}/labels/{stem}.txt", kitti_text, None, None
    ),
    "labelme": _beside("{split}", ".json", labelme_content),
    "darknet": _beside(
        "obj",
        ".txt",
        yolo_text,
        "{split}.txt",
        "data/obj/{stem}.png",
        obj__names=_NAMES,
        obj__data=_DATA,
    ),
    "darknet from roboflow": _beside(
        "{split}", ".txt", yolo_text, **{"train/_darknet.labels": _NAMES}
    ),
}
