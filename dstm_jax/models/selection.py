"""The NumPyro distribution of a row's selectors."""

from typing import ClassVar

import jax
import jax.numpy as jnp
from jax.scipy.special import gammaln
from jaxtyping import Array, Float, Int
from numpyro.distributions import Distribution, constraints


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
