"""Splits, class ids and versions hold through random lives of a workspace."""

import pytest

from tests.support.histories import History


@pytest.mark.usefixtures("history_in_memory")
@pytest.mark.parametrize("seed", range(3))
def test_no_history_leaks_moves_a_class_or_changes_a_version(seed, nameframe, tmp_path):
    history = History(seed, tmp_path, nameframe)
    history.live(11)
    assert len(history.versions) > 4
    assert 0 < len(history.trained) < len({*history.identity.values()})
