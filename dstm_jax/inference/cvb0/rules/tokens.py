"""CVB0 token by token."""

from typing import ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from dstm_jax.inference.cvb0.lists import Lists
from dstm_jax.inference.cvb0.rules.base import (
    INERTIA,
    TINY,
    Documents,
    Entries,
    Evidence,
    Memory,
    Posterior,
    Rule,
    damped,
    log_vacancy,
    normalised,
    occupancy,
)
from dstm_jax.inference.cvb0.rules.documents import DocumentSide
from dstm_jax.inference.runtime.blocks import Block
from dstm_jax.models.priors.printed import PrintedPrior
from dstm_jax.models.priors.prior import Prior
from dstm_jax.models.special import widened
from dstm_jax.models.tree import static


class Round(NamedTuple):
    responsibilities: Entries
    selectors: Float[Array, "documents topics"] | None
    likelihoods: Float[Array, "width rows 1"]


class TokenRule(Rule):
    """A token's topic has weight (count + pseudo-count in its document) x (chance of its word).

    Topics off the list hold none of the document, and so compete by their pseudo-counts alone.
    """

    documents: DocumentSide

    @classmethod
    def of(cls, prior: Prior, n_topics: int, n_padded: int, short: bool) -> Self:
        return cls(DocumentSide.of(prior, n_topics, n_padded, short))

    def prior_weights(self, block: Block, lists: Lists, sizes: Array) -> Documents:
        if self.documents.size is None:
            return super().prior_weights(block, lists, sizes)
        nothing = jnp.zeros((len(block.owners), len(sizes)))
        return self.documents.given(block.arrays).pseudo_counts(lists, nothing, nothing)

    def update(
        self, block: Block, evidence: Evidence, memory: Memory | None, rounds: int
    ) -> Posterior:
        lists, chances = evidence.lists, evidence.chances
        n_unlisted = jnp.maximum(lists.n_topics - chances.shape[-1], 0)
        unlisted = evidence.unlisted
        if evidence.power is not None:
            chances = _tempered(chances, evidence.power)
            unlisted = n_unlisted * _tempered(unlisted / jnp.maximum(n_unlisted, 1), evidence.power)
            chances = jnp.where(evidence.weights > 0, chances, TINY)
        inertia = INERTIA if rounds > 3 else 0  # a cycle takes more rounds than that to set in

        def refine(index: Array, old: Round) -> Round:
            counts = block.sum_tokens(old.responsibilities)
            selectors = self._reselect(lists, counts, old.selectors)
            others = jnp.maximum(block.spread(counts) - old.responsibilities, 0)
            pseudo_counts = self._pseudo_counts(block, lists, others, selectors)
            weights = others + pseudo_counts
            joint = weights * chances
            mass, chance = weights.sum(-1, keepdims=True), joint.sum(-1, keepdims=True)
            if not lists.whole:
                least = pseudo_counts.min(-1, keepdims=True)
                mass, chance = mass + least * n_unlisted, chance + least * unlisted
            new = joint * (1 / jnp.maximum(chance, TINY))
            if inertia:
                new = damped(old.responsibilities, new, jnp.where(index < rounds - 1, inertia, 0))
            return Round(new, selectors, chance / mass)

        start = self._start(evidence, memory)
        responsibilities, selectors, likelihoods = jax.lax.fori_loop(0, rounds, refine, start)
        log_likelihood = block.sum_tokens(jnp.log(jnp.maximum(likelihoods, TINY)))[:, 0]
        counts = block.sum_tokens(responsibilities)
        occupied = 1 - jnp.exp(block.sum_tokens(log_vacancy(responsibilities)))
        shares, selectors = self._results(block, lists, counts, occupied, selectors)
        return Posterior(responsibilities, shares, selectors, log_likelihood)

    def document_counts(
        self, block: Block, lists: Lists, responsibilities: Entries, sizes: Array
    ) -> tuple[Documents, Documents]:
        """What falls off the list goes to the other topics, which would otherwise seem unused."""
        counts = lists.expand(block.sum_tokens(responsibilities), len(sizes))
        vacancy = lists.expand(block.sum_tokens(log_vacancy(responsibilities)), len(sizes))
        every = Lists.of_all(len(sizes), lists.n_topics)
        others = jnp.where(every.live & (counts == 0), self.prior_weights(block, every, sizes), 0)
        lost = jnp.maximum(block.lengths[:, None] - counts.sum(1, keepdims=True), 0)
        spread = lost * normalised(others)
        return counts + spread, occupancy(spread - vacancy)

    def _start(self, evidence: Evidence, memory: Memory | None) -> Round:
        first = normalised(jnp.where(evidence.weights > 0, evidence.chances, 0))
        if memory is not None:
            first = _unless_zero(memory.responsibilities, first)
        return Round(first, None, jnp.ones_like(first[..., :1]))

    def _reselect(self, lists: Lists, counts: Documents, selectors: Array | None) -> Array | None:
        return None

    def _pseudo_counts(
        self, block: Block, lists: Lists, others: Entries, selectors: Array | None
    ) -> Entries:
        by_row = self.documents.given(jax.tree.map(block.spread, block.arrays))
        return by_row.pseudo_counts(lists.by_row(block), others, occupancy(others))

    def _results(
        self,
        block: Block,
        lists: Lists,
        counts: Documents,
        occupied: Documents,
        selectors: Array | None,
    ) -> tuple[Documents, Documents | None]:
        documents = self.documents.given(block.arrays)
        shares = normalised(counts + documents.pseudo_counts(lists, counts, occupied))
        return shares, documents.selectors(lists, counts, occupied)


