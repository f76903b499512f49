"""Check values that may be drawn at random, and normalise each to the form that the world reads."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from nameframe_core.base.documents import DRAWS
from nameframe_core.base.errors import suggest
from nameframe_core.world.draws import Drawn

Json = dict[str, Any]
_OBJECT = {"type": "object"}
_HEX = "#?[0-9a-fA-F]{6}"


def _unquoted(value: Any) -> Any:
    """A number in quotes, as templates write it, is that number."""
    is_number = isinstance(value, str) and re.fullmatch(r"[-+]?\d+(\.\d+)?", value, re.ASCII)
    return float(value) if is_number else value


class Kind:
    """A kind of value. Calling it checks a constant or a draw, and gives it back as a Drawn."""

    def __call__(self, value: Any) -> Drawn:
        if not isinstance(value, dict):
            return self.constant(value)
        if len(value) != 1:
            raise ValueError(f"a draw has one key, out of {', '.join(DRAWS)}; found {value}")
        [(key, items)] = value.items()
        how = str(key).lower()
        if how not in DRAWS:
            raise ValueError(f'"{key}" is not a draw. {suggest(how, DRAWS)}')
        if how in ("choice", "each"):
            if not isinstance(items, list) or not items:
                raise ValueError(f"{how} takes a list of options, such as {{{how}: [a, b]}}")
            return {how: [self(item) for item in items]}
        if not isinstance(items, list) or len(items) != 2:
            example = "[low, high]" if how == "uniform" else "[mean, sd]"
            raise ValueError(f"{how} takes two values, as in {{{how}: {example}}}; found {items}")
        return self.spread(how, *items)

    def constant(self, value: Any) -> Drawn:
        raise NotImplementedError

    def spread(self, how: str, first: Any, second: Any) -> Drawn:
        raise ValueError(f"{how} draws numbers; use {{choice: [...]}} here")

    def constant_schema(self) -> Json:
        return {"type": ["string", "integer"]}

    def json_schema(self) -> Json:
        """A constant or a draw. What a draw's options draw in turn is left to the compiler."""
        own = self.constant_schema()
        options = {"type": "array", "minItems": 1, "items": {"anyOf": [own, _OBJECT]}}
        draws = {"choice": options, "each": options}
        if type(self).spread is not Kind.spread:
            draws |= {"uniform": _list_of(2, own), "normal": _list_of(2, {})}
        drawn = {"properties": draws, "additionalProperties": False, "maxProperties": 1}
        return {"anyOf": [own, _OBJECT | drawn]}


def _list_of(length: int, items: Json) -> Json:
    return {"type": "array", "minItems": length, "maxItems": length, "items": items}


@dataclass(frozen=True)
class Number(Kind):
    low: float
    high: float
    whole: bool = False

    def constant(self, value: Any) -> Drawn:
        value = _unquoted(value)
        if isinstance(value, bool) or not isinstance(value, int | float):
            comma = re.fullmatch(r"-?\d+,\d+", str(value))
            raise ValueError(f"{value!r} is not a number{'; use a decimal point' if comma else ''}")
        if not self.low <= value <= self.high:
            raise ValueError(f"{value} is outside the range {self.low:g} to {self.high:g}")
        if self.whole and value != int(value):
            raise ValueError(f"{value} is not a whole number from {self.low:g} to {self.high:g}")
        return int(value) if self.whole else float(value) + 0.0

    def constant_schema(self) -> Json:
        kind = "integer" if self.whole else "number"
        return {"type": kind, "minimum": self.low, "maximum": self.high}

    def spread(self, how: str, first: Any, second: Any) -> Drawn:
        if how == "normal":
            mean = Number(self.low, self.high).constant(first)
            sd = Number(0, self.high - self.low).constant(second)
            drawn = {"normal": [mean, sd], "within": [self.low, self.high]}
            return {**drawn, "whole": True} if self.whole else drawn
        low, high = self.constant(first), self.constant(second)
        if low > high:
            raise ValueError(f"uniform takes [low, high]; found [{first}, {second}]")
        return low if low == high else {"integers" if self.whole else "uniform": [low, high]}


@dataclass(frozen=True)
class Vector(Kind):
    """Three numbers. Each can be drawn alone, or all by one draw between two vectors."""

    part: Number
    spelling: str

    def parts(self, value: Any) -> list[Any]:
        if not isinstance(value, list | tuple) or len(value) != 3:
            raise ValueError(f"should be {self.spelling}; found {value!r}")
        return list(value)

    def constant(self, value: Any) -> Drawn:
        return [self.part(item) for item in self.parts(value)]

    def constant_schema(self) -> Json:
        return _list_of(3, self.part.json_schema())

    def spread(self, how: str, first: Any, second: Any) -> Drawn:
        if how == "normal" and isinstance(_unquoted(second), int | float):
            second = [second] * 3
        pairs = list(zip(self.parts(first), self.parts(second), strict=True))
        if how == "uniform":  # any two opposite corners name the same box
            pairs = [tuple(sorted(map(self.part.constant, pair))) for pair in pairs]
        return [self.part.spread(how, a, b) for a, b in pairs]


@dataclass(frozen=True)
class Colour(Vector):
    def parts(self, value: Any) -> list[Any]:
        if value == "":
            raise ValueError(
                'it has no value. Put a colour that starts with # in quotes: "#ff0000"'
            )
        if isinstance(value, str) and re.fullmatch(_HEX, value):
            return list(bytes.fromhex(value.removeprefix("#")))
        return super().parts(value)

    def constant_schema(self) -> Json:
        return {"anyOf": [super().constant_schema(), {"type": "string", "pattern": f"^{_HEX}$"}]}


@dataclass(frozen=True)
class Word(Kind):
    options: Collection[str]

    def constant(self, value: Any) -> Drawn:
        word = str(value).strip().lower()
        if word not in self.options:
            raise ValueError(f'"{value}" is not known. {suggest(word, self.options)}')
        return word

    def constant_schema(self) -> Json:
        return {"enum": list(self.options)}


@dataclass(frozen=True)
class Words(Word):
    """A word that has other spellings. A list of them is a choice."""

    spellings: Mapping[str, str]

    def __call__(self, value: Any) -> Drawn:
        is_list = isinstance(value, list | tuple)
        return super().__call__({"choice": list(value)} if is_list else value)

    def constant(self, value: Any) -> Drawn:
        return super().constant(self.spellings.get(str(value).strip().lower(), value))

    def constant_schema(self) -> Json:
        return {"enum": [*self.options, *self.spellings]}

    def json_schema(self) -> Json:
        listed = {"type": "array", "minItems": 1, "items": self.constant_schema()}
        return {"anyOf": [*super().json_schema()["anyOf"], listed]}


@dataclass(frozen=True)
class Spin(Kind):
    """A vector of rates about x, y and z, or one rate, which is about z."""

    rate: Number

    def __call__(self, value: Any) -> Drawn:
        with suppress(ValueError):
            return [0.0, 0.0, self.rate(value)]
        return Vector(self.rate, "a number, or [x, y, z], in degrees a second")(value)

    def json_schema(self) -> Json:
        return {"anyOf": [self.rate.json_schema(), Vector(self.rate, "").json_schema()]}


class Text(Kind):
    def constant(self, value: Any) -> Drawn:
        if not isinstance(value, str | int):
            raise ValueError(f"should be a name; found {value!r}")
        return str(value)
