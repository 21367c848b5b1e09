"""A file or standard input, as bytes or as lines of text, as often as a reader needs it."""

import gzip
import io
import re
import shutil
import sys
import tempfile
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from dstm_jax.files import FilePath, drafting

STANDARD_INPUT = "-"
SAMPLE_BYTES = 2**17
# What spreadsheets save, beside UTF-8.
ENCODINGS = [
    *(f"cp{page}" for page in (874, 932, 949, *range(1250, 1259))),
    *("gb18030", "big5", "mac_roman", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
]
SURE = 0.2  # below this confidence, a few accents pass for any code page


@dataclass
class Source:
    path: Path
    name: str  # for messages
    given_encoding: str | None = None
    guessed: set[str] = field(default_factory=set)  # a folder's files share one warning

    @contextmanager
    def bytes(self) -> Iterator[IO[bytes]]:
        with self.path.open("rb") as file:
            unpacked: Any = gzip.open(file) if file.peek(2)[:2] == b"\x1f\x8b" else file  # noqa: SIM115
            try:
                yield unpacked
            except EOFError, gzip.BadGzipFile, zlib.error:
                raise ValueError(f"{self.name} is a damaged or incomplete gzip file") from None

    def lines(self) -> Iterator[str]:
        """Each line with its own line end."""
        with self.bytes() as file:
            try:
                with io.TextIOWrapper(file, self.encoding, newline="") as text:
                    yield text.readline().removeprefix("\N{ZERO WIDTH NO-BREAK SPACE}")
                    yield from text
            except LookupError:
                raise ValueError(f"there is no encoding called {self.encoding!r}") from None
            except UnicodeError as error:
                raise ValueError(
                    f"{self.name} is not {self.encoding} text{_place(error)}; "
                    "give its encoding, such as cp1252 or utf-16, or save it again as UTF-8"
                ) from None

    @cached_property
    def encoding(self) -> str:
        return self.given_encoding or self._detected()

    def _detected(self) -> str:
        with self.bytes() as file:
            blocks = iter(lambda: file.read(SAMPLE_BYTES) + file.readline(), b"")
            sample = next((b for b in blocks if not b.isascii() or _is_wide(b)), b"")
        # Mostly sound UTF-8 is UTF-8, so that a stray byte is an error and garbles no other word.
        as_utf8 = sample.decode("utf-8", "ignore")
        n_bad = len(sample) - len(as_utf8.encode())
        if n_bad <= len(as_utf8) - len(as_utf8.encode("ascii", "ignore")) and not _is_wide(sample):
            return "utf-8"

        import chardet

        if b"\0" not in sample and sample[:2] not in (b"\xff\xfe", b"\xfe\xff"):
            sample = b"\n".join(line for line in sample.splitlines() if not line.isascii())
        found = chardet.detect(sample, include_encodings=ENCODINGS)
        guess = (found["encoding"] or "utf-8").lower()
        if guess.startswith("utf"):
            return guess
        text = sample.decode(guess, "replace")
        example = next((w[:30] for w in re.split(r'[ \t\n,;|"]', text) if not w.isascii()), "")
        if text == sample.decode("cp1252", "replace"):
            guess = "cp1252"
        elif found["confidence"] < SURE:
            raise ValueError(
                f"{self.name} is not UTF-8; give its encoding, such as cp1252 for Western Europe "
                f"and the Americas, or {guess} if it holds {example!r}"
            )
        if guess not in self.guessed:
            self.guessed.add(guess)
            advice = f"if {example!r} looks wrong, give its encoding"
            warnings.warn(
                f"{self.name} was read as {guess}; {advice}", UnicodeWarning, stacklevel=2
            )
        return guess


@contextmanager
def opened(path: FilePath, encoding: str | None = None) -> Iterator[Source]:
    """A pipe can be read only once, so what it holds is kept in a temporary file."""
    path, piped = Path(path), str(path) == STANDARD_INPUT
    if not piped and (path.is_file() or path.is_dir()):
        yield Source(path, path.name, encoding)
        return
    with drafting(Path(tempfile.gettempdir())) as folder:
        copy = folder / STANDARD_INPUT
        with copy.open("wb") as file:
            if piped:
                shutil.copyfileobj(sys.stdin.buffer, file)
            else:
                with path.open("rb") as pipe:
                    shutil.copyfileobj(pipe, file)
        yield Source(copy, "standard input" if piped else path.name, encoding)


def read_text(path: FilePath, encoding: str | None = None) -> str:
    with opened(path, encoding) as source:
        return "".join(source.lines())


def _is_wide(block: bytes) -> bool:
    """UTF-16 without a byte-order mark is valid UTF-8 in which every other byte is zero."""
    return abs(block[::2].count(0) - block[1::2].count(0)) > len(block) / 8


def _place(error: UnicodeError) -> str:
    if not isinstance(error, UnicodeDecodeError):
        return ""
    return f" near {error.object[max(error.start - 30, 0) : error.end + 10]!r}"
