"""Every check: the part that it belongs to, what it can cost, and what to do about it."""

from dataclasses import dataclass
from functools import partial

from nameframe_core.derive.validate.records import Part, Severity


@dataclass(frozen=True)
class Check:
    part: Part
    severity: Severity
    weight: float  # its cost when every image has it; 0 where `score` prices a group together
    advice: str

    @property
    def loses_data(self) -> bool:
        return self.part == "integrity" and self.severity == "error"

    @property
    def is_leak(self) -> bool:
        return self.part == "leakage" and self.severity == "error"


def _warning(part: Part, weight: float, advice: str) -> Check:
    return Check(part, "warning", weight, advice)


_data_loss = partial(Check, "integrity", "error", 0)
_leak = partial(Check, "leakage", "error", 0)
_label_error = partial(Check, "annotations", "error")

_DROPPED = "Ultralytics drops the whole image."

CHECKS: dict[str, Check] = {
    "unreadable_file": _data_loss("A trainer stops here."),
    "bad_config": _data_loss("A trainer stops here."),
    "empty_split": _data_loss("A trainer stops on a split that has no images."),
    "no_labels": _data_loss("There is nothing to learn or to measure."),
    "missing_image": _data_loss("A trainer stops on it, or skips it."),
    "corrupt_image": _data_loss("A trainer stops on it, or skips it. Replace or remove it."),
    "image_size": _data_loss("Labels and masks fit only an image of the same size."),
    "small_image": _data_loss("Ultralytics drops images that have a side under 10 pixels."),
    "lost_labels": _data_loss("A trainer never sees these labels."),
    "orphan_label": _data_loss("A trainer never sees these labels."),
    "malformed_label": _data_loss(_DROPPED),
    "coordinates_out_of_range": _data_loss(_DROPPED),
    "unknown_class": _data_loss("A trainer stops on it, or drops it."),
    "duplicate_id": _data_loss("A loader keeps one of them and loses the others."),
    "malformed_annotation": _data_loss("A loader stops on it, or misreads it."),
    "missing_mask": _data_loss("A trainer stops on it."),
    "colors_outside_legend": _data_loss(
        "Those pixels have no class. Keep masks lossless and unscaled."
    ),
    "mask_round_trip": _data_loss("Colours and indices would teach different things."),
    "nothing_graded": _warning("integrity", 100, "Export yolo, coco or semantic too, for a grade."),
    "labels_only": _warning(
        "integrity", 25, "Nothing can train on it as it is, and leaks in its images are unknown."
    ),
    "missing_label": _warning("integrity", 20, "An empty label file marks an empty image."),
    "unlisted_image": _warning("integrity", 8, "A trainer never sees it."),
    "shape_without_box": _warning("integrity", 5, "It is no object, so it is left out."),
    "unexamined_image": _warning("integrity", 5, "It was not checked, for damage or for leaks."),
    "changed_export": _warning("integrity", 10, "The export was changed after it was written."),
    "exif_rotation": _warning("integrity", 5, "OpenCV turns it and Pillow does not."),
    "unportable_config": _warning(
        "integrity", 12, "Ultralytics finds no images until that is put right."
    ),
    "mixed_labels": _warning(
        "integrity", 10, "Ultralytics' detector trains on them all; its other tasks stop."
    ),
    "class_names": _warning("integrity", 3, "Results by class will be ambiguous."),
    "coco_convention": _warning("integrity", 1, "Some tools misread it."),
    "exact_duplicate_leak": _leak("Keep all copies of an image in one split."),
    "near_duplicate_leak": _leak("Keep them in one split, as the `grouped` strategy does."),
    "provenance_leak": _leak("Keep them in one split, as the `grouped` strategy does."),
    "photograph_in_train": _leak("Scores on val no longer tell how the frames alone transfer."),
    "shared_scenes": _warning(
        "leakage", 4, "Scores will not tell how a model does elsewhere. Hold out whole recordings."
    ),
    "split_elsewhere": _warning("distribution", 2, "Train on the workspace's published/."),
    "no_held_out_split": _warning("leakage", 2, "Nothing can be measured on unseen images."),
    "degenerate_box": _label_error(40, "Trainers discard such a box, or stop on it."),
    "mask_box_mismatch": _label_error(40, "One of the two is wrong."),
    "bad_keypoints": _label_error(30, "Correct the keypoints."),
    "formats_disagree": _label_error(50, "Export the dataset again."),
    "duplicate_box": _warning("annotations", 20, "One object should have one label."),
    "box_outside_image": _warning("annotations", 15, "Clip boxes to the image."),
    "tiny_box": _warning("annotations", 15, "It is too small to learn from."),
    "wrong_area": _warning(
        "annotations", 4, "COCO's small, medium and large results go by `area`."
    ),
    "partial_masks": _warning("annotations", 6, "Training to segment stops on it, or skips it."),
    "keypoint_off_object": _warning("annotations", 10, "Check the order and units of the values."),
    "no_flip_idx": _warning("annotations", 1, "Ultralytics turns flipping off without it."),
    "blank_image": _warning(
        "annotations", 20, "Its labels teach a model to see what is not there."
    ),
    "class_mostly_rejected": _warning(
        "annotations", 12, "Relax that label rule, show the class better, or export coco alone."
    ),
    "class_missing_from_train": _warning("distribution", 8, "It cannot be learnt."),
    "class_missing_from_split": _warning("distribution", 3, "It cannot be measured."),
    "unused_class": _warning("distribution", 1, "Add examples, or remove the class."),
    "class_imbalance": _warning("distribution", 4, "Add examples of the rare classes."),
    "empty_images": _warning("distribution", 6, "A few help; this many dilute the training."),
    "small_objects": _warning("distribution", 3, "Train at a larger size, or move the camera in."),
    "position_bias": _warning("distribution", 2, "A model may learn the place and not the object."),
    "size_shift": _warning(
        "distribution", 2, "Its results will say little about the training data."
    ),
    "condition_shift": _warning(
        "distribution", 3, "Its results mix that change with the rest. Capture each in every split."
    ),
    "repeated_image": _warning("distribution", 5, "Copies weigh more and add nothing."),
}
