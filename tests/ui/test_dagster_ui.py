"""The three ways to use the graph, in a real browser against the real UI and daemon.

With NAMEFRAME_SCREENSHOTS=docs/images, it also takes the images for docs/guides/dagster.md.
"""

import os
import re
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import expect

import nameframe_core as nf
from nameframe_assets.instance import open_instance
from nameframe_core.dump.reader import Dump
from nameframe_core.pipeline.pages import pages_port
from nameframe_core.pipeline.workspace import Workspace
from tests.support import scenes
from tests.support.archive import add_dump, configure
from tests.support.services import BIN, free_port, is_listening, serving, wait_for

REPOSITORY = Path(__file__).parents[2]
LOCATION = "/locations/nameframe_assets.definitions"
PATIENCE_MS = 90_000


@pytest.fixture
def root(tmp_path):
    scenes.write(tmp_path / "_out/scenarios/yard.yaml", scenes.yard(5, (320, 180)))
    return tmp_path / "_out"


@pytest.fixture
def browse(chromium, root):
    @contextmanager
    def served(*command, cwd=root.parent):
        port, environment = free_port(), os.environ | {"NAMEFRAME_WORKSPACE": str(root)}
        with serving(
            [BIN / command[0], *command[1:], "--port", port],
            root.parent / "log",
            cwd=cwd,
            env=environment,
        ):
            wait_for(lambda: is_listening(port))
            home = f"http://127.0.0.1:{port}"
            page = chromium.new_page(base_url=home, viewport={"width": 1400, "height": 800})
            page.route(re.compile(r"^https?://(?!127\.0\.0\.1:)"), lambda route: route.abort())
            page.set_default_timeout(PATIENCE_MS)
            yield page
            page.close()

    return served


def screenshot(page, name):
    if folder := os.environ.get("NAMEFRAME_SCREENSHOTS"):
        page.wait_for_timeout(3000)
        local = {"mask": [page.get_by_text("/_out/")], "mask_color": "#eee"}
        page.screenshot(path=Path(folder, f"dagster-{name}.jpg"), quality=70, **local)


def open_launcher(page, job):
    page.goto(f"{LOCATION}/jobs/{job}")
    page.get_by_role("button", name="Materialize all").click()
    if job == "derive":  # Dagster doubts it, as no dump of this archive had a capture_job
        page.get_by_role("button", name="Confirm").click(timeout=30_000)
    return page.get_by_role("dialog")


def select(page, key):
    dialog = open_launcher(page, "generate")
    dialog.get_by_text("Select a partition or create one").click()
    page.get_by_title(key, exact=True).click()
    dialog.get_by_text("Launch runs to materialize").click()
    return dialog


def generate(page, key):
    select(page, key).get_by_role("button", name="Launch 1 run").click()


def shows(page, text):
    page.reload()
    page.wait_for_timeout(4000)
    return page.get_by_text(text).count()


def is_fresh(root):
    return {dump.state for dump in nf.status(root).dumps} == {"fresh"}


def runs(root):
    with open_instance(Workspace(root)) as instance:
        return instance.get_runs()


def test_a_partition_materialises_by_clicks_and_shows_its_grade(browse, root):
    with browse("nameframe", "ui") as page:
        generate(page, "yard")
        wait_for(lambda: any(run.is_finished for run in runs(root)), 300)
        page.goto("/assets/validation?view=partitions&partition=yard")
        expect(page.get_by_role("row").filter(has_text=re.compile("^grade"))).to_contain_text(
            "A", timeout=PATIENCE_MS
        )
        screenshot(page, "grade")
        page.goto("/assets/validation?view=checks")
        expect(page.get_by_text("Grade A").first).to_be_visible(timeout=PATIENCE_MS)

        page.goto("/assets/report?view=partitions&partition=yard")
        with page.expect_popup() as opening:
            page.get_by_role("row").filter(has_text=re.compile("^path")).get_by_role(
                "link"
            ).first.click()
        pages = opening.value
        expect(pages.locator("#verdict")).to_contain_text("gates passed")
        pages.get_by_role("link", name="validation").click()
        expect(pages.locator("h1")).to_contain_text("yard")
        pages.get_by_role("link", name="← _out").click()
        expect(pages.locator("#dumps .card")).to_contain_text("A ·")
        pages.wait_for_function("document.querySelector('#dumps img').naturalWidth > 0")

        scenes.write(root / "scenarios/yard.yaml", scenes.yard(6, (320, 180)))
        page.goto("/assets/raw_dump?view=partitions&partition=yard")
        wait_for(lambda: shows(page, "frames: 5 -> 6"), 120)
        screenshot(page, "outdated")
        page.goto("/assets/raw_dump?view=checks")
        wait_for(lambda: shows(page, "frames: 5 -> 6"), 60)
        scenes.write(root / "scenarios/yard.yaml", scenes.yard(5, (320, 180)))
    wait_for(lambda: not is_listening(pages_port(Workspace(root))))
    assert [run.is_success for run in runs(root)] == [True]
    job = nf.compile_scenario(root / "scenarios/yard.yaml")
    assert Dump.open(root / "yard/dump").header.source.job == job.job_hash


