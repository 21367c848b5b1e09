"""The schedule of a fit: from its start, sweeps until the log-likelihood and the priors settle."""

from functools import partial

from dstm_jax.inference.cvb0.anchors import anchored
from dstm_jax.inference.cvb0.engine import CVB0, State
from dstm_jax.inference.cvb0.warm_up import needs_warm_up, warmed_up
from dstm_jax.inference.learning.learner import optimisers_of
from dstm_jax.inference.runtime.devices import in_float32
from dstm_jax.inference.runtime.job import Fit, History, Job
from dstm_jax.models.priors.prior import Prior


@in_float32
def fit_cvb0(job: Job, doc_prior: Prior, word_prior: Prior, list_length: int | None = None) -> Fit:
    engine = CVB0.on(job.mesh, job.corpus, doc_prior, job.n_topics, list_length)
    history = History(
        job, doc_prior, word_prior, engine.arrays, list_length, optimisers_of(doc_prior, word_prior)
    )
    state, converged = settled(engine, history, word_prior)
    return engine.finish(state, word_prior, history, converged)


def settled(engine: CVB0, history: History, word_prior: Prior) -> tuple[State, bool]:
    """The last state, and whether the fit converged."""
    job = history.job
    engine = anchored(engine, job.start.counts)
    if needs_warm_up(job, engine.doc_prior) and not history.resumed:
        state = warmed_up(engine, history, word_prior)
    else:
        state = history.restored(engine.init(word_prior, job.start.counts))
    has_learned = partial(State.has_learned, tolerance=job.tolerance)
    return history.run("model", engine.step, state, job.max_sweeps, job.tolerance, has_learned)
