"""Each document's short list of topics, and how it is chosen."""

from functools import reduce
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from dstm_jax.inference.runtime.blocks import Block
from dstm_jax.models.special import take, widened

LOG_FLOOR = -30.0  # scores are logarithms less this, so that none is negative
CONTENDERS = 64  # the topics that compete for places, each the best of its own stratum
TOPIC_BITS = 11
ALWAYS = 0x7F000000  # the bits of a score above any other

Listed = Float[Array, "... listed"]
Whole = Float[Array, "... topics"]


class Lists(NamedTuple):
    """Topics by document, or by row of a block. Those from `n_topics` on are padding."""

    topics: Int[Array, "#documents listed"]
    n_topics: Int[Array, ""]
    whole: bool = False  # whether `topics` are all of them, in order

    @classmethod
    def of_all(cls, n_padded: int, n_topics: Int[Array, ""]) -> Self:
        return cls(jnp.arange(n_padded)[None], n_topics, whole=True)

    @property
    def live(self) -> Bool[Array, "#documents listed"]:
        return self.topics < self.n_topics

    def by_row(self, block: Block) -> Self:
        return self if self.whole else self._replace(topics=block.spread(self.topics))

    def pick(self, values: Whole) -> Listed:
        """The values of the listed topics. One value stands for all."""
        values = jnp.atleast_1d(values)
        if values.shape[-1] == 1:
            return values
        if self.whole:
            return widened(values, self.topics.shape[-1])
        if values.ndim == 1:
            return values.at[self.topics].get(mode="clip")
        return jnp.take_along_axis(values, self._like(values), -1, mode="clip")

    def expand(self, values: Listed, size: int) -> Whole:
        """Rows over the first `size` topics, with zeros for those that are not listed."""
        if self.whole:
            return values[..., :size]
        zeros = jnp.zeros((*values.shape[:-1], size), values.dtype)
        places = jnp.broadcast_to(self._like(values), values.shape)
        return jnp.put_along_axis(zeros, places, values, -1, inplace=False, mode="drop")

    def _like(self, values: Float[Array, "... n"]) -> Int[Array, "... listed"]:
        return jnp.expand_dims(self.topics, range(values.ndim - 2))


def score_table(chances: Float[Array, "words topics"]) -> Float[Array, "words topics"]:
    return jnp.maximum(jnp.log(chances) - LOG_FLOOR, 0)


def choose(
    block: Block,
    scores: Float[Array, "words topics"],
    prior_weights: Float[Array, "#documents #topics"],
    old: Lists,
    held: Float[Array, "documents listed"],
) -> Lists:
    """The topics that hold most of each document, and then those that would best explain it alone.

    This is the only step whose cost grows with the number of topics: a sum of rows of `scores`.
    """
    (n_documents, n_listed), n_padded = held.shape, scores.shape[1]
    rows = [n[:, None] * take(scores, w) for w, n in zip(block.words, block.counts, strict=True)]
    fits = block.add_rows(reduce(jnp.add, rows)) + score_table(prior_weights) + 1
    topics = jnp.arange(n_padded)
    keys = _keys(jnp.where(topics < old.n_topics, fits, 0), topics)

    stays = held > held.mean(1, keepdims=True)
    places = jnp.where(stays, old.topics, n_padded)
    keys = keys.at[jnp.arange(n_documents)[:, None], places].set(-1, mode="drop")
    if n_padded > CONTENDERS >= 2 * n_listed:
        keys = keys.reshape(n_documents, -1, CONTENDERS).max(1)
    keys = jnp.concatenate([jnp.where(stays, ALWAYS | old.topics, -1), keys], 1)
    return old._replace(topics=_highest(keys, n_listed))


def carried(
    block: Block, values: Float[Array, "width rows listed"], old: Lists, new: Lists
) -> Float[Array, "width rows listed"]:
    """Values by the old lists, moved to their topics' places on the new ones."""
    same = new.topics[:, :, None] == old.topics[:, None, :]
    places = block.spread(jnp.where(same, jnp.arange(same.shape[-1]), -1).max(-1))
    moved = at_places(values, jnp.maximum(places, 0))
    return jnp.where(places >= 0, moved, 0)


def at_places(
    values: Float[Array, "width rows size"], places: Int[Array, "rows n"]
) -> Float[Array, "width rows n"]:
    """`take_along_axis`, without the transposing that slows whatever reads its result."""
    width, rows, size = values.shape
    return take(values.ravel(), size * jnp.arange(width * rows).reshape(width, rows, 1) + places)


def largest(scores: Float[Array, "documents size"], n: int) -> Int[Array, "documents n"]:
    """The columns of each row's `n` largest scores, which must not be negative."""
    return _highest(_keys(scores, jnp.arange(scores.shape[1])), n)


def _keys(scores: Float[Array, "... size"], columns: Int[Array, " size"]) -> Int[Array, "... size"]:
    """`lax.top_k` is slow on a CPU. Floats that are not negative order like their bits, so writing
    the column into the lowest bits lets a plain maximum find it.
    """
    bits = jax.lax.bitcast_convert_type(scores.astype(jnp.float32), jnp.int32)
    return (bits >> TOPIC_BITS << TOPIC_BITS) | columns.astype(jnp.int32)


def _highest(keys: Int[Array, "documents size"], n: int) -> Int[Array, "documents n"]:
    def next_best(last: Int[Array, " documents"], _: None) -> tuple[Array, Array]:
        best = jnp.where(keys < last[:, None], keys, -1).max(1)
        return best, best

    _, found = jax.lax.scan(next_best, jnp.full(len(keys), 2**31 - 1, jnp.int32), length=n)
    return found.T & (2**TOPIC_BITS - 1)
