"""A fit by sampling: from the start of CVB0, chains whose later halves are averaged."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from dstm_jax.corpus.corpus import Corpus
from dstm_jax.inference.cvb0.engine import CVB0
from dstm_jax.inference.cvb0.rules.base import normalised
from dstm_jax.inference.cvb0.warm_up import needs_warm_up, warmed_up
from dstm_jax.inference.gibbs.chain import Chain, Plan, begin, sweep
from dstm_jax.inference.gibbs.diagnostics import mixing
from dstm_jax.inference.learning.learner import optimisers_of
from dstm_jax.inference.runtime.compiling import jit, serial_jit
from dstm_jax.inference.runtime.devices import in_float32
from dstm_jax.inference.runtime.job import Fit, History, Job
from dstm_jax.models.priors.prior import Parameters, Prior, Table, arrays_of

MAX_CELLS = 2**28  # of the count tables of all chains


class Means(NamedTuple):
    counts: Float[Array, "chains words topics"]
    occupied: Float[Array, "chains words topics"]
    sizes: Float[Array, "chains topics"]
    parameters: tuple[list[Parameters], list[Parameters]]  # of each prior

    @classmethod
    def before(cls, chains: Chain) -> Self:
        """Of the right shapes, for the first draw to replace."""
        table = np.zeros_like(chains.by_word)
        parameters = chains.documents.smooth_parameters, chains.words.smooth_parameters
        return cls._make((table, table, table[:, 0], parameters))


class State(NamedTuple):
    chains: Chain
    means: Means  # over the sweeps since the burn-in
    trace: Float[np.ndarray, "chains sweeps"]  # of the log-likelihood


@in_float32
def fit_gibbs(job: Job, doc_prior: Prior, word_prior: Prior, n_chains: int) -> Fit:
    """The result is that of the most likely chain, since chains number their topics apart."""
    check_cells_of_chains(n_chains, job.corpus, job.n_topics)
    arrays = arrays_of(doc_prior, job.corpus)
    history = History(
        job, doc_prior, word_prior, arrays, n_chains, optimisers_of(doc_prior, word_prior)
    )
    guide, warming = job.start.counts, History(job)
    if needs_warm_up(job, doc_prior):
        engine = CVB0.on(job.mesh, job.corpus, doc_prior, job.n_topics, None)
        warmed = warmed_up(engine, warming, word_prior)
        guide = engine.table(warmed.topics.counts).T
    history[: len(warming)] = warming
    chain, plan = begin(job.corpus, doc_prior, word_prior, guide, arrays)
    chains = jax.tree.map(lambda leaf: np.stack([np.asarray(leaf)] * n_chains), chain)
    means = Means.before(chains)
    chains, means, plan = jax.device_put((chains, means, plan), job.mesh.local_devices[0])
    state = history.restored(State(chains, means, np.zeros((n_chains, job.max_sweeps))))
    seeds = job.rng.integers(2**31, size=job.max_sweeps)
    burn_in = (job.max_sweeps + len(warming)) // 2

    def step(old: State) -> tuple[State, float]:
        now = len(history)
        n_averaged = max(now - burn_in + 1, 1)
        chains, means, scores = _advance(old.chains, old.means, plan, seeds[now], n_averaged)
        old.trace[:, now] = np.asarray(scores) / job.corpus.n_tokens
        return State(chains, means, old.trace), float(np.mean(scores))

    (chains, means, trace), _ = history.run("model", step, state, job.max_sweeps, tolerance=0)
    scores = trace[:, min(burn_in, len(history) - 1) : len(history)]
    best = scores.mean(1).argmax()
    chain, (counts, occupied, sizes, parameters) = jax.device_get(
        jax.tree.map(lambda x: x[best], (chains, means))
    )
    documents, words = chain.documents.at(parameters[0]), chain.words.at(parameters[1])
    weights = np.array(_smoothed(words.prior, counts.T, occupied.T))

    if word_prior.learns:
        word_prior = words.finished(counts.T, occupied.T)
    elif word_prior.changes:
        word_prior = words.prior
    if doc_prior.learns:
        doc_prior = documents.finished(chain.by_document, np.sign(chain.by_document), arrays)
    early, late = np.array_split(scores[best], 2)
    # A chain never stops moving, so it has settled when it climbs no more than chance explains.
    noise = 2 * np.std(late) if len(late) else 0
    converged = len(late) > 0 and bool(late.mean() - early.mean() < job.tolerance + noise)
    r_hat, effective_samples = mixing(scores)
    fit = Fit(counts.T.copy(), weights, sizes, doc_prior, word_prior, [*history], converged)
    return fit._replace(diagnostics={"r_hat": r_hat, "effective_samples": effective_samples})


def check_cells_of_chains(n_chains: int, corpus: Corpus, n_topics: int) -> None:
    if (cells := n_chains * (len(corpus) + corpus.n_words) * n_topics) > MAX_CELLS:
        raise ValueError(
            f"Gibbs would hold {cells:,} counts, and its limit is {MAX_CELLS:,}; use fewer chains, "
            "or engine='cvb0'"
        )


@jit
def _smoothed(prior: Prior, counts: Table, occupied: Table) -> Table:
    return prior.effective().smooth(counts, occupied)


@serial_jit
def _advance(
    chains: Chain, means: Means, plan: Plan, seed: int, n_averaged: int
) -> tuple[Chain, Means, Float[Array, " chains"]]:
    keys = jax.random.split(jax.random.key(seed), len(chains.assignments))
    chains, scores = jax.vmap(sweep, (0, None, 0))(chains, plan, keys)
    sizes = normalised(chains.by_document).sum(1)
    parameters = chains.documents.smooth_parameters, chains.words.smooth_parameters
    drawn = Means(chains.by_word, jnp.sign(chains.by_word), sizes, parameters)
    return (
        chains,
        jax.tree.map(lambda old, new: old + (new - old) / n_averaged, means, drawn),
        scores,
    )
