import pytest

import nameframe_core as nf
from nameframe_core.world.scenes import play
from tests.scenes import write


@pytest.fixture
def snapshots(tmp_path):
    def of(scenario):
        job = nf.compile_scenario(write(tmp_path / "s.yaml", scenario))
        return list(play(job.plan, job.models))

    return of
