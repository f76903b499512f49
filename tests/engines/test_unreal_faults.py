"""Whatever Unreal does wrong: one error that names it, no wrong frame, and a resume."""

import re
import socket
import threading
import time
from contextlib import contextmanager, suppress

import numpy as np
import pytest

import nameframe_core as nf
from nameframe_core.dump.colors import linear_to_srgb
from nameframe_core.runtimes.unreal import connection as connection
from nameframe_core.runtimes.unreal import game
from nameframe_core.runtimes.unreal.settings import UnrealSettings
from tests.support.scenes import box, staged, write
from tests.support.unreal_double import Project, Thing, UnrealDouble, frame

SCENARIO = staged(
    {"class": "crate", "model": "builtin:box", "count": {"uniform": [1, 4]}},
    {"class": "cart", "model": "unreal:BP_Cart_C"},
    camera={"resolution": [64, 40]},
    frames=4,
    level={"things": {"shed": "Shed"}},
)
AIM = "vset /camera/1/location"  # once, before a frame's images
PATIENCE_S = 4  # far longer than the double takes over a reply, even on a busy machine


def project():
    return Project({"Shed": Thing(location=(600, 300, 100), scale=(2, 2, 2))})


def files_of(dump):
    return {p.relative_to(dump): p.read_bytes() for p in dump.glob("frames/plugin_*/*")}


@pytest.fixture(scope="module")
def scenario(tmp_path_factory):
    return write(tmp_path_factory.mktemp("scenario") / "yard.yaml", SCENARIO)


@pytest.fixture(scope="module")
def undisturbed(scenario):
    """The frames of a capture with no fault, and the commands that it took."""
    with UnrealDouble(project()) as unreal:
        nf.capture(scenario, scenario.parent / "dump", runtime="unreal", unreal=unreal.settings)
    return files_of(scenario.parent / "dump"), unreal.commands


def assert_one_error(result, port, cause):
    assert result.code == 2
    [line] = (line for line in result.err.splitlines() if not line.startswith("Capturing"))
    assert line.startswith(f"error: Unreal at 127.0.0.1:{port} ")
    assert cause in line


@pytest.mark.parametrize("linux", [False, True])
@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("error", '`vget /camera/1/depth npy` with "error Captured data is empty"'),
        ("garbage", "which is not an image"),
        ("late", "did not answer `vget /camera/1/depth npy` within 4 s"),
        ("drop", "broke the connection at `vget /camera/1/depth npy`"),
    ],
)
def test_a_fault_in_the_third_frame_keeps_two_cleans_up_and_resumes(
    nameframe, tmp_path, scenario, undisturbed, monkeypatch, fault, cause, linux
):
    monkeypatch.setattr(game, "_HANDOVER_S", 1)
    with UnrealDouble(project(), linux=linux) as unreal:
        before = repr(unreal.project.things)
        command = "capture-unreal", scenario, "dump", "--port", unreal.port, "--workers", 2
        unreal.fail(lambda: unreal.fail(fault, "depth npy"), AIM, after=2)
        assert_one_error(nameframe(*command, "--timeout-s", PATIENCE_S), unreal.port, cause)
        assert (repr(unreal.project.things), unreal.project.paused) == (before, False)
        assert "4 frames (2 new)" in nameframe(*command, "--timeout-s", 60).out
    assert files_of(tmp_path / "dump") == undisturbed[0]


@pytest.mark.parametrize("fault", ["error", "garbage", "drop"])
def test_no_kind_of_command_can_fail_and_leave_a_wrong_frame(
    tmp_path, scenario, undisturbed, fault
):
    whole, commands = undisturbed
    before_clean_up = commands[: len(commands) - commands[::-1].index("vget /objects") - 1]
    kinds = [re.sub(r"NameFrame_\w+|[-\d. ]+$", "", command) for command in before_clean_up]
    first_and_last = {kinds.index(kind) for kind in kinds} | {
        *{kind: step for step, kind in enumerate(kinds)}.values()
    }
    assert len(first_and_last) > 40
    for step in sorted(first_and_last):
        dump = tmp_path / str(step)
        with UnrealDouble(project()) as unreal:
            unreal.fail(fault, "", after=step)
            with suppress(connection.UnrealError):
                nf.capture(scenario, dump, runtime="unreal", unreal=unreal.settings)
            found = {p: data for p, data in files_of(dump).items() if p.suffix != ".json"}
            assert found.items() <= whole.items(), commands[step]
            assert list(unreal.project.things) == list(project().things), commands[step]
            assert (unreal.project.paused, unreal.project.running_images) == (False, 0)


