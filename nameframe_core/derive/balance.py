"""Which classes are rare. The report and the grade judge that alike."""

from collections.abc import Mapping

RARE = "under a tenth of the largest class"
_RATIO = 10
_ENOUGH_LABELS = 30  # in the largest class. Fewer say nothing


def rare_classes(counts: Mapping[str, int]) -> list[str]:
    """From each class's number of labels. The rarest comes first."""
    most = max(counts.values(), default=0)
    rare = (name for name, n in counts.items() if most >= _ENOUGH_LABELS and most > _RATIO * n)
    return sorted(rare, key=counts.__getitem__)
