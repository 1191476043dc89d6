"""The one thread on which a node works."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Result = TypeVar("Result")


class Worker:
    """Frames, resets and changes of settings take turns here, so none sees another half done.

    Warm-up runs here too, since torch's thread pools and GPU handles belong to a thread.
    """

    def __init__(self) -> None:
        self._thread, self._waking = ThreadPoolExecutor(1, "frames"), False

    def call(self, job: Callable[[], Result]) -> Result:
        """Runs after the frame in hand."""
        return self._thread.submit(job).result()

    def wake(self, step: Callable[[], bool]) -> None:
        """Has `step` run, and again for as long as it returns True."""

        def run() -> None:
            self._waking = False
            if step():
                self.wake(step)

        if not self._waking:
            self._waking = True
            self._thread.submit(run)

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)
