"""A corpus's columns as a function prior reads them: floats, or codes into levels."""

import re
import warnings
from typing import Any, NamedTuple, Self

import numpy as np

from dstm_jax.corpus.covariates import (
    holds_numbers,
    holds_vectors,
    numbers_of,
    texts_of,
    vectors_of,
)
from dstm_jax.corpus.dates import (
    MONTH,
    by_period,
    day_format,
    every_month,
    holds_dates,
    numbered,
    period_names,
)

N_TYPICAL = 64
WHOLE_FLOAT = re.compile(r"^(-?\d+)\.0$")  # one blank turns pandas' integers into these


class Column(NamedTuple):
    """What the training documents say of one column."""

    kind: str  # "number", "vector", "category", or a period such as "month"
    levels: tuple[str, ...]
    # Stand-ins for a value that is missing: the mean, or the codes of typical documents.
    typical: np.ndarray
    day_format: str = ""

    @classmethod
    def of(cls, name: str, cells: list[Any], categorical: bool) -> Self:
        if holds_vectors(cells):
            return cls("vector", (), vectors_of(name, cells).mean(0, keepdims=True))
        texts = texts_of(cells)
        if not any(texts):
            raise ValueError(f"the column {name!r} is empty")
        if holds_numbers(texts) and not categorical:
            return cls("number", (), np.nanmean(numbers_of(name, texts), 0).astype(np.float32))
        first = np.zeros(1, np.int32)
        if holds_dates(texts):
            kind, _, levels = by_period(texts, name)
            return cls(kind, tuple(levels), first, day_format(texts))
        levels = sorted(set(map(_level, set(texts))) - {""}, key=_in_natural_order)
        if all(map(MONTH.fullmatch, levels)):
            levels = every_month(levels)
        return cls("category", tuple(levels), first)

    def read(self, name: str, cells: list[Any]) -> np.ndarray:
        """A blank number is the mean. A blank level, or one that is new, has the code -1."""
        if self.kind == "vector":
            vectors = vectors_of(name, cells) if cells else self.typical[:0]
            if vectors.shape[1] != (size := self.typical.shape[1]):
                raise ValueError(
                    f"the vectors of {name!r} have {vectors.shape[1]} numbers, not {size}"
                )
            return vectors
        texts = texts_of(cells)
        if self.kind == "number":
            numbers = numbers_of(name, texts)[:, 0]
            return np.where(np.isnan(numbers), self.typical, numbers).astype(np.float32)
        codes = self._codes(name, texts)
        if new := [texts[row] for row in np.flatnonzero(codes < 0) if texts[row]]:
            warnings.warn(
                f"in the column {name!r}, {len(new):,} documents have a level that the fit never "
                f"saw, such as {new[0]!r}; they get the average prior of the fitted documents",
                stacklevel=2,
            )
        return codes

    def _codes(self, name: str, texts: list[str]) -> np.ndarray:
        places, distinct = numbered(texts)
        if self.kind == "category":
            found = list(map(_level, distinct))
        else:
            found = period_names(distinct.tolist(), name, self.kind, self.day_format)
        index = {level: code for code, level in enumerate(self.levels)}
        return np.array([index.get(level, -1) for level in found], np.int32)[places]


def with_typical(columns: dict[str, Column], values: dict[str, np.ndarray]) -> dict[str, Column]:
    """Each combination of levels is typical in proportion to its documents in `values`."""
    if not (coded := [name for name, column in columns.items() if column.levels]):
        return columns
    codes = np.stack([values[name] for name in coded])
    if not (known := codes[:, (codes >= 0).all(0)]).size:
        raise ValueError(f"no document has a value in each of the columns {coded}")
    places = (np.arange(N_TYPICAL) + 0.5) * known.shape[1] / N_TYPICAL
    chosen = known[:, np.lexsort(known)[places.astype(int)]]
    pairs = zip(coded, chosen, strict=True)
    return columns | {name: columns[name]._replace(typical=row) for name, row in pairs}


def _level(text: str) -> str:
    return WHOLE_FLOAT.sub(r"\1", text)


def _in_natural_order(level: str) -> tuple[float, list[str | int]]:
    """Numbers by size, and "week 2" before "week 10"."""
    try:
        return float(level) if np.isfinite(float(level)) else np.inf, []
    except ValueError:
        pieces = re.split("([0-9]{1,18})", level)
        return np.inf, [int(piece) if n % 2 else piece for n, piece in enumerate(pieces)]
