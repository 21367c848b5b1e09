"""One step of the sampler: new topics for a few tokens, or for one document."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from dstm_jax.inference.cvb0.rules.base import TINY
from dstm_jax.models.priors.prior import ByDocument, Prior
from dstm_jax.models.special import take
from dstm_jax.models.urns import ByToken, ByTopic, ByWord, Urn, Words

Topics = Int[Array, " tokens"]  # -1 for padding, and for a token that has no topic yet


class Counts(NamedTuple):
    by_word: ByWord
    by_document: Float[Array, "documents topics"]  # in a mixture a document counts once
    sizes: ByTopic  # in a mixture, the number of documents
    totals: ByTopic
    used: ByTopic  # the number of distinct words


class Step(NamedTuple):
    """The tokens that move at once; arrays may have a first axis of steps."""

    tokens: Int[Array, " tokens"]  # their places in the corpus, or -1 for padding
    words: Words
    documents: Int[Array, " tokens"]
    repeats: Float[Array, " tokens"]  # in a mixture: earlier tokens of the same word


class Outcome(NamedTuple):
    topics: Topics
    log_likelihood: Float[Array, ""]


def move(
    prior: Prior, arrays: ByDocument, urn: Urn, counts: Counts, given: tuple[Step, Topics, Array]
) -> tuple[Counts, Outcome]:
    """Given a step, its tokens' old topics, and uniform draws."""
    one_topic, documents = prior.has_one_topic(), given[0].documents
    rows = documents[:1] if one_topic else documents
    prior = prior.given(jax.tree.map(lambda array: array[rows], arrays))
    return (_move_document if one_topic else _move_tokens)(prior, urn, counts, *given)


def _move_tokens(
    prior: Prior, urn: Urn, counts: Counts, step: Step, old: Topics, draws: Float[Array, "tokens+1"]
) -> tuple[Counts, Outcome]:
    """Draw tokens of different documents side by side, since a loop over single tokens is slow.

    They still meet in the topics' counts. A Metropolis-Hastings test makes up for that, so the
    chain is exact; it accepts nearly always, and always for one token, which is plain Gibbs.
    """
    words, real, n_topics = step.words, step.tokens >= 0, len(counts.totals)
    by_word = _add(counts.by_word, words, old, -1)
    by_document = _add(counts.by_document, step.documents, old, -1)
    seen, own = take(by_word, words), take(by_document, step.documents)
    before = _Placed.of(old, words, seen)
    totals, used = counts.totals - before.members.sum(0), counts.used - before.opened

    weights = prior.smooth(own, jnp.sign(own))
    chances = urn.chances(by_word, words, seen, totals, used)
    new = jnp.where(real, _draw(weights * chances, draws[1:]), -1)
    after = _Placed.of(new, words, seen)

    def log_excess(placed: _Placed) -> Float[Array, ""]:
        """How much likelier the tokens are one after another than each alone."""
        shifted = seen + placed.repeats, totals + placed.earlier, used + placed.earlier_opened
        ratios = (urn.chances(by_word, words, *shifted) + TINY) / (chances + TINY)
        return jnp.log(1 + (placed.members * (ratios - 1)).sum(1)).sum()

    accepted = (jnp.log(draws[0]) < log_excess(after) - log_excess(before)) | (old[0] < 0)
    new = jnp.where(accepted, new, old)
    counts = Counts(
        _add(by_word, words, new, 1),
        _add(by_document, step.documents, new, 1),
        counts.sizes,
        totals + jax.nn.one_hot(new, n_topics).sum(0),
        used + jnp.where(accepted, after.opened, before.opened),
    )
    likelihoods = (weights * chances).sum(1) / weights.sum(1)
    return counts, Outcome(new, jnp.where(real, jnp.log(likelihoods), 0).sum())


def _move_document(
    prior: Prior,
    urn: Urn,
    counts: Counts,
    step: Step,
    old: Topics,
    draws: Float[Array, "tokens+1"],
) -> tuple[Counts, Outcome]:
    """Draw the one topic of a document, whose tokens enter each topic one after another."""
    words, real, n_topics = step.words, (step.tokens >= 0)[:, None], len(counts.totals)
    by_word, was = _add(counts.by_word, words, old, -1), jax.nn.one_hot(old[0], n_topics)
    seen = take(by_word, words) + step.repeats[:, None]
    opens = ((seen == 0) & real).astype(seen.dtype)
    length, opened = real.sum(), opens.sum(0)
    sizes, totals = counts.sizes - was, counts.totals - was * length
    used = counts.used - was * opened

    earlier = jnp.arange(len(words))[:, None]
    chances = urn.chances(by_word, words, seen, totals + earlier, used + opens.cumsum(0) - opens)
    weights = prior.topic_weights(sizes[None])[0]
    log_joint = jnp.log(weights / weights.sum()) + jnp.where(real, jnp.log(chances), 0).sum(0)
    topic = _draw(jax.nn.softmax(log_joint), draws[0])
    new, now = jnp.where(real[:, 0], topic, -1), jax.nn.one_hot(topic, n_topics)
    tables = _add(by_word, words, new, 1), counts.by_document.at[step.documents[0]].set(now)
    counts = Counts(*tables, sizes + now, totals + now * length, used + now * opened)
    return counts, Outcome(new, jax.nn.logsumexp(log_joint))


class _Placed(NamedTuple):
    """Tokens put into topics in order, and what each finds of the earlier ones in its topic."""

    members: ByToken
    earlier: Float[Array, "tokens 1"]
    repeats: Float[Array, "tokens 1"]
    earlier_opened: Float[Array, "tokens 1"]
    opened: ByTopic  # the number of words that are new to each topic

    @classmethod
    def of(cls, topics: Topics, words: Words, seen: ByToken) -> "_Placed":
        members, places = jax.nn.one_hot(topics, seen.shape[1]), jnp.arange(len(topics))
        met = (topics[:, None] == topics) & (places[:, None] > places)

        def count(pairs: Bool[Array, "tokens tokens"]) -> Float[Array, "tokens 1"]:
            return jnp.where(pairs, 1.0, 0.0).sum(1, keepdims=True)

        repeats = count(met & (words[:, None] == words))
        opens = (members * seen).sum(1, keepdims=True) + repeats == 0
        return cls(members, count(met), repeats, count(met & opens.T), (members * opens).sum(0))


def _add(table: Float[Array, "rows topics"], rows: Words, topics: Topics, sign: int) -> Array:
    return table.at[rows, jnp.maximum(topics, 0)].add(
        jnp.where(topics >= 0, sign, 0.0), mode="promise_in_bounds", wrap_negative_indices=False
    )


def _draw(weights: Float[Array, "... topics"], uniform: Float[Array, "..."]) -> Int[Array, "..."]:
    cumulative = weights.cumsum(-1)
    return (cumulative[..., :-1] <= uniform[..., None] * cumulative[..., -1:]).sum(-1)
