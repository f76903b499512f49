"""Exposure and near-duplicates, from a bounded sample of the colour images."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import cv2
import numpy as np
import polars as pl

from nameframe_core.base.work import track
from nameframe_core.derive.similar import Search, Signature, View, components, signature
from nameframe_core.dump.faults import good_results, map_frames
from nameframe_core.dump.reader import Dump, Frame
from nameframe_core.dump.records import Entry

MOST_DECODED = 400
_DARK_BELOW, _DARK_SHARE = 32, 0.95  # of 255 grey levels, and of the pixels
_BRIGHT_FROM, _BRIGHT_SHARE = 250, 0.5


@dataclass
class ImageSurvey:
    images: int  # in the whole dump
    sampled: int = 0  # the images that the shares are of
    dark: dict[str, float] = field(default_factory=dict)  # frame -> mean grey level
    bright: dict[str, float] = field(default_factory=dict)
    repeats: dict[str, str] = field(default_factory=dict)  # frame -> an earlier one like it
    in_sequences: int = 0  # how many of the repeats are frames of a sequence
    skipped: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class _ImageStats:
    frame: str
    signature: Signature
    greys: np.ndarray  # the share of the pixels at each level


def sample_images(
    dump: Dump, frames: pl.DataFrame, skip_bad: bool, workers: int | None
) -> ImageSurvey:
    """All the images of a small dump are sampled, and a seeded draw of those of a large one.

    Two frames drawn from a long video are seldom alike, though each is like its neighbour. So the
    frame before each drawn one is decoded too, to be compared with. Hashes find exact copies.
    """
    with_images = frames.drop_nulls("image").with_columns(
        before=pl.col("frame").shift().over("sequence", "camera"),
        original=pl.col("frame").first().over("image_sha256"),
    )
    sample, sampled = ImageSurvey(len(with_images)), with_images
    if len(with_images) > MOST_DECODED:
        drawn = np.random.default_rng(0).choice(len(with_images), MOST_DECODED // 2, replace=False)
        sampled = with_images[np.sort(drawn)]
    wanted = {*sampled["frame"], *sampled["before"].drop_nulls()}
    chosen = (frame for frame in dump.frames() if frame.name in wanted)
    results = map_frames(_image_stats, chosen, workers, skip_bad=skip_bad)
    results = track(results, f"Sampling {dump.name}", len(wanted))
    stats = {each.frame: each for each in good_results(results, sample.skipped)}

    names = list(stats)
    search = Search([View(each.signature) for each in stats.values()], workers)
    lowest = components(len(names), search.links(range(len(names)), quick=True))
    first_alike = {name: names[first] for name, first in zip(names, lowest, strict=True)}
    at = {frame.name: frame.entry for frame in dump.frames() if frame.name in wanted}
    for name, sequence, original in sampled.select("frame", "sequence", "original").rows():
        if name not in stats:
            continue
        sample.sampled += 1
        greys = stats[name].greys
        mean = float(greys @ np.arange(256))
        if greys[:_DARK_BELOW].sum() >= _DARK_SHARE:
            sample.dark[name] = mean
        elif greys[_BRIGHT_FROM:].sum() >= _BRIGHT_SHARE:
            sample.bright[name] = mean
        # The cameras of a stereo pair are meant to be alike.
        alike = (
            e for e in (original, first_alike[name]) if e != name and not _are_a_rig(at, e, name)
        )
        if earlier := next(alike, None):
            sample.repeats[name] = earlier
            sample.in_sequences += sequence is not None
    return sample


def _are_a_rig(entries: Mapping[str, Entry], first: str, second: str) -> bool:
    a, b = entries.get(first), entries[second]
    return bool(a and a.group and a.group == b.group and a.camera != b.camera)


def _image_stats(frame: Frame) -> _ImageStats:
    # The same signature as in the split and `validate`, or they would find other near-duplicates.
    rough = frame.rough_rgb()
    is_whole = rough.shape[:2] == (frame.record.height, frame.record.width)
    rgb = rough if is_whole else frame.rgb()
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    counts = cv2.calcHist([grey], [0], None, [256], [0, 256]).ravel().astype(np.float64)
    return _ImageStats(frame.name, signature(rough), counts / grey.size)
