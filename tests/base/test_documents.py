import json

import pytest
from ruamel.yaml import YAML

from nameframe_core.base import limits
from nameframe_core.base.documents import YamlFile, parse_json
from nameframe_core.base.errors import InputError
from nameframe_core.pipeline.settings import settings_model


@pytest.fixture
def read(tmp_path):
    def of(text):
        (tmp_path / "a.yaml").write_text(text, "utf-8")
        return YamlFile.read(tmp_path / "a.yaml")

    return of


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("label:\n  min_size:\xa04\n  min_area: 9", "Line 2 has a no-break space"),
        ("label:\n\xa0\xa0min_size: 4", "Line 2 has a no-break space"),
        ("label: \x1b[32m", r"control character U\+001B"),
        ("label: !!bool maybe", "not valid YAML"),
        ("%YAML 1.3\n---\nlabel:", "not valid YAML"),
        ('label: "\\ud800"', "not valid YAML"),
    ],
)
def test_what_cannot_be_seen_in_a_file_is_named(read, text, words):
    with pytest.raises(InputError, match=words):
        read(text).parse(settings_model())


@pytest.mark.filterwarnings("error")
def test_anchors_merges_and_escapes(read):
    text = "a: &x {k: 1}\ne: &y {i: 0}\nb: &x {<<: *y, j: 2}\nc: *x\nd: " + json.dumps("🦊")
    merged = {"i": 0, "j": 2}
    assert read(text).value == {"a": {"k": 1}, "e": {"i": 0}, "b": merged, "c": merged, "d": "🦊"}


def test_the_limits_on_nesting_and_values_are_exact(read, monkeypatch):
    def nested(depth):
        return "[" * depth + "1" + "]" * depth

    assert parse_json(nested(limits.JSON_DEPTH))
    with pytest.raises(ValueError, match="recursion limit"):
        parse_json(nested(limits.JSON_DEPTH + 1))
    assert read(nested(limits.YAML_DEPTH)).value
    with pytest.raises(InputError, match="nests over 100 deep"):
        read(nested(limits.YAML_DEPTH + 1))
    monkeypatch.setattr(limits, "YAML_VALUES", 7)
    assert read("[&a [1, 2], *a]").value == [[1, 2]] * 2
    with pytest.raises(InputError, match="over 7 values"):
        read("[&a [1, 2], *a, 3]")


@pytest.mark.parametrize("text", ["[" + "1," * 500_000 + "1]", "- 1\n" * 250_000], ids=len)
def test_too_many_values_are_refused_before_the_parser_begins(read, monkeypatch, text):
    monkeypatch.delattr(YAML, "load")
    with pytest.raises(InputError, match="over 200,000 values"):
        read(text)


def test_a_long_file_is_still_yaml_1_2(read):
    padding = "#" * 20_000 + "\n"
    assert read(padding + "a: &x.y no\nb: *x.y").value == {"a": "no", "b": "no"}
    with pytest.raises(InputError, match=r"a\.yaml:2: not valid YAML.*undefined alias"):
        read(padding + "a: *x")
