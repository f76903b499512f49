"""index.html: the findings, the leaked pairs side by side, and the worst labels on their images."""

from dataclasses import dataclass
from itertools import chain, islice, zip_longest

import numpy as np

from nameframe_core.derive.drawing import Mark, annotate
from nameframe_core.derive.gap.measures import evenly
from nameframe_core.derive.pages import data_uri, render_page
from nameframe_core.derive.validate.checks import CHECKS
from nameframe_core.derive.validate.distribution import relative_boxes
from nameframe_core.derive.validate.index import (
    DatasetIndex,
    Domains,
    FaultLog,
    ImageEntry,
    LoggedFault,
)
from nameframe_core.derive.validate.leakage import Leak
from nameframe_core.derive.validate.records import Validation
from nameframe_core.formats.images import upright_pixels

_PAIRS_SHOWN = 12
_LABELS_SHOWN = 18
_EACH_DOMAIN_SHOWN = 4
_OTHER_BOXES_SHOWN = 100
_IMAGE_SIDE_PX = 480
_WRONG, _FINE = (255, 45, 45), (90, 220, 130)
_RING_SHARE = 0.04  # of the image: a smaller faulty box gets a second one round it
_SIZE_EDGES_PX = (0, 8, 16, 32, 64, 128, 256, np.inf)
_POSITION_GRID_WH = (16, 9)


@dataclass(frozen=True)
class _Figure:
    uri: str
    title: str
    caption: str


def render(
    name: str,
    validation: Validation,
    datasets: list[DatasetIndex],
    leaks: list[Leak],
    domains: Domains,
    log: FaultLog,
) -> bytes:
    by_kind = [[leak for leak in leaks if leak.check == check] for check in CHECKS]
    drawable = (
        leak
        for leak in chain.from_iterable(zip_longest(*by_kind))
        if leak and leak.source.info.signature and leak.held_out.info.signature
    )
    pairs = [
        (leak.relation, _plain(leak.held_out, log), _plain(leak.source, log))
        for leak in islice(drawable, _PAIRS_SHOWN)
    ]
    centres, sizes = relative_boxes(datasets[0].samples if datasets else [])
    x, y = np.clip(centres, 0, 1).T
    return render_page(
        "validation.html",
        name=name,
        validation=validation,
        leak_checks={leak.check for leak in leaks} if pairs else (),
        pairs=pairs,
        domains=[
            [
                _Figure(data_uri(_draw(s, (), datasets[0])), title, log.name(s.path))
                for s in evenly(domain, _EACH_DOMAIN_SHOWN)
            ]
            for title, domain in zip(("synthetic", "real"), domains, strict=True)
        ],
        labels=_worst_labels(validation, datasets, log),
        sizes=list(
            zip(_SIZE_EDGES_PX, np.histogram(sizes, _SIZE_EDGES_PX)[0].tolist(), strict=False)
        ),
        positions=np.histogram2d(y, x, _POSITION_GRID_WH[::-1], ((0, 1), (0, 1)))[0].tolist(),
    )


def _plain(sample: ImageEntry, log: FaultLog) -> _Figure:
    rgb = annotate(upright_pixels(sample.path, sample.info), [], _IMAGE_SIDE_PX)
    return _Figure(data_uri(rgb), sample.split, log.name(sample.path))


def _worst_labels(
    validation: Validation, datasets: list[DatasetIndex], log: FaultLog
) -> list[_Figure]:
    """Take turns among the findings, the costliest first, and in each the most faults first."""
    queues = [
        sorted(
            ((finding.check, fault) for fault in log.by_check[finding.check] if _drawable(fault)),
            key=lambda pair: -len(pair[1].boxes),
        )
        for finding in validation.findings
    ]
    owners = {sample: dataset for dataset in datasets for sample in dataset.samples}
    figures: dict[object, _Figure] = {}
    for check, fault in filter(None, chain.from_iterable(zip_longest(*queues))):
        if fault.sample and (check, fault.image) not in figures and len(figures) < _LABELS_SHOWN:
            rgb = _draw(fault.sample, fault.boxes, owners[fault.sample])
            figures[check, fault.image] = _Figure(data_uri(rgb), check, fault.text)
    return list(figures.values())


def _drawable(fault: LoggedFault) -> bool:
    return bool(fault.boxes and fault.sample and fault.sample.info.signature)


def _draw(sample: ImageEntry, wrong: tuple[int, ...], dataset: DatasetIndex) -> np.ndarray:
    rgb = upright_pixels(sample.path, sample.info)
    size = np.array(rgb.shape[1::-1])
    # A box that leaves the image is drawn along its edge.
    start, end = sample.boxes_xywh[:, :2], sample.boxes_xywh[:, :2] + sample.boxes_xywh[:, 2:]
    low, high = (np.clip(pick(start, end), 1, size - 2) for pick in (np.minimum, np.maximum))
    boxes = [(x, y, w, h) for x, y, w, h in np.hstack([low, high - low]).tolist()]
    fine = [row for row in range(len(boxes)) if row not in wrong][:_OTHER_BOXES_SHOWN]
    marks = [Mark(boxes[row], "", _FINE) for row in fine]
    ring = _RING_SHARE * size.max()
    for row in wrong:
        x, y, w, h = box = boxes[row]
        if max(w, h) < ring:
            marks.append(Mark(box, "", _WRONG))
            box = (x + (w - ring) / 2, y + (h - ring) / 2, ring, ring)
        marks.append(Mark(box, dataset.class_name(sample.classes[row])[:40], _WRONG))
    return annotate(rgb, marks, _IMAGE_SIDE_PX)
