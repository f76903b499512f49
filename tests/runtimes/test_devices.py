import json
from dataclasses import replace
from pathlib import Path

import pytest

import nameframe_core as nf
from nameframe_core.runtimes.builtin.runtime import BuiltinRuntime
from tests.support.cards import CARD, Cards, painted
from tests.support.foreign import edit_json, tree_bytes
from tests.support.scenes import write, yard

SCENARIO, DUMP = Path("yard.yaml"), Path("dump")


@pytest.fixture
def cards(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    write(SCENARIO, yard(2, (48, 32)))
    return Cards(monkeypatch)


def source(dump):
    return json.loads((dump / "dump.json").read_text())["source"]


def test_a_dump_records_its_device_and_is_of_the_same_job(cards, nameframe):
    assert nameframe("capture", SCENARIO, DUMP, "--device", "CUDA", "--workers", 1).code == 0
    plain = nf.capture(SCENARIO, "plain", workers=1).path
    assert (painted(DUMP), painted(plain)) == ([True] * 2, [False] * 2)
    assert source(DUMP) == source(plain) | {"device": "cuda", "card": CARD}
    assert source(plain)["device"] == "cpu" and nf.verify(DUMP).ok
    cards.name = None
    assert nf.capture(SCENARIO, DUMP).written == 0
    assert nf.capture(SCENARIO, plain, device="cuda").written == 0


@pytest.mark.parametrize("words", ["capture dump", "preview a.png", "preview a.png --watch"])
@pytest.mark.parametrize(
    ("device", "said"), [("cuda", "No card."), ("gpu", "should be 'cpu' or 'cuda'")]
)
def test_a_device_that_cannot_be_had_is_one_line(cards, nameframe, words, device, said):
    cards.name, (command, *rest) = None, words.split()
    done = nameframe(command, SCENARIO, *rest, "--device", device)
    assert done.code == 2 and said in done.err and len(done.err.splitlines()) == 1
    assert list(Path().iterdir()) == [SCENARIO]


def test_a_runtime_without_the_feature_refuses_a_card(cards, monkeypatch):
    plain = replace(BuiltinRuntime.capabilities, features=frozenset())
    monkeypatch.setattr(BuiltinRuntime, "capabilities", plain)
    with pytest.raises(nf.InputError, match="builtin runtime does not take"):
        nf.capture(SCENARIO, DUMP, device="cuda")
    assert nf.capture(SCENARIO, DUMP, workers=1, device="cpu").written == 2 and not cards.uses


@pytest.mark.parametrize(("began", "other"), [("cuda", "cpu"), ("cpu", "cuda"), (None, "cuda")])
def test_only_the_kind_of_device_that_began_a_capture_resumes_it(cards, began, other):
    cards.cut_off(SCENARIO, DUMP, began)
    if not began:  # as an earlier release wrote it
        edit_json(DUMP / "dump.json", lambda header: header["source"].pop("device"))
    before, cards.name = tree_bytes(DUMP), "NVIDIA Test 2"
    with pytest.raises(nf.InputError, match="Finish it with" + (" " if other == "cpu" else "out")):
        nf.capture(SCENARIO, DUMP, device=other)
    assert tree_bytes(DUMP) == before
    assert nf.capture(SCENARIO, DUMP, workers=1, device=began).written == 1
    assert painted(DUMP) == [began == "cuda"] * 2


def test_a_card_that_fails_at_its_first_frame_leaves_the_dump_to_the_cpu(cards):
    cards.cut_off(SCENARIO, DUMP, "cuda", after=0)
    nf.capture(SCENARIO, DUMP, workers=1)
    assert painted(DUMP) == [False] * 2
    assert source(DUMP)["device"] == "cpu" and "card" not in source(DUMP)


def test_a_script_renders_on_the_card_and_records_it(cards):
    with nf.World("ground", workers=1, device="Cuda") as world:
        camera = world.camera((-4, 0, 1), (0, 0, 1), resolution=(48, 32))
        with world.record(DUMP, camera) as recording:
            recording.add()
    assert painted(DUMP) == [True]
    assert source(DUMP) == {"kind": "script", "device": "cuda", "card": CARD}
