"""The rules that decide which visible things become labels."""

from typing import TYPE_CHECKING, Self

from pydantic import Field

from nameframe_core.base.settings import Settings

if TYPE_CHECKING:  # `--help` reads these settings, and must not wait for numpy
    from nameframe_core.dump.records import Header


class LabelRules(Settings):
    """A thing that breaks a rule stays in the ledger, with the rule's name. 0 turns a rule off."""

    min_size: int = Field(
        default=3,
        ge=0,
        description="Minimum pixels on a box's shorter side; 0 is off. For an imported dataset's "
        "own labels, it is off unless it is set.",
    )
    min_area: int = Field(default=0, ge=0, description="Minimum visible pixels; 0 is off.")
    max_aspect: float | None = Field(
        default=None,
        ge=0,
        description="Maximum ratio of a box's longer side to its shorter; 0 is off. By default, "
        "20, and only for objects that are thin because of occlusion or truncation.",
    )
    min_visibility: float = Field(
        default=0.0, ge=0, le=1, description="Minimum visible share of the amodal area; 0 is off."
    )
    skip_bad_frames: bool = Field(
        default=False, description="Skip frames that fail a check, and list them."
    )

    def applied_to(self, header: "Header") -> Self:
        """No rule drops a label that a dataset gave, unless it is asked for."""
        is_off = header.has_given_labels and "min_size" not in self.model_fields_set
        return self.model_copy(update={"min_size": 0}) if is_off else self
