"""What a prior's parameters are learned from: the counts of its rows, alone or pooled."""

from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from dstm_jax.models.special import log_rising

# Counts up to this have a bin each. Above it a bin spans 19%, and stands for its mean.
EXACT_COUNTS, BINS_IN_DOUBLING = 32, 4

Table = Float[Array, "rows size"]
Cells = Float[Array, "bins rows size"]


class RowCounts(NamedTuple):
    """A row stands for one document or topic or, bin by bin, for documents with one prior."""

    counts: Cells
    occupied: Cells  # the expected number of cells that hold a token
    lengths: Float[Array, "bins 1 rows"]
    used: Float[Array, "1 kinds #rows"]  # whole numbers of occupied cells
    weights: Float[Array, "bins kinds rows"]  # how many rows have that length and that number
    of_documents: Bool[ArrayLike, ""]
    selected: Table | None = None  # the chances or a draw of the selectors, if rows are not pooled

    @classmethod
    def of(cls, counts: Table, occupied: Table, of_documents: bool) -> Self:
        lengths = counts.sum(-1)
        used, weights = whole_numbers(jnp.clip(occupied.sum(-1), 1, counts.shape[-1]))
        weights = jnp.where(lengths > 0, weights, 0)
        tables = counts[None], occupied[None], lengths[None, None], used[None], weights[None]
        return cls(*tables, of_documents)

    def pooled(self, groups: Int[Array, " rows"], n_groups: int, n_bins: int) -> Self:
        """Add up the rows of each group, so that a step of learning costs little."""
        counts, occupied, lengths = self.counts[0], self.occupied[0], self.lengths[0, 0]
        size = counts.shape[-1]
        cells = (
            _bin(counts / jnp.maximum(occupied, 1e-10), n_bins),
            groups[:, None],
            np.arange(size),
        )
        tables = jnp.zeros((n_bins, n_groups, size, 2))
        tables = tables.at[cells].add(jnp.stack([counts, occupied], -1))

        bins, n_kinds = _bin(lengths, n_bins), min(size, _longest(n_bins))
        kinds = jnp.minimum(self.used[0].astype(int), n_kinds) - 1
        weights = (
            jnp.zeros((n_bins, n_kinds, n_groups)).at[bins, kinds, groups].add(self.weights[0])
        )
        tokens = jnp.zeros((n_bins, n_groups)).at[bins, groups].add(lengths)[:, None]
        return type(self)(
            counts=tables[..., 0],
            occupied=tables[..., 1],
            lengths=tokens / jnp.maximum(weights.sum(1, keepdims=True), 1e-10),
            used=jnp.arange(1.0, n_kinds + 1)[None, :, None],
            weights=weights,
            of_documents=self.of_documents,
        )

    def log_cells(self, concentration: Float[ArrayLike, "#rows #size"]) -> Table:
        """The log of each cell's rising factorial.

        An expected count stands for a cell that is empty, or holds `counts / occupied` tokens.
        Putting it straight into the gamma function would reward ever larger concentrations.
        """
        repeats = jnp.maximum(self.counts / jnp.maximum(self.occupied, 1e-10) - 1, 0)
        later = log_rising(jnp.add(concentration, 1), repeats)
        return (self.occupied * (jnp.log(concentration) + later)).sum(0)

    def log_normalisers(self, mass: Float[Array, " #rows"]) -> Float[Array, " rows"]:
        """The log of each row's rising factorial."""
        return (self.weights.sum(1) * log_rising(mass, self.lengths[:, 0])).sum(0)

    def log_dirichlet(
        self, concentration: Float[ArrayLike, "#rows #size"]
    ) -> Float[Array, " rows"]:
        """The log chance of each row's tokens, with its Dirichlet integrated out."""
        mass = (concentration * jnp.ones(self.counts.shape[-1])).sum(-1)
        return self.log_cells(concentration).sum(-1) - self.log_normalisers(mass)


def whole_numbers(
    expected: Float[Array, "..."],
) -> tuple[Float[Array, "2 ..."], Float[Array, "2 ..."]]:
    """The whole numbers on either side, and the weights that give them this mean."""
    below = jnp.floor(expected)
    return jnp.stack([below, jnp.ceil(expected)]), jnp.stack(
        [1 + below - expected, expected - below]
    )


def bins_for(longest: int) -> int:
    """Enough for rows of this length, as one of few numbers."""
    doublings = np.ceil(np.log2(max(longest, 8) / EXACT_COUNTS))
    return int(
        min(EXACT_COUNTS * 2**doublings, EXACT_COUNTS + BINS_IN_DOUBLING * max(doublings, 0))
    )


def _longest(n_bins: int) -> int:
    return min(n_bins, EXACT_COUNTS) * 2 ** (max(n_bins - EXACT_COUNTS, 0) // BINS_IN_DOUBLING)


def _bin(counts: Float[Array, "..."], n_bins: int) -> Int[Array, "..."]:
    if n_bins > EXACT_COUNTS:
        coarse = EXACT_COUNTS + jnp.ceil(BINS_IN_DOUBLING * jnp.log2(counts / EXACT_COUNTS))
        counts = jnp.where(counts < EXACT_COUNTS + 0.5, counts, coarse)
    return jnp.clip(jnp.round(counts).astype(int) - 1, 0, n_bins - 1)
