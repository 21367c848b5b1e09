"""The word side of the state: the table that every block reads."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from dstm_jax.inference.cvb0.rules.base import TINY, Entries, Evidence, occupancy
from dstm_jax.inference.runtime.blocks import Block, power_of_two, take
from dstm_jax.models.priors.prior import Prior, Summary


def padded_size(n_words: int) -> int:
    """Tables have one of few heights, so that compiled programs serve other corpora too."""
    step = max(power_of_two(n_words), 1024)
    if step > 2**14:  # here the padding would cost more than compiling
        step //= 8
    return -(-n_words // step) * step


def padded(table: Float[np.ndarray, "words topics"]) -> Float[np.ndarray, "padded topics"]:
    return np.pad(table.astype(np.float32), ((0, padded_size(len(table)) - len(table)), (0, 0)))


class Topics(NamedTuple):
    """Expected counts and their smoothing. Words come first, because blocks gather by word."""

    weights: Float[Array, "padded topics"]  # counts plus pseudo-counts
    totals: Float[Array, " topics"]
    sizes: Float[Array, " topics"]  # expected numbers of documents
    # The rest serves to leave tokens out.
    counts: Float[Array, "padded topics"] | None = None
    prior: Prior | None = None
    summary: Summary = None

    @classmethod
    def smoothed(
        cls,
        prior: Prior,
        counts: Float[Array, "topics words"],
        sizes: Float[Array, " topics"],
        occupied: Float[Array, "topics words"] | None = None,
    ) -> Self:
        occupied = occupancy(counts) if occupied is None else occupied
        summary = prior.summarise(counts, occupied)
        for shape in map(jnp.shape, jax.tree.leaves(summary)):
            if any(
                n not in (1, full) for n, full in zip(shape[::-1], counts.shape[::-1], strict=False)
            ):
                raise ValueError(
                    f"the word prior has shape {shape}, not (topics, words) = {counts.shape}"
                )
        weights = counts + prior.pseudo_counts(summary, counts, occupied)
        summary = jax.tree.map(_by_word, summary)
        return cls(_by_word(weights), weights.sum(1), sizes, _by_word(counts), prior, summary)

    @classmethod
    def fixed(
        cls, weights: Float[np.ndarray, "topics words"], sizes: Float[np.ndarray, " topics"]
    ) -> Self:
        """Topics for documents that are not among their counts."""
        totals = weights.sum(1, dtype=np.float64)
        return cls(*jax.tree.map(np.float32, (padded(weights.T), totals, sizes)))

    def evidence(self, block: Block) -> Evidence:
        return Evidence(take(self.weights, block.words), self.totals, self.sizes)

    def evidence_without(self, block: Block, own: Entries, whole_documents: bool) -> Evidence:
        """The evidence less each token's `own` responsibilities, or those of its whole document."""
        assert self.counts is not None
        assert self.prior is not None
        own_total = own
        if whole_documents:
            own, own_total = own * block.counts[..., None], block.spread(block.sum_tokens(own))
        counts = jnp.maximum(take(self.counts, block.words) - own, 0)
        summary = jax.tree.map(
            lambda leaf: leaf[0] if len(leaf) == 1 else take(leaf, block.words), self.summary
        )
        weights = counts + self.prior.pseudo_counts(summary, counts, occupancy(counts))
        # Rounding must not take away a topic's pseudo-counts along with its only document.
        totals = jnp.maximum(self.totals - own_total, self.totals * 1e-6 + TINY)
        return Evidence(weights, totals, self.sizes)


def _by_word(table: Float[Array, "#topics #words"]) -> Float[Array, "#padded #topics"]:
    table = jnp.atleast_2d(table)
    n_words = table.shape[1]
    if n_words == 1:
        return table.T
    return jnp.pad(table.T, ((0, padded_size(n_words) - n_words), (0, 0)))
