"""Seeded damage to documents and to bytes, for tests that nothing but a message may come of it."""

import copy

ODD_VALUES = [
    *(None, True, 0, 1, -1, 2, 7, 0.5, 255, 10**9, 10**30, 10**400, 1e-300, 1e39, -1e308),
    *(float("nan"), float("inf"), "", " ", "x", "1", "../x", "\0", "\ud800", "é" * 300),
    *([], [[]], [0], [0, 0], [0, 0, 0], [1, "x", None], [1e39] * 3, [0] * 4, [0] * 16),
    *({}, {"x": 1}, {"index": 0}),
]


def places(value, path=()):
    """The path of everything inside a JSON value."""
    keys = (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    )
    for key in keys:
        yield (*path, key)
        yield from places(value[key], (*path, key))


def changed(document, path, value):
    """A copy with another value at `path`, or with none if `value` is `...`."""
    document = copy.deepcopy(document)
    holder = document
    for key in path[:-1]:
        holder = holder[key]
    if value is ...:
        del holder[path[-1]]
    else:
        holder[path[-1]] = value
    return document


def mutations(document, random, count, values=ODD_VALUES):
    """Copies that differ in one place, each with that place and its value."""
    paths = list(places(document))
    for _ in range(count):
        path, value = random.choice(paths), random.choice([*values, ...])
        yield changed(document, path, value), path, value
