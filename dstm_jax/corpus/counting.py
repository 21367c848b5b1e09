"""Users' documents, checked and counted."""

import warnings
from collections.abc import Iterable, Mapping, Set
from typing import Any

import numpy as np
from scipy import sparse

from dstm_jax.corpus.tokens import Counted, Tokens

MAX_COUNT = 2**24  # float32 holds every whole number up to here


def is_matrix(documents: Any) -> bool:
    dense = hasattr(documents, "dtype") and np.ndim(documents) == 2
    return sparse.issparse(documents) or (dense and documents.dtype.kind in "biuf")


def as_rows(documents: Any) -> list[Any]:
    """The documents as a list, with None for each missing value."""
    if hasattr(documents, "columns"):
        raise TypeError(
            "expected documents, not a table: pass its text column, as in table['text'], "
            "or for counts, Corpus.from_counts(table)"
        )
    if isinstance(documents, str | bytes | Mapping | Set) or not isinstance(documents, Iterable):
        raise TypeError(
            f"expected a list of documents, not one {type(documents).__name__}: "
            "put a single text in a list, and open a file with read_corpus"
        )
    if isinstance(documents, np.ndarray) and documents.ndim == 2 and documents.shape[1] == 1:
        raise TypeError("expected documents, not a table of one column: flatten it with ravel()")
    rows = [row if isinstance(row, str | list) else _odd_row(row) for row in documents]
    if missing := rows.count(None):
        warnings.warn(
            f"{missing} of {len(rows)} texts are missing and count as empty", stacklevel=2
        )
    return rows


def _odd_row(row: Any) -> Any:
    if isinstance(row, tuple | np.ndarray):
        return list(row)
    return None if is_missing(row) else row


def is_missing(value: Any) -> bool:
    """None, NaN or one of pandas' missing values, without importing pandas."""
    return not isinstance(value, str) and str(value) in ("None", "nan", "<NA>", "NaT")


def filled(rows: list[Any], kind: type) -> list[Any]:
    """The rows, all of one `kind`, with an empty one for each missing value."""
    for index, row in enumerate(rows):
        if not (row is None or isinstance(row, kind)):
            expected = "a string" if kind is str else "a list of tokens"
            raise TypeError(f"document {index} is of type {type(row).__name__}, not {expected}")
    return [kind() if row is None else row for row in rows]


def count_tokens(documents: Iterable[Iterable[str]]) -> Counted:
    return Tokens.of(documents).counted()


def checked_counts(matrix: Any) -> sparse.csr_array:
    counts = sparse.csr_array(
        matrix if sparse.issparse(matrix) else np.asarray(matrix), dtype=np.float64, copy=True
    )
    if counts.ndim != 2:
        raise ValueError(f"a count matrix has two axes, documents and words, not {counts.ndim}")
    counts.sum_duplicates()
    values = counts.data
    bad = values[~((values >= 0) & (values <= MAX_COUNT) & (values == np.floor(values)))]
    if bad.size:
        raise ValueError(
            f"counts must be whole numbers from 0 to {MAX_COUNT:,}, but the matrix holds {bad[0]}; "
            "weights such as TF-IDF are not counts"
        )
    counts.eliminate_zeros()
    return counts.astype(np.int32)


def checked_words(vocabulary: Any, n_columns: int) -> list[str]:
    """The word of each column, from a list of words or a mapping from word to column."""
    if isinstance(vocabulary, Mapping):
        if set(vocabulary.values()) != set(range(len(vocabulary))):
            raise ValueError("a vocabulary that is a mapping must take words to columns 0, 1, 2...")
        vocabulary = sorted(vocabulary, key=vocabulary.__getitem__)
    words = list(vocabulary)
    if isinstance(vocabulary, str | Set) or not all(isinstance(word, str) for word in words):
        raise TypeError("the vocabulary must list the columns' words in order, as strings")
    if not len(words) == len(set(words)) == n_columns:
        raise ValueError(
            f"the matrix has {n_columns} columns, but the vocabulary has "
            f"{len(words)} words, {len(set(words))} of them distinct"
        )
    return list(map(str, words))
