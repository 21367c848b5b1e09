"""Files in the formats of word2vec, fastText's .vec and GloVe, plain or gzipped."""

import gzip
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
from jaxtyping import Float

from dstm_jax.resources.matching import matched

CHUNK = 2**20


def read_vectors(path: Path, vocabulary: Sequence[str]) -> dict[int, Float[np.ndarray, " size"]]:
    """The vectors of the vocabulary's columns. The file streams past, and no others are parsed."""
    opener: Any = gzip.open if path.suffix == ".gz" else open
    try:
        if path.name.removesuffix(".gz").endswith(".bin"):
            with opener(path, "rb") as file:
                found = matched(_binary_entries(file), vocabulary)
            return {column: np.frombuffer(raw, "<f4") for column, raw in found.items()}
        with opener(path, "rt", encoding="utf-8-sig", errors="replace") as file:
            lines = matched(_text_entries(file), vocabulary)
        return {column: np.array(line.split(), np.float32) for column, line in lines.items()}
    except (ValueError, EOFError, gzip.BadGzipFile) as error:
        raise ValueError(
            f"{path.name} is not a word2vec or GloVe file, or is damaged: {error!s:.80}. Each line "
            "must be a word and its numbers, unless the name ends in .bin"
        ) from None


def _text_entries(file: IO[str]) -> Iterator[tuple[str, str]]:
    first = file.readline().split()
    if len(first) < 2:
        raise ValueError("the first line has no vector")
    if not (len(first) == 2 and all(map(str.isdigit, first))):  # word2vec's two sizes
        list(map(float, first[1:]))
        yield first[0], " ".join(first[1:])
    for line in file:
        parts = line.split(maxsplit=1)
        # Some of GloVe's entries are phrases, such as "at name@domain.com" and ". . .".
        if len(parts) == 2 and parts[1].lstrip("+-.")[:1].isdigit():
            yield parts[0], parts[1]


def _binary_entries(file: IO[bytes]) -> Iterator[tuple[str, bytes]]:
    n_words, size = map(int, file.readline(100).split())
    buffer, start = b"", 0
    for _ in range(n_words):
        while (space := buffer.find(b" ", start)) < 0 or len(buffer) <= space + 4 * size:
            if not (more := file.read(CHUNK)):
                raise EOFError("it ends early")
            buffer, start = buffer[start:] + more, 0
        word, start = buffer[start:space].lstrip(b"\n"), space + 1 + 4 * size
        yield word.decode(errors="replace"), buffer[space + 1 : start]
