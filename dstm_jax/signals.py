"""Requests to stop: Ctrl-C, and the signals of a scheduler or a closed terminal, all alike."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

STOPS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


@contextmanager
def on_stop(handler: Callable[..., object]) -> Iterator[None]:
    """Handle those of the signals that the program neither handles nor ignores."""
    usual = signal.SIG_DFL, signal.default_int_handler
    allowed = STOPS if threading.current_thread() is threading.main_thread() else []
    earlier = {number: old for number in allowed if (old := signal.getsignal(number)) in usual}
    try:
        for number in earlier:
            signal.signal(number, handler)
        yield
    finally:
        for number, old in earlier.items():
            signal.signal(number, old)


@contextmanager
def noting_stop(asked: threading.Event) -> Iterator[None]:
    """The first request only sets the event. A second raises KeyboardInterrupt."""
    requests = []

    def note(number: int, _frame: object) -> None:
        requests.append(number)
        if len(requests) > 1:
            raise KeyboardInterrupt
        asked.set()

    with on_stop(note):
        yield


@contextmanager
def uninterrupted() -> Iterator[None]:
    """A request to stop waits for the end of the block."""
    with noting_stop(asked := threading.Event()):
        yield
    if asked.is_set():
        raise KeyboardInterrupt