def test_after_a_hang_the_next_run_skips_the_late_replies_and_cleans_up(
    nameframe, tmp_path, scenario, undisturbed
):
    """With the default limits, as this is the longest wait: a reply, and then the clean-up."""
    with UnrealDouble(project()) as unreal:
        names, stalled = list(unreal.project.things), []

        def stall():
            stalled.append(time.monotonic())
            unreal.fail("hang", "lit png")

        unreal.fail(stall, AIM, after=1)
        result = nameframe("capture-unreal", scenario, "dump", "--port", unreal.port)
        assert time.monotonic() - stalled[0] < 20
        assert_one_error(result, unreal.port, "did not answer `vget /camera/1/lit png` within 10 s")
        assert len(unreal.project.things) > len(names)
        assert "(3 new)" in nameframe("capture-unreal", scenario, "dump", *unreal.flags).out
        assert (list(unreal.project.things), unreal.project.paused) == (names, False)
    assert files_of(tmp_path / "dump") == undisturbed[0]


@contextmanager
def serving(*chunks):
    """A port of our own, where each client is sent these, a few a second, and then nothing."""

    def serve():
        with suppress(OSError), listener.accept()[0] as client:
            for chunk in chunks:
                client.sendall(chunk)
                time.sleep(0.2)
            while client.recv(1024):
                pass

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield listener.getsockname()[1]


@pytest.mark.parametrize(
    ("chunks", "cause"),
    [
        ([], "sent no UnrealCV greeting"),
        ([b"HTTP/1.1 400 Bad Request\r\n\r\n"], "sent no UnrealCV greeting"),
        ([frame(b"connected to Sample")], "did not answer `vget /action/game/is_paused`"),
        # Neither a reply that trickles in nor messages for no one may put the limit off.
        ([frame(b"connected to S"), frame(bytes(999))[:9], *[b"x"] * 300], "did not answer"),
        ([frame(b"connected to S"), *[frame(b"hello")] * 300], "did not answer"),
    ],
)
def test_a_server_that_never_answers(nameframe, tmp_path, scenario, chunks, cause):
    with serving(*chunks) as port:
        began = time.monotonic()
        result = nameframe("capture-unreal", scenario, "dump", "--port", port, "--timeout-s", 1.5)
    assert time.monotonic() - began < 20
    assert_one_error(result, port, cause)
    assert not (tmp_path / "dump").exists()


@pytest.mark.parametrize("command", ["capture-unreal", "check-unreal", "list-unreal"])
def test_no_server(nameframe, scenario, command):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        port = closed.getsockname()[1]
        paths = (scenario, "dump") if command == "capture-unreal" else ()
        assert_one_error(nameframe(command, *paths, "--port", port), port, "cannot be reached")


def test_no_server_in_a_workspace(nameframe, tmp_path, scenario):
    (tmp_path / "_out").mkdir()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        port = closed.getsockname()[1]
        write(tmp_path / "_out/nameframe.yaml", {"capture": {"runtime": "unreal", "port": port}})
        result = nameframe("run", scenario)
    assert result.code == 2
    assert f"Unreal at 127.0.0.1:{port} cannot be reached" in result.out + result.err


def test_the_default_is_loopback_and_fails_within_20_s():
    assert (UnrealSettings().host, UnrealSettings().port) == ("127.0.0.1", 9000)
    assert UnrealSettings().timeout_s + game._AFTER_ERROR_S <= 15


def ours(unreal, camera):
    spawned = (t for name, t in unreal.project.things.items() if name.startswith("NameFrame"))
    return [thing for thing in spawned if (thing.lens if camera else thing.boxes)][-1]


