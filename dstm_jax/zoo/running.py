"""What surrounds a running fit: the progress bar, Ctrl-C, and the loss of another process."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import jax
from jax.experimental.multihost_utils import process_allgather
from tqdm import tqdm

from dstm_jax.inference.runtime.job import Sweep
from dstm_jax.signals import noting_stop


@contextmanager
def progress_bar(total: int, shown: bool | None) -> Iterator[Callable[[Sweep], None]]:
    """A fit goes on when standard error is closed, from the start or later."""
    hidden = None if shown is None else not shown
    bar = tqdm(disable=True)
    with suppress(OSError, ValueError):
        bar = tqdm(total=total, unit="sweep", leave=False, disable=sys.stderr is None or hidden)

    def report(sweep: Sweep) -> None:
        with suppress(OSError, ValueError):
            bar.set_description(f"{sweep.phase}, {sweep.log_likelihood:.3f}", refresh=False)
            bar.update()

    try:
        yield report
    finally:
        with suppress(OSError, ValueError):
            bar.close()


class SharedEvent(threading.Event):
    """Counts as set once any process has set it. All must ask at the same points."""

    def is_set(self) -> bool:
        return bool(process_allgather(super().is_set()).any())


@contextmanager
def deferred_interrupt() -> Iterator[threading.Event]:
    """The first Ctrl-C or SIGTERM only sets the event: a sweep cut short leaves no usable state."""
    with noting_stop(stop := threading.Event() if jax.process_count() == 1 else SharedEvent()):
        yield stop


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
