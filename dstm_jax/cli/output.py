"""Where the commands write: a folder that is checked first, and ends complete or untouched."""

import os
import shutil
import sys
from collections.abc import Callable, Collection
from contextlib import suppress
from itertools import count
from pathlib import Path

from dstm_jax.cli.ownership import MODEL, check_owner, left_stale
from dstm_jax.files import NEW, abandoned_drafts, check_writable, drafting, replacing_in

Writer = Callable[[Path], None]

RESCUED = "interrupted.dstm"


def check_out(out: Path | None, names: Collection[str], *inputs: Path) -> None:
    """Refuse, before any work is done, an output that cannot or must not be written."""
    if out is None:
        return
    nearest = next(folder for folder in (out, *out.parents) if os.path.lexists(folder))
    if not nearest.is_dir():
        raise ValueError(f"--out names a folder, but {nearest} is a file")
    try:
        check_writable(nearest)
    except OSError as error:
        raise ValueError(f"{error}; choose another --out") from None
    if nearest == out:
        _clear_drafts(out, names)
    for target in (out / name for name in (*names, *left_stale(out, names))):
        if target.exists() and any(_is_same(target, path) for path in inputs):
            raise ValueError(f"writing {target} would overwrite the input; choose another --out")
    _check_files(out, names)


def write_all(out: Path, writers: dict[str, Writer]) -> None:
    """The files are written in this order, and none is replaced until all are."""
    out.mkdir(parents=True, exist_ok=True)
    with replacing_in(out, [*writers, *left_stale(out, writers)]) as drafts:
        for name, write in writers.items():
            write(drafts / name)
        _check_files(out, writers)  # someone may have typed while the command ran
    note(f"Wrote {', '.join(writers)} to {out}.")


def write_rescued(folder: Path, save: Writer) -> None:
    """Keep a model that has no other files. An earlier one stays too, under a number."""
    folder.mkdir(parents=True, exist_ok=True)
    with replacing_in(folder, ()) as drafts:
        save(drafts / RESCUED)
        _vacated(folder / RESCUED)
    note(f"The model is saved as {folder / RESCUED}.")


def note(message: str) -> None:
    """A command goes on when nobody listens."""
    try:
        print(message, file=sys.stderr, flush=True)
    except OSError, ValueError:
        mute_errors()


def mute_errors() -> None:
    sys.stderr = Path(os.devnull).open("w", errors="replace")  # noqa: SIM115


def _check_files(out: Path, names: Collection[str]) -> None:
    for target in (out / name for name in names):
        try:
            target.open("r+b").close()
        except FileNotFoundError:
            pass
        except OSError as error:
            raise ValueError(
                f"cannot replace {target}: {error.strerror}; close it in any other program, or "
                "choose another --out"
            ) from None
    check_owner(out, names)


def _clear_drafts(out: Path, names: Collection[str]) -> None:
    """Finish or remove what killed commands left, but keep a model that one had written."""
    for draft in abandoned_drafts(out):
        if (model := draft / NEW / MODEL).exists():
            model.rename(_vacated(out / RESCUED))
            note(f"The model of a command that was killed is saved as {out / RESCUED}.")
    with drafting(out):
        pass
    for name in names:  # the drafts of version 0.2 hold texts too
        for file in list(out.glob(f".dstm-????????/{name}")):
            shutil.rmtree(file.parent, ignore_errors=True)


def _vacated(path: Path) -> Path:
    if path.exists():
        numbered = (path.with_stem(f"{path.stem}-{number}") for number in count(1))
        path.rename(next(other for other in numbered if not other.exists()))
    return path


def _is_same(target: Path, path: Path) -> bool:
    with suppress(OSError):  # standard input need not be a file
        status = os.fstat(sys.stdin.fileno()) if str(path) == "-" else path.stat()
        return os.path.samestat(target.stat(), status)
    return False
