"""A word prior during one Gibbs sweep: the chance that a topic's next token is a given word."""

from jaxtyping import Array, Float, Int

from dstm_jax.models.special import take
from dstm_jax.models.tree import Tree

ByWord = Float[Array, "words topics"]
ByToken = Float[Array, "#tokens topics"]
ByTopic = Float[Array, " topics"]
Words = Int[Array, " tokens"]


class Urn(Tree):
    def chances(
        self, table: ByWord, words: Words, counts: ByToken, totals: ByToken, used: ByToken
    ) -> ByToken:
        """`table` holds the counts without the moving tokens. Each of those is scored as if its
        word had `counts` tokens in a topic of `totals` tokens and `used` distinct words.
        """
        raise NotImplementedError


class DirichletUrn(Urn):
    concentration: ByWord
    mass: ByTopic

    def chances(
        self, table: ByWord, words: Words, counts: ByToken, totals: ByToken, used: ByToken
    ) -> ByToken:
        return (counts + take(self.concentration, words)) / (totals + self.mass)
