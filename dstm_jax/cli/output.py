"""Where the commands write."""

import sys
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from dstm_jax.files import replacing


def check_out(out: Path | None, names: tuple[str, ...], *inputs: Path) -> None:
    """Refuse, before any work is done, an output that cannot or must not be written."""
    if out is None:
        return
    for folder in (out, *out.parents):
        if folder.exists() and not folder.is_dir():
            raise ValueError(f"--out names a folder, but {folder} is a file")
    for target in (out / name for name in names):
        if target.exists() and any(map(target.samefile, inputs)):
            raise ValueError(f"writing {target} would overwrite the input; choose another --out")


def write_all(out: Path, writers: dict[str, Callable[[Path], None]]) -> None:
    """No file is replaced until all are written."""
    out.mkdir(parents=True, exist_ok=True)
    with ExitStack() as drafts:
        for name, write in writers.items():
            write(drafts.enter_context(replacing(out / name)))
    note(f"Wrote {', '.join(writers)} to {out}.")


def note(message: str) -> None:
    print(message, file=sys.stderr)
