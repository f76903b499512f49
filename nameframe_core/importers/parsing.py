"""Read other tools' JSON into typed records, with errors that name the file and the field."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, TypeVar

import numpy as np
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from nameframe_core.base.documents import as_record, parse_json
from nameframe_core.base.errors import InputError
from nameframe_core.base.files import check_file, decode_text
from nameframe_core.importers.files import clean_name

M = TypeVar("M", bound=BaseModel)


def _flatten(value: Any) -> Any:
    if isinstance(value, list) and all(isinstance(row, list) for row in value):
        return [number for row in value for number in row]
    return value


def _check_name(text: str) -> str:
    if not clean_name(text):
        raise ValueError("should not be empty")
    return clean_name(text)


def _check_rotation(quaternion: tuple[float, ...]) -> tuple[float, ...]:
    if not np.any(quaternion):
        raise ValueError("is all zeros, which is no rotation")
    return quaternion


Name = Annotated[str, AfterValidator(_check_name)]
Id = Annotated[int, Field(ge=0, lt=2**32)]
Rgba = Annotated[tuple[Annotated[int, Field(ge=0, le=255)], ...], Field(min_length=3, max_length=4)]
Quaternion = Annotated[tuple[float, float, float, float], AfterValidator(_check_rotation)]
# Matrices come as one list or as a list of rows.
Matrix3 = Annotated[tuple[float, ...], Field(min_length=9, max_length=9), BeforeValidator(_flatten)]
Matrix4 = Annotated[
    tuple[float, ...], Field(min_length=16, max_length=16), BeforeValidator(_flatten)
]
Vector3 = Annotated[tuple[float, float, float], BeforeValidator(_flatten)]


class SourceRecord(BaseModel):
    """Fields that it does not know are ignored, and null is the same as absent."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, data: Any) -> Any:
        if isinstance(data, dict) and None in data.values():
            return {key: value for key, value in data.items() if value is not None}
        return data


def read_lines(file: Path, model: type[M]) -> Iterator[tuple[str, M]]:
    """The records of a JSON Lines file, each with its `file:line`."""
    check_file(file)
    with file.open("rb") as lines:
        for number, data in enumerate(lines, 1):
            where = f"{file}:{number}"
            try:
                if (line := decode_text(data)).strip():
                    yield where, as_record(parse_json(line), model, where)
            except ValueError as error:
                cause = str(error).partition(" at line")[0].removeprefix("line 1 is ")
                raise InputError(
                    f"{where} is not valid JSON ({cause}). Each line must be one whole record: "
                    "fix or remove it."
                ) from None
