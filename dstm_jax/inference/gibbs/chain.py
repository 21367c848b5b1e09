"""A chain's state, and one sweep of it."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from dstm_jax.corpus.corpus import Corpus
from dstm_jax.inference.cvb0.rules import by_length
from dstm_jax.inference.gibbs.moves import Counts, Step, move
from dstm_jax.inference.gibbs.urns import ByTopic, ByWord, FixedUrn, urn_for
from dstm_jax.inference.learning import Learner, current
from dstm_jax.inference.runtime.blocks import power_of_two
from dstm_jax.models.priors.prior import Prior
from dstm_jax.models.priors.spike_slab import SpikeSlabPrior

MAX_LANES = 32  # the test costs their square
TOKENS_PER_LANE = 32  # in a topic; with fewer, tokens that move together are often refused


class Chain(NamedTuple):
    assignments: Int[Array, " tokens"]
    by_word: ByWord
    by_document: Float[Array, "documents topics"]
    doc_priors: list[Prior]  # one for each run of steps
    word_prior: Prior | FixedUrn
    n_selected: ByTopic  # of each topic's words, under a `FocusedPrior`


def begin(
    corpus: Corpus,
    doc_prior: Prior,
    word_prior: Prior | FixedUrn,
    guide: Float[np.ndarray, "words topics"],
) -> tuple[Chain, list[Step]]:
    """A chain whose tokens have no topics yet, and its steps.

    The first sweep places the tokens on top of the counts `guide`, and then drops those.
    """
    n_topics = guide.shape[1]
    doc_priors, runs = zip(*_runs(corpus, doc_prior, n_topics), strict=True)
    unplaced, by_document = (
        np.full(corpus.n_tokens, -1),
        np.zeros((len(corpus), n_topics), np.float32),
    )
    priors, n_selected = (list(doc_priors), word_prior), np.zeros(n_topics, np.float32)
    return Chain._make((unplaced, guide, by_document, *priors, n_selected)), list(runs)


def sweep(chain: Chain, runs: list[Step], key: Array) -> tuple[Chain, Float[Array, ""]]:
    """Draw every token's topic once. Also gives their log-likelihood, each given the others."""
    urn_key, *keys = jax.random.split(key, len(runs) + 1)
    assignments, table, by_document, doc_priors, word_prior, n_selected = chain
    urn, n_selected = urn_for(word_prior, table, n_selected, urn_key)
    counts = Counts(table, by_document, by_document.sum(0), table.sum(0), jnp.sign(table).sum(0))
    table, log_likelihood = jnp.zeros_like(table), jnp.zeros(())
    for prior, steps, key in zip(doc_priors, runs, keys, strict=True):
        real = steps.tokens >= 0
        draws = jax.random.uniform(key, (len(real), real.shape[1] + 1))
        old = jnp.where(real, assignments[steps.tokens], -1)
        counts, moved = jax.lax.scan(
            partial(move, current(prior), urn), counts, (steps, old, draws)
        )
        places = jnp.where(real, steps.tokens, len(assignments))
        assignments = assignments.at[places].set(moved.topics, mode="drop")
        table = table.at[steps.words, moved.topics].add(real)
        log_likelihood += moved.log_likelihood.sum()

    if isinstance(word_prior, Prior):
        word_prior = word_prior.learn(table.T, jnp.sign(table.T))
    by_document = counts.by_document
    if isinstance(doc_priors[0], Learner):
        doc_priors = [doc_priors[0].learn(by_document, jnp.sign(by_document))] * len(runs)
    chain = Chain(assignments, table, by_document, doc_priors, word_prior, n_selected)
    return chain, log_likelihood


def _runs(corpus: Corpus, prior: Prior, n_topics: int) -> Iterator[tuple[Prior, Step]]:
    """The steps of a sweep, in runs of one shape and one document prior."""
    lengths = corpus.lengths
    documents = np.repeat(np.arange(len(corpus)), lengths)
    if current(prior).has_one_topic():
        yield from ((prior, steps) for steps in _document_steps(corpus, documents))
        return
    groups = [(prior.for_documents(n_topics), np.arange(len(corpus)))]
    if isinstance(prior, SpikeSlabPrior):
        groups = [
            (prior.for_length(short, n_topics), rows)
            for short, rows in by_length(corpus.counts, prior)
        ]
    for prior, rows in groups:
        if len(tokens := np.flatnonzero(np.isin(documents, rows))):
            # No two lanes are in one document at once, since none is longer than a lane.
            affordable = power_of_two(len(documents) / n_topics / TOKENS_PER_LANE)
            lanes = min(MAX_LANES, affordable, len(tokens) // lengths[rows].max())
            padded = np.pad(tokens, (0, -len(tokens) % lanes), constant_values=-1)
            places = padded.reshape(lanes, -1).T
            yield prior, Step._make((places, corpus.tokens[places], documents[places], None))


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
