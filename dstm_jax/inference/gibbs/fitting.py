"""A fit by sampling: from the start of CVB0, chains whose later halves are averaged."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from dstm_jax.inference.cvb0.fitting import started
from dstm_jax.inference.cvb0.rules.base import normalised
from dstm_jax.inference.cvb0.topics import Topics
from dstm_jax.inference.cvb0.warm_up import needs_warm_up
from dstm_jax.inference.gibbs.chain import Chain, begin, sweep
from dstm_jax.inference.gibbs.diagnostics import mixing
from dstm_jax.inference.gibbs.moves import Step
from dstm_jax.inference.learning import Learner, learning
from dstm_jax.inference.runtime.devices import in_float32, jit, serial_jit
from dstm_jax.inference.runtime.job import Fit, History, Job
from dstm_jax.models.priors.prior import Prior

MAX_CELLS = 2**28  # of the count tables of all chains

Means = tuple[Array, Array, Array]  # of the counts, their occupancy and the topics' sizes


@in_float32
def fit_gibbs(job: Job, doc_prior: Prior, word_prior: Prior, n_chains: int) -> Fit:
    """The result is that of the most likely chain, since chains number their topics apart."""
    if (cells := n_chains * (len(job.corpus) + job.corpus.n_words) * job.n_topics) > MAX_CELLS:
        raise ValueError(
            f"Gibbs would hold {cells:,} counts, and its limit is {MAX_CELLS:,}; use engine='cvb0'"
        )
    history = History(job, doc_prior, word_prior, n_chains)
    guide, warming = job.start.counts, History(job)
    if needs_warm_up(job, doc_prior):
        guide = started(job, warming, doc_prior, store=None).counts
    history[: len(warming)] = warming
    chain, runs = begin(job.corpus, learning(doc_prior), learning(word_prior), guide)
    chains = jax.tree.map(lambda leaf: np.stack([np.asarray(leaf)] * n_chains), chain)
    nothing, trace = np.zeros_like(chains.by_word), np.zeros((n_chains, job.max_sweeps))
    state = chains, (nothing, nothing, nothing[:, 0]), trace
    chains, means, trace = history.restore(state) if history.resumed else state
    chains, runs, means = jax.device_put((chains, runs, means), job.mesh.local_devices[0])
    seeds = job.rng.integers(2**31, size=job.max_sweeps)
    burn_in = (job.max_sweeps + len(warming)) // 2

    def advance() -> float:
        nonlocal chains, means
        now = len(history)
        chains, means, scores = _advance(chains, means, runs, seeds[now], max(now - burn_in + 1, 1))
        trace[:, now] = np.asarray(scores) / job.corpus.n_tokens
        return float(np.mean(scores))

    history.run("model", advance, job.max_sweeps, 0, lambda: (chains, means, trace))
    scores = trace[:, min(burn_in, len(history) - 1) : len(history)]
    best = scores.mean(1).argmax()
    chain, (counts, occupied, sizes) = jax.device_get(
        jax.tree.map(lambda x: x[best], (chains, means))
    )
    topics = jax.device_get(_smoothed(chain.word_prior, counts.T, sizes, occupied.T))

    if isinstance(word_prior := chain.word_prior, Learner):
        word_prior = word_prior.finished(counts.T, occupied.T)
    if isinstance(learner := chain.doc_priors[0], Learner):
        doc_prior = learner.finished(chain.by_document, np.sign(chain.by_document))
    early, late = np.array_split(scores[best], 2)
    # A chain never stops moving, so it has settled when it climbs no more than chance explains.
    noise = 2 * np.std(late) if len(late) else 0
    converged = len(late) > 0 and bool(late.mean() - early.mean() < job.tolerance + noise)
    r_hat, effective_samples = mixing(scores)
    weights = topics.weights[: len(counts)].T.copy()
    fit = Fit(counts.T.copy(), weights, sizes, doc_prior, word_prior, [*history], converged, False)
    return fit._replace(diagnostics={"r_hat": r_hat, "effective_samples": effective_samples})


_smoothed = jit(Topics.smoothed)


@serial_jit
def _advance(
    chains: Chain, means: Means, runs: list[Step], seed: int, n_averaged: int
) -> tuple[Chain, Means, Float[Array, " chains"]]:
    keys = jax.random.split(jax.random.key(seed), len(chains.assignments))
    chains, scores = jax.vmap(sweep, (0, None, 0))(chains, runs, keys)
    sizes = normalised(chains.by_document).sum(1)
    drawn = chains.by_word, jnp.sign(chains.by_word), sizes
    return (
        chains,
        jax.tree.map(lambda old, new: old + (new - old) / n_averaged, means, drawn),
        scores,
    )
