"""A word prior during one Gibbs sweep: the chance that a topic's next token is a given word."""

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from dstm_jax.models.special import take
from dstm_jax.models.tree import Tree

ByWord = Float[Array, "words topics"]
ByToken = Float[Array, "#tokens topics"]
ByTopic = Float[Array, " topics"]
PerToken = Float[Array, " tokens"]
Words = Int[Array, " tokens"]
Topics = Int[Array, " tokens"]


class Urn(Tree):
    def chances(
        self, table: ByWord, words: Words, counts: ByToken, totals: ByToken, used: ByToken
    ) -> ByToken:
        """`table` holds the counts without the moving tokens. Each of those is scored as if its
        word had `counts` tokens in a topic of `totals` tokens and `used` distinct words.
        """
        raise NotImplementedError

    def chances_in(
        self,
        topics: Topics,
        table: ByWord,
        words: Words,
        counts: PerToken,
        totals: PerToken,
        used: PerToken,
    ) -> PerToken:
        """`chances` in one topic for each token. An urn may define it only to be faster."""
        shape = len(words), table.shape[1]
        rows = (jnp.broadcast_to(column[:, None], shape) for column in (counts, totals, used))
        return take(self.chances(table, words, *rows), jnp.arange(len(words)), topics)


class DirichletUrn(Urn):
    concentration: Float[Array, "#words #topics"]
    mass: ByTopic

    def chances(
        self, table: ByWord, words: Words, counts: ByToken, totals: ByToken, used: ByToken
    ) -> ByToken:
        return (counts + rows_of(self.concentration, words)) / (totals + self.mass)

    def chances_in(
        self,
        topics: Topics,
        table: ByWord,
        words: Words,
        counts: PerToken,
        totals: PerToken,
        used: PerToken,
    ) -> PerToken:
        n_words, n_topics = self.concentration.shape
        cells = words if n_words > 1 else 0, topics if n_topics > 1 else 0
        return (counts + take(self.concentration, *cells)) / (totals + take(self.mass, topics))


def rows_of(
    table: Float[Array, "#rows size"], rows: Int[Array, " some"]
) -> Float[Array, "#some size"]:
    """A table of one row stands for all rows, and needs no look-up."""
    return take(table, rows) if len(table) > 1 else table
