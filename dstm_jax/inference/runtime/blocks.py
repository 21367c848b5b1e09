"""Counts packed into arrays of one shape, so that one compiled program serves any corpus."""

from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, Int
from scipy import sparse

from dstm_jax.models.priors.prior import ByDocument
from dstm_jax.models.special import take

PADDING_WORDS = 512


class Block(NamedTuple):
    """Whole documents as (word, count) entries.

    A document fills as many consecutive rows as its distinct words need; padding has count 0.
    Arrays over `documents` have a slot for each row, and the spare slots are empty documents.
    """

    words: Int[Array, "width rows"]
    counts: Float[Array, "width rows"]
    owners: Int[Array, " rows"]
    arrays: ByDocument  # of the document prior

    @property
    def lengths(self) -> Float[Array, " documents"]:
        return self.add_rows(self.counts.sum(0))

    def sum_tokens(self, values: Float[Array, "width rows n"]) -> Float[Array, "documents n"]:
        """Sum over each document's tokens: an entry counts as often as its word occurs."""
        return self.add_rows((self.counts[..., None] * values).sum(0))

    def spread(self, values: Float[Array, "documents n"]) -> Float[Array, "rows n"]:
        """Give each row its document's values."""
        return take(values, self.owners)

    def add_by_word(
        self, table: Float[Array, "words n"], values: Float[Array, "width rows n"]
    ) -> Float[Array, "words n"]:
        """Add each token's values to the row of its word."""
        return table.at[self.words].add(
            values * self.counts[..., None], mode="promise_in_bounds", wrap_negative_indices=False
        )

    def add_rows(self, values: Float[Array, "rows ..."]) -> Float[Array, "documents ..."]:
        return jax.ops.segment_sum(
            values, self.owners, len(self.owners), indices_are_sorted=True, mode="promise_in_bounds"
        )


class BlockShape(NamedTuple):
    width: int
    rows: int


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

    def laid_out(values: np.ndarray, padding: np.ndarray) -> np.ndarray:
        flat = np.repeat(padding, shape.width)
        flat[cells] = values
        return flat.reshape(n_blocks, shape.rows, shape.width).swapaxes(1, 2)

    # Padding adds only zeros, but a GPU is slow to add many to one word or one document.
    n_rows = n_blocks * shape.rows
    spare_words = np.arange(n_rows, dtype=np.int32) % min(counts.shape[1], PADDING_WORDS)
    depths = np.arange(tops[-1]) - np.repeat(tops[:-1], heights)
    opens = np.ones(n_rows, np.int32)
    opens[np.repeat(first_row, heights) + depths] = depths == 0
    owners = opens.reshape(n_blocks, shape.rows).cumsum(1, dtype=np.int32) - 1
    words = laid_out(counts.indices, spare_words)
    arrays = words, laid_out(counts.data, np.zeros(n_rows, np.float32)), owners
    return Block._make((*arrays, {})), firsts
