"""Where the commands write."""

import os
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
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
        if target.exists() and any(_is_same(target, path) for path in inputs):
            raise ValueError(f"writing {target} would overwrite the input; choose another --out")


def _is_same(target: Path, path: Path) -> bool:
    with suppress(OSError):  # standard input need not be a file
        status = os.fstat(sys.stdin.fileno()) if str(path) == "-" else path.stat()
        return os.path.samestat(target.stat(), status)
    return False


def write_all(out: Path, writers: dict[str, Callable[[Path], None]]) -> None:
    """No file is replaced until all are written."""
    out.mkdir(parents=True, exist_ok=True)
    with ExitStack() as drafts:
        for name, write in writers.items():
            write(drafts.enter_context(replacing(out / name)))
    note(f"Wrote {', '.join(writers)} to {out}.")


def note(message: str) -> None:
    print(message, file=sys.stderr)
