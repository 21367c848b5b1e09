"""The schedule of a fit: a start, a warm-up, then sweeps until the log-likelihood settles."""

import math

import jax
import jax.numpy as jnp
import numpy as np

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
RECOMPUTED_WARM_UP = 5
LEAST_SMOOTHING = 0.02
MAX_STORED_CELLS = 2**27  # 512 MB of responsibilities, before padding

_learn = jit(Learner.learn)


@in_float32
def fit_cvb0(job: Job, doc_prior: Prior, word_prior: Prior, store: bool | None) -> Fit:
    """`store` says whether to keep responsibilities between sweeps; None decides by size."""
    sweeper, history = warm_up(job, doc_prior, word_prior, store)
    sweeper.smooth(learning(word_prior))
    doc_prior = learning(doc_prior)

    def sweep() -> float:
        nonlocal doc_prior
        if isinstance(doc_prior, Learner):
            doc_prior = _learn(doc_prior, *sweeper.by_document())
            sweeper.follow(current(doc_prior))
        return sweeper.sweep(warm_up=False)

    converged = history.run("model", sweep, job.max_sweeps, job.tolerance)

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
    counts, n_topics = job.corpus.counts, job.n_topics
    n_tokens, n_words = job.corpus.n_tokens, job.corpus.n_words
    store = counts.nnz * n_topics <= MAX_STORED_CELLS if store is None else store
    sweeper, history = Sweeper(counts, doc_prior, n_topics, bool(store), job.mesh), History(job)

    def run(phase: Phase, prior: Prior, last_sweep: int, tolerance: float) -> bool:
        sweeper.smooth(prior)
        return history.run(phase, lambda: sweeper.sweep(True), last_sweep, tolerance)

    # Smoothing lets words change topic; more than the counts can bear makes all topics alike.
    plain = DirichletPrior(
        float(np.clip(0.3 * n_tokens / (n_topics * n_words), LEAST_SMOOTHING, 1))
    )
    n_warm_up = min(math.ceil(WARM_UP_SHARE * job.max_sweeps), job.max_sweeps - 1)

    vectors = doc_prior.document_vectors() if isinstance(doc_prior, CovariatePrior) else None
    word_vectors = word_prior.word_vectors() if isinstance(word_prior, InformedPrior) else None
    device = job.mesh.local_devices[0]
    start = starting_counts(counts, n_topics, job.rng, device, vectors, word_vectors)
    if isinstance(word_prior, InformedPrior) and any(map(np.any, word_prior.parameters.values())):
        start = in_order_of(start, np.asarray(word_prior.concentration()))  # it was fitted before
    if word_vectors is not None and n_tokens < n_topics * n_words:
        n_warm_up = 0  # on so few tokens, plain smoothing forgets what the vectors told the start
    if isinstance(word_prior, SeedWordsPrior):
        start = with_seeds(start, counts, word_prior.boosts[: len(word_prior.seeds)] > 0)
    if vectors is not None or isinstance(word_prior, SeedWordsPrior):
        n_warm_up = min(n_warm_up, 1)  # the warm-up knows nothing of either, and would forget them
    if not sweeper.store:
        n_warm_up = min(n_warm_up, RECOMPUTED_WARM_UP)
        if type(doc_prior) is not DirichletPrior:
            plain = DirichletPrior(LEAST_SMOOTHING)  # clusters that move this fast starve with more
    sweeper.restart(start)
    if mostly_long(counts, doc_prior) and n_topics > 2 and n_warm_up >= 2 * TRIAL_SWEEPS:
        # Try the start with a background topic too, and go on from the more likely one.
        run("trial", plain, TRIAL_SWEEPS, 0)
        score, clustered = history[-1].log_likelihood, sweeper.counts
        sweeper.restart(with_background(start))
        run("trial", plain, 2 * TRIAL_SWEEPS, 0)
        if score >= history[-1].log_likelihood:
            sweeper.restart(clustered)
        n_warm_up += TRIAL_SWEEPS
    run("warm-up", plain, n_warm_up, job.tolerance * WARM_UP_STRICTNESS)
    return sweeper, history
