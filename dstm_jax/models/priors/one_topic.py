"""The document prior of the mixture of unigrams."""

from typing import Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int

from dstm_jax.checks import check_positive
from dstm_jax.models.priors.prior import Prior

NEGLIGIBLE = 1e-20  # a Dirichlet concentration may not be zero


class OneTopicPrior(Prior):
    """Each document has one topic, drawn from corpus-wide weights ~ Dirichlet(`smoothing`)."""

    smoothing: float = 0.1

    def declare(
        self, rows: int, size: int, lengths: Int[ArrayLike, " rows"] | None = None
    ) -> Float[Array, "rows size"]:
        import numpyro
        import numpyro.distributions as dist

        weights = numpyro.sample("weights", dist.Dirichlet(jnp.full(size, self.smoothing, float)))
        return declare_one_topic(weights, rows)

    def has_one_topic(self) -> bool:
        return True

    def topic_weights(self, sizes: Float[Array, "*rows topics"]) -> Float[Array, "*rows topics"]:
        return sizes + self.smoothing

    def over_topics(self, n_topics: int, n_padded: int, short: bool) -> Self:
        return self

    def check(self, side: str, size: int) -> None:
        if side != "doc":
            raise ValueError("OneTopicPrior is a document prior, and cannot be a word prior")
        check_positive("doc_smoothing", self.smoothing)


def declare_one_topic(chances: Float[Array, "*#rows size"], rows: int) -> Float[Array, "rows size"]:
    """Draw each row's topic, and give the concentration that puts all its tokens there."""
    import numpyro
    import numpyro.distributions as dist

    with numpyro.plate("rows", rows):
        topic = numpyro.sample("topic", dist.Categorical(chances))
    return jax.nn.one_hot(topic, chances.shape[-1]) + NEGLIGIBLE
