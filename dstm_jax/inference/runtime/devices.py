"""The devices of a fit, and arrays on them."""

import os
from collections.abc import Callable, Sequence
from functools import cache, wraps
from typing import Any

import jax
import numpy as np
from jax.experimental.multihost_utils import broadcast_one_to_all, process_allgather
from jax.sharding import Mesh, NamedSharding, PartitionSpec, Sharding
from jaxtyping import Array, PyTree

from dstm_jax.inference.runtime.compiling import jit

AXIS = "documents"
SPLIT, SHARED = PartitionSpec(AXIS), PartitionSpec()

_first_process = cache(os.getpid)


def in_float32[**Arguments, Result](
    function: Callable[Arguments, Result],
) -> Callable[Arguments, Result]:
    """The fast path is float32 even where the user has turned on float64, as for NumPyro.

    Every way into that path passes here, so this is also where a forked process is refused.
    """

    @wraps(function)
    def wrapped(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        if _first_process() != os.getpid():
            raise RuntimeError(
                "JAX would hang in this process, which was forked from one that had used it; "
                'start it with multiprocessing.get_context("spawn")'
            )
        with jax.enable_x64(False):
            return function(*args, **kwargs)

    return wrapped


def make_mesh(devices: Sequence[jax.Device] | None) -> Mesh:
    if devices is None:
        devices = jax.devices()
    listed = isinstance(devices, Sequence) and all(isinstance(d, jax.Device) for d in devices)
    if not (listed and 0 < len(devices) == len(set(devices))):
        raise ValueError(f"devices must be a list of distinct JAX devices, not {devices!r}")
    return Mesh(np.array(devices), (AXIS,))


def is_cpu(mesh: Mesh) -> bool:
    return bool(mesh.local_devices[0].platform == "cpu")


def share(mesh: Mesh, tree: PyTree) -> PyTree:
    """Copy to every device."""
    return _put(jax.device_get(tree), NamedSharding(mesh, SHARED))


def split(mesh: Mesh, tree: PyTree) -> PyTree:
    """Give each device its own entry of the first axis."""
    return _put(tree, NamedSharding(mesh, SPLIT))


def _put(tree: PyTree, sharding: Sharding) -> PyTree:
    if sharding.is_fully_addressable:
        return jax.device_put(tree, sharding)
    # Every host has all of the values. `device_put` would send them round to make sure of it.
    return jax.tree.map(
        lambda leaf: jax.make_array_from_callback(leaf.shape, sharding, leaf.__getitem__),
        jax.tree.map(np.asarray, tree),
    )


def fetch(tree: PyTree) -> PyTree:
    """Bring whole arrays to this host. Every process must call it at the same point."""

    def whole(leaf: Any) -> np.ndarray:
        apart = isinstance(leaf, Array) and not leaf.is_fully_addressable
        return process_allgather(leaf, tiled=True) if apart else np.asarray(leaf)

    return jax.tree.map(whole, tree)


def agreed(number: int) -> int:
    """The first process's value of a number below 2**32."""
    return number if jax.process_count() == 1 else int(broadcast_one_to_all(np.uint32(number)))


def local(mesh: Mesh) -> Mesh:
    return make_mesh(mesh.local_devices)


@jit
def total(tree: PyTree) -> PyTree:
    """Sum over the devices."""
    return jax.tree.map(lambda leaf: leaf.sum(0), tree)


def zeros(mesh: Mesh, *shape: int, dtype: type = np.float32) -> Array:
    """An array of this shape on each device."""
    return split(mesh, np.zeros((mesh.size, *shape), dtype))


def placed_like(like: PyTree, values: PyTree) -> PyTree:
    """Arrays from the host, each on the devices of its counterpart."""

    def placed(old: Any, new: np.ndarray) -> Any:
        return _put(new, old.sharding) if isinstance(old, Array) and old.committed else new

    return jax.tree.map(placed, like, values)
