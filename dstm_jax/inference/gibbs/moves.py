"""One step of the sampler: new topics for many tokens, or for a mixture's documents.

A loop over single tokens is slow, so each is drawn as if it alone were moving. They still meet in
the topics' counts. A Metropolis-Hastings test on the whole step makes up for that, so the chain is
exact. A step with one draw is plain Gibbs, and needs no test.

Large arrays have topics on the first axis, so that a processor's vectors run along the lanes.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int, UInt32

from dstm_jax.inference.cvb0.rules.base import TINY
from dstm_jax.inference.gibbs import lanes
from dstm_jax.inference.gibbs.documents import Weights
from dstm_jax.models.special import take
from dstm_jax.models.urns import ByTopic, ByWord, Urn, Words

PIECE = 4  # lanes of one document that are summed at once; longer pieces need more padding
UNROLLED = 32  # topics in one pass of a draw; more would take long to compile

Topics = Int[Array, " _"]  # -1 for padding, and for a token that has no topic yet
PerLane = Float[Array, " lanes"]
ByLane = Float[Array, "topics lanes"]
PerDraw = Float[Array, " draws"]


class Counts(NamedTuple):
    by_word: ByWord
    by_document: Float[Array, "documents topics"]  # a mixture's steps leave it alone
    sizes: ByTopic  # in a mixture, the number of documents
    totals: ByTopic
    used: ByTopic  # the number of distinct words


class Texts(NamedTuple):
    """How a mixture's documents lie in the lanes: one after another, each in whole pieces."""

    owners: Int[Array, " lanes"]  # the draw that a token follows, or -1 for padding
    places: Int[Array, " lanes"]  # its document's earlier tokens
    repeats: Int[Array, " lanes"]  # its document's earlier tokens of the same word


class Step(NamedTuple):
    """The tokens that move at once, one in each lane; arrays may have a first axis of steps.

    There is a draw for each token, or in a mixture for each document.
    """

    tokens: Int[Array, " draws"]  # the (first) token's place in the corpus, or -1 for padding
    documents: Int[Array, " draws"]  # no two alike
    words: Words
    same_word: UInt32[Array, "lanes integers"] | None  # sets of earlier lanes; None for one draw
    texts: Texts | None  # in a mixture


class Given(NamedTuple):
    step: Step
    old: Int[Array, " draws"]
    uniforms: Float[Array, " draws+1"]  # the last is for the test


class Outcome(NamedTuple):
    new: Int[Array, " draws"]
    log_likelihoods: PerDraw


def move(prior: Weights, urn: Urn, counts: Counts, given: Given) -> tuple[Counts, Outcome]:
    texts = given.step.texts
    if texts is None:
        return _move_tokens(prior, urn, counts, given)
    if len(given.old) == 1:
        return _move_document(prior, urn, counts, given, texts)
    return _move_documents(prior, urn, counts, given, texts)


def add(table: Float[Array, "rows topics"], rows: Words, topics: Topics, sign: int) -> Array:
    """Count tokens in or out. One index for each cell scatters faster than two."""
    cells = table.ravel().at[rows * table.shape[1] + jnp.maximum(topics, 0)]
    changes = jnp.where(topics >= 0, sign, 0.0)
    added = cells.add(changes, mode="promise_in_bounds", wrap_negative_indices=False)
    return added.reshape(table.shape)


def _move_tokens(prior: Weights, urn: Urn, counts: Counts, given: Given) -> tuple[Counts, Outcome]:
    """Draw the topics of tokens from different documents."""
    step, old, uniforms = given
    words, real = step.words, step.tokens >= 0
    by_word = add(counts.by_word, words, old, -1)
    by_document = add(counts.by_document, step.documents, old, -1)
    before = _Placed.of(old, step, by_word)
    totals, used = counts.totals - before.totals, counts.used - before.used

    weights = prior.of_tokens(step.documents, take(by_document, step.documents)).T
    chances = urn.chances(by_word, words, take(by_word, words), totals, used).T
    drawn, total = _draw(weights * chances, uniforms[:-1])
    new = jnp.where(real, drawn, -1)
    after = _Placed.of(new, step, by_word)

    def excess(placed: _Placed) -> PerLane:
        """How much likelier each token is after the step's earlier tokens than alone."""
        chances_after = partial(placed.chances_after, urn, by_word, words, totals, used)
        return chances_after(placed.earlier) / chances_after(_Earlier(0, 0, 0))

    accepted = jnp.array(True)
    if len(old) > 1:
        log_ratio = jnp.where(real, jnp.log(excess(after) / excess(before)), 0).sum()
        accepted = _accepts(log_ratio, given)
    new = jnp.where(accepted, new, old)
    counts = Counts(
        add(by_word, words, new, 1),
        add(by_document, step.documents, new, 1),
        counts.sizes,
        jnp.where(accepted, totals + after.totals, counts.totals),
        jnp.where(accepted, used + after.used, counts.used),
    )
    return counts, Outcome(new, jnp.where(real, jnp.log(total / weights.sum(0)), 0))


