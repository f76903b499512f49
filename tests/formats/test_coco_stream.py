import io
import json

import pytest

import nameframe_core as nf
from nameframe_core.formats.coco import stream
from tests.support.datasets import edit_json, write_coco

CONTENT = {
    "info": {"annotations": [1], "note": 'a "]}, \\ é'},
    "year": 1.5e30,
    "annotations": [{"id": "ü", "segmentation": [[1, 2.5]], "x": "雪"}, {"id": 12345}, {}],
    "images": [],
}


def skimmed(data):
    content = stream.skim(io.BytesIO(data))
    if isinstance(found := content.get("annotations"), stream.Annotations):
        places = map(found.place, range(len(found)))
        content["annotations"] = [json.loads(data[at : at + size]) for at, size in places]
        content["annotations"] += [None] * found.unread
    return content


def parsed(data):
    """Annotations that are no object are only counted."""
    content = json.loads(data.decode())
    if isinstance(given := content.get("annotations"), list):
        named = [each for each in given if isinstance(each, dict)]
        content["annotations"] = named + [None] * (len(given) - len(named))
    return content


@pytest.mark.parametrize("window", [1, 2, 7, 1000])
@pytest.mark.parametrize("style", [{}, {"indent": 3}, {"separators": (",", ":")}])
def test_any_window_gives_what_json_does(monkeypatch, window, style):
    monkeypatch.setattr(stream, "_WINDOW", window)
    for content in (CONTENT, {}, {"annotations": []}, {"annotations": 3}):
        data = json.dumps(content, ensure_ascii=False, **style).encode() + b"\n"
        assert skimmed(data) == parsed(data)


def test_it_refuses_just_what_json_refuses(monkeypatch):
    monkeypatch.setattr(stream, "_WINDOW", 16)
    whole = json.dumps(CONTENT, ensure_ascii=False).encode()
    for n in range(len(whole)):
        for data in (whole[:n], *(whole[:n] + put + whole[n + 1 :] for put in (b"", b",", b"}"))):
            try:
                expected = parsed(data)
            except ValueError:
                with pytest.raises(ValueError):
                    skimmed(data)
            else:
                assert skimmed(data) == expected


def test_a_skimmed_file_gets_the_same_grade(tmp_path, monkeypatch):
    def spoil(content):
        first, second, third, *_ = content["annotations"]
        first["bbox"], second["id"], third["image_id"] = [1, 2], first["id"], 999
        content["annotations"].append("no annotation")

    write_coco(tmp_path)
    edit_json(tmp_path / "annotations/instances_train.json", spoil)
    held = nf.validate(tmp_path)
    monkeypatch.setattr(stream, "_MIN_SKIMMED", 0)
    monkeypatch.setattr(stream, "read_bytes", None)
    assert nf.validate(tmp_path) == held and len(held.findings) >= 4
