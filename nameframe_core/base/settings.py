"""The base of everything that people type: scenarios, nameframe.yaml and flags."""

from typing import Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, model_validator


def field_name(key: object) -> str:
    """The field that a typed key means: `Val-Frac` is `val_frac`."""
    return str(key).strip().lower().replace("-", "_")


def _lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _words(value: Any) -> Any:
    items = value.split(",") if isinstance(value, str) else value
    if isinstance(items, list | tuple) and all(isinstance(item, str) for item in items):
        return tuple(dict.fromkeys(_lower(item) for item in items if item.strip()))
    return value


def _names(value: Any) -> Any:
    return [n.strip() for n in value.split(",") if n.strip()] if isinstance(value, str) else value


def _name_map(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    pairs = [[side.strip() for side in pair.split("=")] for pair in _names(value)]
    if any(len(pair) != 2 or not all(pair) for pair in pairs):
        raise ValueError(f"should be pairs such as old=new,other=new; found {value!r}")
    mapping = dict(pairs)
    for name, new in pairs:
        if mapping[name] != new:
            raise ValueError(f"gives {name} two values, {new} and {mapping[name]}. Keep one")
    return mapping


def named_place(what: str) -> BeforeValidator:
    """Refuses a blank path, which as a Path would be the current folder."""

    def check(path: object) -> object:
        if isinstance(path, str) and not path.strip():
            raise ValueError(f"is empty. Name {what}")
        return path

    return BeforeValidator(check)


_LIST, _MAP = list[str] | str, dict[str, str] | str  # what may be typed
NAME_LIST = BeforeValidator(_names, _LIST)  # like WORD_LIST, but letter case is kept
NAME_MAP = BeforeValidator(_name_map, _MAP)  # a mapping, or one string such as "a=b,c=d"
ANY_CASE = BeforeValidator(_lower)
WORD_LIST = BeforeValidator(_words, _LIST)  # a list, or one string with commas


class Settings(BaseModel):
    """A frozen record that refuses unknown fields. Flags and config keys follow from its fields."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True
    )

    @model_validator(mode="before")
    @classmethod
    def _as_typed(cls, data: Any) -> Any:
        """Normalise the keys. A key that has no value counts as left out."""
        if not isinstance(data, dict):
            return data
        fields = {field.alias or name: field for name, field in cls.model_fields.items()}
        folded: dict[str, Any] = {}
        for key, value in data.items():
            name = field_name(key)
            if name in folded:
                raise ValueError(f"{name} is given twice")
            if isinstance(value, bool) and name in fields and fields[name].annotation is not bool:
                value = str(value).lower()  # else `frames: true` would be read as 1
            if value is not None or name not in fields:
                folded[name] = value
        return folded

    @classmethod
    def flag_type(cls, name: str) -> type:
        """What a flag or a form takes for a field. Lists and maps are typed as one string."""
        annotation = cls.model_fields[name].annotation
        return next((t for t in (bool, int, float) if annotation in (t, t | None)), str)
