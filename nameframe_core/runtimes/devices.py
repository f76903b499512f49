"""Start a runtime on a device. A card's colours differ slightly, so a dump holds only one's."""

from contextlib import ExitStack, closing
from typing import cast

from nameframe_core.base.documents import override
from nameframe_core.base.errors import InputError
from nameframe_core.dump.records import Source
from nameframe_core.runtimes.contract import DeviceRuntime, Runtime
from nameframe_core.runtimes.settings import DeviceSettings
from nameframe_core.world.plan import Plan


class NoDevice(InputError):
    """The device that was asked for cannot be used, whatever the scenario."""


def chosen_device(kind: type[Runtime], asked: str | None) -> str | None:
    """The device as a dump records it. None where an engine picks its own."""
    device, can = override(DeviceSettings(), {"device": asked}).device, kind.capabilities
    if device and "device" in can.features:
        return device
    if device == "cuda":
        raise NoDevice(f"The {can.name} runtime does not take `--device cuda`. Leave that out.")
    return None if can.features & {"engine", "level"} else "cpu"


def is_from(source: Source, device: str | None) -> bool:
    return (source.device or "cpu") == (device or "cpu")


def start_runtime(
    kind: type[Runtime], plan: Plan, cores: int, device: str | None
) -> tuple[Runtime, str | None]:
    """The runtime, and its card's name."""
    device, card = chosen_device(kind, device), None
    with ExitStack() as on_error:
        runtime = on_error.enter_context(closing(kind(plan, cores)))
        if device and "device" in kind.capabilities.features:
            try:
                card = cast(DeviceRuntime, runtime).use(device)
            except InputError as error:
                raise NoDevice(str(error)) from None
        on_error.pop_all()
    return runtime, card
