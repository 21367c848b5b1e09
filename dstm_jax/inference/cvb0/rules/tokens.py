"""CVB0 token by token."""

from typing import ClassVar

import jax
import jax.numpy as jnp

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
from dstm_jax.inference.runtime.blocks import Block
from dstm_jax.models.priors.printed import PrintedPrior
from dstm_jax.models.priors.prior import Prior, Table


class TokenRule(Rule):
    """A token's topic has weight (count + pseudo-count in its document) x (chance of its word)."""

    prior: Prior

    def update(
        self, block: Block, evidence: Evidence, memory: Memory | None, rounds: int
    ) -> Posterior:
        chances, by_row = evidence.chances, self.prior.for_rows(block.owners)

        def refine(state: Memory) -> tuple[Memory, Documents]:
            old = state.responsibilities
            counts = block.sum_tokens(old)
            selectors = self._reselect(counts, state.selectors)
            others = jnp.maximum(block.spread(counts) - old, 0)
            selected = None if selectors is None else block.spread(selectors)
            weights = _smoothed(by_row, others, occupancy(others), selected)
            joint = weights * chances
            likelihood = joint.sum(-1, keepdims=True) / weights.sum(-1, keepdims=True)
            new = Memory(normalised(joint), selectors)
            return new, block.sum_tokens(jnp.log(jnp.maximum(likelihood, TINY)))[:, 0]

        inertia = INERTIA if rounds > 3 else 0  # a cycle takes more rounds than that to set in

        def approach(_: int, state: Memory) -> Memory:
            (responsibilities, selectors), _likelihood = refine(state)
            return Memory(damped(state.responsibilities, responsibilities, inertia), selectors)

        state = self._starting(chances, memory)
        if rounds > 1:
            state = jax.lax.fori_loop(1, rounds, approach, state)
        (responsibilities, selectors), log_likelihood = refine(state)

        counts = block.sum_tokens(responsibilities)
        occupied = 1 - jnp.exp(block.sum_tokens(log_vacancy(responsibilities)))
        shares = normalised(_smoothed(self.prior, counts, occupied, selectors))
        if selectors is None:
            selectors = self.prior.selectors(counts, occupied)
        return Posterior(responsibilities, shares, selectors, log_likelihood)

    def _starting(self, chances: Entries, memory: Memory | None) -> Memory:
        halves = jnp.full_like(chances[0], 0.5)
        fresh = Memory(normalised(chances), halves if self.keeps_selectors else None)
        if memory is None:
            return fresh
        return jax.tree.map(
            lambda kept, new: jnp.where(kept.sum(-1, keepdims=True) > 0, kept, new), memory, fresh
        )

    def _reselect(self, counts: Documents, selectors: Documents | None) -> Documents | None:
        return None


def _smoothed(prior: Prior, counts: Table, occupied: Table, selectors: Table | None) -> Table:
    if selectors is None:
        return prior.smooth(counts, occupied)
    return counts + prior.pseudo_counts(selectors, counts, occupied)


class PaperRule(TokenRule):
    """Equation 1 of Lin et al. (2014), then equation 3, with selectors that start at one half."""

    prior: PrintedPrior
    keeps_selectors: ClassVar[bool] = True

    def _reselect(self, counts: Documents, selectors: Documents | None) -> Documents | None:
        assert selectors is not None
        return jnp.maximum(self.prior.reselect(counts, selectors), TINY)
