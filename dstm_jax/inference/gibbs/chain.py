"""A chain's state, and one sweep of it."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from dstm_jax.corpus.corpus import Corpus
from dstm_jax.inference.gibbs.documents import form_for, weights_for
from dstm_jax.inference.gibbs.moves import Counts, Given, Topics, add, move
from dstm_jax.inference.gibbs.plan import Plan, plan_for
from dstm_jax.inference.gibbs.urns import urn_for
from dstm_jax.inference.learning.learner import Learner
from dstm_jax.inference.learning.pooling import Pool
from dstm_jax.inference.runtime.blocks import power_of_two
from dstm_jax.models.priors.prior import ByDocument, Prior, arrays_of, in_effect
from dstm_jax.models.special import take
from dstm_jax.models.urns import ByTopic, ByWord

MAX_LANES = 32  # a set of them fits one integer; more are slower, and are refused more often
MAX_MIXTURE_LANES = 256  # a mixture wastes lanes on padding, and is refused less often
TOKENS_PER_LANE = 32  # in a topic; with fewer, tokens that move together are often refused


class Chain(NamedTuple):
    assignments: Int[Array, " tokens"]
    by_word: ByWord
    by_document: Float[Array, "documents topics"]  # in a mixture a document counts once
    documents: Learner
    words: Learner
    drawn: ByTopic  # what the word prior's urn hands from one sweep to the next


def begin(
    corpus: Corpus,
    doc_prior: Prior,
    word_prior: Prior,
    guide: Float[np.ndarray, "words topics"],
    arrays: ByDocument | None = None,
) -> tuple[Chain, Plan]:
    """A chain whose tokens have no topics yet, and the plan of its sweeps.

    The first sweep places the tokens on top of the counts `guide`, and then drops those.
    `arrays` are those of the document prior, if the corpus no longer has its columns.
    """
    n_topics, unplaced = guide.shape[1], np.full(corpus.n_tokens, -1)
    by_document = np.zeros((len(corpus), n_topics), np.float32)
    arrays = arrays_of(doc_prior, corpus) if arrays is None else arrays
    learners = Learner.of(doc_prior, Pool.of(doc_prior, corpus, arrays)), Learner.of(word_prior)
    plain, drawn = doc_prior.outline(), np.zeros(n_topics, np.float32)
    affordable = power_of_two(corpus.n_tokens / n_topics / TOKENS_PER_LANE)
    most = MAX_MIXTURE_LANES if plain.has_one_topic() else MAX_LANES
    plan = plan_for(corpus, plain, min(most, affordable))._replace(arrays=arrays)
    return Chain._make((unplaced, guide, by_document, *learners, drawn)), plan


def sweep(chain: Chain, plan: Plan, key: Array) -> tuple[Chain, Float[Array, ""]]:
    """Draw every token's topic once. Also gives their log-likelihood, each given the others."""
    urn_key, *keys = jax.random.split(key, len(plan.runs) + 1)
    assignments, table, by_document, documents, words, drawn = chain
    n_topics = table.shape[1]
    urn, drawn = urn_for(words.prior.effective(), table, drawn, urn_key)
    prior, arrays = in_effect(documents.prior, plan.arrays)
    counts = Counts(table, by_document, by_document.sum(0), table.sum(0), jnp.sign(table).sum(0))
    draws, log_likelihood = [], jnp.zeros(())
    for run, key in zip(plan.runs, keys, strict=True):
        if run.lengths is None:
            weights = weights_for(prior, arrays)
        else:
            weights = form_for(prior, arrays, n_topics, run.short, run.lengths)
        n_steps, n_draws = run.steps.tokens.shape
        uniforms = jax.random.uniform(key, (n_steps, n_draws + 1))
        given = Given(run.steps, _topics_of(run.steps.tokens, assignments), uniforms)
        counts, moved = jax.lax.scan(partial(move, weights, urn), counts, given)
        draws.append(moved.new.ravel())
        log_likelihood += moved.log_likelihoods.sum()

    assignments = take(jnp.concatenate(draws), plan.sources)
    table = add(jnp.zeros_like(table), plan.words, assignments, 1)  # afresh, without the guide
    by_document = counts.by_document
    if prior.has_one_topic():
        by_document = jax.nn.one_hot(_topics_of(plan.starts, assignments), n_topics)
    words = words.step(table.T, jnp.sign(table.T))
    if documents.prior.learns:
        documents = documents.step(by_document, jnp.sign(by_document), plan.arrays)
    return Chain(assignments, table, by_document, documents, words, drawn), log_likelihood


def _topics_of(tokens: Int[Array, "..."], assignments: Topics) -> Int[Array, "..."]:
    """The token -1 is padding, and has the topic -1."""
    return jnp.where(tokens >= 0, take(assignments, jnp.maximum(tokens, 0)), -1)
