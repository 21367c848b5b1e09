"""A chain's state, and one sweep of it."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from dstm_jax.corpus.corpus import Corpus
from dstm_jax.inference.gibbs.moves import Counts, Step, move
from dstm_jax.inference.gibbs.urns import urn_for
from dstm_jax.inference.learning.learner import Learner
from dstm_jax.inference.runtime.blocks import power_of_two
from dstm_jax.inference.runtime.stacks import by_length
from dstm_jax.models.priors.prior import ByDocument, Prior, arrays_of
from dstm_jax.models.urns import ByTopic, ByWord

MAX_LANES = 32  # the test costs their square
TOKENS_PER_LANE = 32  # in a topic; with fewer, tokens that move together are often refused


class Chain(NamedTuple):
    assignments: Int[Array, " tokens"]
    by_word: ByWord
    by_document: Float[Array, "documents topics"]
    documents: Learner
    words: Learner
    drawn: ByTopic  # what the word prior's urn hands from one sweep to the next


class Run(NamedTuple):
    """Steps of one shape."""

    steps: Step
    prior: Prior | None  # the document prior's own form for these documents, if it has one


class Plan(NamedTuple):
    runs: list[Run]
    arrays: ByDocument


def begin(
    corpus: Corpus, doc_prior: Prior, word_prior: Prior, guide: Float[np.ndarray, "words topics"]
) -> tuple[Chain, Plan]:
    """A chain whose tokens have no topics yet, and the plan of its sweeps.

    The first sweep places the tokens on top of the counts `guide`, and then drops those.
    """
    n_topics, unplaced = guide.shape[1], np.full(corpus.n_tokens, -1)
    by_document = np.zeros((len(corpus), n_topics), np.float32)
    learners, drawn = map(Learner.of, (doc_prior, word_prior)), np.zeros(n_topics, np.float32)
    plan = Plan(list(_runs(corpus, doc_prior, n_topics)), arrays_of(doc_prior, corpus))
    return Chain._make((unplaced, guide, by_document, *learners, drawn)), plan


def sweep(chain: Chain, plan: Plan, key: Array) -> tuple[Chain, Float[Array, ""]]:
    """Draw every token's topic once. Also gives their log-likelihood, each given the others."""
    urn_key, *keys = jax.random.split(key, len(plan.runs) + 1)
    assignments, table, by_document, documents, words, drawn = chain
    urn, drawn = urn_for(words.prior, table, drawn, urn_key)
    counts = Counts(table, by_document, by_document.sum(0), table.sum(0), jnp.sign(table).sum(0))
    table, log_likelihood = jnp.zeros_like(table), jnp.zeros(())
    for (steps, prior), key in zip(plan.runs, keys, strict=True):
        real = steps.tokens >= 0
        draws = jax.random.uniform(key, (len(real), real.shape[1] + 1))
        old = jnp.where(real, assignments[steps.tokens], -1)
        counts, moved = jax.lax.scan(
            partial(move, prior or documents.prior, plan.arrays, urn), counts, (steps, old, draws)
        )
        places = jnp.where(real, steps.tokens, len(assignments))
        assignments = assignments.at[places].set(moved.topics, mode="drop")
        table = table.at[steps.words, moved.topics].add(real)
        log_likelihood += moved.log_likelihood.sum()

    words, by_document = words.step(table.T, jnp.sign(table.T)), counts.by_document
    if documents.prior.learns:
        documents = documents.step(by_document, jnp.sign(by_document), plan.arrays)
    return Chain(assignments, table, by_document, documents, words, drawn), log_likelihood


def _runs(corpus: Corpus, prior: Prior, n_topics: int) -> Iterator[Run]:
    lengths = corpus.lengths
    documents = np.repeat(np.arange(len(corpus)), lengths)
    if prior.has_one_topic():
        yield from (Run(steps, None) for steps in _document_steps(corpus, documents))
        return
    groups = [
        (None if prior.learns else prior.over_topics(n_topics, n_topics, short), rows)
        for short, rows in by_length(corpus.counts, prior.short_text)
    ]
    if groups[0][0] is None:
        groups = [(None, np.arange(len(corpus)))]
    for form, rows in groups:
        if len(tokens := np.flatnonzero(np.isin(documents, rows))):
            # No two lanes are in one document at once, since none is longer than a lane.
            affordable = power_of_two(len(documents) / n_topics / TOKENS_PER_LANE)
            lanes = min(MAX_LANES, affordable, len(tokens) // lengths[rows].max())
            padded = np.pad(tokens, (0, -len(tokens) % lanes), constant_values=-1)
            places = padded.reshape(lanes, -1).T
            yield Run(Step._make((places, corpus.tokens[places], documents[places], None)), form)


def _document_steps(corpus: Corpus, documents: Int[np.ndarray, " tokens"]) -> Iterator[Step]:
    """A step for each document, padded to 8, 32, 128... tokens."""
    lengths, words = corpus.lengths, corpus.tokens
    order, runs = np.lexsort((words, documents)), corpus.counts.data
    repeats = np.empty(len(words))
    repeats[order] = np.arange(len(words)) - np.repeat(runs.cumsum() - runs, runs)
    starts, low, width = lengths.cumsum() - lengths, 0, 8
    while low < lengths.max():
        if (rows := (low < lengths) & (lengths <= width)).any():
            places = np.arange(width)
            tokens = np.where(places < lengths[rows, None], starts[rows, None] + places, -1)
            yield Step._make((tokens, words[tokens], documents[tokens], repeats[tokens]))
        low, width = width, width * 4
