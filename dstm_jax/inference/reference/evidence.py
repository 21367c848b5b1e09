"""The evidence by annealed importance sampling (Neal 2001).

The path adds pseudo-counts to the word prior, in proportion to the words' frequencies. With
endlessly many, topics say nothing and a draw from the prior is exact; with none, it is the model.
Every model on the way is one that the collapsed sampler runs.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from numpyro import handlers
from scipy.special import logsumexp

from dstm_jax.inference.gibbs.chain import Chain
from dstm_jax.inference.posterior.sampler import Priors, Sampler, State, at_positions
from dstm_jax.inference.runtime.compiling import jit
from dstm_jax.inference.runtime.devices import in_float32
from dstm_jax.models.collapsed import Collapsed, log_sequence
from dstm_jax.models.priors.dirichlet import DirichletPrior
from dstm_jax.models.priors.prior import Parameters, Table
from dstm_jax.models.priors.sums import SumPrior

FIRST_MASS, LAST_MASS = 100.0, 1e-3  # added to each topic; the first is for each token
# A trial run tunes NUTS, and finds where along the path the weights spread.
TRIAL_STEPS = 150
STEPS_PER_SQUARE, MOST_STEPS = 10, 10_000  # by the square of that spread
LEAST_EFFECTIVE = 0.1  # share of the runs

Masses = Float[np.ndarray, " steps"]


class Evidence(NamedTuple):
    estimate: float  # of the log chance of the documents' words, in their order
    standard_error: float
    effective_runs: float  # how many equally weighted runs these are worth
    n_steps: int
    is_reliable: bool


@in_float32
def annealed_evidence(
    model: Collapsed, n_runs: int, n_steps: int | None, seed: int, report: Callable[[int], object]
) -> Evidence:
    """`report` is told, after each step, how many there are in all."""
    path, rng = _Path(model, n_runs, seed), np.random.default_rng(seed)
    trial = np.geomspace(FIRST_MASS * model.corpus.n_tokens, LAST_MASS, TRIAL_STEPS)
    gains = path.run(trial, rng, lambda: report(TRIAL_STEPS))
    spreads = gains[1:-1].std(1)
    lengths = np.r_[0, np.cumsum(spreads + spreads.mean() / 10 + 1e-9)]
    n_steps = n_steps or int(np.clip(STEPS_PER_SQUARE * lengths[-1] ** 2, TRIAL_STEPS, MOST_STEPS))
    masses = np.exp(np.interp(np.linspace(0, lengths[-1], n_steps), lengths, np.log(trial)))

    log_weights = path.run(masses, rng, lambda: report(TRIAL_STEPS + n_steps)).sum(0)
    estimate = logsumexp(log_weights) - np.log(n_runs)
    weights = np.exp(log_weights - estimate)
    effective = float(n_runs / np.mean(weights**2))
    reliable = effective >= LEAST_EFFECTIVE * n_runs
    # Where a few runs have all the weight, the weights no longer show how far off they are.
    error = weights.std(ddof=1) / np.sqrt(n_runs) if reliable else log_weights.std(ddof=1)
    return Evidence(float(estimate), float(error), effective, n_steps, reliable)


class _Path:
    def __init__(self, model: Collapsed, n_runs: int, seed: int) -> None:
        self.model, frequencies = model, model.corpus.counts.sum(0) + 0.5
        self.shares = np.float32(frequencies / frequencies.sum())
        guide, key = (
            np.zeros((model.corpus.n_words, model.n_topics), np.float32),
            jax.random.key(seed),
        )
        self.sampler, self.state = Sampler.on(
            model.corpus, self.priors(0), model.arrays, guide, n_runs, TRIAL_STEPS, key
        )

    def priors(self, mass: float) -> Priors:
        added = DirichletPrior(np.float32(mass) * self.shares)
        return self.model.doc_prior, SumPrior((*self.model.word_prior.parts, added))

    def run(
        self, masses: Masses, rng: np.random.Generator, report: Callable[[], object]
    ) -> Float[np.ndarray, "steps+1 runs"]:
        """What each step adds to each run's log weight. NUTS keeps its tuning for the next call."""
        seeds = iter(rng.integers(2**31, size=2 * len(masses) + 1).tolist())
        state, concentration = self._from_prior(next(seeds))
        gains = [self._log_chances(state, concentration, masses[0])]
        for mass, following in zip(masses, [*masses[1:], 0], strict=True):
            priors = self.priors(mass)
            state = replace(self.sampler, priors=priors).step(state, next(seeds))
            chains, concentration = _selected(
                priors, self.priors(0), state.chains, state.positions, next(seeds)
            )
            state = state._replace(chains=chains)
            before, after = (self._log_chances(state, concentration, m) for m in (mass, following))
            gains.append(after - before)
            report()
        self.state = state
        return np.array(gains)

    def _from_prior(self, seed: int) -> tuple[State, Table]:
        corpus, (chains, _, kernels) = self.model.corpus, self.state
        documents = corpus.lengths, self.model.documents, corpus.tokens
        chains, positions, concentration = _prior_draws(self.priors(0), chains, *documents, seed)
        with jax.enable_x64(True):
            moved = [
                kernel and kernel._replace(z=jax.tree.map(lambda x: x.astype(float), position))
                for kernel, position in zip(kernels, positions, strict=True)
            ]
        return State(chains, positions, (moved[0], moved[1])), concentration

    def _log_chances(self, state: State, concentration: Table, mass: float) -> np.ndarray:
        """Of each run's words, given its topics."""
        with jax.enable_x64(True):
            added = mass * self.shares.astype(float)
            return np.asarray(_log_sequences(concentration, state.chains.by_word, added))


