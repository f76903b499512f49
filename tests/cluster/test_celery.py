"""A backfill over real PostgreSQL, Redis and two Celery workers, configured as the docs say."""

import os
import shutil
import signal
import subprocess
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import pytest

from tests.support import scenes
from tests.support.archive import add_dump, configure, live_through
from tests.support.foreign import tree_bytes
from tests.support.outside import needs
from tests.support.services import BIN, free_port, is_listening, serving, wait_for

CONFIG = Path(__file__).parents[2] / "docs" / "cluster"


@pytest.fixture(scope="module")
def services(tmp_path_factory):
    """The environment of a machine in the cluster."""
    initdb = needs(next(Path("/usr/lib/postgresql").glob("*/bin/initdb"), None), "PostgreSQL")
    redis = needs(shutil.which("redis-server"), "Redis")
    logs, database_port, broker_port = tmp_path_factory.mktemp("logs"), free_port(), free_port()
    owner = {"user": "postgres"} if os.geteuid() == 0 else {}  # it refuses to run as root
    with ExitStack() as stack:
        data = stack.enter_context(TemporaryDirectory())
        if owner:
            shutil.chown(data, "postgres")
        subprocess.run(
            [initdb, "-D", data, "-U", "nf", "-A", "trust"], check=True, cwd=data, **owner
        )
        server = [
            initdb.with_name("postgres"),
            "-D",
            data,
            "-k",
            data,
            "-h",
            "127.0.0.1",
            "-p",
            database_port,
        ]
        stack.enter_context(
            serving(server, logs / "postgres.log", signal.SIGINT, cwd=data, **owner)
        )
        broker = [redis, "--bind", "127.0.0.1", "--port", broker_port, "--save", ""]
        stack.enter_context(serving(broker, logs / "redis.log", cwd=logs))
        wait_for(
            lambda: (
                is_listening(broker_port)
                and "ready to accept" in (logs / "postgres.log").read_text()
            )
        )
        shutil.copy(CONFIG / "dagster.yaml", logs)
        yield os.environ | {
            "DAGSTER_HOME": str(logs),
            "NAMEFRAME_POSTGRES": f"postgresql+psycopg2://nf@127.0.0.1:{database_port}/postgres",
            "NAMEFRAME_REDIS": f"redis://127.0.0.1:{broker_port}/0",
            "PYTHONPATH": str(CONFIG),
            "PYTHONDONTWRITEBYTECODE": "1",
        }


@pytest.fixture
def cluster(services, tmp_path):
    def worker(name, before=""):
        code = f"{before}\nfrom celery.__main__ import main; main()"
        command = [BIN / "python", "-c", code, "--app", "dagster_celery.app", "worker", "-n", name]
        log = tmp_path / f"{name}.log"
        process = stack.enter_context(
            serving([*command, "--loglevel", "info"], log, env=services, cwd=tmp_path)
        )
        wait_for(lambda: "ready." in log.read_text())
        return SimpleNamespace(pid=process.pid, runs=lambda: log.read_text().count("] received"))

    def launch(*words):
        command = [BIN / "nameframe", *words, "--workspace", tmp_path / "shared"]
        return stack.enter_context(serving(command, tmp_path / "backfill.log", env=services))

    with ExitStack() as stack:
        yield SimpleNamespace(
            worker=worker,
            run=partial(launch, "run"),
            backfill=partial(launch, "backfill"),
            log=(tmp_path / "backfill.log").read_text,
        )


def assert_same_as_local(nameframe, tmp_path):
    assert nameframe("backfill", "--workspace", "local").code == 0
    for folder in (tmp_path / "local").glob("[!.]*"):
        assert tree_bytes(tmp_path / "shared" / folder.name) == tree_bytes(folder)


def archives(tmp_path, count, frames=5):
    for number in range(count):
        add_dump(tmp_path / "local", number, frames)
    shutil.copytree(tmp_path / "local", tmp_path / "shared")


def test_a_backfill_spreads_over_both_workers_and_gives_the_local_bytes(
    cluster, nameframe, tmp_path
):
    archives(tmp_path, 6)
    workers = [cluster.worker(name) for name in ("one", "two")]
    assert cluster.backfill().wait(300) == 0, cluster.log()
    assert min(worker.runs() for worker in workers) >= 1
    assert sum(worker.runs() for worker in workers) == 7
    assert_same_as_local(nameframe, tmp_path)


def test_eight_seeds_use_both_workers_and_give_the_local_bytes(cluster, nameframe, tmp_path):
    scenario = scenes.write(tmp_path / "yard.yaml", scenes.yard(3, (96, 54)))
    workers = [cluster.worker(name) for name in ("one", "two")]
    assert cluster.run(scenario, "--seeds", "1-8").wait(300) == 0, cluster.log()
    assert min(worker.runs() for worker in workers) >= 1
    assert sum(worker.runs() for worker in workers) == 8 == cluster.log().count(": grade ")
    local = nameframe("run", scenario, "--seeds", "1-8", "--workspace", "local")
    assert local.code == 0 and local.out.count("made   Dump of 3 frames") == 8
    for seed in range(1, 9):
        for name in ("dump", "labels", "dataset", "validation"):
            shared, own = (tmp_path / home / f"yard-{seed}" / name for home in ("shared", "local"))
            assert tree_bytes(shared) == tree_bytes(own) != {}


def test_a_capture_in_pieces_loses_no_frame_to_a_killed_worker(cluster, tmp_path):
    scenario = scenes.yard(120, (96, 54))
    configure(tmp_path / "shared", capture={"at_once": 2})  # both workers are on this machine
    doomed = cluster.worker("doomed")
    run = cluster.run(scenes.write(tmp_path / "yard.yaml", scenario), "--pieces", 2)
    wait_for(lambda: len(list(tmp_path.glob("shared/yard/.pieces/*/frames/*"))) > 1)
    os.killpg(doomed.pid, signal.SIGKILL)
    first = min(tmp_path.glob("shared/yard/.pieces/*/timings.jsonl")).read_text().splitlines()[0]
    cluster.worker("other")
    assert run.wait(300) == 0, cluster.log()
    assert first in (tmp_path / "shared/yard/dump/timings.jsonl").read_text()  # not rendered again
    assert tree_bytes(tmp_path / "shared/yard/dump") == tree_bytes(
        scenes.captured(tmp_path, scenario, "yard")
    )


def test_the_next_backfill_completes_a_killed_workers_run(cluster, nameframe, tmp_path):
    archives(tmp_path, 1, frames=400)
    doomed, first = cluster.worker("doomed"), cluster.backfill()
    wait_for(lambda: list(tmp_path.glob("shared/d00/.*.nameframe-new/*/*")))
    os.killpg(doomed.pid, signal.SIGKILL)
    cluster.worker("other")
    assert first.wait(300) == 1
    assert "process died" in cluster.log()
    assert cluster.backfill().wait(300) == 0, cluster.log()
    assert_same_as_local(nameframe, tmp_path)


def test_a_worker_with_outdated_code_passes_nothing_off_as_fresh(cluster, tmp_path):
    archives(tmp_path, 1)
    cluster.worker("old", "import nameframe_core.derive.label.stage as label; label.VERSION -= 1")
    assert cluster.backfill().wait(300) == 1
    assert "another version of NameFrame" in cluster.log()
    assert not (tmp_path / "shared/d00/labels").exists()


def test_an_archive_of_fifty_dumps(nameframe, tmp_path):
    live_through(nameframe, tmp_path / "_out", 50)
