"""What every engine takes and gives."""

import math
from collections.abc import Callable
from threading import Event
from typing import Literal, NamedTuple

import numpy as np
from jax.sharding import Mesh
from jaxtyping import ArrayLike, Float, PyTree

from dstm_jax.corpus.corpus import Corpus
from dstm_jax.inference.runtime.checkpoint import Checkpoint
from dstm_jax.inference.runtime.devices import placed_like
from dstm_jax.inference.start.finding import Start
from dstm_jax.models.priors.prior import Prior

Phase = Literal["trial", "warm-up", "model", "batch"]


class Sweep(NamedTuple):
    """One line of a fit's history."""

    phase: Phase
    log_likelihood: float  # for each token, as predicted from the sweep before


class Job(NamedTuple):
    """What any engine is asked to do."""

    corpus: Corpus
    start: Start
    max_sweeps: int
    tolerance: float
    rng: np.random.Generator
    mesh: Mesh
    report: Callable[[Sweep], object]
    stop: Event | None = None  # once set, each phase ends after its next sweep
    checkpoint: Checkpoint | None = None

    @property
    def n_topics(self) -> int:
        return len(self.start.stability)


class History(list[Sweep]):
    """The sweeps of a job so far, and the rule for when to stop."""

    def __init__(self, job: Job, *identity: PyTree) -> None:
        """An engine that can resume gives what its fit depends on, beside the job."""
        self.job, self.n_tokens, self.resumed = job, job.corpus.n_tokens, False
        if identity and job.checkpoint:
            counts, numbers = job.corpus.counts, (job.n_topics, job.max_sweeps, job.tolerance)
            arrays = counts.data, counts.indices, counts.indptr
            past = job.checkpoint.claim(arrays, numbers, job.mesh.size, identity)
            self[:], self.resumed = [Sweep(*sweep) for sweep in past], bool(past)

    def restored[State](self, state: State) -> State:
        """The checkpoint's state in place of this first one, if the fit is resumed."""
        if not (self.resumed and self.job.checkpoint):
            return state
        return placed_like(state, self.job.checkpoint.restore(state))

    def run[State](
        self,
        phase: Phase,
        step: Callable[[State], tuple[State, Float[ArrayLike, ""]]],
        state: State,
        last_sweep: int,
        tolerance: float,
        has_learned: Callable[[State], bool] = lambda state: True,
    ) -> tuple[State, bool]:
        """Step until the history is `last_sweep` long, or has settled; say which.

        Beside the next state, `step` gives the log-likelihood of the whole corpus.
        `has_learned` says whether the priors have settled too.
        """
        stop = self.job.stop or Event()
        # After a warm-up that was cut short, the fit would not end as it would have.
        checkpoint = self.job.checkpoint if phase == "model" and not stop.is_set() else None
        scores = [past.log_likelihood for past in self if self.resumed and past.phase == phase]
        while len(self) < last_sweep:
            state, log_likelihood = step(state)
            scores.append(float(np.asarray(log_likelihood)) / self.n_tokens)
            self.append(Sweep(phase, scores[-1]))
            self.job.report(self[-1])
            if not math.isfinite(scores[-1]):
                raise FloatingPointError(
                    f"sweep {len(self)} gave a value that is not finite; a prior of your own must "
                    "stay positive, and if it reads numbers, scale its columns to about 1"
                )
            if has_settled(scores, tolerance) and has_learned(state):
                return state, True
            stopped = stop.is_set()
            if checkpoint and len(self) < last_sweep and (stopped or checkpoint.is_due()):
                checkpoint.save(self, state)
            if stopped:
                break
        return state, False


def has_settled(scores: list[float], tolerance: float) -> bool:
    return len(scores) >= 3 and bool(np.ptp(scores[-3:]) < tolerance)


class Fit(NamedTuple):
    counts: Float[np.ndarray, "topics words"]
    weights: Float[np.ndarray, "topics words"]  # counts plus pseudo-counts
    sizes: Float[np.ndarray, " topics"]  # expected numbers of documents
    doc_prior: Prior
    word_prior: Prior
    history: list[Sweep]
    converged: bool
    topic_names: list[str] | None = None
    diagnostics: dict[str, float] | None = None  # of a sampler
    stability: Float[np.ndarray, " topics"] | None = None
