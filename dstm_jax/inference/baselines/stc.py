"""Sparse topical coding, by turns over the codes and the topics.

With x a word's count in a document, s its code, θ the document's code and μ = s·φ + `FLOOR`, it
minimises  Σ_documents λ‖θ‖² + Σ_words μ - x log μ + κ‖s - θ‖² + ρ‖s‖₁  over s, θ ≥ 0,
less the topics' smoothing times Σ log φ.
"""  # noqa: RUF002

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from dstm_jax.inference.baselines.passes import WordTable, add_up, over_documents
from dstm_jax.inference.cvb0.rules.base import (
    Documents,
    Entries,
    Evidence,
    Memory,
    Posterior,
    Rule,
    normalised,
)
from dstm_jax.inference.runtime.blocks import Block
from dstm_jax.inference.runtime.compiling import jit
from dstm_jax.inference.runtime.devices import in_float32, share
from dstm_jax.inference.runtime.job import Fit, History, Job
from dstm_jax.inference.runtime.padding import padded
from dstm_jax.models.priors.dirichlet import DirichletPrior
from dstm_jax.models.special import take

FLOOR = 1e-3  # the rate of a word whose code is zero
ROUNDS = 3  # in a sweep, which goes on from the last one's codes
ACTIVE_SET_STEPS = 3
BISECTIONS = 24

Sums = tuple[WordTable, WordTable, Float[Array, ""]]


class CodeRule(Rule):
    """The codes of documents and their words against fixed topics, which is a convex problem."""

    doc_penalty: float
    coupling: float
    sparsity: float

    def update(
        self, block: Block, evidence: Evidence, memory: Memory | None, rounds: int
    ) -> Posterior:
        topics = evidence.chances
        guess = self.guess(block, topics)
        doc_codes, word_codes = self.solve(block, topics, guess, rounds)
        # A document whose code is all zeros is still nearer to some topics than to others.
        shares = _first_nonzero(doc_codes, _first_nonzero(guess, jnp.ones_like(guess)))
        score = -self.objective(block, topics, doc_codes, word_codes)
        return Posterior(normalised(word_codes * topics), normalised(shares), None, score)

    def guess(self, block: Block, topics: Entries) -> Documents:
        """The document codes if each token's topic were known and the rates were small."""
        return jnp.sqrt(block.sum_tokens(normalised(topics)) / (2 * self.doc_penalty))

    def solve(
        self, block: Block, topics: Entries, start: Documents, rounds: int
    ) -> tuple[Documents, Entries]:
        """Alternate the two kinds of code, with Nesterov's momentum.

        A turn is a gradient step whose condition number grows with the document's length.
        """
        present = _present(block)
        weight = self.doc_penalty + self.coupling * present.lengths[:, None]
        root = jnp.sqrt(self.doc_penalty / weight)

        def turn(_: int, state: tuple[Documents, Documents]) -> tuple[Documents, Documents]:
            old, ahead = state
            new = self.coupling / weight * present.sum_tokens(self.word_codes(block, topics, ahead))
            return new, new + (1 - root) / (1 + root) * (new - old)

        doc_codes, _ = jax.lax.fori_loop(0, rounds, turn, (start, start))
        return doc_codes, self.word_codes(block, topics, doc_codes)

    def word_codes(self, block: Block, topics: Entries, doc_codes: Documents) -> Entries:
        """At the optimum s = max(centre + slope·(x/μ - 1), 0), so only μ is unknown.

        Given which codes are positive, μ is the root of a quadratic. That set can only shrink.
        """
        counts = jnp.maximum(block.counts, 1)[..., None]
        centres = block.spread(doc_codes) - self.sparsity / (2 * self.coupling)
        slopes, active = topics / (2 * self.coupling), topics
        for _ in range(ACTIVE_SET_STEPS):
            gain = (active * slopes).sum(-1, keepdims=True)
            half = (FLOOR + (active * centres).sum(-1, keepdims=True) - gain) / 2
            larger = jnp.abs(half) + jnp.sqrt(half**2 + gain * counts)
            ratio = jnp.where(half > 0, counts / larger, larger / gain)
            codes = jnp.maximum(centres + slopes * (ratio - 1), 0)
            active = jnp.where(codes > 0, topics, 0)
        return codes

    def objective(
        self, block: Block, topics: Entries, doc_codes: Documents, word_codes: Entries
    ) -> Float[Array, " documents"]:
        rates, gaps = _rates(word_codes, topics), word_codes - block.spread(doc_codes)
        penalties = (self.coupling * gaps**2 + self.sparsity * word_codes).sum(-1, keepdims=True)
        words = _present(block).sum_tokens(rates + penalties) - block.sum_tokens(jnp.log(rates))
        return words[:, 0] + self.doc_penalty * (doc_codes**2).sum(1)


