"""Writing that either finishes or leaves the old files as they were.

Work is done in a draft: a hidden folder, which its process holds a lock on. One that is not locked
is from a process that was killed, and is cleared when the next draft is made beside it.
"""

import os
import shutil
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from os import PathLike
from pathlib import Path

from dstm_jax.signals import uninterrupted

FilePath = str | PathLike[str]

DRAFT = ".dstm-draft-"
# In a draft: files being written, files that have left their place, and files due to take it.
NEW, OLD, READY = "new", "old", "ready"
MINUTE, DAY = 60, 24 * 60 * 60


@contextmanager
def replacing(path: FilePath) -> Iterator[Path]:
    """Yield a draft to write, which takes the place of `path` if the block ends without error."""
    path = Path(path).resolve()
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"the folder {path.parent} does not exist")
    with drafting(path.parent) as drafts:
        yield (draft := drafts / path.name)
        _finish(draft, path)
        draft.replace(path)


@contextmanager
def replacing_in(folder: Path, names: Iterable[str]) -> Iterator[Path]:
    """Yield a folder to write in, whose files together take the place of those of these names.

    The old files all leave before a new one comes, so the two kinds are never side by side.
    """
    with drafting(folder) as drafts:
        yield drafts
        for draft in drafts.iterdir():
            _finish(draft, folder / draft.name)
        (old := drafts.with_name(OLD)).mkdir()
        for name in names:
            with suppress(FileNotFoundError):
                (folder / name).rename(old / name)
        drafts.rename(drafts.with_name(READY))


@contextmanager
def drafting(parent: Path) -> Iterator[Path]:
    """Yield an empty folder within `parent`, which does not outlast the block."""
    for draft in abandoned_drafts(parent):
        with suppress(OSError):
            _settle(draft)
    with ExitStack() as cleanup:
        with uninterrupted():
            draft = Path(tempfile.mkdtemp(dir=parent, prefix=DRAFT))
            with suppress(OSError):
                cleanup.enter_context(_locked(draft))
            cleanup.callback(_settle, draft)
        (draft / NEW).mkdir()
        yield draft / NEW


def abandoned_drafts(parent: Path) -> list[Path]:
    found = []
    for draft in parent.glob(f"{DRAFT}*"):
        with suppress(OSError):
            if not draft.is_symlink() and _is_abandoned(draft):
                found.append(draft)
    return found


def check_writable(folder: Path) -> None:
    """Only trying tells: permissions say nothing of a read-only disk."""
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise type(error)(f"cannot write in {folder}: {error.strerror}") from None


def _is_abandoned(draft: Path) -> bool:
    age = time.time() - draft.stat().st_mtime
    try:
        with _locked(draft):
            return age > MINUTE or any(draft.iterdir())  # an empty one may be about to be locked
    except BlockingIOError:
        return False
    except OSError:  # this file system has no locks
        return age > DAY


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """The system lets go of the lock however the process ends."""
    if sys.platform == "win32":
        raise OSError("Windows does not lock folders")
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)


def _finish(draft: Path, target: Path) -> None:
    with draft.open("r+b") as file:
        os.fsync(file.fileno())  # or a power cut could leave an empty file in the old one's place
    if target.exists():
        shutil.copymode(target, draft)


@uninterrupted()
def _settle(draft: Path) -> None:
    """Put the new files in place if they were ready, or else the old ones; remove the draft."""
    due = draft / READY if (draft / READY).exists() else draft / OLD
    for file in list(due.glob("*")):
        if not os.path.lexists(target := draft.parent / file.name):
            file.rename(target)
    shutil.rmtree(draft / OLD, ignore_errors=True)  # first, or they could seem due
    shutil.rmtree(draft, ignore_errors=True)
