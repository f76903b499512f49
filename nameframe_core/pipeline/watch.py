"""Draw a scenario's preview again whenever it, or a file that it names, is saved."""

import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from nameframe_core.base.errors import InputError
from nameframe_core.base.files import noting_inputs
from nameframe_core.base.outputs import write_atomically
from nameframe_core.pipeline.preview import check_target, compiled, contact_sheets
from nameframe_core.runtimes.devices import NoDevice
from nameframe_core.scenario.job import CaptureJob

_POLL_S = 0.05
_SAMPLES = 4
_REDRAW_S = 0.5


def watch(
    scenario: Path, out: Path, runtime: str, workers: int | None, device: str | None = None
) -> Iterator[CaptureJob | InputError]:
    """For ever, the job of each preview that was finished, or what was wrong with the scenario.

    The sheet is written as its frames come, and is given up as soon as there is a newer save.
    """
    check_target(out)
    out.parent.mkdir(parents=True, exist_ok=True)
    inputs = {scenario}
    while True:
        began = _state(inputs)
        try:
            with noting_inputs() as read:
                try:
                    job = compiled(scenario, runtime)
                finally:
                    began = _state(inputs := inputs | read) | began
            written_s, sheet = 0.0, None
            for sheet in contact_sheets(scenario, job, workers, device, _SAMPLES):
                if _state(inputs) != began:
                    break
                if time.monotonic() > written_s + _REDRAW_S:
                    write_atomically(out, sheet.png())
                    written_s = time.monotonic()
            else:
                assert sheet
                write_atomically(out, sheet.png())
                yield job
        except NoDevice:  # which no save would cure
            raise
        except InputError as error:
            yield error
        while _state(inputs) == began:
            time.sleep(_POLL_S)
        time.sleep(_POLL_S)  # an editor may empty a file before it writes it


def _state(files: Iterable[Path]) -> dict[Path, object]:
    """A folder goes by its names, since its time changes when a preview is written into it."""

    def state(file: Path) -> object:
        try:
            found = file.stat()
            return sorted(file.iterdir()) if file.is_dir() else (found.st_mtime_ns, found.st_size)
        except OSError:
            return None

    return {file: state(file) for file in files}
