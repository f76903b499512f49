"""Kill a capture at seeded moments. Run again, it must give the frames of an undisturbed one."""

import multiprocessing
import os
import random
import signal

import psutil
import pytest

import nameframe_core as nf
from nameframe_core.runtimes.blender.process import Blender
from tests.support import child
from tests.support.engines import until
from tests.support.foreign import tree_bytes
from tests.support.scenes import staged, write
from tests.support.unreal_double import Project, Thing, UnrealDouble

# How many moments of each kind are drawn. A large number tries them all.
MOMENTS = int(os.environ.get("MOMENTS", "3"))
CRATES = {"class": "crate", "model": "builtin:box", "count": {"uniform": [1, 4]}}
SCENARIO = staged(CRATES, camera={"resolution": [48, 30]}, frames=3, modalities=["rgb", "depth"])


def drawn(moments, seed, always=()):
    chosen = random.Random(seed).sample(moments, min(MOMENTS, len(moments)))
    return sorted({*chosen, *always})


def content(folder):
    return tree_bytes(folder / "out", leave_out=("timings.jsonl", ".nameframe-lock"))


def new_folder(parent, name):
    (parent / name).mkdir()
    return parent / name


def assert_killed_and_finished(folder, line, ending, whole):
    assert ending.code == -signal.SIGKILL, (folder.name, ending.err)
    child.succeed(folder, line)
    assert nf.verify(folder / "out", workers=1).ok, folder.name
    assert content(folder) == content(whole), folder.name


def kill_while_blender_works():
    Blender._next_line = lambda self: child.kill()


def blenders_of(folder):
    """A Blender's command line names its scratch folder."""
    running = psutil.process_iter(["cmdline"])
    return [p for p in running if f"{folder}/tmp/" in " ".join(p.info["cmdline"] or ())]


def test_blender(blender, tmp_path):
    write(tmp_path / "s.yaml", SCENARIO)
    line = "capture ../s.yaml out --runtime blender --workers 1"
    whole = new_folder(tmp_path, "whole")
    moments = child.succeed(whole, line).moments
    requests = [
        n for n, (how, at) in enumerate(moments) if (how, at[-12:]) == ("write", "request.json")
    ]
    strikes = [(child.kill, n) for n in drawn(range(len(moments)), "blender")]
    strikes += [(kill_while_blender_works, n) for n in (0, requests[1])]  # it starts; it renders
    for strike, moment in strikes:
        folder = new_folder(tmp_path, f"{strike.__name__}_{moment}")
        ending = child.run(folder, line, strike, moment)
        until(lambda folder=folder: not blenders_of(folder), 60)
        if moment <= requests[-1]:  # later, the capture may have ended Blender, and be tidying up
            assert not list(folder.glob("tmp/nameframe-blender-*/*")), folder.name
        assert_killed_and_finished(folder, line, ending, whole)
        assert not blenders_of(folder)


def kill_the_capture():
    [capture] = multiprocessing.active_children()
    os.kill(capture.pid, signal.SIGKILL)


@pytest.mark.parametrize("paused", [False, True])
def test_unreal(tmp_path, paused):
    """Between two calls on the file system, and between two commands to the plug-in."""
    write(tmp_path / "s.yaml", SCENARIO | {"level": {"things": {"shed": "Shed"}}})

    def double():
        level = {"Shed": Thing(location=(600, 300, 100))}
        unreal = UnrealDouble(Project(level))
        unreal.project.paused = paused
        return unreal, f"capture-unreal ../s.yaml out --port {unreal.port} --timeout-s 600"

    whole, (unreal, line) = new_folder(tmp_path, "whole"), double()
    with unreal:
        names, moments = list(unreal.project.things), child.succeed(whole, line).moments
    sent = unreal.commands
    begun = moments.index(("os.rename", "out/dump.json")) + 1  # a header, and nothing else yet
    firsts = {command.split(" NameFrame")[0]: n for n, command in reversed(list(enumerate(sent)))}
    changes = [n for command, n in firsts.items() if "spawn" in command or "vset /act" in command]
    strikes = [(n, None) for n in drawn(range(len(moments)), f"files {paused}", [begun])]
    strikes += [(None, n) for n in drawn(range(len(sent)), f"commands {paused}", changes)]
    for moment, command in strikes:
        folder, (unreal, line) = new_folder(tmp_path, f"{moment}_{command}"), double()
        with unreal:
            if command is not None:
                unreal.fail(kill_the_capture, "", after=command)
            ending = child.run(folder, line, None if moment is None else child.kill, moment)
            assert_killed_and_finished(folder, line, ending, whole)
            if list(unreal.project.things) != names:  # a finished capture does not connect again
                nf.list_unreal(unreal.settings)
        assert (list(unreal.project.things), unreal.project.paused) == (names, paused), folder.name
