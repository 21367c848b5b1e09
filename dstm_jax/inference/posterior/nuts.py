"""A step of NumPyro's NUTS on a prior's latent variables, given the counts.

It runs in float64: the log chance of a corpus is too large for float32 to show its changes.
"""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, PyTree
from numpyro.infer import NUTS
from numpyro.infer.hmc import HMCState

from dstm_jax.inference.runtime.compiling import serial_jit
from dstm_jax.models.priors.prior import ByDocument, Parameters, Prior
from dstm_jax.models.row_counts import RowCounts

MAX_TREE_DEPTH = 7  # the counts change after each step, so a longer path gains little
FIRST_STEP = 0.1


def first_states(positions: Parameters, n_warmup: int, key: Array) -> HMCState:
    """For each chain. `step` works out the energy."""
    with jax.enable_x64(True):
        return _first_states(positions, n_warmup, key)


def step(
    prior: Prior, arrays: ByDocument, rows: RowCounts, states: HMCState, n_warmup: int
) -> tuple[HMCState, Parameters]:
    """Move each chain on its own rows. Also gives the new positions, in float32."""
    with jax.enable_x64(True):
        return _step(prior, arrays, rows, states, n_warmup)


@partial(serial_jit, static_argnums=1)
def _first_states(positions: Parameters, n_warmup: int, key: Array) -> HMCState:
    def first(position: Parameters, key: Array) -> HMCState:
        return _kernel(lambda _: jnp.zeros(())).init(key, n_warmup, _in(float, position))

    n_chains = len(jax.tree.leaves(positions)[0])
    return jax.vmap(first)(positions, jax.random.split(key, n_chains))


@partial(serial_jit, static_argnums=4)
def _step(
    prior: Prior, arrays: ByDocument, rows: RowCounts, states: HMCState, n_warmup: int
) -> tuple[HMCState, Parameters]:
    def move(rows: RowCounts, state: HMCState) -> HMCState:
        def potential(position: Parameters) -> Array:
            moved = prior.at_position(position)
            return -moved.given(arrays).effective().log_prob(rows) + moved.whole_penalty()

        kernel = _kernel(potential)
        kernel.init(state.rng_key, n_warmup, state.z)  # which sets its schedule of adaptation
        energy, gradient = jax.value_and_grad(potential)(state.z)
        return kernel.sample(state._replace(potential_energy=energy, z_grad=gradient), (), {})

    states = jax.vmap(move)(_in(float, rows), states)
    return states, _in(jnp.float32, states.z)


def _kernel(potential: Callable[[Parameters], Array]) -> NUTS:
    return NUTS(potential_fn=potential, step_size=FIRST_STEP, max_tree_depth=MAX_TREE_DEPTH)


def _in(dtype: DTypeLike, tree: PyTree) -> PyTree:
    return jax.tree.map(lambda x: x if x.dtype == bool else x.astype(dtype), tree)
