"""Values that are drawn at random, and the generators that draw them."""

import zlib
from typing import Any, TypeVar, cast

import numpy as np
from pydantic import BaseModel

# A constant (a number, a word, or a list of drawn values), or one of:
#   {"uniform": [a, b]}   {"integers": [a, b]}, both ends included   {"choice": [...]}
#   {"each": [...]}, which `in_turn` resolves. Where it is left, it is a choice
#   {"normal": [mean, sd], "within": [low, high]}, with "whole": true to round it
Drawn = Any
T = TypeVar("T")

_REDRAWS = 32


def generator(seed: int, episode: int, purpose: str) -> np.random.Generator:
    """Draws for one purpose in one episode. No other draw, earlier or later, can shift them."""
    return np.random.default_rng([zlib.crc32(purpose.encode()), episode, seed])


def draw(value: Drawn, random: np.random.Generator) -> Any:
    match value:
        case list():
            return [draw(item, random) for item in value]
        case {"uniform": [low, high]}:
            return float(random.uniform(low, high))
        case {"integers": [low, high]}:
            return int(random.integers(low, high, endpoint=True))
        case {"choice": options} | {"each": options}:
            return draw(options[random.integers(len(options))], random)
        case {"normal": [mean, sd], "within": [low, high]}:
            tries = random.normal(mean, sd, _REDRAWS)
            tries = tries.round() if value.get("whole") else tries
            number = next(iter(tries[(tries >= low) & (tries <= high)]), mean)
            return round(number) if value.get("whole") else float(number)
    return value


def in_turn(value: T, turn: int) -> T:
    """A draw or a record, with every `each` in it replaced by the option whose turn it is."""
    new: Any = value
    match value:
        case {"each": list(options)}:
            new = in_turn(options[turn % len(options)], turn // len(options))
        case dict():
            new = {key: in_turn(item, turn) for key, item in value.items()}
        case list() | tuple():
            new = type(value)(in_turn(item, turn) for item in value)
        case BaseModel():
            new = value.model_copy(update={name: in_turn(item, turn) for name, item in value})
    return cast(T, new)


def is_constant(value: Drawn) -> bool:
    if isinstance(value, list):
        return all(map(is_constant, value))
    return not isinstance(value, dict)


def outcomes(value: Drawn) -> list[Any]:
    """Every word that a draw can give, or the extremes of every number in it."""
    match value:
        case (
            list(items)
            | {"choice": items}
            | {"each": items}
            | {"uniform": items}
            | {"integers": items}
        ):
            return [outcome for item in items for outcome in outcomes(item)]
        case {"normal": [mean, sd], "within": [low, high]}:
            return [max(low, mean - 4 * sd), min(high, mean + 4 * sd)]
    return [value]
