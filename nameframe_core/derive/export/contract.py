"""The export formats that exist. Another package's format follows `Format`."""

from nameframe_core.base.plugins import Registry
from nameframe_core.formats.writer import Format

__all__ = ["FORMATS", "Format"]

_HERE = "nameframe_core.formats"
FORMATS: Registry[type[Format]] = Registry(
    "an export format",
    "nameframe.formats",
    {
        "yolo": f"{_HERE}.yolo.writer:Yolo",
        "yolo-seg": f"{_HERE}.yolo.segments:YoloSeg",
        "yolo-pose": f"{_HERE}.yolo.writer:YoloPose",
        "yolo-obb": f"{_HERE}.yolo.oriented:YoloObb",
        "dota": f"{_HERE}.dota:Dota",
        "bop": f"{_HERE}.bop.writer:Bop",
        "coco": f"{_HERE}.coco.writer:Coco",
        "kitti": f"{_HERE}.kitti.writer:Kitti",
        "mot": f"{_HERE}.mot:Mot",
        "semantic": f"{_HERE}.semantic.writer:Semantic",
        "sensors": f"{_HERE}.sensors:Sensors",
        "webdataset": f"{_HERE}.shards.tar:WebDataset",
        "parquet": f"{_HERE}.shards.parquet:Parquet",
    },
)
