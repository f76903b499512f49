"""Every check: the part that it belongs to, what it can cost, and what to do about it."""

from dataclasses import dataclass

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


def _lost(advice: str) -> Check:
    return Check("integrity", "error", 0, advice)


def _leak(advice: str) -> Check:
    return Check("leakage", "error", 0, advice)


def _doubt(part: Part, weight: float, advice: str) -> Check:
    return Check(part, "warning", weight, advice)


def _wrong(weight: float, advice: str) -> Check:
    return Check("annotations", "error", weight, advice)


_DROPPED = "Ultralytics drops the whole image."

CHECKS: dict[str, Check] = {
    "unreadable_file": _lost("A trainer stops here."),
    "bad_config": _lost("Ultralytics stops here."),
    "empty_split": _lost("A trainer stops on a split that has no images."),
    "no_labels": _lost("There is nothing to learn or to measure."),
    "missing_image": _lost("A trainer stops on it, or skips it."),
    "corrupt_image": _lost("A trainer stops on it, or skips it. Replace or remove it."),
    "image_size": _lost("Labels and masks fit only a picture of the same size."),
    "small_image": _lost("Ultralytics drops images that have a side under 10 pixels."),
    "lost_labels": _lost("A trainer never sees these labels."),
    "orphan_label": _lost("A trainer never sees these labels."),
    "malformed_label": _lost(_DROPPED),
    "coordinates_out_of_range": _lost(_DROPPED),
    "unknown_class": _lost("A trainer stops on it, or drops it."),
    "mixed_labels": _lost("Ultralytics then drops every polygon, or stops if it is to segment."),
    "duplicate_id": _lost("pycocotools keeps the last of them and loses the others."),
    "malformed_annotation": _lost("pycocotools stops on it, or misreads it."),
    "missing_mask": _lost("A trainer stops on it."),
    "colors_outside_legend": _lost("Those pixels have no class. Keep masks lossless and unscaled."),
    "mask_round_trip": _lost("Colours and indices would teach different things."),
    "nothing_graded": _doubt("integrity", 100, "Export yolo, coco or semantic too, for a grade."),
    "labels_only": _doubt(
        "integrity", 25, "Nothing can train on it as it is, and leaks in its pictures are unknown."
    ),
    "missing_label": _doubt("integrity", 20, "An empty label file marks an empty image."),
    "unlisted_image": _doubt("integrity", 8, "A trainer never sees it."),
    "unexamined_image": _doubt("integrity", 5, "It was not checked, for damage or for leaks."),
    "changed_export": _doubt("integrity", 10, "The export was changed after it was written."),
    "exif_rotation": _doubt("integrity", 5, "OpenCV turns it and Pillow does not."),
    "unportable_config": _doubt("integrity", 3, "Ultralytics stops here until that is put right."),
    "class_names": _doubt("integrity", 3, "Results by class will be ambiguous."),
    "coco_convention": _doubt("integrity", 1, "Some tools misread it."),
    "exact_duplicate_leak": _leak("Keep all copies of a picture in one split."),
    "near_duplicate_leak": _leak("Keep them in one split, as the `grouped` strategy does."),
    "provenance_leak": _leak("Keep them in one split, as the `grouped` strategy does."),
    "photograph_in_train": _leak("Scores on val no longer tell how the frames alone transfer."),
    "shared_scenes": _doubt(
        "leakage", 4, "Scores will not tell how a model does elsewhere. Hold out whole recordings."
    ),
    "no_held_out_split": _doubt("leakage", 2, "Nothing can be measured on unseen images."),
    "degenerate_box": _wrong(40, "Trainers discard such a box, or stop on it."),
    "mask_box_mismatch": _wrong(40, "One of the two is wrong."),
    "bad_keypoints": _wrong(30, "Correct the keypoints."),
    "formats_disagree": _wrong(50, "Export the dataset again."),
    "duplicate_box": _doubt("annotations", 20, "One object should have one label."),
    "box_outside_image": _doubt("annotations", 15, "Clip boxes to the picture."),
    "tiny_box": _doubt("annotations", 15, "It is too small to learn from."),
    "wrong_area": _doubt("annotations", 4, "COCO's small, medium and large results go by `area`."),
    "partial_masks": _doubt("annotations", 6, "Training to segment stops on it, or skips it."),
    "keypoint_off_object": _doubt("annotations", 10, "Check the order and units of the values."),
    "no_flip_idx": _doubt("annotations", 1, "Ultralytics turns flipping off without it."),
    "blank_image": _doubt("annotations", 20, "Its labels teach a model to see what is not there."),
    "class_mostly_rejected": _doubt(
        "annotations", 12, "Relax that label rule, show the class better, or export coco alone."
    ),
    "class_missing_from_train": _doubt("distribution", 8, "It cannot be learnt."),
    "class_missing_from_split": _doubt("distribution", 3, "It cannot be measured."),
    "unused_class": _doubt("distribution", 1, "Add examples, or remove the class."),
    "class_imbalance": _doubt("distribution", 4, "Add examples of the rare classes."),
    "empty_images": _doubt("distribution", 6, "A few help; this many dilute the training."),
    "small_objects": _doubt("distribution", 3, "Train at a larger size, or move the camera in."),
    "position_bias": _doubt("distribution", 2, "A model may learn the place and not the object."),
    "size_shift": _doubt("distribution", 2, "Its results will say little about the training data."),
    "repeated_image": _doubt("distribution", 5, "Copies weigh more and add nothing."),
}