@jit
def _log_sequences(concentration: Table, by_word: Array, added: Array) -> Float[Array, " runs"]:
    return log_sequence(concentration + added, by_word.swapaxes(1, 2).astype(float)).sum(1)


@jit
def _selected(
    priors: Priors, bare: Priors, chains: Chain, positions: tuple[Parameters, Parameters], seed: int
) -> tuple[Chain, Float[Array, "runs topics words"]]:
    """Draw any selectors of words, and give the `bare` model's concentration under them."""

    def draw(
        chain: Chain, position: tuple[Parameters, Parameters], key: Array
    ) -> tuple[Chain, Table]:
        prior, own = (at_positions(pair, position)[1].effective() for pair in (priors, bare))
        selected = prior.draw_selected(chain.by_word.T, chain.drawn, key)
        if selected is None:
            return chain, jnp.broadcast_to(own.concentration(), chain.by_word.T.shape)
        return chain._replace(drawn=selected.sum(1)), jnp.asarray(own.concentration_given(selected))

    return jax.vmap(draw)(
        chains, positions, jax.random.split(jax.random.key(seed), len(chains.drawn))
    )


@jit
def _prior_draws(
    priors: Priors,
    chains: Chain,
    lengths: Int[Array, " documents"],
    documents: Int[Array, " tokens"],
    words: Int[Array, " tokens"],
    seed: int,
) -> tuple[Chain, tuple[Parameters, Parameters], Float[Array, "runs topics words"]]:
    """Everything but the words, from the NumPyro declarations."""

    def draw(chain: Chain, key: Array) -> tuple[Chain, tuple[Parameters, Parameters], Table]:
        keys, shape = jax.random.split(key, 6), chain.by_word.T.shape
        positions = priors[0].draw_position(keys[0]), priors[1].draw_position(keys[1])
        doc_prior, word_prior = (prior.effective() for prior in at_positions(priors, positions))
        by_topic = handlers.seed(word_prior.declare, keys[2])(*shape)
        by_document = handlers.seed(doc_prior.declare, keys[3])(*chain.by_document.shape, lengths)
        log_shares = jax.random.loggamma(keys[4], by_document)
        topics = jax.random.categorical(keys[5], jax.nn.log_softmax(log_shares)[documents])
        counts = jnp.zeros_like(chain.by_document).at[documents, topics].add(1)
        chain = chain._replace(
            assignments=topics,
            by_word=jnp.zeros_like(chain.by_word).at[words, topics].add(1),
            by_document=jnp.sign(counts) if doc_prior.has_one_topic() else counts,
            drawn=(by_topic > word_prior.concentration_given(0.0)).sum(1, dtype=jnp.float32),
        )
        return chain, positions, by_topic

    return jax.vmap(draw)(chains, jax.random.split(jax.random.key(seed), len(chains.drawn)))
