import pytest

import nameframe_core as nf
from nameframe_core.scenario.files import read_model
from nameframe_core.world.scenes.registry import play
from tests.support.scenes import write


@pytest.fixture
def snapshots(tmp_path):
    def of(scenario):
        job = nf.compile_scenario(write(tmp_path / "s.yaml", scenario))
        return list(play(job.plan, job.models))

    return of


@pytest.fixture
def read(tmp_path):
    def of(name, content):
        (tmp_path / name).write_bytes(content)
        return read_model(tmp_path / name).rest.mesh

    return of
