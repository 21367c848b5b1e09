"""The schedule of a fit: a start, a warm-up, then sweeps until the log-likelihood settles."""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Float
from scipy import sparse

from dstm_jax.inference.devices import in_float32
from dstm_jax.inference.start import starting_counts, with_background
from dstm_jax.inference.sweeper import Sweeper
from dstm_jax.models.dirichlet import DirichletPrior
from dstm_jax.models.prior import Prior
from dstm_jax.models.spike_slab import SHORT_TEXT

WARM_UP_SHARE = 0.1  # of the sweep budget, at most
WARM_UP_STRICTNESS = 0.1  # its sweeps are cheap, so it runs to a finer tolerance
TRIAL_SWEEPS = 5  # fewer favour the start that converges faster over the one that ends better
MAX_STORED_CELLS = 2**27  # 512 MB of responsibilities, before padding

Phase = Literal["trial", "warm-up", "model"]


class Sweep(NamedTuple):
    """One line of a fit's history."""

    phase: Phase
    log_likelihood: float  # for each token, as predicted from the sweep before


class Schedule(NamedTuple):
    max_sweeps: int
    tolerance: float
    store: bool | None  # keep responsibilities between sweeps? None decides by size


class Fit(NamedTuple):
    counts: Float[np.ndarray, "topics words"]
    weights: Float[np.ndarray, "topics words"]  # counts plus pseudo-counts
    sizes: Float[np.ndarray, " topics"]  # expected numbers of documents
    word_prior: Prior
    history: list[Sweep]
    converged: bool
    stored: bool


@in_float32
def fit(
    counts: sparse.csr_array,
    doc_prior: Prior,
    word_prior: Prior,
    n_topics: int,
    schedule: Schedule,
    rng: np.random.Generator,
    mesh: Mesh,
    report: Callable[[Sweep], object],
) -> Fit:
    lengths, n_words = counts.sum(1), counts.shape[1]
    n_tokens = int(lengths.sum())
    store = counts.nnz * n_topics <= MAX_STORED_CELLS if schedule.store is None else schedule.store
    sweeper = Sweeper(counts, doc_prior, n_topics, bool(store), mesh)
    history: list[Sweep] = []

    def run(phase: Phase, prior: Prior, last_sweep: int, tolerance: float) -> bool:
        """Sweep until the history is `last_sweep` long, or has settled; say which."""
        sweeper.smooth(prior)
        scores = []
        while len(history) < last_sweep:
            scores.append(sweeper.sweep(warm_up=phase != "model") / n_tokens)
            history.append(Sweep(phase, scores[-1]))
            report(history[-1])
            if not math.isfinite(scores[-1]):
                raise FloatingPointError(f"sweep {len(history)} gave a value that is not finite")
            if len(scores) >= 3 and np.ptp(scores[-3:]) < tolerance:
                return True
        return False

    # Smoothing lets words change topic; more than the counts can bear makes all topics alike.
    plain = DirichletPrior(float(np.clip(0.3 * n_tokens / (n_topics * n_words), 0.02, 1)))
    n_warm_up = min(math.ceil(WARM_UP_SHARE * schedule.max_sweeps), schedule.max_sweeps - 1)

    start = starting_counts(counts, n_topics, rng, mesh.devices.flat[0])
    sweeper.restart(start)
    mostly_long = lengths[lengths > SHORT_TEXT].sum() > n_tokens / 2
    if mostly_long and n_topics > 2 and n_warm_up >= 2 * TRIAL_SWEEPS:
        # Try the start with a background topic too, and go on from the more likely one.
        run("trial", plain, TRIAL_SWEEPS, 0)
        score, clustered = history[-1].log_likelihood, sweeper.counts
        sweeper.restart(with_background(start))
        run("trial", plain, 2 * TRIAL_SWEEPS, 0)
        if score >= history[-1].log_likelihood:
            sweeper.restart(clustered)
        n_warm_up += TRIAL_SWEEPS
    run("warm-up", plain, n_warm_up, schedule.tolerance * WARM_UP_STRICTNESS)
    converged = run("model", word_prior, schedule.max_sweeps, schedule.tolerance)

    topics = jax.device_get(sweeper.topics)
    table, weights = sweeper.counts.T.copy(), topics.weights[:n_words].T.copy()
    if not (np.isfinite(weights).all() and (weights >= 0).all()):
        raise FloatingPointError(f"sweep {len(history)} left pseudo-counts that are not positive")
    return Fit(table, weights, topics.sizes, topics.prior, history, converged, sweeper.store)
