import pytest

from nameframe_core.base.work import ordered_map


@pytest.mark.parametrize("workers", [1, 2])
def test_results_made_before_the_items_fail_are_not_lost(workers):
    def items():
        yield from (1, 2, 3)
        raise OSError("the renderer died")

    found = []
    with pytest.raises(OSError, match="the renderer died"):
        found.extend(ordered_map(str, items(), workers))
    assert found == ["1", "2", "3"]
