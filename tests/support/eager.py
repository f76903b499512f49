"""Make even the lightest work go to child processes, as long work does."""

from nameframe_core.base import processes


def use_children(patch):
    """`patch` is a `setattr`. Gives a list of the processes that are started from now on."""
    children = []

    class Awaited(processes._Child):
        def __init__(self, work):
            super().__init__(work)
            children.append(self._process)
            self._started.exception()  # waits

    patch(processes, "_START_S", 1e-12)
    patch(processes, "_Child", Awaited)
    return children
