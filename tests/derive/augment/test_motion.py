"""The rectangle's size and path, and the video in it."""

import subprocess
import sys
from itertools import pairwise

import numpy as np
import pytest

import nameframe_core as nf
from nameframe_core.base.documents import override
from nameframe_core.derive.augment.settings import AugmentSettings
from nameframe_core.derive.augment.trajectory import draw_trajectory
from tests.support.augment import (
    COLORS,
    augmented_from,
    covered,
    flat_video,
    folders,
    read,
    rectangles_of,
    write_video,
)
from tests.support.foreign import rectangles, write_dump

HD = 1920, 1080


@pytest.mark.parametrize("seed", range(6))
def test_it_moves_as_a_ball_that_is_stepped_and_reflected(seed):
    path = draw_trajectory(AugmentSettings(), seed, [])
    boxes = np.array([path.box_xywh(HD, step) for step in range(500)])
    room, turn = np.subtract(HD, boxes[0, 2:]), np.radians(path.direction_deg)
    place, step = room * path.start, 0.02 * np.hypot(*HD) * np.array([np.cos(turn), np.sin(turn)])
    for box in boxes:
        assert abs(box[:2] - place).max() <= 0.5001
        place = place + step
        for axis in (0, 1):
            while room[axis] and not 0 <= place[axis] <= room[axis]:
                place[axis] = -place[axis] if place[axis] < 0 else 2 * room[axis] - place[axis]
                step[axis] *= -1
        place = place * (room > 0)
    assert (boxes[:, 2:] == boxes[0, 2:]).all()
    assert (boxes[:, :2] >= 0).all() and (boxes[:, :2] <= room).all()


