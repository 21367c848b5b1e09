"""A spike and slab on documents, in which some topics are selected more readily than others."""

from dataclasses import KW_ONLY, replace
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int

from dstm_jax.checks import check_positive, check_whole
from dstm_jax.models.priors.prior import Summary, Table
from dstm_jax.models.priors.spike_slab import SpikeSlabPrior
from dstm_jax.models.row_counts import RowCounts, whole_numbers
from dstm_jax.models.special import log_rising
from dstm_jax.models.subsets import draw_set, log_set_sums
from dstm_jax.models.urns import ByTopic

MOST_TOPICS = 5  # a product of more rates could underflow


class TopicRatesPrior(SpikeSlabPrior):
    """A document selects as many topics as under a `SpikeSlabPrior`, and a set of that size in
    proportion to the product of its `rates`: one for each topic or, from a function, for each
    document and topic.

    A document without a cap uses many topics, and draws from Dirichlet(`smoothing` x `rates`).
    """

    _: KW_ONLY
    rates: Any = 1.0

    row_field: ClassVar[str] = "rates"
    pools: ClassVar[bool] = False

    def declare(
        self, rows: int, size: int, lengths: Int[ArrayLike, " rows"] | None = None
    ) -> Float[Array, "rows size"]:
        import numpyro

        from dstm_jax.models.selection import WeightedSelection

        rates, most = jnp.broadcast_to(self.rates, (rows, size)), self._most(size)
        with numpyro.plate("rows", rows):
            selection = WeightedSelection(self.size_log_probs(size, most), rates, most)
            selected = numpyro.sample("selected", selection)
        capped = self._is_capped(jnp.asarray(lengths))[:, None]
        return jnp.where(
            capped, self.smoothing * selected + self.weak_smoothing, self.smoothing * rates
        )

    def summarise(self, counts: Table, occupied: Table) -> Table:
        if self.max_topics is None:
            return jnp.asarray(self.rates)
        return self._spare_chances(counts.sum(-1) + 1, occupied)

    def pseudo_counts(self, summary: Summary, counts: Table, occupied: Table) -> Table:
        if self.max_topics is None:
            return jnp.broadcast_to(self.smoothing * summary, counts.shape)
        return super().pseudo_counts(summary, counts, occupied)

    def selectors(self, counts: Table, occupied: Table) -> Table:
        """Without a cap, the chance that a topic is in use."""
        if self.max_topics is None:
            return occupied
        return occupied + (1 - occupied) * self._spare_chances(counts.sum(-1), occupied)

    def log_prob(self, rows: RowCounts) -> Float[Array, ""]:
        occupied, lengths = rows.occupied[0], rows.lengths[0, 0]
        shares = self._shares(occupied)
        by_sets = (occupied * jnp.log(shares) + rows.log_cells(self.smoothing)).sum(-1)
        by_sets += self._log_sum(shares, shares * (1 - occupied), lengths, occupied.sum(-1))
        uncapped = rows.log_dirichlet(self.smoothing * self.rates)
        return jnp.where(self._is_capped(lengths), by_sets, uncapped).sum()

    def draw_selected(self, counts: Table, drawn: ByTopic, key: Array) -> Table:
        if self.max_topics is None:
            return jnp.ones_like(counts)
        size_key, set_key = jax.random.split(key)
        shares, occupied = self._shares(counts), jnp.sign(counts)
        spare = shares * (1 - occupied)
        terms = self._log_terms(shares, spare, counts.sum(-1), occupied.sum(-1))
        n_spare = jax.random.categorical(size_key, terms)
        return occupied + draw_set(set_key, spare, n_spare, self._most(counts.shape[-1]))

    def concentration_given(self, selected: Float[ArrayLike, "..."]) -> Float[ArrayLike, "..."]:
        if self.max_topics is None:
            return self.smoothing * self.rates * selected
        return super().concentration_given(selected)

    def topic_weights(self, sizes: Float[Array, "*rows topics"]) -> Float[Array, "*rows topics"]:
        return self.rates * jnp.ones_like(sizes)

    def rule_name(self, short: bool) -> str:
        name = super().rule_name(short)
        return "rated sets" if name == "sets" else name

    def over_topics(self, n_topics: int, n_padded: int, short: bool) -> None:
        return None

    def of_length(self, n_topics: int, short: bool) -> Self:
        return replace(self, max_topics=self.cap(short))

    def check(self, side: str, size: int) -> None:
        if side != "doc":
            raise ValueError("TopicRatesPrior is a document prior, and cannot be a word prior")
        check_positive("rates", self.rates, shape=None)
        if jnp.shape(self.rates) not in ((), (size,)):
            raise ValueError(f"rates must be one number or {size}, not {jnp.shape(self.rates)}")
        if self.max_topics != "auto":
            check_whole("with rates or covariates, max_topics", self.max_topics, 1, MOST_TOPICS)
        super().check(side, size)

    def _most(self, size: int) -> int:
        return min(self.cap(short=True) or size, size)

    def _is_capped(self, lengths: Float[Array, "*rows"]) -> Array:
        return (lengths < self.short_text + 0.5) | (self.cap(short=False) is not None)

    def _shares(self, like: Table) -> Table:
        rates = self.rates * jnp.ones_like(like)
        return rates / rates.sum(-1, keepdims=True)

    def _spare_chances(self, tokens: Float[Array, "*rows"], occupied: Table) -> Table:
        """The chance that each unoccupied topic is selected: the sum's slope in its log rate."""
        shares = self._shares(occupied)
        slope = jax.grad(lambda spare: self._log_sum(shares, spare, tokens, occupied.sum(-1)).sum())
        return jnp.minimum(shares * slope(shares * (1 - occupied)), 1)

    def _log_sum(
        self,
        shares: Table,
        spare: Table,
        tokens: Float[Array, "*rows"],
        used: Float[Array, "*rows"],
    ) -> Float[Array, "*rows"]:
        """Over the sets of `spare` topics, interpolated at the expected number of `used` ones."""
        numbers, weights = whole_numbers(jnp.minimum(used, self._most(shares.shape[-1])))
        terms = self._log_terms(shares, spare, tokens, numbers)
        return (weights * jax.nn.logsumexp(terms, -1)).sum(0)

    def _log_terms(
        self, shares: Table, spare: Table, tokens: Float[Array, "*rows"], used: Float[Array, "..."]
    ) -> Float[Array, "... most+1"]:
        """The log weight of selecting 0, 1, ... spare topics beside the used ones."""
        size = shares.shape[-1]
        most = self._most(size)
        sizes = jnp.arange(most + 1)
        by_size = self.size_log_probs(size, most)[: most + 1] - log_set_sums(shares, most)
        by_size -= log_rising(self.smoothing * jnp.maximum(sizes, 1), tokens[..., None])
        matches = (used[..., None] + sizes)[..., None] == sizes
        by_spare = jnp.where(matches, by_size[..., None, :], -jnp.inf).max(-1)
        return by_spare + log_set_sums(spare, most)
