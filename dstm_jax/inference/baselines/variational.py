"""LDA by batch variational Bayes (Blei, Ng and Jordan, 2003), with Newton steps for its prior."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import entr
from jax.sharding import Mesh
from jaxtyping import Array, ArrayLike, Float
from scipy import special

from dstm_jax.inference.baselines.passes import WordTable, add_up, over_documents
from dstm_jax.inference.cvb0.fold_in import FoldIn
from dstm_jax.inference.cvb0.rules.base import (
    Documents,
    Entries,
    Evidence,
    Memory,
    Posterior,
    Rule,
    normalised,
)
from dstm_jax.inference.cvb0.topics import FixedTopics
from dstm_jax.inference.runtime.blocks import Block
from dstm_jax.inference.runtime.compiling import jit
from dstm_jax.inference.runtime.devices import in_float32, share
from dstm_jax.inference.runtime.job import Fit, History, Job
from dstm_jax.inference.runtime.padding import padded
from dstm_jax.models.priors.dirichlet import DirichletPrior
from dstm_jax.models.priors.prior import Prior
from dstm_jax.models.special import log_rising, take

ROUNDS = 5  # in a sweep, which goes on from the last one's counts, so the bound never falls
LEAST_WEIGHT = 1e-14  # beside the largest; a product of two stays within float32
NEWTON_STEPS = 20
HALVINGS = 30

Sums = tuple[WordTable, Float[Array, " topics"], Float[Array, " topics"], Float[Array, ""]]


class VariationalRule(Rule):
    """The E step. It reads the table of `word_weights` in place of the words' chances."""

    smoothing: Float[ArrayLike, " #topics"]

    def update(
        self, block: Block, evidence: Evidence, memory: Memory | None, rounds: int
    ) -> Posterior:
        weights = evidence.weights
        return self.solve(block, weights, block.sum_tokens(normalised(weights)), rounds)[0]

    def solve(
        self, block: Block, weights: Entries, counts: Documents, rounds: int
    ) -> tuple[Posterior, Documents]:
        """Go on from these counts, and give the new ones too.

        The log-likelihood is each document's part of the bound.
        """

        def assign(counts: Documents) -> Entries:
            return normalised(block.spread(_relative(digamma(counts + self.smoothing))) * weights)

        counts = jax.lax.fori_loop(1, rounds, lambda _, old: block.sum_tokens(assign(old)), counts)
        responsibilities = assign(counts)
        counts = block.sum_tokens(responsibilities)
        entropy = block.sum_tokens(entr(responsibilities).sum(-1, keepdims=True))[:, 0]
        smoothing = jnp.broadcast_to(self.smoothing, counts.shape[1:])
        bound = entropy + _log_urn(smoothing, counts, axis=-1)
        return Posterior(responsibilities, normalised(counts + smoothing), None, bound), counts


def variational_step(
    shared: tuple[VariationalRule, WordTable], sums: Sums, block: Block, kept: Documents
) -> tuple[Sums, Documents, None]:
    rule, weights = shared[0], take(shared[1], block.words)
    real = block.lengths[:, None] > 0
    start = jnp.where(kept.sum(1, keepdims=True) > 0, kept, block.sum_tokens(normalised(weights)))
    posterior, kept = rule.solve(block, weights, start, ROUNDS)
    dirichlet = kept + rule.smoothing
    log_shares = digamma(dirichlet) - digamma(dirichlet.sum(1, keepdims=True))
    counts, sizes, all_log_shares, bound = sums
    return (
        (
            block.add_by_word(counts, posterior.responsibilities),
            sizes + jnp.where(real, posterior.shares, 0).sum(0),
            all_log_shares + jnp.where(real, log_shares, 0).sum(0),
            bound + posterior.log_likelihood.sum(),
        ),
        kept,
        None,
    )


def word_weights(dirichlet: WordTable) -> WordTable:
    """exp E[log φ] under the topics' Dirichlets, up to a factor for each word."""
    return _relative(digamma(jnp.where(dirichlet > 0, dirichlet, 1)) - digamma(dirichlet.sum(0)))


@jit
def _topics(counts: WordTable, smoothing: WordTable) -> tuple[WordTable, Float[Array, ""]]:
    """The M step, and the topics' part of the bound."""
    return word_weights(counts + smoothing), _log_urn(smoothing, counts, axis=0).sum()


