"""BOP, as bop_toolkit writes it. `importers/formats/bop.py` reads it.

Lengths are millimetres, and the first pixel's centre is (0, 0). In scene_gt_info.json a box's width
is its last column less its first, and so one short; in scene_gt_coco.json it is not.
"""
