"""Find a video, and play it in a loop with one image in memory. Images are BGR."""

import os
import threading
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from nameframe_core.base.errors import InputError
from nameframe_core.base.hashing import hash_file_cached

_SUFFIXES = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm")
# FFmpeg goes by content, and follows a playlist to other files and to URLs whatever it is called.
# So it is given only these containers, each known by some bytes at an offset.
_SIGNATURES = (
    *((4, atom) for atom in (b"ftyp", b"moov", b"mdat", b"wide", b"free", b"skip")),
    (8, b"AVI "),
    (0, b"\x1a\x45\xdf\xa3"),
)
_FORMATS = "MP4, MOV, AVI, MKV or WebM"
_LOG_LEVEL = threading.Lock()


def find_videos(path: Path | None) -> list[Path]:
    """The file itself, or the videos in a folder, by name."""
    if path is None:
        raise InputError("--overlay-video-path is needed. Name a video, or a folder of videos.")
    if path.is_file():
        return [path]
    if not path.is_dir():
        if path.parts and len(path.parts[0]) > 2 and path.parts[0].endswith(":"):
            raise InputError("--overlay-video-path takes no URL. Download the video, and name it.")
        problem = "is not a file or a folder" if path.exists() else "does not exist"
        raise InputError(f"{path} {problem}. Name a video, or a folder of videos.")
    with _reading(path):
        named = [file for file in sorted(path.iterdir()) if file.suffix.lower() in _SUFFIXES]
    # Hidden files are no videos, though macOS leaves a ._clip.mp4 beside each clip.mp4.
    if videos := [file for file in named if file.is_file() and not file.name.startswith(".")]:
        return videos
    raise InputError(f"{path} holds no video. Put {_FORMATS} files in it.")


def check_video(path: Path) -> None:
    """Refuse a video that does not give one image."""
    with closing(_play_once(path)) as video_frames:
        next(video_frames)


def hash_video(path: Path) -> str:
    with _reading(path):
        return hash_file_cached(path)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}).") from None


def play(path: Path, skip: int = 0) -> Generator[tuple[int, np.ndarray], None, None]:
    """Each image and its number in the video, for ever, after the first `skip` of them.

    The video is only ever read from its start: stated lengths and seeking are both inexact.
    """
    while True:
        with closing(_play_once(path)) as video_frames:
            for number, bgr in enumerate(video_frames):
                if number >= skip:
                    yield number, bgr
        skip = skip % (number + 1) if skip > number else 0
        while number == 0:  # a still need not be opened again
            yield 0, bgr


def _play_once(path: Path) -> Generator[np.ndarray, None, None]:
    with _reading(path):
        file = path.open("rb")
    with file:
        head = file.read(12)
        if not head:
            raise InputError(f"{path} is empty. Replace or remove it.")
        if not any(head.startswith(mark, offset) for offset, mark in _SIGNATURES):
            raise InputError(f"{path} is not a video in {_FORMATS}. Convert or remove it.")
        file.seek(0)
        # Given an open file, FFmpeg never has to spell its name. With one thread, it repairs a
        # damaged image in the same way each time.
        with _quietly():
            video = cv2.VideoCapture(file, cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])  # type: ignore[call-overload]
        try:
            video_frames = _decode(video)
            first = list(islice(video_frames, 1))
            if not first:
                raise InputError(
                    f"{path} has no image that can be decoded: it is damaged, or its codec is "
                    "unknown. Convert it to H.264, or remove it."
                )
            yield first.pop()
            yield from video_frames
        finally:
            video.release()


def _decode(video: cv2.VideoCapture) -> Iterator[np.ndarray]:
    while True:
        with _quietly():
            is_read, bgr = video.read()
        if not is_read:
            return
        yield bgr


@contextmanager
def _quietly() -> Iterator[None]:
    """OpenCV and FFmpeg would print their complaints. FFmpeg's level is read at its first use."""
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    logging = cv2.utils.logging
    with _LOG_LEVEL:
        level = logging.getLogLevel()
        logging.setLogLevel(logging.LOG_LEVEL_SILENT)
        try:
            yield
        finally:
            logging.setLogLevel(level)


def fill(bgr: np.ndarray, width: int, height: int) -> np.ndarray:
    """The middle of an image, cut to the shape and scaled to the size, as RGB."""
    rows, columns, _ = bgr.shape
    zoom = min(columns / width, rows / height)
    w, h = max(1, round(width * zoom)), max(1, round(height * zoom))
    top, left = (rows - h) // 2, (columns - w) // 2
    middle = bgr[top : top + h, left : left + w]
    # Halving is quick, and leaves a step too small to alias. INTER_AREA at an odd ratio is slow.
    while w >= 2 * width and h >= 2 * height:
        w, h = w // 2, h // 2
        middle = cv2.resize(middle[: 2 * h, : 2 * w], (w, h), interpolation=cv2.INTER_AREA)
    scaled = cv2.resize(middle, (width, height), interpolation=cv2.INTER_LINEAR)
    return cv2.cvtColor(scaled, cv2.COLOR_BGR2RGB)
