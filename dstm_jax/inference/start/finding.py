"""Several runs, and the first counts of a fit from what they agree on."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import joblib
import numpy as np
from jaxtyping import Float
from scipy import sparse

from dstm_jax.inference.start.consensus import consensus, recurrence
from dstm_jax.inference.start.descent import descend
from dstm_jax.inference.start.mixture import dissolved, refined
from dstm_jax.inference.start.sample import (
    Labels,
    Sample,
    largest_first,
    lowest,
    members,
    one_blas_thread,
)

RUNS = 6
LAST_PASSES = 2
LEAST_RECURRENCE = 0.5
NOISE = 0.1  # the share of each word's tokens that starts at random


class Start(NamedTuple):
    counts: Float[np.ndarray, "words topics"]
    stability: Float[np.ndarray, " topics"]  # how well each topic's documents recur in the runs
    guided: bool  # by vectors or seeds


@one_blas_thread()
def find_start(
    counts: sparse.csr_array, sample: Sample, least: int, most: int, rng: np.random.Generator
) -> Start:
    """From `least` to `most` topics, the largest first. Those that lack documents are random."""
    labels, stability = np.zeros(len(sample), int), np.ones(1)
    if most > 1 and sample.counts.nnz:
        runs = side_by_side(partial(descend, sample, least, most), rng.spawn(RUNS))
        labels = refined(sample, _recurring(sample, runs, least), LAST_PASSES, least, rng)
        labels = largest_first(labels, sample.lengths)
        stability = recurrence(labels, runs)

    n_topics, totals = max(len(stability), least), counts.sum(0)[:, None]
    clustered = (members(labels, n_topics) @ counts[sample.rows]).T.toarray()
    clustered *= (1 - NOISE) * totals.sum() / max(clustered.sum(), 1)
    noise = rng.standard_exponential(clustered.shape, np.float32)
    noise *= NOISE * totals / noise.sum(1, keepdims=True)
    stability = np.pad(stability, (0, n_topics - len(stability)))
    return Start(np.add(clustered, noise, dtype=np.float32), stability, sample.vectors is not None)


def _recurring(sample: Sample, runs: list[Labels], least: int) -> Labels:
    """The consensus, without those of its spare clusters that the runs seldom find."""
    labels = consensus(runs, least)
    scores = recurrence(labels, runs)
    doomed = lowest(scores, scores < LEAST_RECURRENCE, len(scores) - least)
    return dissolved(sample, labels, doomed) if doomed.any() else labels


@one_blas_thread()
def side_by_side[Result](
    run: Callable[[np.random.Generator], Result], rngs: list[np.random.Generator]
) -> list[Result]:
    """A thread for each run."""
    with ThreadPoolExecutor(joblib.cpu_count()) as threads:
        return list(threads.map(run, rngs))
