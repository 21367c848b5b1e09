"""Documents as runs of word numbers, so that work on words is done once for each distinct one."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import chain, count
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int
from scipy import sparse

# A documents-by-words matrix, its words in sorted order, and each token's column.
Counted = tuple[sparse.csr_array, list[str], Int[np.ndarray, " tokens"]]


class Tokens(NamedTuple):
    words: list[str]
    ids: Int[np.ndarray, " tokens"]
    bounds: Int[np.ndarray, " documents+1"]  # document d is ids[bounds[d] : bounds[d + 1]]

    @classmethod
    def of(cls, documents: Iterable[Iterable[str]]) -> Tokens:
        numbers: dict[str, int] = defaultdict(count().__next__)
        lengths = [0]

        def measured(document: Iterable[str]) -> list[str]:
            words = document if isinstance(document, list) else list(document)
            lengths.append(len(words))
            return words

        every = chain.from_iterable(map(measured, documents))
        ids = np.fromiter(map(numbers.__getitem__, every), np.int32)
        for word in numbers:
            if not isinstance(word, str):
                raise TypeError(f"tokens must be strings, not {word!r}; pass counts as an array")
        return cls(list(map(str, numbers)), ids, np.cumsum(lengths))

    @property
    def frequency(self) -> Int[np.ndarray, " words"]:
        return np.bincount(self.ids, minlength=len(self.words))

    def rewritten(self, rewrite: Callable[[str], Iterable[str]]) -> Tokens:
        """Each word replaced by none, one or several."""
        parts = Tokens.of(map(rewrite, self.words))
        positions, bounds = runs(parts.bounds, self.ids)
        return Tokens(parts.words, parts.ids[positions], bounds[self.bounds])

    def only(self, keep: Bool[np.ndarray, " tokens"]) -> Tokens:
        kept = np.flatnonzero(keep)
        return Tokens(self.words, self.ids[kept], kept.searchsorted(self.bounds))

    def counted(self) -> Counted:
        used = sorted(np.flatnonzero(self.frequency).tolist(), key=self.words.__getitem__)
        column = np.zeros(len(self.words), np.int32)
        column[used] = np.arange(len(used))
        order = column[self.ids]
        entries = np.ones(len(order), np.int32), order.copy(), self.bounds.copy()
        counts = sparse.csr_array(entries, (len(self.bounds) - 1, len(used)))
        counts.sum_duplicates()
        return counts, [self.words[word] for word in used], order


def runs(
    bounds: Int[np.ndarray, " runs+1"], chosen: Int[np.ndarray, " chosen"]
) -> tuple[Int[np.ndarray, " positions"], Int[np.ndarray, " chosen+1"]]:
    """The positions of the chosen runs, one run after another, and the runs' new bounds."""
    # Half the bytes take half the time, and nearly every corpus has under 2**31 tokens.
    lengths = np.diff(bounds).astype(np.int32)[chosen]
    moved = np.zeros(len(chosen) + 1, np.int32 if lengths.sum(dtype=int) < 2**31 else np.int64)
    lengths.cumsum(dtype=moved.dtype, out=moved[1:])
    starts = bounds.astype(np.int32 if bounds[-1] < 2**31 else np.int64)[chosen]
    positions = np.repeat(starts - moved[:-1], lengths)
    positions += np.arange(len(positions), dtype=moved.dtype)
    return positions, moved
