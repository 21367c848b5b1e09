"""A source's entries, matched to a vocabulary."""

import unicodedata
import warnings
from collections import defaultdict
from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Shaped

from dstm_jax.corpus.reading import read_columns

TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".xlsx", ".xls", ".ods")


class Found(NamedTuple):
    """A value for each word of a vocabulary. Where the source lacks the word, it is a filler."""

    values: Shaped[np.ndarray, "words ..."]
    known: Bool[np.ndarray, " words"]


def is_named(source: Any) -> bool:
    return isinstance(source, str | PathLike)


def matched[Value](
    entries: Iterable[tuple[Any, Value]], vocabulary: Sequence[str]
) -> dict[int, Value]:
    """Each column's first entry with its very spelling, or else in another letter case."""
    columns = defaultdict(list)
    for column, word in enumerate(vocabulary):
        columns[folded(word)].append(column)
    exact: dict[int, Value] = {}
    loose: dict[int, Value] = {}
    for word, value in entries:
        for column in columns.get(folded(word), ()):
            (exact if word == vocabulary[column] else loose).setdefault(column, value)
    return loose | exact


def folded(word: Any) -> str:
    plain = unicodedata.normalize("NFKC", str(word)).replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    return plain.strip().lower()


def check_coverage(
    what: str, known: Bool[np.ndarray, " words"], vocabulary: Sequence[str], least: float = 0.5
) -> None:
    """Refuse a source that knows no word, and warn of one that knows under the share `least`."""
    unknown = np.flatnonzero(~known)[:5].tolist()
    examples = ", ".join(repr(str(vocabulary[column])) for column in unknown)
    if not known.any():
        raise ValueError(f"the {what} cover none of the {len(known):,} words, such as {examples}")
    if known.mean() < least:
        warnings.warn(
            f"the {what} lack {np.count_nonzero(~known):,} of the {len(known):,} words, such as "
            f"{examples}; is the source in another language, or are the words stemmed?",
            stacklevel=3,
        )


def check_rows(what: str, array: np.ndarray, ndim: int, vocabulary: Sequence[str]) -> None:
    if array.ndim != ndim or len(array) != len(vocabulary):
        raise ValueError(
            f"{what} of shape {array.shape} do not fit {len(vocabulary):,} words; "
            "pass a mapping from the words"
        )


def read_rows(path: Path) -> list[tuple[str, ...]]:
    """The cells of a table, its first row included, or the lines of a text file."""
    columns = read_columns(path, header=False)
    return list(zip(*columns.values(), strict=True))
