"""Sets of cells whose chances, within one size, follow the products of the cells' weights."""

from collections.abc import Iterator

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

Weights = Float[Array, "*rows size"]

LEAST = 1e-35  # stands for a sum over no sets, and keeps its gradient finite


def log_set_sums(weights: Weights, most: int) -> Float[Array, "*rows most+1"]:
    """The log of the sum of those products over all sets of 0, 1, ... `most` cells."""
    sums = [terms.sum(-1) for terms in _by_last_cell(weights, most)]
    return jnp.log(jnp.maximum(jnp.stack([jnp.ones(weights.shape[:-1]), *sums], -1), LEAST))


def draw_set(
    key: Array, weights: Weights, sizes: Int[Array, "*rows"], most: int
) -> Int[Array, "*rows size"]:
    """One set of each size, as zeros and ones. Its cells are drawn from the last to the first."""
    cells = jnp.arange(weights.shape[-1])
    chosen, open_cells = jnp.zeros(weights.shape, bool), jnp.ones(weights.shape, bool)
    for size, terms in reversed(list(enumerate(_by_last_cell(weights, most), 1))):
        logits = jnp.where(open_cells, jnp.log(terms), -jnp.inf)
        last = jax.random.categorical(jax.random.fold_in(key, size), logits)[..., None]
        wanted = sizes[..., None] >= size
        chosen |= wanted & (cells == last)
        open_cells &= ~wanted | (cells < last)
    return chosen.astype(int)


def _by_last_cell(weights: Weights, most: int) -> Iterator[Weights]:
    """For sizes from 1, the sums over the sets that end in each cell."""
    terms = weights
    for _ in range(most):
        yield terms
        earlier = jnp.roll(terms.cumsum(-1), 1, -1).at[..., 0].set(0)
        terms = weights * earlier