def test_a_new_seed_renders_with_the_launchpads_values(browse, root):
    with browse("nameframe", "ui") as page:
        dialog = open_launcher(page, "generate")
        dialog.get_by_text("Select a partition or create one").click()
        page.get_by_text("Add partition").click()
        page.get_by_role("textbox", name="name").fill("yard-1")
        page.get_by_role("button", name="Save").click()
        ticks = (root.parent / "log").read_text().count("discover_partitions skipped")
        wait_for(lambda: (root.parent / "log").read_text().count("partitions skipped") > ticks + 1)
        dialog = select(page, "yard-1")  # which the sensor has left in place
        dialog.get_by_text("Config", exact=True).click()
        dialog.get_by_role("button", name="Add config").click()
        page.get_by_role("dialog").last.locator(".CodeMirror").first.click()
        page.keyboard.press("Control+A")
        page.keyboard.insert_text(
            "ops: {capture_job: {config: {frames: 3}}, dataset: {config: {format: [kitti]}}}"
        )
        page.wait_for_timeout(3000)  # for Dagster to check the config
        page.get_by_role("button", name="Save config").click()
        page.get_by_role("button", name="Launch 1 run").click()
        wait_for(lambda: any(run.is_finished for run in runs(root)), 300)
    assert [run.is_success for run in runs(root)] == [True]
    job = nf.compile_scenario(scenes.yard(3, (320, 180)), seed=1)
    assert Dump.open(root / "yard-1/dump").header.source.job == job.job_hash
    assert {f.name for f in root.glob("yard-1/dataset/*/")} == {"yolo", "coco", "kitti"}


@pytest.mark.parametrize("command", ["dagster dev -w workspace.yaml", "dg dev"])
def test_dagster_dev_shows_the_graph_and_materialises(browse, root, command, monkeypatch):
    if command == "dg dev":  # as the docs say: only there does dg read that telemetry is off
        runs(root)
        monkeypatch.setenv("DAGSTER_HOME", str(root / ".dagster"))
    with browse(*command.split(), "--host", "127.0.0.1", cwd=REPOSITORY) as page:
        page.goto("/asset-groups")
        for group in ("sources", "boundary", "derived", "collection"):
            expect(page.get_by_role("button", name=group).first).to_be_visible(timeout=PATIENCE_MS)
        wait_for(lambda: "discover_partitions skipped" in (root.parent / "log").read_text())
        generate(page, "yard")
        wait_for(lambda: is_fresh(root), 300)


@pytest.mark.parametrize("job", ["derive", "generate"])
def test_a_backfill_from_the_ui_renders_only_for_generate(browse, root, job):
    for number in range(2):
        add_dump(root, number)
    with browse("nameframe", "ui") as page:
        dialog = open_launcher(page, job)
        dialog.get_by_role("button", name="All", exact=True).click()
        if job == "derive":
            screenshot(page, "backfill")
        dialog.get_by_role("button", name="Launch backfill").click()
        wait_for(lambda: sum(run.is_finished for run in runs(root)) == 3, 300)
    last = "fresh" if job == "generate" else "waiting"
    assert [dump.state for dump in nf.status(root).dumps] == ["fresh", "fresh", last]
    assert (root / "yard/dump").exists() == (job == "generate")


def test_the_schedule_fires_under_the_daemon_and_the_collection_follows(browse, root):
    configure(root, schedule={"cron": "* * * * *"})
    add_dump(root, 0)
    with browse("nameframe", "ui") as page:
        wait_for(lambda: (root / "published").exists(), 400)
        page.goto("/runs")
        expect(page.get_by_text("derive_stale").first).to_be_visible(timeout=PATIENCE_MS)
        screenshot(page, "schedule")
    assert [(r.job_name, r.tags.get("dagster/schedule_name")) for r in runs(root)] == [
        ("collect", None),
        ("derive", "derive_stale"),
    ]
    assert not (root / "yard/dump").exists()