def blended(mask):
    return ((mask.astype(int) + np.roll(mask, 1, axis=0)) // 2).astype(np.uint8)


@pytest.mark.parametrize(
    ("meddle", "cause"),
    [
        (lambda u: setattr(u.project, "paused", False), "was resumed during a frame"),
        (lambda u: setattr(ours(u, True), "rotation", (0, 1, 0)), "/camera/1/rotation at"),
        (lambda u: setattr(ours(u, False), "location", (0, 0, 9)), "stays where it is put"),
        (lambda u: setattr(ours(u, False), "color", (1, 2, 3)), "the mask colour (1, 2, 3)"),
        (lambda u: ours(u, True).lens.update(size=(64, 48)), "64 x 48, not 64 x 40"),
        (lambda u: setattr(u.project, "alter_mask", blended), "no actor is listed with"),
        (
            lambda u: setattr(
                u.project, "alter_mask", lambda m: np.uint8(255 * linear_to_srgb(m / 255))
            ),
            "gamma",
        ),
    ],
)
def test_a_frame_that_is_not_as_asked_is_refused(
    nameframe, tmp_path, scenario, undisturbed, meddle, cause
):
    with UnrealDouble(project()) as unreal:
        unreal.fail(lambda: unreal.fail(lambda: meddle(unreal), "object_mask"), AIM, after=1)
        result = nameframe("capture-unreal", scenario, "dump", *unreal.flags)
    assert_one_error(result, unreal.port, cause)
    assert [frame.name for frame in (tmp_path / "dump/frames").iterdir()] == ["plugin_000000"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"actors": [box([0, 0, 0], model="unreal:BP_Cart")]}, "ends in _C"),
        ({"actors": [box([0, 0, 0], model="unreal:BP_Statue_C")]}, "cannot move BP_Statue_C"),
        ({"actors": [box([0, 0, 0], model="unreal:BP_Logic_C")]}, "gives BP_Logic_C no volume"),
        ({"actors": [box([0, 0, 0], model="unreal:BP_Trigger_C")]}, "a skeletal mesh"),
        ({"level": {"things": {"shed": "Shead"}}}, 'no object that matches "Shead"'),
        ({"level": {"things": {"hill": "Land*"}}}, "keep it out of `level.things`"),
    ],
)
def test_what_the_project_cannot_give_is_named_before_any_dump_is_begun(
    nameframe, tmp_path, change, cause
):
    with UnrealDouble(project()) as unreal:
        unreal.project.things["Landscape_0"] = Thing(has_mesh=False)
        before, file = repr(unreal.project.things), write(tmp_path / "s.yaml", SCENARIO | change)
        result = nameframe("capture-unreal", file, "dump", *unreal.flags)
    assert_one_error(result, unreal.port, cause)
    assert (repr(unreal.project.things), unreal.project.paused) == (before, False)
    assert not (tmp_path / "dump").exists()


def test_a_game_that_will_not_pause_is_refused(nameframe, scenario):
    with UnrealDouble(project()) as unreal:
        unreal.project.pausable = False
        result = nameframe("capture-unreal", scenario, "dump", *unreal.flags)
    assert_one_error(result, unreal.port, "did not pause")


@pytest.mark.parametrize("other", ["name", "things"])
def test_a_capture_does_not_resume_in_another_level(nameframe, tmp_path, other):
    file = write(tmp_path / "s.yaml", SCENARIO | {"level": {"things": {"shed": "Shed*"}}})
    with UnrealDouble(project()) as unreal:
        unreal.fail("error", "lit png", after=1)
        assert nameframe("capture-unreal", file, "dump", *unreal.flags).code == 2
        more = unreal.project.things | {"Shed2": Thing()}
        setattr(unreal.project, other, {"name": "Harbour", "things": more}[other])
        result = nameframe("capture-unreal", file, "dump", *unreal.flags)
    assert result.code == 2
    assert "was begun in Sample/Demo" in result.err


def test_an_interrupt_cleans_up_and_a_paused_game_stays_paused(tmp_path, scenario, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr("nameframe_core.dump.writer.DumpWriter.add", interrupt)
    with UnrealDouble(project()) as unreal, pytest.raises(KeyboardInterrupt):
        unreal.project.paused, before = True, repr(unreal.project.things)
        nf.capture(scenario, tmp_path / "dump", runtime="unreal", unreal=unreal.settings)
    assert (repr(unreal.project.things), unreal.project.paused) == (before, True)
