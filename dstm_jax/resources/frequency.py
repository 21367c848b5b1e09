"""How probable each word is."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from dstm_jax.checks import require
from dstm_jax.corpus.corpus import Corpus
from dstm_jax.corpus.reading import find_text_column, read_columns
from dstm_jax.files import FilePath
from dstm_jax.resources.matching import (
    Found,
    check_coverage,
    check_rows,
    is_named,
    matched,
    read_rows,
)


def probabilities(source: Any, vocabulary: Sequence[str]) -> Found:
    """Probabilities that sum to 1. A missing word is as rare as a table's rarest, or has half a
    token in reference documents, where every word gets that half.

    `source` is "wordfreq", or "wordfreq:de" for another language; a mapping from words to weights,
    or a file with a word and its weight on each line; or reference documents, in any form that
    `fit` takes or in a file.
    """
    vocabulary = list(vocabulary)
    if is_named(source):
        source = _opened(source, vocabulary)
    elif _holds_numbers(source) and source.ndim == 1 and not hasattr(source, "keys"):
        check_rows("word probabilities", source, 1, vocabulary)
        source = dict(zip(vocabulary, source.tolist(), strict=True))

    if isinstance(source, Mapping) or (_holds_numbers(source) and hasattr(source, "keys")):
        weights, smoothing = _from_table(source, vocabulary), 0.0
    elif isinstance(source, Corpus | Iterable):
        reference = Corpus.aligned(source, vocabulary, len(vocabulary), None)
        weights, smoothing = reference.counts.sum(0), 0.5
    else:
        raise ValueError(f"word probabilities need a name, a mapping or documents, not {source!r}")
    known = weights > 0
    check_coverage("word probabilities", known, vocabulary)
    weights = np.maximum(weights + smoothing, smoothing or weights[known].min()) / weights.max()
    return Found(weights / weights.sum(), known)


def _opened(name: FilePath, vocabulary: list[str]) -> dict[str, Any] | list[str]:
    """The table or the documents that a name stands for."""
    library, _, language = str(name).partition(":")
    if library == "wordfreq":
        return _wordfreq(language or "en", vocabulary)
    path = Path(name).expanduser()
    if not path.exists():
        raise ValueError(f"word probabilities: {str(name)!r} is neither a file nor 'wordfreq'")
    rows = [row if len(row) > 1 else row[0].split() for row in read_rows(path)]
    rows = [row for row in rows if row]
    pairs = [row for row in rows if len(row) == 2 and len(row[0].split()) == 1]
    if 2 * sum(_number(weight) is not None for _, weight in pairs) >= len(rows) > 0:
        has_header, table = _number(rows[0][-1]) is None, dict[str, str]()
        for *parts, weight in rows[has_header:]:
            if table.setdefault(word := " ".join(parts), weight) != weight:
                raise ValueError(f"{path.name} lists {word!r} twice, with different weights")
        return table
    columns = read_columns(path)
    return columns[find_text_column(columns, None)]


def _holds_numbers(source: Any) -> bool:
    return hasattr(source, "dtype") and source.dtype.kind in "iuf"


def _wordfreq(language: str, vocabulary: list[str]) -> dict[str, float]:
    wordfreq = require("wordfreq", "words")
    try:
        return {word: wordfreq.word_frequency(word, language) for word in vocabulary}
    except LookupError, ValueError:
        known = ", ".join(sorted(wordfreq.available_languages()))
        raise ValueError(f"wordfreq has no language {language!r}; it has {known}") from None


def _from_table(table: Any, vocabulary: list[str]) -> Float[np.ndarray, " words"]:
    for word, weight in table.items():
        if (number := _number(weight)) is None or not 0 <= number < np.inf:
            raise ValueError(f"the weight of {word!r} must be a number from 0 up, not {weight!r}")
    found = matched(table.items(), vocabulary)
    return np.array([float(found.get(column, 0)) for column in range(len(vocabulary))])


def _number(cell: Any) -> float | None:
    try:
        return float(cell)
    except TypeError, ValueError:
        return None
