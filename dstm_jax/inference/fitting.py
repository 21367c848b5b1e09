"""The schedule of a fit: a start, a warm-up, then sweeps until the log-likelihood settles."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding
from jaxtyping import Float
from scipy import sparse

from dstm_jax.inference.devices import SPLIT, Stack, deal, in_float32, run, share, zeros
from dstm_jax.inference.engine import Tally, refresh, sweep_step
from dstm_jax.inference.fold_in import by_length
from dstm_jax.inference.rules import rule_for
from dstm_jax.inference.rules.base import INERTIA, Memory, Rule
from dstm_jax.inference.rules.mixture import ClusterRule
from dstm_jax.inference.start import starting_counts
from dstm_jax.inference.topics import Topics, padded_size
from dstm_jax.models.dirichlet import DirichletPrior
from dstm_jax.models.prior import Prior

WARM_UP_SHARE = 0.1
WARM_UP_STRICTNESS = 0.1
MAX_STORED_CELLS = 2**27  # 512 MB of responsibilities


class Sweep(NamedTuple):
    """One line of a fit's history."""

    phase: str  # "warm-up" or "model"
    log_likelihood: float  # for each token, as predicted from the sweep before


class Schedule(NamedTuple):
    max_sweeps: int
    tolerance: float
    store: bool | None  # keep responsibilities between sweeps? None decides by size


class Fit(NamedTuple):
    counts: Float[np.ndarray, "topics words"]
    weights: Float[np.ndarray, "topics words"]  # counts plus pseudo-counts
    sizes: Float[np.ndarray, " topics"]
    word_prior: Prior
    history: list[Sweep]
    converged: bool
    stored: bool


@dataclass
class Work:
    """A stack of documents with its two rules and what it remembers."""

    stack: Stack
    rules: dict[str, Rule]
    memory: Memory | None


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
    n_words, n_tokens = counts.shape[1], int(counts.sum())
    store = counts.nnz * n_topics <= MAX_STORED_CELLS if schedule.store is None else schedule.store
    works = _plan(counts, doc_prior, n_topics, store, mesh)
    tally = _tally(starting_counts(counts, n_topics, rng, mesh.devices.flat[0]), mesh)

    n_warm_up = min(int(np.ceil(WARM_UP_SHARE * schedule.max_sweeps)), schedule.max_sweeps - 1)
    # Smoothing lets words change topic; more than the counts can bear makes all topics alike.
    plain = DirichletPrior(float(np.clip(0.3 * n_tokens / (n_topics * n_words), 0.02, 1)))
    phases = (
        ("warm-up", plain, n_warm_up, schedule.tolerance * WARM_UP_STRICTNESS),
        ("model", word_prior, schedule.max_sweeps, schedule.tolerance),
    )

    history: list[Sweep] = []
    for phase, prior, last_sweep, tolerance in phases:
        topics, converged = refresh(share(mesh, prior), tally, n_words), False
        while len(history) < last_sweep and not converged:
            inertia = INERTIA if history and phase == "model" else 0.0
            tally = _sweep(works, phase, topics, inertia, mesh)
            topics = refresh(topics.prior, tally, n_words)
            history.append(Sweep(phase, float(np.sum(np.asarray(tally.log_likelihood))) / n_tokens))
            report(history[-1])
            if not np.isfinite(history[-1].log_likelihood):
                raise FloatingPointError(f"sweep {len(history)} gave a value that is not finite")
            recent = [sweep.log_likelihood for sweep in history[-3:] if sweep.phase == phase]
            converged = len(recent) == 3 and bool(np.ptp(recent) < tolerance)

    topics = jax.device_get(topics)
    table, weights = (np.ascontiguousarray(t[:n_words].T) for t in (topics.counts, topics.weights))
    return Fit(table, weights, topics.sizes, topics.prior, history, converged, store)


def _plan(
    counts: sparse.csr_array, doc_prior: Prior, n_topics: int, store: bool, mesh: Mesh
) -> list[Work]:
    works = []
    for short, rows in by_length(counts, doc_prior):
        rule = share(mesh, rule_for(doc_prior, n_topics, short))
        rules = {"warm-up": ClusterRule() if short else rule, "model": rule}
        for stack in deal(mesh, counts, rows, n_topics, short):
            memory = Memory(zeros(mesh, *stack.blocks.words.shape[1:], n_topics)) if store else None
            works.append(Work(stack, rules, memory))
    return works


def _sweep(works: list[Work], phase: str, topics: Topics, inertia: float, mesh: Mesh) -> Tally:
    assert topics.counts is not None
    n_topics = len(topics.sizes)
    tally = _tally(np.zeros(topics.counts.shape, np.float32), mesh)
    for work in works:
        rule, memory = work.rules[phase], work.memory
        if memory is not None and memory.selectors is None and rule.keeps_selectors:
            memory = memory._replace(
                selectors=zeros(mesh, *work.stack.documents.shape[1:], n_topics)
            )
        tally, work.memory = run(
            sweep_step, mesh, (rule, topics, inertia), tally, work.stack, memory
        )
    return tally


def _tally(counts: Float[np.ndarray, "words topics"], mesh: Mesh) -> Tally:
    """A tally that holds these counts and nothing else."""
    n_words, n_topics = counts.shape
    shapes = (padded_size(n_words), n_topics), (n_topics,), ()
    tally = Tally._make(np.zeros((mesh.size, *shape), np.float32) for shape in shapes)
    tally.counts[0, :n_words] = counts
    return jax.device_put(tally, NamedSharding(mesh, SPLIT))
