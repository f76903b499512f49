"""Find pictures that are nearly the same. Splits and validation share this one relation."""

from nameframe_core.derive.similar.relation import Signature, alike, signature
from nameframe_core.derive.similar.search import closest_matches, clusters, near_duplicates

__all__ = ["Signature", "alike", "closest_matches", "clusters", "near_duplicates", "signature"]
