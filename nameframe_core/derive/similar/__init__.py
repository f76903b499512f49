"""Find images that show the same thing. Splits, validation and `--real` share this one relation."""

from nameframe_core.derive.similar.relation import Match, compare, contains
from nameframe_core.derive.similar.search import Search, components
from nameframe_core.derive.similar.signatures import Signature, View, image_view, signature

__all__ = [
    "Match",
    "Search",
    "Signature",
    "View",
    "compare",
    "components",
    "contains",
    "image_view",
    "signature",
]
