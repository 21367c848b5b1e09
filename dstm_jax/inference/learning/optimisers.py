"""Any Optax optimiser, as plain arrays that can be copied, saved and compared."""

import re
import zlib

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import PyTree

from dstm_jax.models.proximal import Lasso, trial_update


def without_keys(state: optax.OptState) -> optax.OptState:
    """NumPy cannot hold a random key, only its bits."""
    return jax.tree.map(lambda leaf: jax.random.key_data(leaf) if _is_key(leaf) else leaf, state)


def with_keys(
    state: optax.OptState, solver: optax.GradientTransformation, parameters: PyTree
) -> optax.OptState:
    def restored(leaf: jax.Array, like: jax.Array) -> jax.Array:
        if not _is_key(like):
            return leaf
        return jax.random.wrap_key_data(leaf, impl=jax.random.key_impl(like))

    return jax.tree.map(restored, state, solver.init(parameters))


def fingerprint(solver: optax.GradientTransformation) -> int:
    """A checksum of what a step computes, and of the first state."""
    program = re.sub("0x[0-9a-f]+", "", str(trial_update(solver, Lasso())))
    state = jax.tree.leaves(without_keys(solver.init(jnp.zeros(2))))
    return zlib.crc32(program.encode() + b"".join(np.asarray(leaf).tobytes() for leaf in state))


def _is_key(leaf: PyTree) -> bool:
    return jax.dtypes.issubdtype(jnp.result_type(leaf), jax.dtypes.prng_key)
