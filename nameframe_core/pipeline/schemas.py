"""JSON Schemas of a scenario and of nameframe.yaml, with which editors complete and check them."""

from importlib.resources import files
from typing import Any

from nameframe_core.base.documents import parse_json
from nameframe_core.base.errors import InputError, suggest
from nameframe_core.pipeline.settings import settings_model
from nameframe_core.scenario.schema import Scenario

Json = dict[str, Any]
KINDS = ("scenario", "workspace")
_DIALECT = "http://json-schema.org/draft-07/schema#"  # which editors support best


def schema(kind: str = "scenario") -> dict[str, Any]:
    """Return the JSON Schema of a scenario, or of nameframe.yaml.

    Parameters
    ----------
    kind : str, optional
        "scenario", or "workspace" for nameframe.yaml.

    Returns
    -------
    dict
        Each field's name, type and range. What depends on other fields, or on files, is checked
        only when the file is used.

    Raises
    ------
    InputError
        If `kind` is neither.

    Examples
    --------
    >>> "camera" in schema()["required"]
    True
    """
    kind = "workspace" if kind.lower() in ("nameframe.yaml", "settings") else kind.lower()
    if kind not in KINDS:
        raise InputError(f'"{kind}" has no schema. {suggest(kind, KINDS)}')
    model = Scenario if kind == "scenario" else settings_model()
    made = model.model_json_schema()
    sections = made.pop("$defs")
    texts = files("nameframe_core.scenario").joinpath("descriptions.json").read_bytes()
    described = parse_json(texts) if kind == "scenario" else {}

    def as_typed(node: Any, path: str) -> Any:
        """With each section in its place, and with the looser forms that people may type."""
        if isinstance(node, list):
            return [as_typed(each, path) for each in node]
        if not isinstance(node, dict):
            return node
        if "$ref" in node:
            rest = {key: value for key, value in node.items() if key not in ("$ref", "default")}
            return as_typed(sections[node["$ref"].rpartition("/")[2]] | rest, path)
        own = {k: v if k == "default" else as_typed(v, path) for k, v in node.items()}
        own.pop("title", None)
        if "prefixItems" in own:
            own["items"] = own.pop("prefixItems")
        if "properties" in node:
            own["type"] = ["object", "null"]  # a section with nothing under it
            names = {"K" if name == "k" else name: f for name, f in node["properties"].items()}
            own["properties"] = {n: field(f, f"{path}{n}") for n, f in names.items()}
        elif own.get("type") == "string" and "enum" not in own:
            own["type"] = ["string", "number"]
        return own

    def field(node: Json, path: str) -> Json:
        own = as_typed(node, f"{path}.")
        text = described.get(path.replace("cameras.", "camera."))
        return own | ({"description": text} if text else {})

    title = {"$schema": _DIALECT, "title": f"A NameFrame {kind}"}
    return as_typed(made, "") | title
