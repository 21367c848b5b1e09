"""The word side of a sweep: the chance that a topic's next token is a given word."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from dstm_jax.inference.runtime.blocks import take
from dstm_jax.models.priors.focused import FocusedPrior
from dstm_jax.models.priors.prior import Prior, Tree
from dstm_jax.models.priors.spike_slab import SpikeSlabPrior

ByWord = Float[Array, "words topics"]
ByToken = Float[Array, "#tokens topics"]
ByTopic = Float[Array, " topics"]
Words = Int[Array, " tokens"]


class Urn(Tree):
    def chances(
        self, table: ByWord, words: Words, counts: ByToken, totals: ByToken, used: ByToken
    ) -> ByToken:
        """`table` holds the counts without the moving tokens. Each of those is scored as if its
        word had `counts` tokens in a topic of `totals` tokens and `used` distinct words.
        """
        raise NotImplementedError


class FixedUrn(Urn):
    """Topics that are held fixed."""

    word_topic: ByWord

    def chances(
        self, table: ByWord, words: Words, counts: ByToken, totals: ByToken, used: ByToken
    ) -> ByToken:
        return take(self.word_topic, words)


class DirichletUrn(Urn):
    concentration: ByWord
    mass: Float[Array, " topics"]

    def chances(
        self, table: ByWord, words: Words, counts: ByToken, totals: ByToken, used: ByToken
    ) -> ByToken:
        return (counts + take(self.concentration, words)) / (totals + self.mass)


class SelectedUrn(Urn):
    """A spike and slab, given how many words each topic selects but not which unused ones."""

    prior: SpikeSlabPrior
    n_selected: Float[Array, " topics"]

    def chances(
        self, table: ByWord, words: Words, counts: ByToken, totals: ByToken, used: ByToken
    ) -> ByToken:
        spare = jnp.maximum(self.n_selected - used, 0) / jnp.maximum(len(table) - used, 1)
        weights = counts + self.prior.pseudo_counts(spare, counts, jnp.sign(counts))
        mass = self.prior.smoothing * self.n_selected + self.prior.weak_smoothing * len(table)
        return weights / (totals + mass)


class SummedUrn(Urn):
    """Any other prior whose pseudo-counts depend on the counts; it reads the table at each step."""

    prior: Prior

    def chances(
        self, table: ByWord, words: Words, counts: ByToken, totals: ByToken, used: ByToken
    ) -> ByToken:
        rows, occupied = table.T, jnp.sign(table.T)
        summary = self.prior.summarise(rows, occupied)
        mass = jnp.broadcast_to(self.prior.pseudo_counts(summary, rows, occupied), rows.shape).sum(
            1
        )
        summary = jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, rows.shape).T[words], summary)
        weights = counts + self.prior.pseudo_counts(summary, counts, jnp.sign(counts))
        return weights / (totals + mass)


def urn_for(
    prior: Prior | FixedUrn, table: ByWord, n_selected: ByTopic, key: Array
) -> tuple[Urn, ByTopic]:
    """The urn of one sweep, and how many words each topic selects in it, if the next must know."""
    if isinstance(prior, FocusedPrior):
        selected = prior.draw_selectors(table.T, n_selected, key)
        concentration = prior.smoothing * selected + prior.weak_smoothing
        return DirichletUrn(concentration.T, concentration.sum(1)), selected.sum(1)
    return prior if isinstance(prior, FixedUrn) else _urn_of(prior, table, key), n_selected


def _urn_of(prior: Prior, table: ByWord, key: Array) -> Urn:
    kind = type(prior)
    if kind is SpikeSlabPrior:
        assert isinstance(prior, SpikeSlabPrior)
        return SelectedUrn(prior, prior.draw_sizes(table.T, key))
    if kind.summarise is Prior.summarise and kind.pseudo_counts is Prior.pseudo_counts:
        concentration = jnp.broadcast_to(prior.concentration(), table.T.shape).astype(table.dtype)
        return DirichletUrn(concentration.T, concentration.sum(1))
    return SummedUrn(prior)