def _move_document(
    prior: Weights, urn: Urn, counts: Counts, given: Given, texts: Texts
) -> tuple[Counts, Outcome]:
    """Draw the one topic of a document, whose tokens enter each topic one after another."""
    step, old, uniforms = given
    words, real, n_topics = step.words, texts.owners >= 0, len(counts.totals)
    by_word = add(counts.by_word, words, jnp.where(real, old, -1), -1)
    seen, opens = _seen(by_word, words, texts)
    length, opened, was = real.sum(), opens.sum(1), jax.nn.one_hot(old[0], n_topics)
    sizes, totals = counts.sizes - was, counts.totals - was * length
    used = counts.used - was * opened

    chances = _chances(urn, by_word, words, texts, seen, totals, used, opens.cumsum(1) - opens)
    weights = prior.of_documents(step.documents, sizes[None]).T
    new, log_likelihood = _draw_documents(weights, chances, texts, uniforms[:-1])
    now = jax.nn.one_hot(new[0], n_topics)
    counts = Counts(
        add(by_word, words, jnp.where(real, new, -1), 1),
        counts.by_document,
        sizes + now,
        totals + now * length,
        used + now * opened,
    )
    return counts, Outcome(new, log_likelihood)


def _move_documents(
    prior: Weights, urn: Urn, counts: Counts, given: Given, texts: Texts
) -> tuple[Counts, Outcome]:
    """Draw the topics of several documents, each as `_move_document` would without the rest."""
    step, old, uniforms = given
    words, real, n_topics, n_draws = step.words, step.tokens >= 0, len(counts.totals), len(old)
    each_lane, each_draw = np.arange(len(words)), np.arange(n_draws)
    old_lanes = _of_lanes(old, texts)
    by_word = add(counts.by_word, words, old_lanes, -1)
    before, were = _Placed.of(old_lanes, step, by_word), lanes.by_topic(old, n_topics)
    totals, used = counts.totals - before.totals, counts.used - before.used
    sizes = counts.sizes - lanes.size(were)

    seen, opens = _seen(by_word, words, texts)
    opened = opens.cumsum(1) - opens
    opened -= opened[:, each_lane - texts.places]  # counted from the start of each document
    chances = _chances(urn, by_word, words, texts, seen, totals, used, opened)
    weights = prior.of_documents(step.documents, jnp.tile(sizes, (n_draws, 1))).T
    drawn, log_likelihoods = _draw_documents(weights, chances, texts, uniforms[:-1])
    new = jnp.where(real, drawn, -1)
    new_lanes = _of_lanes(new, texts)
    after, are = _Placed.of(new_lanes, step, by_word), lanes.by_topic(new, n_topics)

    def token_excess(placed: _Placed) -> PerLane:
        """How much likelier each token is after all earlier ones than after its document's."""
        own = _Earlier(texts.repeats, texts.places, take(opened, placed.topics, each_lane))
        chances_after = partial(placed.chances_after, urn, by_word, words, totals, used)
        return chances_after(placed.earlier) / chances_after(own)

    def document_excess(topics: Topics, members: lanes.Sets) -> PerDraw:
        """How much likelier each document's topic is after the earlier documents' than alone."""
        earlier = lanes.size(members & lanes.earlier(n_draws)[:, None])
        in_turn = prior.of_documents(step.documents, sizes + earlier).T
        return take(in_turn / weights, jnp.maximum(topics, 0), each_draw)

    of_tokens = jnp.log(token_excess(after) / token_excess(before))
    of_documents = jnp.log(document_excess(new, are) / document_excess(old, were))
    log_ratio = of_tokens.sum(where=texts.owners >= 0) + of_documents.sum(where=real)
    accepted = _accepts(log_ratio, given)
    counts = Counts(
        add(by_word, words, jnp.where(accepted, new_lanes, old_lanes), 1),
        counts.by_document,
        jnp.where(accepted, sizes + lanes.size(are), counts.sizes),
        jnp.where(accepted, totals + after.totals, counts.totals),
        jnp.where(accepted, used + after.used, counts.used),
    )
    return counts, Outcome(jnp.where(accepted, new, old), jnp.where(real, log_likelihoods, 0))


class _Earlier(NamedTuple):
    """For each token, the earlier ones in its topic."""

    repeats: ArrayLike  # of its own word
    tokens: ArrayLike
    openers: ArrayLike  # whose words were new to the topic


