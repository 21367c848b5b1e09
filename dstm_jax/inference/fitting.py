"""The schedule of a fit: a start, a warm-up, then sweeps until the log-likelihood settles."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, PyTree

from dstm_jax.inference.devices import in_float32, jit
from dstm_jax.inference.engine import tables
from dstm_jax.inference.job import Fit, History, Job, Phase
from dstm_jax.inference.learning import Learner, current, learning
from dstm_jax.inference.rules import mostly_long
from dstm_jax.inference.start import in_order_of, starting_counts, with_background, with_seeds
from dstm_jax.inference.sweeper import Sweeper
from dstm_jax.models.covariate import CovariatePrior
from dstm_jax.models.dirichlet import DirichletPrior
from dstm_jax.models.informed import InformedPrior
from dstm_jax.models.prior import Prior
from dstm_jax.models.seed_words import SeedWordsPrior

WARM_UP_SHARE = 0.1  # of the sweep budget, at most
WARM_UP_STRICTNESS = 0.1  # its sweeps are cheap, so it runs to a finer tolerance
TRIAL_SWEEPS = 5  # fewer favour the start that converges faster over the one that ends better
LEAST_SMOOTHING = 0.02
MAX_STORED_CELLS = 2**27  # 512 MB of responsibilities, before padding
MAX_FORCED_CELLS = 2**31

# The two stages of the warm-up without stored responsibilities: their sweeps, and the power that
# the words' chances are taken to. At the lower one, whole documents would all merge.
CLUSTER_SWEEPS, CLUSTER_POWER = 3, 0.9
THAW_SWEEPS, THAW_POWER = 3, 0.68

_learn = jit(Learner.learn)


@in_float32
def fit_cvb0(job: Job, doc_prior: Prior, word_prior: Prior, store: bool | None) -> Fit:
    """`store` says whether to keep responsibilities between sweeps; None decides by size."""
    sweeper = _sweeper(job, doc_prior, store)
    history = History(job, doc_prior, word_prior, sweeper.store)
    if history.resumed:
        sweeper.restart(np.zeros((0, job.n_topics)))
    else:
        _warm_up(job, sweeper, history, doc_prior, word_prior)
    sweeper.smooth(learning(word_prior))
    doc_prior = learning(doc_prior)

    def state() -> PyTree:
        return sweeper.state(), doc_prior

    def sweep() -> float:
        nonlocal doc_prior
        if isinstance(doc_prior, Learner):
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


def warm_up(
    job: Job, doc_prior: Prior, word_prior: Prior, store: bool | None
) -> tuple[Sweeper, History]:
    """Topics that are a good place for the model's own priors to begin."""
    sweeper, history = _sweeper(job, doc_prior, store), History(job)
    _warm_up(job, sweeper, history, doc_prior, word_prior)
    return sweeper, history


def _sweeper(job: Job, doc_prior: Prior, store: bool | None) -> Sweeper:
    cells = job.corpus.counts.nnz * job.n_topics
    if store and cells > MAX_FORCED_CELLS:
        raise ValueError(
            f"there are {cells:,} responsibilities to store, and the limit is "
            f"{MAX_FORCED_CELLS:,}; leave store_responsibilities unset"
        )
    store = cells <= MAX_STORED_CELLS if store is None else bool(store)
    return Sweeper(job.corpus.counts, doc_prior, job.n_topics, store, job.mesh)


def _warm_up(
    job: Job, sweeper: Sweeper, history: History, doc_prior: Prior, word_prior: Prior
) -> None:
    start, most = _start(job, doc_prior, word_prior)
    budget = min(math.ceil(WARM_UP_SHARE * job.max_sweeps), job.max_sweeps - 1, most)
    tolerance = job.tolerance * WARM_UP_STRICTNESS
    long, per_cell = mostly_long(job.corpus.counts, doc_prior), job.corpus.n_tokens / start.size
    # Smoothing lets words change topic; more than the counts can bear makes all topics alike.
    plain = float(np.clip(0.3 * per_cell, LEAST_SMOOTHING, 1))

    def run(phase: Phase, smoothing: float, last: int, tolerance: float, *how: Any) -> None:
        sweeper.smooth(DirichletPrior(smoothing))
        history.run(phase, lambda: sweeper.sweep(*how or [True]), last, tolerance)

    sweeper.restart(start)
    if not sweeper.store:
        by_token = type(doc_prior) is DirichletPrior
        if not long:  # clusters that move this fast starve under more smoothing
            run("warm-up", LEAST_SMOOTHING, min(CLUSTER_SWEEPS, budget), 0, True, CLUSTER_POWER)
        if long or by_token:
            last = min(len(history) + THAW_SWEEPS, budget)
            run("warm-up", plain, last, 0, not by_token, THAW_POWER)
        return

    if long and job.n_topics > 2 and budget >= 2 * TRIAL_SWEEPS:
        # Try the start with a background topic too, and go on from the more likely one.
        run("trial", plain, TRIAL_SWEEPS, 0)
        score, clustered = history[-1].log_likelihood, sweeper.counts
        sweeper.restart(with_background(start))
        run("trial", plain, 2 * TRIAL_SWEEPS, 0)
        if score >= history[-1].log_likelihood:
            sweeper.restart(clustered)
        budget += TRIAL_SWEEPS
    run("warm-up", plain, budget, tolerance)


def _start(
    job: Job, doc_prior: Prior, word_prior: Prior
) -> tuple[Float[np.ndarray, "words topics"], int]:
    """The first counts, and the most sweeps that a warm-up may take.

    It knows nothing of vectors or seeds, and would soon forget what those told the start.
    """
    counts, most = job.corpus.counts, job.max_sweeps
    vectors = doc_prior.document_vectors() if isinstance(doc_prior, CovariatePrior) else None
    word_vectors = word_prior.word_vectors() if isinstance(word_prior, InformedPrior) else None
    device = job.mesh.local_devices[0]
    start = starting_counts(counts, job.n_topics, job.rng, device, vectors, word_vectors)
    if isinstance(word_prior, InformedPrior) and any(map(np.any, word_prior.parameters.values())):
        start = in_order_of(start, np.asarray(word_prior.concentration()))  # it was fitted before
    if isinstance(word_prior, SeedWordsPrior):
        start, most = with_seeds(start, counts, word_prior.boosts[: len(word_prior.seeds)] > 0), 1
    if vectors is not None:
        most = 1  # which the document prior needs, to learn from
    elif word_vectors is not None and job.corpus.n_tokens < start.size:
        most = 0
    return start, most
