"""Generate the CLI and API references from the code: `python -m tests.support.reference`."""

import inspect
import json
import re
import textwrap
from functools import cached_property

import typer

import nameframe_core as nf
from nameframe_assets.main import app
from nameframe_core import script
from nameframe_core.base.settings import Settings
from tests.support.docs import ROOT

_NOTE = "<!-- Generated from the code by `make docs`. -->"


def _table(header, rows):
    def line(cells):
        return "| " + " | ".join(" ".join(c.split()).replace("|", r"\|") for c in cells) + " |"

    return "\n".join([line(header), "|---" * len(header) + "|", *map(line, rows)])


def _parameter(parameter):
    is_argument = parameter.param_type_name == "argument"
    name = parameter.name.upper() if is_argument else parameter.opts[0]
    meaning, _, default = (parameter.help or "").removesuffix("]").partition("[default: ")
    if isinstance(parameter.show_default, str):
        default = parameter.show_default
    elif not default and not is_argument and not parameter.is_flag:
        default = "" if parameter.default is None else str(parameter.default)
    return f"`{name}`", default, meaning


def cli():
    group = typer.main.get_command(app)
    yield "# Commands"
    yield _NOTE
    yield f"{group.epilog} A flag that takes a list takes commas, or can be repeated."
    summaries = ((n, c.help.split("\n")[0]) for n, c in group.commands.items())
    yield _table(("Command", "Does"), ((f"[`{n}`](#{n})", summary) for n, summary in summaries))
    for name, command in group.commands.items():
        words = (
            (p.name.upper() if p.required else f"[{p.name.upper()}]") + "..." * (p.nargs != 1)
            for p in command.params
            if p.param_type_name == "argument"
        )
        yield f"## {name}"
        yield f"`{' '.join(['nameframe', name, *words, '[OPTIONS]'])}`"
        yield inspect.cleandoc(command.help)
        yield _table(("Argument", "Default", "Meaning"), map(_parameter, command.params))


def _docstring(thing):
    """A docstring in numpy's style, as Markdown."""
    summary, *sections = re.split(r"^(\w[\w ]*)\n-{3,}\n", inspect.getdoc(thing) or "", flags=re.M)
    yield summary.strip()
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        if title == "Examples":
            yield f"```pycon\n{body.strip()}\n```"
            continue
        items = re.findall(r"^(\S.*)((?:\n +.*)*)", body, re.M)
        lines = []
        for head, rest in items:
            name, _, kind = head.partition(" : ")
            said = " ".join(rest.split())
            said = f" ({kind}): {said}" if kind and said else f": {kind}{said}" * bool(kind or said)
            lines.append(textwrap.fill(f"- `{name}`{said}", 110, subsequent_indent="  "))
        yield "\n".join([f"**{title}**", "", *lines])


def _signature(name, function):
    def plain(p):
        is_settings = isinstance(p.default, Settings)
        default = _Shown(f"{type(p.default).__name__}()") if is_settings else p.default
        if inspect.isfunction(default):  # its repr holds a memory address
            default = _Shown("...")
        return p.replace(annotation=p.empty, default=default)

    listed = inspect.signature(function).parameters.values()
    return f"`{name}{inspect.Signature([plain(p) for p in listed if p.name != 'self'])}`"


class _Shown(str):
    __repr__ = str.__str__


def _class(name, kind):
    if issubclass(kind, Settings):
        fields = kind.model_fields.items()
        rows = ((f"`{n}`", f"`{f.default!r}`", f.description or "") for n, f in fields)
        yield _table(("Field", "Default", "Meaning"), rows)
        return
    if name in nf.__all__ and inspect.isfunction(vars(kind).get("__init__")):
        yield _signature(name, kind)
    yield from _docstring(kind)
    for member, value in vars(kind).items():
        is_property = isinstance(value, property | cached_property)
        if member[0] != "_" and (is_property or inspect.isroutine(value)) and value.__doc__:
            yield f"### {name}.{member}"
            yield "" if is_property else _signature(member, getattr(kind, member))
            yield from _docstring(getattr(kind, member))


def api():
    yield "# Python API"
    yield _NOTE
    yield (
        "`import nameframe_core as nf` gives these names, and `nameframe_core.script` the types "
        "that a `World` returns.\nFunctions print nothing. A settings class has a field for each "
        "flag of its command."
    )
    things = {name: getattr(script, name) for name in script.__all__}
    things |= {name: getattr(nf, name) for name in nf.__all__}
    for name, thing in sorted(things.items(), key=lambda i: (inspect.isclass(i[1]), i[0])):
        yield f"## {name}"
        if inspect.isclass(thing):
            yield from _class(name, thing)
        else:
            yield _signature(name, thing)
            yield from _docstring(thing)


def descriptions():
    """What the manual says of each field of a scenario, for editors to show."""
    text = (ROOT / "docs/reference/scenarios.md").read_text("utf-8")
    fields, _, actors = text.partition("\n## Fields")[2].partition("\n### Actors")
    for prefix, tables in (("", fields), ("actors.", actors.partition("\n## ")[0])):
        for names, meaning in re.findall(r"^\| (`.*?) \|[^|]*\| (.*) \|$", tables, re.M):
            plain = re.sub(r"\[([^]]+)\]\([^)]+\)", r"\1", meaning).replace("*", "")
            yield from ((prefix + name, plain) for name in re.findall(r"`(.*?)`", names))


def pages():
    described = json.dumps(dict(descriptions()), indent=0, ensure_ascii=False) + "\n"
    return {ROOT / "nameframe_core/scenario/descriptions.json": described} | {
        ROOT / f"docs/reference/{part.__name__}.md": "\n\n".join(filter(None, part())) + "\n"
        for part in (cli, api)
    }


if __name__ == "__main__":
    for path, content in pages().items():
        path.write_bytes(content.encode())
