"""A user's labelled photographs, as the validation split of an export."""
