"""A progress bar for samplers."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm


@contextmanager
def step_bar(total: int | None, shown: bool | None) -> Iterator[Callable[..., None]]:
    """Each call counts one step, and may say how many there are."""
    with tqdm(
        total=total, unit="step", leave=False, disable=None if shown is None else not shown
    ) as bar:

        def report(total: int | None = total) -> None:
            bar.total = total
            bar.update()

        yield report
