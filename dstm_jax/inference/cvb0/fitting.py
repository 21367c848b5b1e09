"""The schedule of a fit: from its start, sweeps until the log-likelihood settles."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PyTree

from dstm_jax.inference.cvb0.engine import Sweeper
from dstm_jax.inference.cvb0.sweep import tables
from dstm_jax.inference.cvb0.warm_up import needs_warm_up, warm_up
from dstm_jax.inference.learning import Learner, current, learning
from dstm_jax.inference.runtime.devices import in_float32, jit
from dstm_jax.inference.runtime.job import Fit, History, Job
from dstm_jax.models.priors.prior import Prior

MAX_STORED_CELLS = 2**27  # 512 MB of responsibilities, before padding
MAX_FORCED_CELLS = 2**31

_learn = jit(Learner.learn)


@in_float32
def fit_cvb0(job: Job, doc_prior: Prior, word_prior: Prior, store: bool | None) -> Fit:
    """`store` says whether to keep responsibilities between sweeps; None decides by size."""
    sweeper = _sweeper(job, doc_prior, store)
    history = History(job, doc_prior, word_prior, sweeper.store)
    if history.resumed:
        sweeper.restart(np.zeros((0, job.n_topics)))
    else:
        _start(job, sweeper, history, doc_prior)
    sweeper.smooth(learning(word_prior))
    doc_prior = learning(doc_prior)

    def state() -> PyTree:
        return sweeper.state(), doc_prior

    def sweep() -> float:
        nonlocal doc_prior
        if isinstance(doc_prior, Learner) and not sweeper.fresh:
            doc_prior = _learn(doc_prior, *sweeper.by_document())
            sweeper.follow(current(doc_prior))
        return sweeper.sweep(warm_up=False)

    if history.resumed:
        saved, doc_prior = history.restore(state())
        sweeper.resume(saved)
        if isinstance(doc_prior, Learner):
            sweeper.follow(doc_prior.prior)
    converged = history.run("model", sweep, job.max_sweeps, job.tolerance, state)

    topics = jax.device_get(sweeper.finish())
    table, weights = (t[: job.corpus.n_words].T.copy() for t in (sweeper.counts, topics.weights))
    if not (np.isfinite(weights).all() and (weights >= 0).all()):
        raise FloatingPointError(f"sweep {len(history)} left pseudo-counts that are not positive")
    word_prior = topics.prior
    if isinstance(word_prior, Learner):
        word_prior = word_prior.finished(*jax.device_get(tables(sweeper.tally, job.corpus.n_words)))
    if isinstance(doc_prior, Learner):
        doc_prior = doc_prior.finished(*map(jnp.asarray, sweeper.by_document()))
    priors = doc_prior, word_prior
    return Fit(table, weights, topics.sizes, *priors, list(history), converged, sweeper.store)


def started(job: Job, history: History, doc_prior: Prior, store: bool | None) -> Sweeper:
    """With topics that are a good place for the model's own priors to begin."""
    return _start(job, _sweeper(job, doc_prior, store), history, doc_prior)


def _start(job: Job, sweeper: Sweeper, history: History, doc_prior: Prior) -> Sweeper:
    counts = job.start.counts
    sweeper.restart(counts, sizes=counts.sum(0) * (len(job.corpus) / counts.sum()))
    if needs_warm_up(job, doc_prior):
        warm_up(job, sweeper, history)
    return sweeper


def _sweeper(job: Job, doc_prior: Prior, store: bool | None) -> Sweeper:
    cells = job.corpus.counts.nnz * job.n_topics
    if store and cells > MAX_FORCED_CELLS:
        raise ValueError(
            f"there are {cells:,} responsibilities to store, and the limit is "
            f"{MAX_FORCED_CELLS:,}; leave store_responsibilities unset"
        )
    store = cells <= MAX_STORED_CELLS if store is None else bool(store)
    return Sweeper(job.corpus.counts, doc_prior, job.n_topics, store, job.mesh)