class _Placed(NamedTuple):
    """A step's tokens, put into topics in the order of their lanes."""

    topics: Topics  # with 0 for -1
    seen: PerLane  # the tokens of its word that its topic has outside the step
    earlier: _Earlier
    totals: ByTopic
    used: ByTopic  # the number of words that are new to each topic

    @classmethod
    def of(cls, topics: Topics, step: Step, table: ByWord) -> _Placed:
        n_topics, own = table.shape[1], jnp.maximum(topics, 0)
        seen = take(table.ravel(), step.words * n_topics + own)  # the index that `add` uses
        if step.same_word is None:
            alone = jax.nn.one_hot(topics[0], n_topics)
            return cls(own, seen, _Earlier(0, 0, 0), alone, alone * (seen == 0))
        before, members = lanes.earlier(len(topics)), lanes.by_topic(topics, n_topics)
        repeats = lanes.size(take(members, own) & step.same_word)
        openers = lanes.by_topic(jnp.where(seen + repeats == 0, topics, -1), n_topics)
        earlier = _Earlier(
            repeats,
            lanes.size(take(members, own) & before),
            lanes.size(take(openers, own) & before),
        )
        return cls(own, seen, earlier, lanes.size(members), lanes.size(openers))

    def chances_after(
        self,
        urn: Urn,
        table: ByWord,
        words: Words,
        totals: ByTopic,
        used: ByTopic,
        earlier: _Earlier,
    ) -> PerLane:
        """Each token's chance in its topic, which holds these counts and the `earlier` tokens."""
        seen = self.seen + earlier.repeats
        totals = take(totals, self.topics) + earlier.tokens
        used = take(used, self.topics) + earlier.openers
        return urn.chances_in(self.topics, table, words, seen, totals, used) + TINY


def _accepts(log_ratio: Float[Array, ""], given: Given) -> Bool[Array, ""]:
    """The first sweep has no old topics to go back to."""
    return (jnp.log(given.uniforms[-1]) < log_ratio) | (given.old[0] < 0)


def _of_lanes(topics: Int[Array, " draws"], texts: Texts) -> Topics:
    return jnp.where(texts.owners >= 0, take(topics, jnp.maximum(texts.owners, 0)), -1)


def _seen(table: ByWord, words: Words, texts: Texts) -> tuple[ByLane, ByLane]:
    """The tokens of its word that each token would find in each topic, and 1 where that is none."""
    seen = take(table, words).T + texts.repeats
    return seen, jnp.where((seen == 0) & (texts.owners >= 0), 1.0, 0.0)


def _chances(
    urn: Urn,
    table: ByWord,
    words: Words,
    texts: Texts,
    seen: ByLane,
    totals: ByTopic,
    used: ByTopic,
    opened: ByLane,
) -> ByLane:
    """Each token's chance in each topic, after the earlier tokens of its document."""
    return urn.chances(table, words, seen.T, totals + texts.places[:, None], used + opened.T).T


def _draw_documents(
    weights: Float[Array, "topics draws"], chances: ByLane, texts: Texts, uniforms: PerDraw
) -> tuple[Topics, PerDraw]:
    """A topic for each document, and the log-likelihood of its words."""
    log_chances = jnp.where(texts.owners >= 0, jnp.log(chances), 0)
    # XLA would fuse the logs into any other sum, and then take them one at a time.
    pieces = jax.lax.reduce_window(log_chances, 0.0, jax.lax.add, (1, PIECE), (1, PIECE), "VALID")
    log_words = jax.ops.segment_sum(pieces.T, texts.owners[::PIECE], len(uniforms)).T
    log_joint = jnp.log(weights) + log_words
    highest = log_joint.max(0)
    topics, total = _draw(jnp.exp(log_joint - highest), uniforms)
    return topics, highest + jnp.log(total / weights.sum(0))


def _draw(weights: Float[Array, "topics draws"], uniforms: PerDraw) -> tuple[Topics, PerDraw]:
    """A topic from each column, and its total weight. XLA's `cumsum` is several times slower."""
    nothing = jnp.zeros_like(weights[0])
    total, _ = jax.lax.scan(lambda sums, row: (sums + row, None), nothing, weights, unroll=UNROLLED)
    threshold = uniforms * total

    def pass_topic(state: tuple[Array, Array], row: Array) -> tuple[tuple[Array, Array], None]:
        cumulative, passed = state
        return (cumulative + row, passed + (cumulative + row <= threshold)), None

    start = nothing, nothing.astype(int)
    (_, topics), _ = jax.lax.scan(pass_topic, start, weights, unroll=UNROLLED)
    return jnp.minimum(topics, len(weights) - 1), total
