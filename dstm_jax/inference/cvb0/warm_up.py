"""Sweeps that take documents from the one topic that the start gives each to several."""

import math
from collections.abc import Sequence

import numpy as np
from jaxtyping import Array

from dstm_jax.inference.cvb0.engine import CVB0, Counts, State
from dstm_jax.inference.runtime.job import History, Job, Phase
from dstm_jax.inference.start.sample import MAX_ENTRIES
from dstm_jax.models.priors.prior import Prior

SWEEPS, SHARE = 10, 0.1  # and at most this share of the sweep budget
FIRST_POWER = 0.3
INERTIA = -0.5  # nothing is meant to settle yet, and overshooting saves sweeps


def needs_warm_up(job: Job, doc_prior: Prior) -> bool:
    """A start is near enough if it was guided, or if the texts are short and not too many."""
    doc_prior = doc_prior.outline()
    long = _mostly_long(job, doc_prior)
    by_token = (
        doc_prior.rule_name(short=not long) in ("tokens", "paper") and not doc_prior.has_one_topic()
    )
    return by_token and (long or job.corpus.counts.nnz > MAX_ENTRIES) and not job.start.guided


def warmed_up(engine: CVB0, history: History, word_prior: Prior) -> State:
    """Anneal short texts. Try long ones with a background topic too, which annealing would melt."""
    job = history.job
    budget = min(SWEEPS, math.ceil(SHARE * job.max_sweeps), job.max_sweeps - 1)

    def run(phase: Phase, counts: Counts, powers: Sequence[float]) -> State:
        first = engine.init(word_prior, counts)
        paces = iter([engine.pace(power, INERTIA) for power in powers])

        def step(state: State) -> tuple[State, Array]:
            return engine.step(state._replace(pace=next(paces)))

        last, _ = history.run(phase, step, first, len(history) + len(powers), tolerance=0)
        return last._replace(pace=first.pace)

    if not _mostly_long(job, engine.doc_prior.outline()):
        return run("warm-up", job.start.counts, np.linspace(FIRST_POWER, 1, budget).tolist())
    plain = run("warm-up", job.start.counts, [1] * min(budget, SWEEPS // 2))
    if budget < SWEEPS or job.n_topics <= 2:
        return plain
    score = history[-1].log_likelihood
    trial = run("trial", _with_background(job.start.counts), [1] * (SWEEPS // 2))
    return trial if history[-1].log_likelihood > score else plain


def _mostly_long(job: Job, doc_prior: Prior) -> bool:
    lengths = job.corpus.lengths
    return bool(lengths[lengths > doc_prior.short_text].sum() > lengths.sum() / 2)


def _with_background(start: Counts) -> Counts:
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
