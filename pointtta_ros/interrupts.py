"""Letting a frame or a training step finish before Ctrl-C takes effect."""

import contextlib
import signal
import threading
from collections.abc import Iterator


@contextlib.contextmanager
def deferred_interrupts(*, second_is_immediate: bool) -> Iterator[threading.Event]:
    """An event that Ctrl-C, a kill or a closed terminal sets. A signal that is ignored, as under nohup, stays so."""
    stop = threading.Event()

    def on_signal(*_: object) -> None:
        if stop.is_set() and second_is_immediate:
            raise KeyboardInterrupt
        stop.set()

    names = ("SIGINT", "SIGTERM", "SIGHUP") if threading.current_thread() is threading.main_thread() else ()
    numbers = [getattr(signal, name) for name in names if hasattr(signal, name)]
    earlier = {each: signal.signal(each, on_signal) for each in numbers if signal.getsignal(each) != signal.SIG_IGN}
    try:
        yield stop
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
