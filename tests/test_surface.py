"""What has been released keeps working: functions, commands, flags, fields and asset keys."""

import pytest

from nameframe_core.base.settings import Settings
from tests.support import surface


@pytest.fixture(scope="module")
def now():
    return surface.surface()


def test_nothing_public_is_removed_or_changed(now):
    broken = surface.broken(surface.recorded(), now)
    assert not broken, "\n".join(["Users rely on these. Put them back:", *broken])


def test_exactly_what_the_docs_show_is_recorded(now):
    shown, recorded = surface.documented(now).keys(), surface.recorded().keys()
    assert not sorted(shown - recorded), "If these are to be kept, record them with `make docs`."
    assert not sorted(recorded - shown), "The docs no longer show these."


@pytest.mark.parametrize(
    ("later", "breaks"),
    [
        (lambda dump, out=None, more=1, *, workers=2, fast=False: None, False),
        (lambda dump, out=None: None, True),
        (lambda dump, more=1, out=None, *, workers=2: None, True),
        (lambda dump, *, out=None, workers=2: None, True),
        (lambda dump, out=None, *, workers=3: None, True),
        (lambda dump, out=None, *, workers=2, seed: None, True),
        (lambda source, out=None, *, workers=2: None, True),
    ],
)
def test_a_signature_may_only_grow_by_optional_arguments(later, breaks):
    old = dict(surface.function("f", lambda dump, out=None, *, workers=2: None))
    assert bool(surface.broken(old, dict(surface.function("f", later)))) == breaks


def test_a_section_may_only_grow_by_optional_fields():
    class Old(Settings):
        size: int = 1

    class Grown(Old):
        more: int = 2

    class Demanding(Old):
        more: int

    class Changed(Old):
        size: int = 2

    old, *later = (dict(surface.fields("", kind)) for kind in (Old, Grown, Demanding, Changed))
    assert [len(surface.broken(old, new)) for new in later] == [0, 1, 1]
