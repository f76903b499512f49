import json
from html.parser import HTMLParser

import numpy as np
from PIL import Image

import nameframe_core as nf
from tests.foreign import rectangles, write_dump

HOSTILE = '<script>alert("é")</script> & {{ 1 }}'


class Page(HTMLParser):
    def __init__(self, file):
        super().__init__()
        self.tags, self.text = [], []
        self.feed(file.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += [data.strip()] if data.strip() else []


def test_the_page_counts_classes_keeps_names_as_text_and_needs_no_network(tmp_path):
    id_maps = [rectangles(seed) for seed in range(30)]
    dump = write_dump(tmp_path / "dump", id_maps, ("even", HOSTILE), name="<b>&")
    nf.report(
        dump, tmp_path / "out", nf.ReportSettings(previews=5), rules=nf.LabelRules(min_size=0)
    )
    page = Page(tmp_path / "out/index.html")
    odd = sum(np.isin([1, 3], ids).sum() for ids in id_maps)
    assert page.text[page.text.index(HOSTILE) + 1] == str(odd)
    assert "<b>&" in page.text
    assert "script" not in [tag for tag, _ in page.tags]
    links = [attrs.get("src") or attrs.get("href") for _, attrs in page.tags]
    assert [link[:10] for link in links if link] == ["data:,"] + ["data:image"] * 5
    summary = json.loads((tmp_path / "out/report.json").read_text(encoding="utf-8"))
    assert (summary["classes"][HOSTILE]["kept"], summary["previews"][-1]) == (odd, "f0029")


def test_the_preview_draws_the_box_round_the_object(tmp_path):
    ids = np.zeros((360, 640), int)
    ids[100:200, 300:400] = 1
    nf.report(
        write_dump(tmp_path / "dump", [ids], images=[np.zeros((360, 640, 3), np.uint8)]),
        tmp_path / "out",
    )
    row = np.array(Image.open(tmp_path / "out/preview.jpg").convert("L"))[150]
    assert sorted(np.argsort(row)[-2:]) == [299, 400]
