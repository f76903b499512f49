"""The usual encodings of flow, disparity and normals, by the names of their files."""

import struct

import cv2
import numpy as np

from nameframe_core.dump.png import encode_png

_UNKNOWN_FLOW = 1e10  # Middlebury's mark


def encode_pfm(values: np.ndarray) -> bytes:
    """Of one channel, or of three in their own order."""
    pixels = values[..., ::-1] if values.ndim == 3 else values
    return cv2.imencode(".pfm", np.ascontiguousarray(pixels, np.float32))[1].tobytes()


def flow_files(flow: np.ndarray, hidden: np.ndarray | None) -> dict[str, bytes]:
    height, width, _ = flow.shape
    known = np.isfinite(flow).all(axis=2, keepdims=True)
    values = np.where(known, flow, _UNKNOWN_FLOW).astype("<f4")
    files = {
        "flow.flo": b"PIEH" + struct.pack("<ii", width, height) + values.tobytes(),
        "flow_occ.png": _kitti_flow(values, np.zeros((height, width), bool)),
    }
    if hidden is not None:
        files["flow_noc.png"] = _kitti_flow(values, hidden)
        files["flow_occlusion.png"] = encode_png(hidden * np.uint8(255))
    return files


def _kitti_flow(flow: np.ndarray, left_out: np.ndarray) -> bytes:
    """u, v and whether they are valid. What 16 bits cannot hold is not."""
    levels = np.rint(flow.astype(float) * 64 + 2**15)
    valid = ((levels >= 0) & (levels < 2**16)).all(axis=2) & ~left_out
    return encode_png((np.dstack([levels, valid]) * valid[..., None]).astype(np.uint16))


def disparity_files(disparity: np.ndarray) -> dict[str, bytes]:
    levels = np.rint(disparity * 256)
    kitti = np.where((levels > 0) & (levels < 2**16), levels, 0).astype(np.uint16)
    return {"disparity.pfm": encode_pfm(disparity), "disparity.png": encode_png(kitti)}


def normals_files(normals: np.ndarray) -> dict[str, bytes]:
    return {"normals.pfm": encode_pfm(normals), "normals.png": encode_png(normal_colors(normals))}


def normal_colors(normals: np.ndarray) -> np.ndarray:
    """Each component from -1 to 1 as 0 to 255, and black where there is no normal."""
    known = np.isfinite(normals).all(axis=2) & normals.any(axis=2)
    levels = np.rint((np.nan_to_num(normals).clip(-1, 1) + 1) * 127.5)
    return (levels * known[..., None]).astype(np.uint8)
