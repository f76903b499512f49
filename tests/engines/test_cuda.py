"""`--device cuda`: on a card if there is one, and always in the CUDA simulator and as PTX."""

import json
import os
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
from numba import cuda
from numba.cuda.cudadrv.driver import CudaAPIError
from numba.cuda.typing.typeof import typeof

import nameframe_core as nf
from nameframe_core.runtimes.builtin import cuda as ours
from nameframe_core.runtimes.builtin import deferred
from nameframe_core.runtimes.builtin.device import Device
from nameframe_core.runtimes.builtin.tracer import Tracer
from nameframe_core.world.scenes.registry import play
from tests.support.engines import actor_ids, frames_of, image
from tests.support.scenes import box, staged, write

HAS_CARD = cuda.is_available()
ALL = ["rgb", "identity", "depth", "amodal", "normals", "flow"]


def scene(size, quality="fast"):
    glass = box([-4, -1.5, 0], (1, 1, 1.5), finish="glass")
    walker = {"class": "person", "model": "builtin:person", "position": [-5, 1, 0]}
    actors = box([-1, 0, 0], (3, 3, 2), yaw_deg=30, finish="machined"), glass, walker
    fields = {"frames": 2, "sequence": {"stride": 4}, "modalities": ALL}
    return staged(
        *actors, camera={"resolution": size}, render={"samples": 6, "quality": quality}, **fields
    )


def capture(file, dump, **variables):
    command = [sys.executable, "-c", "from nameframe_assets.main import main; main()"]
    return subprocess.run(
        [*command, "capture", file, dump, "--device", "cuda"],
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )


@pytest.mark.parametrize("quality", ["fast", "realistic"])
@pytest.mark.parametrize("simulated", [True, False][: 1 + HAS_CARD])
def test_a_capture_keeps_the_contract_as_the_cpus_does(tmp_path, monkeypatch, simulated, quality):
    """The CPU's labels are held to arithmetic in test_contract.py, and these are its bytes."""
    file = write(tmp_path / "s.yaml", scene([12, 8] if simulated else [320, 200], quality))
    done = capture(file, tmp_path / "card", NUMBA_ENABLE_CUDASIM=str(int(simulated)))
    assert done.returncode == 0, done.stderr
    monkeypatch.setattr(deferred, "_MOST_PIXELS", 0)
    nf.capture(file, tmp_path / "cpu")
    source = json.loads((tmp_path / "card/dump.json").read_text())["source"]
    assert source["device"] == "cuda" and ("simulator" in source["card"]) == simulated
    assert nf.verify(tmp_path / "card").ok
    for card, cpu in zip(frames_of(tmp_path / "card"), frames_of(tmp_path / "cpu"), strict=True):
        assert len(np.unique(actor_ids(card))) == 5
        for name in ("seg.png", "depth.npy", "amodal.json", "frame.json"):
            assert (card / name).read_bytes() == (cpu / name).read_bytes(), name
        for own in card.glob("*.npy"):
            np.testing.assert_allclose(np.load(own), np.load(cpu / own.name), atol=2e-3)
        assert abs(image(card) - image(cpu)).mean() < 0.3


def test_every_kernel_compiles_to_ptx(monkeypatch):
    compiled = {}

    class Compiling(Device):
        name = "no card"

        def run(self, kernel, rows, width, *arguments):
            if kernel.__name__ not in compiled:
                kinds = tuple(map(typeof, (0, 0, 0, arguments)))
                ptx, _ = cuda.compile_ptx(ours.over_grid(kernel), kinds, cc=(7, 5), abi="numba")
                compiled[kernel.__name__] = ptx

        empty = Device.zeros  # as no kernel fills them

    turing = SimpleNamespace(compute_capability=(7, 5))
    monkeypatch.setattr("numba.cuda.dispatcher.get_current_device", lambda: turing)
    job = nf.compile_scenario(scene([16, 10]))
    for modalities, quality in ((ALL, "fast"), (["rgb"], "realistic")):
        with closing(Tracer(modalities, 8, Compiling(1), quality)) as tracer:
            tracer.render(next(play(job.plan, job.models)))
    assert len(compiled) == 11 and all(".entry" in ptx for ptx in compiled.values())
    # A fused product would round differently from the CPU's, and could move an edge of a mask.
    assert "mul.rn.f64" in compiled["trace_primary"]


def test_a_card_whose_mask_differs_stops_the_capture(tmp_path, monkeypatch):
    class Faulty(Device):
        name = "NVIDIA Test 1"

        def get(self, array):
            if array.dtype == np.uint8 and array.ndim == 3:
                array[2, 3] ^= 1
            return array

    monkeypatch.setattr(ours, "Card", Faulty)
    with pytest.raises(nf.NameFrameError, match="differs from the CPU's in 1 pixels"):
        nf.capture(scene([16, 10]), tmp_path / "dump", device="cuda")
    assert not list(tmp_path.glob("dump/frames/*"))


def test_no_card_is_one_line_and_leaves_no_dump(tmp_path):
    done = capture(
        write(tmp_path / "s.yaml", scene([16, 10])), tmp_path / "dump", CUDA_VISIBLE_DEVICES=""
    )
    assert done.returncode == 2 and "No NVIDIA card" in done.stderr
    assert len(done.stderr.splitlines()) == 1 and not Path(tmp_path / "dump").exists()


@pytest.mark.parametrize(
    ("capability", "error", "told"),
    [
        (
            (8, 6),
            CudaAPIError(2, "cuMemAlloc: CUDA_ERROR_OUT_OF_MEMORY"),
            "has too little free memory",
        ),
        ((8, 6), CudaAPIError(222, "CUDA_ERROR_UNSUPPORTED_PTX_VERSION"), "failed: .* CUDA 13"),
        ((6, 1), None, "is too old"),
    ],
)
def test_a_card_that_cannot_serve_is_one_line(tmp_path, monkeypatch, capability, error, told):
    card = SimpleNamespace(name="NVIDIA Test 1", compute_capability=capability)
    monkeypatch.setattr(cuda, "is_available", lambda: True)
    monkeypatch.setattr(cuda, "get_current_device", lambda: card)
    monkeypatch.setattr(cuda, "device_array", Mock(side_effect=error))
    with pytest.raises(nf.InputError, match=f"^NVIDIA Test 1 {told}.*$"):
        nf.capture(scene([16, 10]), tmp_path / "dump", device="cuda")
    assert not (tmp_path / "dump").exists()
