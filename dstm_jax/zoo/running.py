"""What surrounds a running fit: the progress bar, Ctrl-C, and the loss of another process."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import jax
from tqdm import tqdm

from dstm_jax.inference.runtime.job import Sweep


@contextmanager
def progress_bar(total: int, shown: bool | None) -> Iterator[Callable[[Sweep], None]]:
    hidden = None if shown is None else not shown
    with tqdm(total=total, unit="sweep", leave=False, disable=hidden) as bar:

        def report(sweep: Sweep) -> None:
            bar.set_description(f"{sweep.phase}, {sweep.log_likelihood:.3f}", refresh=False)
            bar.update()

        yield report


@contextmanager
def deferred_interrupt() -> Iterator[threading.Event]:
    """The first Ctrl-C only sets the event, since a sweep cut short leaves no usable state."""
    pressed, usual = threading.Event(), signal.default_int_handler
    ours = threading.current_thread() is threading.main_thread() and jax.process_count() == 1
    if not (ours and signal.getsignal(signal.SIGINT) is usual):
        yield pressed
        return

    def note(*_: object) -> None:
        pressed.set()
        signal.signal(signal.SIGINT, usual)

    signal.signal(signal.SIGINT, note)
    try:
        yield pressed
    finally:
        signal.signal(signal.SIGINT, usual)


@contextmanager
def naming_lost_processes() -> Iterator[None]:
    try:
        yield
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        if jax.process_count() == 1 or not any(name in str(error) for name in ("Gloo", "NCCL")):
            raise
        raise ConnectionError(
            "another process of this fit has stopped; start them all again, and the fit goes on "
            "from its checkpoint if it has one"
        ) from error
