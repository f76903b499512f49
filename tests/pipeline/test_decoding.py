"""Decoding is most of what a frame costs, so a chain must not do it more often than it needs."""

from collections import Counter

import cv2
import pytest

from nameframe_core.dump import png
from tests.support import scenes


@pytest.fixture
def decoded(monkeypatch):
    """How often each file's bytes were decoded, by either decoder."""
    counts = Counter()

    def counted(decode):
        def decoder(data, *options):
            result = decode(data, *options)
            counts[bytes(data)] += result is not None
            return result

        return decoder

    for module, name in ((png, "read"), (cv2, "imdecode")):
        monkeypatch.setattr(module, name, counted(getattr(module, name)))
    return counts


def counts_of(name, dump, decoded):
    return [decoded[file.read_bytes()] for file in sorted(dump.glob(f"frames/*/{name}"))]


@pytest.mark.parametrize("keep_labels", [[], ["--label-out", "labels"]])
def test_a_chain_decodes_each_mask_to_verify_it_and_to_label_it(
    nameframe, tmp_path, decoded, keep_labels
):
    scenes.write(tmp_path / "yard.yaml", scenes.yard(3, (128, 72)))
    outs = [] if keep_labels else ["--report-out", "report"]
    outs += ["--dataset-out", "dataset", "--validate-out", "grade"]
    nameframe("capture", "yard.yaml", "dump", "--verify", *keep_labels, *outs)
    assert (tmp_path / "grade/validation.json").exists()
    assert counts_of("seg.png", tmp_path / "dump", decoded) == [2, 2, 2]
    if keep_labels:  # and each image to verify it, and to sign it for both split and grade
        assert counts_of("rgb.png", tmp_path / "dump", decoded) == [2, 2, 2]


def test_a_workspace_does_the_same(nameframe, tmp_path, decoded):
    scenes.write(tmp_path / "yard.yaml", scenes.yard(3, (128, 72)))
    nameframe("run", "yard.yaml", "--workspace", "space")
    [index] = tmp_path.glob("space/**/index.jsonl")
    assert list(tmp_path.glob("space/**/validation.json"))
    assert counts_of("seg.png", index.parent, decoded) == [2, 2, 2]