class PaperRule(TokenRule):
    """Equation 1 of Lin et al. (2014), then equation 3, with selectors that start at one half.

    A document keeps a selector for every topic, listed or not.
    """

    prior: PrintedPrior
    n_topics: int = static(None)
    keeps_selectors: ClassVar[bool] = True

    @classmethod
    def of(cls, prior: PrintedPrior, n_topics: int, n_padded: int, short: bool) -> Self:  # type: ignore[override]
        return cls(DocumentSide(Prior()), prior, n_topics)

    def _start(self, evidence: Evidence, memory: Memory | None) -> Round:
        selectors = jnp.full((evidence.weights.shape[1], len(evidence.sizes)), 0.5)
        if memory is not None and memory.selectors is not None:
            selectors = _unless_zero(memory.selectors, selectors)
        return super()._start(evidence, memory)._replace(selectors=selectors)

    def _reselect(self, lists: Lists, counts: Documents, selectors: Array | None) -> Array:
        assert selectors is not None
        new = self.prior.reselect(
            lists.expand(counts, self.n_topics), selectors[:, : self.n_topics]
        )
        return widened(jnp.maximum(new, TINY), selectors.shape[1])

    def _pseudo_counts(
        self, block: Block, lists: Lists, others: Entries, selectors: Array | None
    ) -> Entries:
        return block.spread(self._by_document(lists, selectors))

    def _results(
        self,
        block: Block,
        lists: Lists,
        counts: Documents,
        occupied: Documents,
        selectors: Array | None,
    ) -> tuple[Documents, Documents | None]:
        return normalised(counts + self._by_document(lists, selectors)), selectors

    def _by_document(self, lists: Lists, selectors: Array | None) -> Documents:
        assert selectors is not None
        listed = lists.pick(selectors)
        return jnp.where(lists.live, self.prior.pseudo_counts(listed, listed, listed), 0)


def _tempered(chances: Float[Array, "..."], power: Float[Array, ""]) -> Float[Array, "..."]:
    return jnp.exp(power * jnp.log(chances))


def _unless_zero(
    kept: Float[Array, "... n"], fresh: Float[Array, "... n"]
) -> Float[Array, "... n"]:
    return jnp.where(kept.sum(-1, keepdims=True) > 0, kept, fresh)
