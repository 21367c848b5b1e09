"""What every engine takes and gives."""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
from jax.sharding import Mesh
from jaxtyping import Float

from dstm_jax.corpus.corpus import Corpus
from dstm_jax.models.prior import Prior

Phase = Literal["trial", "warm-up", "model"]


class Sweep(NamedTuple):
    """One line of a fit's history."""

    phase: Phase
    log_likelihood: float  # for each token, as predicted from the sweep before


class Job(NamedTuple):
    """What any engine is asked to do."""

    corpus: Corpus
    n_topics: int
    max_sweeps: int
    tolerance: float
    rng: np.random.Generator
    mesh: Mesh
    report: Callable[[Sweep], object]


class History(list[Sweep]):
    """The sweeps of a job so far, and the rule for when to stop."""

    def __init__(self, job: Job) -> None:
        self.n_tokens, self.report = job.corpus.n_tokens, job.report

    def run(
        self, phase: Phase, sweep: Callable[[], float], last_sweep: int, tolerance: float
    ) -> bool:
        """Sweep until the history is `last_sweep` long, or has settled; say which.

        `sweep` returns the log-likelihood of the whole corpus.
        """
        scores = []
        while len(self) < last_sweep:
            scores.append(sweep() / self.n_tokens)
            self.append(Sweep(phase, scores[-1]))
            self.report(self[-1])
            if not math.isfinite(scores[-1]):
                raise FloatingPointError(f"sweep {len(self)} gave a value that is not finite")
            if len(scores) >= 3 and np.ptp(scores[-3:]) < tolerance:
                return True
        return False


class Fit(NamedTuple):
    counts: Float[np.ndarray, "topics words"]
    weights: Float[np.ndarray, "topics words"]  # counts plus pseudo-counts
    sizes: Float[np.ndarray, " topics"]  # expected numbers of documents
    doc_prior: Prior
    word_prior: Prior
    history: list[Sweep]
    converged: bool
    stored: bool
    topic_names: list[str] | None = None
    diagnostics: dict[str, float] | None = None  # of a sampler
