"""A corpus's columns as numbers."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from dstm_jax.corpus.corpus import Corpus
from dstm_jax.corpus.counting import is_missing
from dstm_jax.corpus.reading import find_text_column

MAX_LEVELS = 1024
DIMENSIONS = 64  # of a column of vectors
BLANKS = ("", "na", "n/a", "nan", "null", "-")  # in a column of numbers


class Coding(NamedTuple):
    """How one column becomes features, as found from the training documents."""

    kind: str  # "category", "number" or "vector"
    levels: tuple[str, ...]
    centre: Float[np.ndarray, " raw"]
    axes: Float[np.ndarray, "raw features"]

    @property
    def width(self) -> int:
        return len(self.levels) if self.kind == "category" else self.axes.shape[1]


def column(corpus: Corpus, name: str) -> list[Any]:
    if not corpus.columns:
        raise ValueError(
            f"the prior needs the column {name!r}: pass a Corpus that has it, from read_corpus "
            "or with_columns"
        )
    return corpus.columns[find_text_column(corpus.columns, name)]


def holds_vectors(cells: Sequence[Any]) -> bool:
    return any(np.ndim(cell) and np.asarray(cell).dtype.kind in "iuf" for cell in cells[:1])


def holds_numbers(texts: list[str]) -> bool:
    filled = {text: n for text, n in Counter(texts).items() if text.lower() not in BLANKS}
    numbers = sum(n for text, n in filled.items() if _number(text) is not None)
    return numbers > sum(filled.values()) / 2


def coding_of(name: str, cells: list[Any], categorical: bool) -> Coding:
    if holds_vectors(cells):
        vectors = _unit(vectors_of(name, cells))
        centred = vectors - vectors.mean(0)
        axes = np.linalg.eigh(centred.T @ centred)[1][:, ::-1][:, :DIMENSIONS]
        return Coding("vector", (), vectors.mean(0), axes.copy())
    texts = texts_of(cells)
    if not categorical and holds_numbers(texts):
        numbers = numbers_of(name, texts)
        return Coding(
            "number", (), np.nanmean(numbers, 0), np.array([[1 / (np.nanstd(numbers) or 1)]])
        )
    if len(levels := sorted(set(texts) - {""})) > MAX_LEVELS:
        raise ValueError(
            f"the column {name!r} has {len(levels):,} values; a covariate may have {MAX_LEVELS:,}"
        )
    return Coding("category", tuple(levels), np.zeros(0), np.zeros((0, 0)))


def encoded(name: str, cells: list[Any], coding: Coding) -> Float[np.ndarray, "documents features"]:
    """A missing value, or a level that the training documents lack, is all zeros."""
    if coding.kind == "category":
        index = {level: place for place, level in enumerate(coding.levels)}
        places = np.array([index.get(text, -1) for text in texts_of(cells)], int)
        return (places[:, None] == np.arange(len(index))).astype(np.float32)
    if coding.kind == "number":
        return np.nan_to_num((numbers_of(name, texts_of(cells)) - coding.centre) @ coding.axes)
    vectors = vectors_of(name, cells) if cells else np.zeros((0, len(coding.centre)))
    if vectors.shape[1] != len(coding.centre):
        raise ValueError(
            f"the vectors of {name!r} have {vectors.shape[1]} numbers, not {len(coding.centre)}"
        )
    return _unit((_unit(vectors) - coding.centre) @ coding.axes) * vectors.any(1, keepdims=True)


def texts_of(cells: Sequence[Any]) -> list[str]:
    return [c.strip() if isinstance(c, str) else "" if is_missing(c) else str(c) for c in cells]


def _number(text: str) -> float | None:
    try:
        return number if np.isfinite(number := float(text)) else None
    except ValueError:
        return None


def numbers_of(name: str, texts: list[str]) -> Float[np.ndarray, "documents 1"]:
    numbers = [np.nan if text.lower() in BLANKS else _number(text) for text in texts]
    if None in numbers:
        raise ValueError(
            f"the column {name!r} holds numbers, but also {texts[numbers.index(None)]!r}; "
            "correct that, or name the column as categorical"
        )
    return np.array(numbers, float)[:, None]


def vectors_of(name: str, cells: list[Any]) -> Float[np.ndarray, "documents raw"]:
    if len({np.shape(cell) for cell in cells}) > 1 or np.ndim(cells[0]) != 1:
        raise ValueError(
            f"the column {name!r} must hold one vector of one length for each document"
        )
    if not np.isfinite(vectors := np.array(cells, np.float32)).all():
        raise ValueError(f"the vectors of {name!r} hold NaN or infinity")
    return vectors


def _unit(rows: Float[np.ndarray, "documents n"]) -> Float[np.ndarray, "documents n"]:
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12)
