"""Sweeps of plain LDA, which take long documents from one topic each to several."""

import math

import numpy as np
from jaxtyping import Float

from dstm_jax.inference.cvb0.engine import Sweeper
from dstm_jax.inference.cvb0.rules import mostly_long
from dstm_jax.inference.runtime.job import History, Job, Phase
from dstm_jax.models.priors.dirichlet import DirichletPrior
from dstm_jax.models.priors.prior import Prior

SHARE = 0.1  # of the sweep budget, at most
SWEEPS = 5  # fewer favour the start that converges faster over the one that ends better
LEAST_SMOOTHING = 0.02
# Without stored responsibilities: the sweeps, and the power that the words' chances are taken to.
THAW_SWEEPS, THAW_POWER = 3, 0.68


def needs_warm_up(job: Job, doc_prior: Prior) -> bool:
    """It knows nothing of vectors or seeds, and would soon forget what those told the start."""
    mixes = mostly_long(job.corpus.counts, doc_prior) and not doc_prior.has_one_topic()
    return mixes and not job.start.guided


def warm_up(job: Job, sweeper: Sweeper, history: History) -> None:
    """Go on from the start, which the sweeper holds."""
    start, budget = job.start.counts, min(math.ceil(SHARE * job.max_sweeps), job.max_sweeps - 1)
    # Smoothing lets words change topic; more than the counts can bear makes all topics alike.
    smoothing = float(np.clip(0.3 * job.corpus.n_tokens / start.size, LEAST_SMOOTHING, 1))

    def run(phase: Phase, last_sweep: int) -> None:
        sweeper.smooth(DirichletPrior(smoothing))
        history.run(phase, lambda: sweeper.sweep(True, THAW_POWER), last_sweep, tolerance=0)

    run("warm-up", min(SWEEPS if sweeper.store else THAW_SWEEPS, budget))
    if sweeper.store and job.n_topics > 2 and budget >= 2 * SWEEPS:
        # Try the start with a background topic too, and go on from the more likely one.
        score, clustered = history[-1].log_likelihood, sweeper.counts
        sweeper.restart(_with_background(start))
        run("trial", 2 * SWEEPS)
        if score >= history[-1].log_likelihood:
            sweeper.restart(clustered)


def _with_background(start: Float[np.ndarray, "words topics"]) -> Float[np.ndarray, "words topics"]:
    """Merge the two most alike topics, and give the freed one what most topics have in common.

    Long texts share many words whatever their subject. Clusters of documents leave no topic for
    those, and sweeps do not open one.
    """
    sizes = start.sum(0)
    roots = np.sqrt(start / sizes)
    costs = (1 - roots.T @ roots) * np.outer(sizes, sizes) / np.add.outer(sizes, sizes)
    np.fill_diagonal(costs, np.inf)
    kept, freed = np.unravel_index(costs.argmin(), costs.shape)
    merged = start.copy()
    merged[:, kept] += start[:, freed]
    merged = np.delete(merged, freed, axis=1)

    sizes = merged.sum(0)
    common = 0.9 * np.minimum(np.median(merged / sizes, axis=1, keepdims=True) * sizes, merged)
    return np.insert(merged - common, freed, common.sum(1), axis=1)
