"""What the docs show of the public surface, as a list of facts that later releases must keep.

`make docs` adds what is newly shown to the record, and changes no line.
"""

import dataclasses
import inspect
import json
import re
import typing
from functools import cached_property
from pathlib import Path

import typer
from markdown_it import MarkdownIt
from pydantic import BaseModel

import nameframe_core as nf
from nameframe_assets.graph import build_definitions
from nameframe_assets.main import app
from nameframe_core import script
from nameframe_core.base.settings import Settings
from nameframe_core.derive.export.contract import FORMATS
from nameframe_core.importers.contract import IMPORTERS
from nameframe_core.pipeline.settings import settings_model
from nameframe_core.pipeline.workspace import Workspace
from nameframe_core.runtimes.contract import RUNTIMES
from nameframe_core.scenario.schema import Scenario
from tests.support.docs import PAGES

RECORD = Path(__file__).parents[1] / "frozen" / "surface.txt"
_PROTOCOL = ("__init__", "__enter__", "__exit__", "__len__", "__getitem__", "__iter__")


def _shown(value):
    """A section's own defaults are facts of their own, so that a new field changes no old line."""
    if isinstance(value, BaseModel):
        given = value.model_dump(mode="json", exclude_defaults=True, exclude_unset=True)
        return f"defaults {json.dumps(given)}" if given else "defaults"
    return "a function" if callable(value) else json.dumps(value, default=str)


def _within(annotation):
    yield annotation
    for argument in typing.get_args(annotation):
        yield from _within(argument)


def _is_a(kind, base):
    return inspect.isclass(kind) and not typing.get_origin(kind) and issubclass(kind, base)


def function(name, callee):
    """A new argument that must be given changes the function's own line."""
    listed = [p for p in inspect.signature(callee).parameters.values() if p.name != "self"]
    needed = [p.name for p in listed if p.default is p.empty and "VAR" not in p.kind.name]
    yield f"{name}()", f"needs {', '.join(needed) or 'nothing'}"
    for place, p in enumerate(listed):
        how = f"place {place}" if p.kind is p.POSITIONAL_OR_KEYWORD else p.kind.description
        yield f"{name}({p.name})", how if p.default is p.empty else f"{how}, {_shown(p.default)}"


def fields(prefix, model):
    """What can be typed: each key with its default, and each of its keywords."""
    for name, field in model.model_fields.items():
        key = f"{prefix}{field.alias or name}"
        default = None if field.is_required() else field.get_default(call_default_factory=True)
        yield key, "required" if field.is_required() else _shown(default)
        for kind in _within(field.annotation):
            if _is_a(kind, BaseModel):
                yield from fields(f"{key}.", kind)
            elif typing.get_origin(kind) is typing.Literal:
                yield from ((f"{key}: {word}", "") for word in typing.get_args(kind))
    needed = [f.alias or name for name, f in model.model_fields.items() if f.is_required()]
    yield f"{prefix}*", f"needs {', '.join(needed) or 'nothing'}"


def members(name, kind, constructed=True):
    """Fields, properties and methods. Those of libraries' base classes are theirs to keep."""
    if _is_a(kind, BaseModel):
        yield from ((f"{name}.{field}", "") for field in kind.model_fields)
    elif dataclasses.is_dataclass(kind):
        yield from ((f"{name}.{f.name}", "") for f in dataclasses.fields(kind) if f.name[0] != "_")
        constructed = False
    for owner in (base for base in kind.__mro__[::-1] if base.__module__.startswith("nameframe")):
        for member, value in vars(owner).items():
            if member[0] == "_" and (member not in _PROTOCOL or not constructed):
                continue
            if isinstance(value, property | cached_property):
                yield f"{name}.{member}", ""
            elif inspect.isfunction(value) or isinstance(value, classmethod | staticmethod):
                yield from function(f"{name}.{member}", getattr(kind, member))


def python_api():
    for name in nf.__all__:
        thing = getattr(nf, name)
        if _is_a(thing, Settings):
            yield from fields(f"{name}.", thing)
        elif _is_a(thing, Exception):
            yield name, f"is a {thing.__base__.__name__}, exits with {thing.exit_code}"
        elif inspect.isclass(thing):
            yield from members(name, thing)
        else:
            yield from function(name, thing)
            result = inspect.signature(thing).return_annotation
            if inspect.isclass(result) and result.__module__.startswith("nameframe"):
                yield from members(f"{name}()", result, constructed=False)
    for name in set(script.__all__) - set(nf.__all__):
        found = members(f"script.{name}", getattr(script, name))
        yield from (fact for fact in found if "__init__" not in fact[0])  # a World makes them


def commands():
    for name, command in typer.main.get_command(app).commands.items():
        needed = [p.name for p in command.params if p.required]
        yield name, f"needs {', '.join(needed) or 'nothing'}"
        arguments = [p for p in command.params if p.param_type_name == "argument"]
        for place, argument in enumerate(arguments):
            yield f"{name} {argument.name}", f"place {place}" + ", many" * (argument.nargs != 1)
        for option in (p for p in command.params if p not in arguments):
            takes = "switch" if option.is_flag else "takes a value"
            for flag in (*option.opts, *option.secondary_opts):
                yield f"{name} {flag}", f"{takes}, {_shown(option.default)}"


def dagster():
    definitions = build_definitions(Workspace(Path("no workspace")))
    for asset in definitions.assets:
        key, partitions = asset.key.to_user_string(), asset.partitions_def
        yield f"asset {key}", f"by {partitions.name}" if partitions else "whole"
        yield from ((f"check {key}.{check.name}", "") for check in asset.check_keys)
        config = getattr(asset.op.config_schema.config_type, "fields", {})
        yield from ((f"config {key}.{field}", "") for field in config)
    for kind in ("job", "schedule", "sensor"):
        yield from ((f"{kind} {each.name}", "") for each in getattr(definitions, f"{kind}s"))


def parts():
    for registry in (FORMATS, IMPORTERS, RUNTIMES):
        yield from ((f"{registry.group} {name}", "") for name in registry.built_in)


def surface():
    groups = {
        "python": python_api(),
        "command": commands(),
        "scenario": fields("", Scenario),
        "workspace": fields("", settings_model()),
        "dagster": dagster(),
        "part": parts(),
    }
    return {f"{group} {key}": fact for group, facts in groups.items() for key, fact in facts}


def documented(facts):
    """Those whose own name stands in the manual: for Python names, in its code."""
    manual = "\n\n".join(page.read_text("utf-8") for page in PAGES if page.name != "CHANGELOG.md")
    tokens = (t for block in MarkdownIt().parse(manual) for t in block.children or [block])
    code = " ".join(t.content for t in tokens if t.type in ("fence", "code_inline"))
    in_code, anywhere = ({*_words(text), *_PROTOCOL} for text in (code, manual))
    return {
        key: fact
        for key, fact in facts.items()
        if _words(key)[-1] in (in_code if key.startswith("python") else anywhere)
    }


def _words(text):
    return re.findall(r"[\w-]+", text.lower())


def recorded():
    lines = (line.partition(" = ") for line in RECORD.read_text("utf-8").splitlines())
    return {key: fact for key, _, fact in lines}


def broken(old, new):
    return [
        f"{key} was `{fact}`, and is `{new[key]}`" if key in new else f"{key} is gone"
        for key, fact in old.items()
        if new.get(key) != fact
    ]


if __name__ == "__main__":
    facts = sorted((documented(surface()) | recorded()).items())
    lines = (f"{key} = {fact}\n" if fact else f"{key}\n" for key, fact in facts)
    RECORD.write_bytes("".join(lines).encode())
