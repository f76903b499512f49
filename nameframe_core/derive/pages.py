"""Render self-contained HTML pages. Values are escaped, so users' text stays text."""

import base64
from functools import cache
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from nameframe_core.dump.images import encode_jpeg


@cache
def _templates() -> Environment:
    return Environment(
        loader=PackageLoader("nameframe_core.derive"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def _prose(sentence: str) -> Markup:
    """Advice, in which `backticks` mark settings."""
    parts = sentence.split("`")
    return Markup().join(
        Markup("<code>%s</code>") % part if n % 2 else part for n, part in enumerate(parts)
    )


def render_page(template: str, **values: Any) -> bytes:
    page = _templates().get_template(template).render(values, prose=_prose)
    return page.encode(errors="backslashreplace")


def data_uri(rgb: np.ndarray) -> str:
    return "data:image/jpeg;base64," + base64.b64encode(encode_jpeg(rgb)).decode()
