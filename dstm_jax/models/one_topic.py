"""The document prior of the mixture of unigrams."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int

from dstm_jax.checks import check_positive
from dstm_jax.models.prior import Prior
from dstm_jax.models.spike_slab import SpikeSlabPrior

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
        with numpyro.plate("rows", rows):
            topic = numpyro.sample("topic", dist.Categorical(weights))
        return jax.nn.one_hot(topic, size) + NEGLIGIBLE

    def check(self, side: str, size: int) -> None:
        if side != "doc":
            raise ValueError("OneTopicPrior is a document prior, and cannot be a word prior")
        check_positive("doc_smoothing", self.smoothing)


def as_mixture(prior: Prior) -> OneTopicPrior | None:
    """The same prior as a mixture, if it gives each document one topic."""
    if isinstance(prior, SpikeSlabPrior) and prior.max_topics == 1:
        return OneTopicPrior(1e9)  # every topic is as likely, whatever its size
    return prior if isinstance(prior, OneTopicPrior) else None
