"""Read an HDRI as linear RGB."""

from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np

from nameframe_core.base.errors import InputError
from nameframe_core.base.extras import import_extra

_WIDEST = 8192


def read_hdri(file: Path) -> np.ndarray:
    image: np.ndarray | None = None
    if file.suffix.lower() == ".exr":
        library = import_extra("OpenEXR", "importers", "An .exr HDRI")
        with suppress(RuntimeError, ValueError, LookupError):
            channels = library.File(str(file), separate_channels=True).channels()
            image = np.dstack([channels[name].pixels for name in "RGB"]).astype(np.float32)
    else:
        level = cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
        with suppress(cv2.error):
            how = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR_RGB
            image = cv2.imdecode(np.fromfile(file, np.uint8), how)
        cv2.utils.logging.setLogLevel(level)
    if image is None or image.dtype != np.float32:
        raise InputError(f"{file} cannot be read. Give a valid .hdr or .exr image, in RGB.")
    image = np.nan_to_num(image, posinf=1e6).clip(0)
    if image.shape[1] > _WIDEST:
        return cv2.resize(image, (_WIDEST, _WIDEST // 2), interpolation=cv2.INTER_AREA)
    return image
