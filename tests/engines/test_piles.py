"""Real parts, by the scenarios that `init` writes and the commands of the guide."""

import json
import re
import shlex

import cv2
import numpy as np
import pytest
import trimesh

import nameframe_core as nf
from nameframe_core.world.scenes.registry import play
from tests.support import docs
from tests.support.parts import gaps_and_depths

PARTS = {"samples/real_photos/driller.ply": "mm", "models/cad/featuretype.STEP": None}


def shrink(scenario):
    text = re.sub(r"(?m)^(frames|views): \d+", r"\1: 2", scenario.read_text())
    scenario.write_text(text.replace("[640, 480]", "[160, 120]").replace("{count: 20", "{count: 2"))
    return scenario


@pytest.mark.parametrize("part", PARTS)
def test_thirty_lie_piled_and_none_floats_or_sinks(shared, tmp_path, part):
    *_, scenario = nf.init(tmp_path, model=shared / part, units=PARTS[part], scene="bin")
    job = nf.compile_scenario(scenario)
    assert not job.diagnostics
    _, tote, *parts = next(play(job.plan, job.models)).bodies
    gaps, depths = gaps_and_depths(parts, [tote])
    assert (len(parts), gaps.max() < 0.01, depths.max() < 0.01) == (30, True, True)


def test_a_scans_own_vertices_fill_its_bop_masks(shared, tmp_path):
    model = shared / "samples/real_photos/driller.ply"
    nf.capture(shrink(nf.init(tmp_path, model=model, units="mm", scene="bin")[-1]), tmp_path / "d")
    assert nf.verify(tmp_path / "d").ok
    nf.dataset(tmp_path / "d", tmp_path / "out", nf.DatasetSettings(format="bop", val_frac=0))
    scene, vertices = tmp_path / "out/bop/train/000000", trimesh.load(model).vertices
    K = np.reshape(json.loads((scene / "scene_camera.json").read_text())["3"]["cam_K"], (3, 3))
    for index, pose in enumerate(json.loads((scene / "scene_gt.json").read_text())["3"]):
        seen = (vertices @ np.reshape(pose["cam_R_m2c"], (3, 3)).T + pose["cam_t_m2c"]) @ K.T
        x, y = np.rint(seen[:, :2] / seen[:, 2:]).astype(int).clip(0, (159, 119)).T
        mask, hit = (
            cv2.imread(str(scene / f"mask/000003_{index:06}.png"), 0),
            np.zeros((120, 160), np.uint8),
        )
        hit[y, x] = 255
        for one, other in ((mask, hit), (hit, mask)):
            assert (cv2.dilate(one, np.ones((3, 3))) >= other)[1:-1, 1:-1].all()


def test_the_guide(shared, nameframe, tmp_path):
    (tmp_path / "part.step").write_bytes((shared / "models/cad/featuretype.STEP").read_bytes())
    for line in re.findall(r"^nameframe ([^#\n]*)", docs.text("bin-picking.md"), re.MULTILINE):
        assert (ended := nameframe(*shlex.split(line))).code == 0, ended.err
        for scenario in tmp_path.glob("work/scenarios/*.yaml") if line.startswith("init") else ():
            shrink(scenario)
    assert (tmp_path / "dataset/bop/models/obj_000001.ply").is_file()
    for text in docs.blocks("bin-picking.md", "yaml"):
        (tmp_path / "example.yaml").write_text(text)
        assert nf.compile_scenario(tmp_path / "example.yaml").diagnostics == ()
