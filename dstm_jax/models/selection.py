"""The NumPyro distribution of a row's selectors."""

from typing import ClassVar

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax.scipy.special import gammaln
from jaxtyping import Array, Float, Int
from numpyro.distributions import Distribution, constraints

from dstm_jax.models.subsets import Weights, draw_set, log_set_sums

WRAPPERS = dist.ExpandedDistribution, dist.Independent, dist.MaskedDistribution


def unwrapped(distribution: Distribution) -> Distribution:
    """Without the expansions that plates, masks and `to_event` add."""
    while isinstance(distribution, WRAPPERS):
        distribution = distribution.base_dist
    return distribution


class Selection(Distribution):
    """A 0/1 vector: draw how many cells are on, then which, all sets of that size alike.

    With beta-binomial sizes this is Bernoulli selectors whose Beta rate is integrated out, a form
    that can be conditioned on the size and that leaves nothing continuous to enumerate.
    """

    arg_constraints: ClassVar = {"size_log_probs": constraints.real_vector}
    support = constraints.independent(constraints.boolean, 1)
    pytree_data_fields = ("size_log_probs",)

    def __init__(self, size_log_probs: Float[Array, "*rows size+1"]) -> None:
        self.size_log_probs = size_log_probs
        *rows, sizes = size_log_probs.shape
        # Sizes past a cap have a log probability of minus infinity, which is no mistake.
        super().__init__(tuple(rows), (sizes - 1,), validate_args=False)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Int[Array, "... size"]:
        size_key, order_key = jax.random.split(key)
        shape = self.shape(sample_shape)
        n_selected = jax.random.categorical(size_key, self.size_log_probs, shape=shape[:-1])
        order = jax.random.uniform(order_key, shape).argsort()
        return (order < n_selected[..., None]).astype(int)

    def log_prob(self, value: Int[Array, "... size"]) -> Float[Array, "..."]:
        size, n_selected = self.event_shape[0], value.sum(-1)
        matches = n_selected[..., None] == jnp.arange(size + 1)
        log_sets = (
            gammaln(size + 1.0) - gammaln(n_selected + 1.0) - gammaln(size - n_selected + 1.0)
        )
        return jnp.where(matches, self.size_log_probs, 0).sum(-1) - log_sets


class WeightedSelection(Selection):
    """Among sets of one size, up to `most`, the chances follow the products of the `weights`."""

    pytree_data_fields = ("weights",)
    pytree_aux_fields = ("most",)

    def __init__(
        self, size_log_probs: Float[Array, " size+1"], weights: Weights, most: int
    ) -> None:
        self.weights, self.most = weights / weights.sum(-1, keepdims=True), most
        super().__init__(
            jnp.broadcast_to(size_log_probs, (*weights.shape[:-1], len(size_log_probs)))
        )

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Int[Array, "... size"]:
        size_key, set_key = jax.random.split(key)
        sizes = super().sample(size_key, sample_shape).sum(-1)
        weights = jnp.broadcast_to(self.weights, self.shape(sample_shape))
        return draw_set(set_key, weights, sizes, self.most)

    def log_prob(self, value: Int[Array, "... size"]) -> Float[Array, "..."]:
        by_size = self.size_log_probs[..., : self.most + 1] - log_set_sums(self.weights, self.most)
        n_selected = value.sum(-1)
        matches = n_selected[..., None] == jnp.arange(by_size.shape[-1])
        log_prob = jnp.where(matches, by_size, 0).sum(-1) + (value * jnp.log(self.weights)).sum(-1)
        return jnp.where(n_selected <= self.most, log_prob, -jnp.inf)
