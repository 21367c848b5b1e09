"""Counts packed into arrays of one shape, so that one compiled program serves any corpus."""

from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, Int
from scipy import sparse


class Block(NamedTuple):
    """Whole documents as (word, count) entries.

    A document fills as many consecutive rows as its distinct words need; padding has count 0.
    Arrays over `documents` have a slot for each row, and the spare slots are empty documents.
    """

    words: Int[Array, "width rows"]
    counts: Float[Array, "width rows"]
    owners: Int[Array, " rows"]
    features: Float[Array, "documents features"] | None = None

    @property
    def lengths(self) -> Float[Array, " documents"]:
        return self._add_rows(self.counts.sum(0))

    def sum_tokens(self, values: Float[Array, "width rows n"]) -> Float[Array, "documents n"]:
        """Sum over each document's tokens: an entry counts as often as its word occurs."""
        return self._add_rows((self.counts[..., None] * values).sum(0))

    def spread(self, values: Float[Array, "documents n"]) -> Float[Array, "rows n"]:
        """Give each row its document's values."""
        return take(values, self.owners)

    def _add_rows(self, values: Float[Array, "rows ..."]) -> Float[Array, "documents ..."]:
        return jax.ops.segment_sum(
            values, self.owners, len(self.owners), indices_are_sorted=True, mode="promise_in_bounds"
        )


class BlockShape(NamedTuple):
    width: int
    rows: int


def take(table: Float[Array, "ids n"], ids: Int[Array, "..."]) -> Float[Array, "... n"]:
    """`table[ids]`, without the bounds checks that packing has made needless."""
    return table.at[ids].get(mode="promise_in_bounds", wrap_negative_indices=False)


def power_of_two(least: float) -> int:
    return 1 << max(int(np.ceil(least)) - 1, 0).bit_length()


def pack(counts: sparse.csr_array, shape: BlockShape) -> tuple[Block, Int[np.ndarray, " blocks+1"]]:
    """Blocks stacked on a first axis, and the first document of each, then the number of them all.

    Documents stay in order, and each must fit in one block.
    """
    entries = np.diff(counts.indptr)
    heights = np.maximum(-(-entries // shape.width), 1)
    tops = np.concatenate([[0], np.cumsum(heights)])
    starts = [0]
    while starts[-1] < len(heights):
        starts.append(int(np.searchsorted(tops, tops[starts[-1]] + shape.rows, "right")) - 1)
    firsts, n_blocks = np.array(starts), len(starts) - 1

    block = np.repeat(np.arange(n_blocks), np.diff(firsts))
    first_row = block * shape.rows + tops[:-1] - tops[firsts[block]]
    cells = np.arange(counts.nnz) + np.repeat(first_row * shape.width - counts.indptr[:-1], entries)

    def laid_out(values: np.ndarray, dtype: type) -> np.ndarray:
        flat: np.ndarray = np.zeros(n_blocks * shape.rows * shape.width, dtype)
        flat[cells] = values
        return flat.reshape(n_blocks, shape.rows, shape.width).swapaxes(1, 2)

    opens = np.zeros(n_blocks * shape.rows, np.int32)
    opens[first_row] = 1
    owners = opens.reshape(n_blocks, shape.rows).cumsum(1, dtype=np.int32) - 1
    arrays = laid_out(counts.indices, np.int32), laid_out(counts.data, np.float32), owners
    return Block._make((*arrays, None)), firsts