def best_smoothing(
    smoothing: Float[np.ndarray, " #topics"], log_shares: Float[np.ndarray, " topics"]
) -> Float[np.ndarray, " #topics"]:
    """The Dirichlet most likely to give these mean log shares, by Newton's method.

    A `smoothing` of one number stays one number.
    """

    def likelihood(smoothing: np.ndarray) -> float:
        each = np.broadcast_to(smoothing, log_shares.shape)
        return special.gammaln(each.sum()) - special.gammaln(each).sum() + each @ log_shares

    for _ in range(NEWTON_STEPS):
        each = np.broadcast_to(smoothing, log_shares.shape)
        gradient = special.digamma(each.sum()) - special.digamma(each) + log_shares
        if not smoothing.ndim:
            gradient = gradient.mean()
        # The Hessian is a diagonal plus a constant, so it inverts in linear time.
        diagonal, constant = -special.polygamma(1, each), special.polygamma(1, each.sum())
        offset = (gradient / diagonal).sum() / (1 / constant + (1 / diagonal).sum())
        step = (gradient - offset) / diagonal
        step = step if smoothing.ndim else step[0]
        trials = (smoothing - step / 2**halvings for halvings in range(HALVINGS))
        reached = likelihood(smoothing)
        better = next((t for t in trials if np.all(t > 0) and likelihood(t) > reached), None)
        if better is None:
            break
        smoothing = better
    return smoothing


class State(NamedTuple):
    counts: WordTable
    weights: WordTable
    sizes: Float[ArrayLike, " topics"]
    smoothing: Float[np.ndarray, " #topics"]
    doc_counts: list[Array]


@in_float32
def fit_variational(job: Job, doc_prior: Prior, word_prior: Prior, learn: bool) -> Fit:
    """Both priors are Dirichlets. `learn` says whether that of the documents is fitted too."""
    if np.shape(word_prior.concentration())[:-1] not in ((), (1,), (job.n_topics,)):
        raise ValueError(f"word_smoothing must have one row or {job.n_topics}")
    corpus, mesh, n_topics, history = job.corpus, job.mesh, job.n_topics, History(job)
    start = job.start.counts
    stacks, doc_counts = over_documents(mesh, corpus.counts, n_topics)
    pseudo_counts = np.broadcast_to(word_prior.concentration(), start.T.shape).astype(np.float32)
    counts, word_smoothing = share(mesh, (padded(start), padded(pseudo_counts.T)))
    smoothing, n_documents = np.asarray(doc_prior.concentration(), float), (~corpus.empty).sum()
    state = State(counts, _topics(counts, word_smoothing)[0], start.sum(0), smoothing, doc_counts)

    def sweep(old: State) -> tuple[State, float]:
        shared = share(mesh, VariationalRule(np.float32(old.smoothing))), old.weights
        shapes = old.counts.shape, (n_topics,), (n_topics,), ()
        sums, doc_counts = add_up(variational_step, mesh, shared, stacks, old.doc_counts, shapes)
        counts, sizes, log_shares, bound = sums
        (weights, topics_bound), smoothing = _topics(counts, word_smoothing), old.smoothing
        if learn and n_topics > 1:
            smoothing = best_smoothing(smoothing, np.asarray(log_shares, float) / n_documents)
        return State(counts, weights, sizes, smoothing, doc_counts), float(bound) + float(
            topics_bound
        )

    state, converged = history.run("model", sweep, state, job.max_sweeps, job.tolerance)
    table = np.asarray(state.counts)[: corpus.n_words].T.copy()
    if learn:
        doc_prior = DirichletPrior(state.smoothing if smoothing.ndim else float(state.smoothing))
    tables = table, table + pseudo_counts, np.asarray(state.sizes)
    return Fit(*tables, doc_prior, word_prior, list(history), converged)


@in_float32
def variational_fold_in(fit: Fit, mesh: Mesh) -> FoldIn:
    weights = np.asarray(jit(word_weights)(padded(fit.weights.T)))
    rule = VariationalRule(np.asarray(fit.doc_prior.concentration()))
    return FoldIn(lambda _: rule, FixedTopics.of(weights.T, fit.sizes, len(fit.sizes)), mesh)


def digamma(x: Float[Array, "..."]) -> Float[Array, "..."]:
    """For positive numbers only, which makes it far cheaper than JAX's: a series at x + 3."""
    inverse = 1 / (x + 3)
    square = inverse**2
    series = inverse / 2 + square * (1 / 12 - square * (1 / 120 - square / 252))
    return jnp.log(x + 3) - series - 1 / x - (2 * x + 3) / ((x + 1) * (x + 2))


def _relative(logs: Float[Array, "rows topics"]) -> Float[Array, "rows topics"]:
    return jnp.maximum(jnp.exp(logs - logs.max(1, keepdims=True)), LEAST_WEIGHT)


def _log_urn(smoothing: Float[Array, "..."], counts: Float[Array, "..."], axis: int) -> Array:
    """The log chance of a sequence with these counts, with the Dirichlet integrated out."""
    cells = log_rising(jnp.where(smoothing > 0, smoothing, 1), counts)
    return cells.sum(axis) - log_rising(smoothing.sum(axis), counts.sum(axis))