def test_what_is_drawn_spans_its_range_and_is_shrunk_to_fit():
    paths = [draw_trajectory(AugmentSettings(), seed, []) for seed in range(300)]
    scales = [path.scale for path in paths]
    assert 0.10 <= min(scales) < 0.11 and 0.34 < max(scales) <= 0.35
    assert {path.aspect_ratio for path in paths} == {"16:9", "9:16", "4:3", "1:1"}
    assert {path.direction_deg // 90 for path in paths} == {0, 1, 2, 3}
    for path in paths:
        across, down = map(int, path.aspect_ratio.split(":"))
        for frame in (HD, (2000, 100), (100, 2000), (1, 1)):
            x, y, w, h = path.box_xywh(frame, 17)
            assert 0 <= x < x + w <= frame[0] and 0 <= y < y + h <= frame[1]
            assert abs(w * down - h * across) <= across + down
            full = w * h == pytest.approx(path.scale * frame[0] * frame[1], rel=0.01)
            assert full or w == frame[0] or h == frame[1]


def test_a_given_size_is_kept_or_refused(tmp_path, parent, clip):
    augmented = augmented_from(
        parent, tmp_path / "a", clip, overlay_scale=0.25, overlay_aspect_ratio="3:2"
    )
    assert {tuple(box[2:]) for box in rectangles_of(augmented)} == {(48, 32)}
    with pytest.raises(nf.InputError, match=r"96 x 64 frame.* 9:16 covers at most 0\.375"):
        augmented_from(parent, tmp_path / "b", clip, overlay_scale=0.4, overlay_aspect_ratio="9:16")
    with pytest.raises(nf.InputError, match="4:3 covers at most"):
        augmented_from(parent, tmp_path / "b", clip, overlay_scale=0.95)
    assert not (tmp_path / "b").exists()
    wide = AugmentSettings(overlay_scale=0.9)
    assert {draw_trajectory(wide, seed, [HD]).aspect_ratio for seed in range(20)} == {"16:9"}


def test_a_size_has_to_fit_the_last_frame_too(tmp_path, clip):
    parent = write_dump(tmp_path / "parent", [rectangles(0), rectangles(1, width=300, height=30)])
    with pytest.raises(nf.InputError, match="300 x 30"):
        augmented_from(
            parent, tmp_path / "with_overlay", clip, overlay_scale=0.3, overlay_aspect_ratio="1:1"
        )
    assert not (tmp_path / "with_overlay").exists()


def test_cameras_that_take_turns_each_see_a_steady_speed(tmp_path, parent, clip):
    lines = [{"sequence": "s", "step": n // 2, "camera": "ab"[n % 2]} for n in range(6)]
    stereo = write_dump(tmp_path / "stereo", [rectangles(0)] * 6, lines=lines)
    alone, both = (
        rectangles_of(augmented_from(dump, tmp_path / f"{dump.name}.with_overlay", clip, seed=1))
        for dump in (parent, stereo)
    )
    assert (both[::2], both[1::2]) == (alone[:3], alone[1:4])
    assert all(a != b for a, b in pairwise(alone))


@pytest.mark.parametrize(
    "name, length, size",
    [
        ("a.mp4", 3, (64, 48)),
        ("a.AVI", 3, (64, 48)),
        ("portrait.mov", 2, (180, 320)),
        ("still.mp4", 1, (32, 32)),
        ("still.avi", 1, (32, 32)),
        ("vidéos/café 100%d 猫.mkv", 3, (64, 48)),
    ],
)
def test_the_video_fills_the_rectangle_and_loops(tmp_path, parent, name, length, size):
    video = flat_video(tmp_path / name, COLORS[:length], size)
    for number, folder in enumerate(folders(augmented_from(parent, tmp_path / "jumeau é", video))):
        shown = read(folder / "rgb.png")[covered(folder)].astype(int)
        assert abs(shown - COLORS[number % length]).max() < 10
        assert read(folder / "frame.json")["overlay"]["video_frame"] == number % length


def test_the_video_is_cropped_about_its_middle_and_not_squeezed(tmp_path, parent):
    image = np.full((600, 200, 3), COLORS[2], np.uint8)
    image[200:300], image[300:400] = COLORS[:2]
    video = write_video(tmp_path / "tall.mkv", [image])
    augmented = augmented_from(
        parent, tmp_path / "with_overlay", video, overlay_scale=0.26, overlay_aspect_ratio="1:1"
    )
    shown = read(folders(augmented)[0] / "rgb.png")[covered(folders(augmented)[0])].reshape(
        40, 40, 3
    )
    assert (shown[:19] == COLORS[0]).all() and (shown[21:] == COLORS[1]).all()


def test_a_folder_gives_one_of_its_videos_and_its_other_files_are_passed_over(tmp_path, parent):
    for number, suffix in enumerate(("mp4", "avi")):
        flat_video(tmp_path / f"videos/{number}.{suffix}", [COLORS[number]])
    for other in ("notes.txt", "._0.mp4", "cover.jpg"):
        (tmp_path / "videos" / other).write_text("no video")
    (tmp_path / "videos/old.mp4").mkdir()
    shown = set()
    for seed in range(5):
        first = folders(
            augmented_from(parent, tmp_path / "with_overlay", tmp_path / "videos", seed=seed)
        )[0]
        shown.add(read(first / "rgb.png")[covered(first)][0].argmax())
    assert shown == {0, 1}


@pytest.mark.parametrize(
    "given, content, words",
    [
        (None, None, "--overlay-video-path is needed"),
        ("absent.mp4", None, "does not exist"),
        ("videos/bad.mp4", b"", "is empty"),
        ("videos/bad.mp4", b"#EXTM3U\n#EXTINF:1,\nother.ts\n", "is not a video"),
        ("videos/bad.mp4", b"\0\0\0\x18ftypisom" + bytes(200), "no image"),
        ("videos", None, "holds no video"),
    ],
)
def test_a_bad_video_is_refused_before_anything_is_written(tmp_path, parent, given, content, words):
    (tmp_path / "videos").mkdir()
    paths = [given and tmp_path / given]
    if content is not None:
        paths[0].write_bytes(content)
        paths.append(flat_video(tmp_path / "videos/good.mp4").parent)
    for path in paths:
        with pytest.raises(nf.InputError, match=words):
            augmented_from(parent, tmp_path / "new/with_overlay", path)
    assert not (tmp_path / "new").exists()


def test_the_decoder_prints_nothing(tmp_path, busy_clip, clip):
    (tmp_path / "cut.avi").write_bytes(busy_clip.read_bytes()[:-6000])
    (tmp_path / "cut.mp4").write_bytes(clip.read_bytes()[:300])
    code = """
from itertools import islice
from pathlib import Path
from nameframe_core import InputError
from nameframe_core.derive.augment.video import check_video, play
assert len(list(islice(play(Path("cut.avi")), 12))) == 12
try:
    check_video(Path("cut.mp4"))
except InputError:
    raise SystemExit(7)
"""
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (7, b"", b"")


@pytest.mark.parametrize(
    "name, value",
    [
        *(("overlay_aspect_ratio", shape) for shape in ("wide", "16:0", "-1:2", "1:2:3", "nan:1")),
        *(("overlay_scale", scale) for scale in (0, 1.1)),
        ("overlay_video_path", ""),
        ("visibility_threshold", 30),
        ("boxes", "amodal"),
        ("seed", -1),
    ],
)
def test_a_bad_setting_is_named(name, value):
    with pytest.raises(nf.InputError, match="^--" + name.replace("_", "-")):
        override(AugmentSettings(), {name: value})
