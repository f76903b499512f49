"""Find pictures that are nearly the same. Splits and validation share this one relation."""

from nameframe_core.derive.similar.relation import Signature, alike, signature
from nameframe_core.derive.similar.search import clusters, first_matches, near_duplicates

__all__ = ["Signature", "alike", "clusters", "first_matches", "near_duplicates", "signature"]
