"""Chains over the assignments and the priors' latent variables."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from dstm_jax.corpus.corpus import Corpus
from dstm_jax.inference.gibbs.chain import Chain, begin, sweep
from dstm_jax.inference.gibbs.plan import Plan
from dstm_jax.inference.learning.learner import Learner
from dstm_jax.inference.learning.pooling import Pool, row_counts
from dstm_jax.inference.posterior import nuts
from dstm_jax.inference.runtime.compiling import jit, serial_jit
from dstm_jax.inference.runtime.devices import in_float32
from dstm_jax.models.priors.prior import ByDocument, Parameters, Prior
from dstm_jax.models.row_counts import RowCounts

Priors = tuple[Prior, Prior]  # on documents, then on words


class Schedule(NamedTuple):
    n_chains: int
    n_draws: int
    n_warmup: int  # draws that are not kept
    thin: int = 1  # sweeps for each draw


class Draws(NamedTuple):
    assignments: Int[np.ndarray, "chains draws tokens"]
    values: tuple[Parameters, Parameters]  # of each prior's sites, by chain and draw
    n_selected: Float[np.ndarray, "chains draws topics"]  # words, under a prior that selects


class State(NamedTuple):
    """Every array has a first axis of chains."""

    chains: Chain  # without their priors, which follow from the positions
    positions: tuple[Parameters, Parameters]
    kernels: tuple[Any, Any]  # the state of NUTS, for a prior that has a position


@dataclass(frozen=True, eq=False)
class Sampler:
    priors: Priors
    plan: Plan
    pool: Pool | None
    n_warmup: int  # the steps in which NUTS adapts

    @classmethod
    def on(
        cls,
        corpus: Corpus,
        priors: Priors,
        arrays: ByDocument,
        guide: Float[np.ndarray, "words topics"],
        n_chains: int,
        n_warmup: int,
        key: Array,
    ) -> tuple[Self, State]:
        """The chains begin from the counts `guide`, and from the priors' own positions."""
        chain, plan = begin(corpus, priors[0].held(), priors[1].held(), guide, arrays)
        pool = Pool.of(priors[0], corpus, plan.arrays)
        first = _bare(chain), tuple(p.position for p in priors)
        chains, positions = jax.tree.map(lambda x: jnp.stack([jnp.asarray(x)] * n_chains), first)
        doc_kernel, word_kernel = (
            nuts.first_states(position, n_warmup, own_key) if position else None
            for position, own_key in zip(positions, jax.random.split(key), strict=True)
        )
        priors, plan, pool = jax.device_put((priors, plan, pool))
        return cls(priors, plan, pool, n_warmup), State(
            chains, positions, (doc_kernel, word_kernel)
        )

    def step(self, state: State, seed: int, with_nuts: bool = True) -> State:
        moves = tuple(kernel is not None for kernel in state.kernels)
        shared = self.priors, self.plan, self.pool
        chains, rows = _sweep(*shared, state.chains, state.positions, seed, moves)
        arrays: list[ByDocument] = [self.pool.arrays if self.pool else {}, {}]
        kernels, positions = list(state.kernels), list(state.positions)
        for side, prior in enumerate(self.priors):
            if moves[side] and with_nuts:
                moved = nuts.step(prior, arrays[side], rows[side], kernels[side], self.n_warmup)
                kernels[side], positions[side] = moved
        return State(chains, (positions[0], positions[1]), (kernels[0], kernels[1]))


@in_float32
def draws_from(
    corpus: Corpus,
    priors: Priors,
    arrays: ByDocument,
    guide: Float[np.ndarray, "words topics"],
    schedule: Schedule,
    seed: int,
    report: Callable[[], object] = lambda: None,
) -> Draws:
    n_chains, n_draws, n_warmup, thin = schedule
    sampler, state = Sampler.on(
        corpus, priors, arrays, guide, n_chains, n_warmup, jax.random.key(seed)
    )
    n_topics, values = guide.shape[1], []
    assignments = np.empty((n_chains, n_draws, corpus.n_tokens), np.min_scalar_type(n_topics))
    n_selected = np.empty((n_chains, n_draws, n_topics), np.float32)
    seeds = np.random.default_rng(seed).integers(2**31, size=(n_warmup + n_draws, thin))
    for draw, own_seeds in enumerate(seeds.tolist(), -n_warmup):
        for number, own_seed in enumerate(own_seeds, 1):
            state = sampler.step(state, own_seed, with_nuts=number == thin)
        if draw >= 0:
            assignments[:, draw], n_selected[:, draw] = state.chains.assignments, state.chains.drawn
            if any(state.positions):
                values.append(jax.device_get(_values(sampler.priors, state.positions)))
        report()
    by_site = jax.tree.map(lambda *draws: np.stack(draws, 1), *values or [({}, {})])
    return Draws(assignments, by_site, n_selected)


def _bare(chain: Chain) -> Chain:
    return chain._replace(documents=Learner(Prior()), words=Learner(Prior()))


def at_positions(priors: Priors, positions: tuple[Parameters, Parameters]) -> Priors:
    return priors[0].at_position(positions[0]).held(), priors[1].at_position(positions[1]).held()


@partial(serial_jit, static_argnums=6)
def _sweep(
    priors: Priors,
    plan: Plan,
    pool: Pool | None,
    chains: Chain,
    positions: tuple[Parameters, Parameters],
    seed: int,
    moves: tuple[bool, bool],
) -> tuple[Chain, tuple[RowCounts | None, RowCounts | None]]:
    """The chains after a sweep, and the rows that each prior which `moves` is drawn from."""

    def advance(chain: Chain, position: Any, key: Array) -> Any:
        (sweep_key, selector_key), doc_rows, word_rows = jax.random.split(key), None, None
        doc_prior, word_prior = at_positions(priors, position)
        chain = chain._replace(documents=Learner(doc_prior), words=Learner(word_prior))
        chain, _ = sweep(chain, plan, sweep_key)
        if moves[0]:
            counts = chain.by_document
            doc_rows, _ = row_counts(doc_prior, counts, jnp.sign(counts), plan.arrays, pool)
        if moves[1]:
            counts = chain.by_word.T
            selected = word_prior.effective().draw_selected(counts, chain.drawn, selector_key)
            word_rows = RowCounts.of(counts, jnp.sign(counts), False)._replace(selected=selected)
            chain = chain if selected is None else chain._replace(drawn=selected.sum(1))
        return _bare(chain), (doc_rows, word_rows)

    keys = jax.random.split(jax.random.key(seed), len(chains.assignments))
    return jax.vmap(advance)(chains, positions, keys)


@jit
@partial(jax.vmap, in_axes=(None, 0))
def _values(priors: Priors, positions: tuple[Parameters, Parameters]) -> tuple[Parameters, ...]:
    pairs = zip(at_positions(priors, positions), positions, strict=True)
    return tuple(prior.values if position else {} for prior, position in pairs)