def coding_step(
    shared: tuple[CodeRule, WordTable], sums: Sums, block: Block, kept: Documents
) -> tuple[Sums, Documents, None]:
    rule, topics = shared[0], take(shared[1], block.words)
    start = _first_nonzero(kept, rule.guess(block, topics))
    doc_codes, word_codes = rule.solve(block, topics, start, ROUNDS)
    counts, usage, objective = sums
    return (
        (
            block.add_by_word(counts, word_codes * topics / _rates(word_codes, topics)),
            _present(block).add_by_word(usage, word_codes),
            objective + rule.objective(block, topics, doc_codes, word_codes).sum(),
        ),
        doc_codes,
        None,
    )


@jit
def best_topics(
    counts: WordTable, usage: WordTable, smoothing: float, n_words: int
) -> tuple[WordTable, Float[Array, ""]]:
    """Maximise Σ counts·log φ - usage·φ on the simplex: φ = counts / (usage + a multiplier).

    Also gives the part of the objective that `smoothing` adds at the new topics.
    """
    real = jnp.arange(len(counts))[:, None] < n_words
    counts = jnp.where(real, counts + smoothing, 0)
    excess = jnp.where(real, usage - jnp.where(real, usage, jnp.inf).min(0), 0)

    def halve(_: int, bounds: tuple[Array, Array]) -> tuple[Array, Array]:
        low, high = bounds
        middle = jnp.sqrt(low * high)
        too_low = (counts / (excess + middle)).sum(0) > 1
        return jnp.where(too_low, middle, low), jnp.where(too_low, high, middle)

    totals = counts.sum(0)
    _, shift = jax.lax.fori_loop(0, BISECTIONS, halve, (jnp.full_like(totals, smoothing), totals))
    topics = counts / (excess + shift)
    topics /= topics.sum(0)
    return topics, -smoothing * jnp.where(real, jnp.log(topics), 0).sum()


class State(NamedTuple):
    counts: WordTable
    topics: WordTable
    penalty: Float[Array, ""]
    codes: list[Array]


@in_float32
def fit_codes(job: Job, rule: CodeRule, smoothing: float) -> Fit:
    corpus, mesh, history = job.corpus, job.mesh, History(job)
    start = job.start.counts
    stacks, codes = over_documents(mesh, corpus.counts, job.n_topics)
    rule, counts, unused = share(mesh, (rule, padded(start), padded(0 * start)))
    topics, penalty = best_topics(counts, unused, smoothing, corpus.n_words)
    state = State(counts, topics, penalty, codes)

    def sweep(old: State) -> tuple[State, float]:
        shapes = old.topics.shape, old.topics.shape, ()
        sums, codes = add_up(coding_step, mesh, (rule, old.topics), stacks, old.codes, shapes)
        counts, usage, objective = sums
        topics, penalty = best_topics(counts, usage, smoothing, corpus.n_words)
        return State(counts, topics, penalty, codes), -float(objective) - float(old.penalty)

    state, converged = history.run("model", sweep, state, job.max_sweeps, job.tolerance)
    table, weights = (
        np.asarray(each)[: corpus.n_words].T.copy() for each in (state.counts, state.topics)
    )
    if not table.any():
        raise ValueError("every code is zero, so there are no topics; lower sparsity")
    sizes = table.sum(1) * (len(corpus) / table.sum())
    priors = DirichletPrior(1.0), DirichletPrior(smoothing)
    return Fit(table, weights, sizes, *priors, list(history), converged)


def _present(block: Block) -> Block:
    return block._replace(counts=jnp.sign(block.counts))


def _rates(word_codes: Entries, topics: Entries) -> Float[Array, "width rows 1"]:
    return (word_codes * topics).sum(-1, keepdims=True) + FLOOR


def _first_nonzero(codes: Documents, otherwise: Documents) -> Documents:
    return jnp.where(codes.sum(1, keepdims=True) > 0, codes, otherwise)
