"""Flags that follow from the settings' declarations."""

import inspect
import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, get_origin

import typer
from typer.core import TyperGroup

from nameframe_core.base.documents import override
from nameframe_core.base.errors import InputError
from nameframe_core.base.settings import Settings

Workers = Annotated[
    int | None, typer.Option(min=1, help="How many cores to use.", show_default="all")
]
JOBS = {
    "Start": ("init", "preview", "run", "ui"),
    "Make a dump": ("compile", "schema", "capture", "import", "augment", "pack", "unpack"),
    "Derive from dumps": ("verify", "label", "report", "metadata", "analytics", "dataset"),
    "Check a dataset": ("validate", "diff"),
    "Measure a detector": ("train", "evaluate"),
    "Keep a workspace": ("status", "backfill", "versions", "prune"),
    "Unreal": ("check-unreal", "list-unreal", "capture-unreal"),
}


class StrictGroup(TyperGroup):
    """Lists its commands by job. It refuses a repeated flag, of which Click would keep the last."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for job, names in JOBS.items():
            texts = ((n, self.commands[n].help or "") for n in names if n in self.commands)
            with formatter.section(job):
                formatter.write_dl(
                    [(n.ljust(width), re.split(r"(?<=\.)\s", t)[0]) for n, t in texts]
                )

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        name, command, rest = super().resolve_command(ctx, args)
        if command is not None and not ctx.resilient_parsing:  # as when a shell completes a line
            rest = list(_repeated(rest)) if name == "init" else rest
            parser = command.make_parser(command.context_class(command, ctx, name))
            for flag, times in Counter(parser.parse_args(list(rest))[2]).items():
                if times > 1 and not (flag.multiple or getattr(flag, "is_flag", False)):
                    raise InputError(f"{flag.opts[0]} is given {times} times, and takes one value.")
        return name, command, rest


def _repeated(args: list[str]) -> Iterator[str]:
    """A shell turns `--model *.ply` into one flag and several files. Each gets its own flag."""
    flag = last = ""
    for word in args:
        if word.startswith("-"):
            flag = word if word in ("--model", "--clutter") else ""
        elif flag and last != flag and Path(word).is_file():
            yield flag
        yield (last := word)


def with_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Replace each parameter that is a Settings with a flag for each of its fields."""
    parameters, sections = [], {}
    for parameter in inspect.signature(command).parameters.values():
        model = parameter.annotation
        if isinstance(model, type) and issubclass(model, Settings):
            sections[parameter.name] = model
            parameters += [_flag(model, name) for name in model.model_fields]
        else:
            parameters.append(parameter.replace(kind=parameter.KEYWORD_ONLY))

    @wraps(command)
    def run(**values: Any) -> None:
        for argument, model in sections.items():
            flags = {f.alias or name: values.pop(name) for name, f in model.model_fields.items()}
            flags |= {k: ",".join(v) for k, v in flags.items() if isinstance(v, list | tuple)}
            values[argument] = override(model(), {k: v for k, v in flags.items() if v is not None})
        command(**values)

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def _flag(model: type[Settings], name: str) -> inspect.Parameter:
    field = model.model_fields[name]
    kind = list[str] if get_origin(field.annotation) in (tuple, dict) else model.flag_type(name)
    default = ",".join(field.default) if isinstance(field.default, tuple | dict) else field.default
    shown = f"  [default: {default}]" if kind is not bool and default not in (None, "") else ""
    option = typer.Option(
        f"--{(field.alias or name).replace('_', '-')}",
        help=f"{field.description}{shown}",
        show_default=False,
    )
    annotation = Annotated[kind | None, option]  # type: ignore[valid-type]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )
