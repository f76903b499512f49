import pytest

from nameframe_core.base.work import ordered_map


@pytest.mark.parametrize("workers", [1, 3])
def test_what_was_done_before_the_items_failed_is_given_first(workers):
    def items():
        yield from range(4)
        raise OSError("the renderer went away")

    results = []
    with pytest.raises(OSError, match="went away"):
        results.extend(ordered_map(str, items(), workers))
    assert results == ["0", "1", "2", "3"]
