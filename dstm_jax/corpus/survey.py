"""One reading of a file too large to hold: a sample of its records, and what is true of all."""

from collections.abc import Iterable
from itertools import compress
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool

from dstm_jax.corpus.reading import is_filled

MAX_RECORDS, MAX_CHARACTERS = 2**18, 2**25
GOLDEN_RATIO = (5**0.5 - 1) / 2  # its multiples spread evenly, and in step with no period

Columns = dict[str, list[str]]


class Survey(NamedTuple):
    sample: Columns
    share: float  # of the records that the sample holds
    n_records: int
    is_ascii: bool

    def sampled(self, start: int, n: int) -> Bool[np.ndarray, " n"]:
        """Whether the sample has each of `n` records from `start` on."""
        return _keys(start, n) < self.share


def survey(batches: Iterable[Columns]) -> Survey:
    sample: Columns = {}
    filled: set[str] = set()
    keys, share, n_records, is_ascii = np.zeros(0), 1.0, 0, True
    for batch in batches:
        for name, cells in batch.items():
            is_ascii = is_ascii and name.isascii() and all(map(str.isascii, cells))
            if is_filled(name, cells):
                filled.add(name)
        new = _keys(n_records, len(cells))
        n_records, chosen = n_records + len(new), new < share
        keys = np.append(keys, new[chosen])
        for name, cells in batch.items():
            sample.setdefault(name, []).extend(compress(cells, chosen))

        characters = sum(sum(map(len, cells)) for cells in sample.values())
        if (excess := max(len(keys) / MAX_RECORDS, characters / MAX_CHARACTERS)) > 1:
            share /= 1.1 * excess
            chosen = keys < share
            sample = {name: list(compress(cells, chosen)) for name, cells in sample.items()}
            keys = keys[chosen]
    return Survey(
        {n: cells for n, cells in sample.items() if n in filled}, share, n_records, is_ascii
    )


def _keys(start: int, n: int) -> np.ndarray:
    return np.arange(start, start + n) * GOLDEN_RATIO % 1
