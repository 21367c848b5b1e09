"""The spike-and-slab prior under equations 1 and 2 of Lin et al. (2014), as printed."""

import dataclasses
from typing import Literal, NoReturn, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from dstm_jax.corpus.corpus import Corpus
from dstm_jax.models.priors.prior import Prior, Summary, Table
from dstm_jax.models.priors.spike_slab import SpikeSlabPrior
from dstm_jax.models.special import log_rising
from dstm_jax.models.tree import static
from dstm_jax.models.urns import ByTopic


class PrintedPrior(SpikeSlabPrior):
    """The paper's model, with selectors that are carried from sweep to sweep.

    The equations omit the factor that forces a used cell to be selected, so their fixed point is
    not the posterior of the declaration.
    """

    max_topics: int | Literal["auto"] | None = static(None)
    _selected: Float[Array, "topics words"] | float = dataclasses.field(default=0.5, repr=False)

    def reselect(self, counts: Table, selected: Table) -> Table:
        """One update of every selector, as log-odds."""
        (a, b), size, slab = self.selection, counts.shape[-1], self.smoothing
        others = jnp.clip(selected.sum(-1, keepdims=True) - selected, 0, size - 1)
        mass = slab * others + jnp.broadcast_to(self.weak_smoothing, size).sum()
        return jax.nn.sigmoid(
            jnp.log((a + others) / (b + (size - 1 - others)))
            + log_rising(slab + self.weak_smoothing, counts)
            + log_rising(mass, slab)
            - log_rising(mass + counts.sum(-1, keepdims=True), slab)
        )

    def learn(self, counts: Table, occupied: Table) -> Self:
        selected = self.reselect(counts, self.selectors(counts, occupied))
        return dataclasses.replace(self, _selected=selected)

    def selectors(self, counts: Table, occupied: Table) -> Table:
        return jnp.broadcast_to(self._selected, counts.shape)

    def summarise(self, counts: Table, occupied: Table) -> Table:
        return self.selectors(counts, occupied)

    def pseudo_counts(self, summary: Summary, counts: Table, occupied: Table) -> Table:
        return self.smoothing * summary + self.weak_smoothing

    def rule_name(self, short: bool) -> str:
        return "paper"

    def over_words(self, n_words: int, n_padded: int) -> None:
        return None

    def extended(
        self, frequencies: Float[np.ndarray, " words"], batch: Corpus, n_topics: int
    ) -> None:
        return None

    def urn(self, counts: Table, drawn: ByTopic, key: Array) -> NoReturn:
        raise ValueError("rule='paper' is an update of CVB0, and cannot run under Gibbs")


def as_printed(prior: Prior) -> Prior:
    """A spike and slab under the printed rule, which has no cap; any other prior as it is."""
    if isinstance(prior, SpikeSlabPrior):
        return PrintedPrior(prior.smoothing, prior.weak_smoothing, prior.selection)
    return prior


def as_declared(prior: Prior) -> Prior:
    """The model that the printed rule approximates; any other prior as it is."""
    if isinstance(prior, PrintedPrior):
        return SpikeSlabPrior(prior.smoothing, prior.weak_smoothing, prior.selection, None)
    return prior
