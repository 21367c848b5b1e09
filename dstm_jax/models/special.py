"""Array functions that keep their digits in float32, and their speed."""

from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int

matmul = partial(jnp.matmul, precision="highest")
# XLA would compute a long expression again inside each operation that reads it.
computed_once = jax.lax.optimization_barrier


def take(table: Float[Array, "ids ..."], *ids: Int[ArrayLike, "..."]) -> Float[Array, "..."]:
    """`table[ids]`, without the checks of bounds that packing has made needless."""
    return table.at[ids].get(mode="promise_in_bounds", wrap_negative_indices=False)


def widened(rows: Float[Array, "... some"], size: int) -> Float[Array, "... size"]:
    """Padded with zeros along the last axis."""
    return jnp.pad(rows, [(0, 0)] * (rows.ndim - 1) + [(0, size - rows.shape[-1])])


def log_rising(
    start: Float[ArrayLike, "..."], steps: Float[ArrayLike, "..."]
) -> Float[Array, "..."]:
    """log Γ(start + steps) - log Γ(start), to about 1e-5.

    A difference of `gammaln` cancels to nothing for a large `start`, and is slower. This moves
    both arguments up by 2 and subtracts their Stirling series term by term.
    """
    start = jnp.asarray(start, float)
    end = start + steps
    low, high = start + 2, end + 2
    shift = jnp.log(start / end * ((start + 1) / (end + 1)))
    stirling = (low - 0.5) * jnp.log1p(steps / low) + steps * (jnp.log(high) - 1)
    return shift + stirling + _stirling_tail(high) - _stirling_tail(low)


def _stirling_tail(z: Float[Array, "..."]) -> Float[Array, "..."]:
    square = 1 / (z * z)
    return (1 / 12 - square * (1 / 360 - square / 1260)) / z
