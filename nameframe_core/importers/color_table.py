"""The table of `--colors`, as a spreadsheet saves it."""

import csv
import io
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from nameframe_core.base import limits
from nameframe_core.base.documents import read_text
from nameframe_core.base.errors import InputError
from nameframe_core.importers.files import clean_name, name_key

_HEADER_WITHIN_ROWS = 30
_KINDS = ("thing", "stuff", "instance")  # the last is a thing whose every row is one object
# Of several headings for one column, the earlier is taken.
_HEADINGS = {
    "r": ("r", "red"),
    "g": ("g", "green"),
    "b": ("b", "blue"),
    "id": ("id", "index", "value"),
    "class": ("class", "classname", "label", "category", "name"),
    "kind": ("kind",),
}


@dataclass(frozen=True)
class ColorTable:
    by_id: bool  # its codes are pixel values, and not 0xRRGGBB
    classes: dict[int, str]  # by code, in the table's order
    kinds: dict[str, str]  # one of _KINDS, for the classes that it says that of


def read_color_table(file: Path, default_class: str | None) -> ColorTable:
    text = read_text(file, limits.TABLE_BYTES)
    rows, header = _from_header(file, text, default_class)
    columns = _columns(header)
    keys = "rgb" if {*"rgb"} <= columns.keys() else ["id"]
    table = ColorTable(keys != "rgb", {}, {})
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    lines: dict[int, int] = {}
    for line, cells in rows:
        where = f"{file}:{line}"
        if not any(cells) or cells == header or cells[0].startswith("# "):
            continue
        if any(cells[len(header) :]):
            raise InputError(
                f"{where}: the row has {len(cells)} cells, and the header {len(header)}. Put a "
                "name that holds the separator in quotes."
            )
        cell = {name: cells[n] if n < len(cells) else "" for name, n in columns.items()}
        code = 0
        for key in keys:
            code = code << 8 | _parse_int(cell[key], key, where)
        if not (name := cell.get("class") or default_class):
            raise InputError(f"{where}: the class is empty. Fill it in, or remove the row.")
        alike = spellings[name_key(name)]
        alike[name] += 1
        name = next(iter(alike))
        if table.classes.setdefault(code, name) != name:
            raise InputError(
                f'{where}: this row gives "{name}" the {"id" if table.by_id else "colour"} that '
                f'line {lines[code]} gives "{table.classes[code]}". List each once.'
            )
        lines.setdefault(code, line)
        kind = cell.get("kind", "").lower()
        if kind and (kind not in _KINDS or table.kinds.setdefault(name, kind) != kind):
            raise InputError(
                f'{where}: the kind of "{name}" should be thing, stuff or instance, and the same '
                f'in all its rows; found "{cell["kind"]}".'
            )
    if not table.classes:
        raise InputError(f"{file} has no rows under its header. Add one for each colour.")
    # "Car" and "car." are one class, under its most common spelling, or else its plainest.
    best = {
        next(iter(alike)): min(alike, key=lambda n: (-alike[n], len(n.encode()), n.swapcase()))
        for alike in spellings.values()
    }
    return ColorTable(
        table.by_id,
        {code: best[name] for code, name in table.classes.items()},
        {best[name]: kind for name, kind in table.kinds.items()},
    )


def _rows(file: Path, text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    try:
        for row in reader:
            if any("\n" in cell and separator in cell for cell in row):
                raise csv.Error("a quote is opened and not closed on its line")
            yield reader.line_num, list(map(clean_name, row))
    except csv.Error as error:
        raise InputError(f"{file}:{reader.line_num}: not valid CSV: {error}.") from None


def _heading_key(heading: str) -> str:
    return re.sub(r"\(.*\)|[\W_]", "", heading.lower())


def _columns(header: list[str]) -> dict[str, int]:
    plain = list(map(_heading_key, header))
    return {
        column: plain.index(found)
        for column, headings in _HEADINGS.items()
        if (found := next((heading for heading in headings if heading in plain), None))
    }


def _from_header(
    file: Path, text: str, default_class: str | None
) -> tuple[Iterator[tuple[int, list[str]]], list[str]]:
    """The rows under the header, and the header. The separator is the one that makes a header."""
    for separator in ",;\t|":
        rows = _rows(file, text, separator)
        for line, header in islice(rows, _HEADER_WITHIN_ROWS):
            columns = _columns(header)
            has_rgb = [channel in columns for channel in "rgb"]
            if not all(has_rgb) and (any(has_rgb) or "id" not in columns):
                continue
            if "class" not in columns and not default_class:
                raise InputError(
                    f"{file}:{line}: there is no class column. Add it, or use --class."
                )
            for column, index in columns.items():
                if list(map(_heading_key, header)).count(_heading_key(header[index])) > 1:
                    raise InputError(f"{file}:{line}: two columns are headed {column}. Keep one.")
            return rows, header
    first = next((line.strip() for line in text.splitlines() if line.strip()), "")
    if "\0" in first:
        raise InputError(f'{file} is not UTF-8 text. Save it as "CSV UTF-8".')
    raise InputError(
        f"{file} has no header with the columns r, g, b and class, separated by commas, "
        f"semicolons or tabs. It begins {first[:60]!r}."
    )


def _parse_int(cell: str, column: str, where: str) -> int:
    most = 2**32 - 1 if column == "id" else 255
    text = unicodedata.normalize("NFKC", cell).replace(",", ".")
    is_number = re.fullmatch(r"\+?[0-9]{1,10}(\.[0-9]*)?([eE]\+?[0-9]{1,2})?", text)
    # In an id, ".000" or ",000" could be a thousands separator, depending on the locale.
    is_ambiguous = column == "id" and text.endswith(".000")
    if not is_number or is_ambiguous or float(text) % 1 or float(text) > most:
        raise InputError(
            f'{where}: {column} should be a whole number from 0 to {most}; found "{cell[:40]}".'
        )
    return int(float(text))
