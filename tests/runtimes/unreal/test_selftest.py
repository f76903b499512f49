"""`check-unreal` and `list-unreal`, against the double. A wrong engine must fail the self-test."""

import numpy as np
import pytest

from nameframe_core.dump.colors import linear_to_srgb
from tests.support import unreal_double
from tests.support.unreal_double import Project, Thing, UnrealDouble

FLOOR = {"StaticMeshActor_7": Thing(location=(100, 200, -50), scale=(8, 6, 1), label="Floor")}


def verdicts(result):
    return dict(line.split()[:2] for line in result.out.splitlines()[1:])


def test_the_self_test_passes_and_leaves_the_level_as_it_was(nameframe):
    project = Project(FLOOR)
    before = repr(project.things)
    with UnrealDouble(project) as unreal:
        result = nameframe("check-unreal", *unreal.flags)
    assert (result.code, result.err) == (0, "")
    assert result.out.startswith("Self-test passed in Sample/Demo\n")
    assert verdicts(result) == dict.fromkeys(("box", "depth", "colour", "lit", "normal"), "ok")
    assert (repr(project.things), project.paused, project.running_images) == (before, False, 0)


def test_the_self_test_names_what_the_mask_lacks(nameframe):
    level = FLOOR | {"Landscape_0": Thing(has_mesh=False), "InstancedFoliageActor_0": Thing()}
    with UnrealDouble(Project(level)) as unreal:
        result = nameframe("check-unreal", *unreal.flags)
    assert result.code == 0
    assert result.out.endswith("wherever they show: InstancedFoliageActor_0, Landscape_0\n")


def test_the_self_test_fails_without_a_normal_image_as_a_capture_does(nameframe):
    with UnrealDouble(Project(normals=False)) as unreal:
        result = nameframe("check-unreal", *unreal.flags)
    assert (result.code, verdicts(result)["normal"]) == (1, "FAILED")


def along_the_ray(depth):
    y, x = np.indices(depth.shape) + 0.5
    return depth * np.sqrt(1 + ((x - 160) ** 2 + (y - 100) ** 2) / 228.5**2)


@pytest.mark.parametrize(
    ("image", "change", "check"),
    [
        ("depth", along_the_ray, "depth"),
        ("depth", lambda depth: depth / 100, "depth"),
        ("mask", np.flipud, "box normal"),
        ("mask", lambda mask: np.roll(mask, 2, axis=1), "box normal"),
        ("normal", np.zeros_like, "normal"),
        ("mask", lambda mask: mask[..., ::-1], "colour"),
        ("mask", lambda mask: (255 * linear_to_srgb(mask / 255)).astype(np.uint8), "colour"),
    ],
)
def test_the_self_test_names_what_is_wrong(nameframe, image, change, check):
    with UnrealDouble() as unreal:
        setattr(unreal.project, f"alter_{image}", change)
        result = nameframe("check-unreal", *unreal.flags)
    assert result.code == 1
    assert [
        name for name, verdict in verdicts(result).items() if verdict == "FAILED"
    ] == check.split()


@pytest.mark.parametrize("signs", [(-1, 1, 1), (1, -1, 1), (1, 1, -1)])
def test_the_self_test_fails_where_an_angle_turns_the_other_way(nameframe, monkeypatch, signs):
    axes = Thing.axes.fget
    turned = property(lambda thing: axes(Thing(rotation=np.multiply(thing.rotation, signs))))
    monkeypatch.setattr(unreal_double.Thing, "axes", turned)
    with UnrealDouble() as unreal:
        assert verdicts(nameframe("check-unreal", *unreal.flags))["box"] == "FAILED"


@pytest.mark.parametrize(("editor", "label"), [(True, " (Floor)"), (False, "")])
def test_the_manifest_is_listed_in_a_scenarios_axes(nameframe, editor, label):
    with UnrealDouble(Project(FLOOR, editor=editor)) as unreal:
        result = nameframe("list-unreal", *unreal.flags)
    assert result.out.splitlines() == [
        "2 object(s) in Sample/Demo",
        "  BP_Sky_Sphere_C_1: sky",
        f"  StaticMeshActor_7{label}: [-3.0, -5.0, -1.0] to [5.0, 1.0, 0.0]",
    ]
