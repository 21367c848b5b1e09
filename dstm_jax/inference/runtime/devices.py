"""Blocks dealt out to devices, and the loop that runs a step over them."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial, wraps
from typing import Any, NamedTuple, ParamSpec, TypeVar

import jax
import numpy as np
from jax.experimental.multihost_utils import broadcast_one_to_all, process_allgather
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array, Float, Int, PyTree
from scipy import sparse

from dstm_jax.inference.runtime.blocks import Block, BlockShape, pack, power_of_two

AXIS = "documents"
SPLIT, SHARED = PartitionSpec(AXIS), PartitionSpec()

# XLA's own CPU loops run these small reductions up to twice as fast as the YNNPACK library.
CPU_OPTIONS = {"xla_cpu_experimental_ynn_fusion_type": "", "xla_cpu_prefer_vector_width": 512}
# On JAX 0.10, a GPU's scatter-add is a compare-and-swap loop unless it may flush denormals, and
# the rewriter fails on a spike and slab. Each backend ignores the other's options.
GPU_PASSES = "triton-softmax-rewriter"
OPTIONS = CPU_OPTIONS | {"xla_gpu_ftz": True, "xla_disable_hlo_passes": GPU_PASSES}
jit = partial(jax.jit, compiler_options=OPTIONS)
# For loops of tiny steps, where handing a step to other threads costs more than the step.
SERIAL_PASSES = f"{GPU_PASSES},cpu-parallel-task-assigner"
serial_jit = partial(jax.jit, compiler_options=OPTIONS | {"xla_disable_hlo_passes": SERIAL_PASSES})
# Splitting the short sums of a block into a tree only slows them.
BLOCK_PASSES = f"{SERIAL_PASSES},tree_reduction_rewriter"
block_jit = partial(jax.jit, compiler_options=OPTIONS | {"xla_disable_hlo_passes": BLOCK_PASSES})

# On CPU devices, a sum across devices can deadlock if it is queued behind dozens of calls.
MAX_QUEUED = 16
MANY_TOPICS = 64

# (shared, carry, block, the block's slice of `kept`) -> (carry, its new slice)
Step = Callable[[PyTree, PyTree, Block, PyTree], tuple[PyTree, PyTree]]
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class Stack(NamedTuple):
    """The work of one call: a fixed number of blocks on each device, of which some are filled."""

    blocks: Block  # with the leading axes (devices, depth)
    filled: Int[Array, " devices"]
    documents: Int[np.ndarray, "devices depth rows"]  # each slot's row in the corpus, or -1

    def collect(self, values: Float[Array, "devices depth rows n"], table: np.ndarray) -> None:
        """Write each document's values into its row of `table`."""
        real = self.documents >= 0
        table[self.documents[real]] = fetch(values)[real]


def in_float32(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """The fast path is float32 even where the user has turned on float64, as for NumPyro."""

    @wraps(function)
    def wrapped(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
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


def _put(tree: PyTree, sharding: NamedSharding) -> PyTree:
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


def zeros(mesh: Mesh, *shape: int) -> Array:
    """An array of this shape on each device."""
    return split(mesh, np.zeros((mesh.size, *shape), np.float32))


def deal(
    mesh: Mesh,
    counts: sparse.csr_array,
    rows: Int[np.ndarray, " chosen"],
    n_topics: int,
    short: bool,
    features: Float[np.ndarray, "documents features"] | None = None,
    longest: int | None = None,
) -> Iterator[Stack]:
    """The chosen rows as stacks. A document's block shape depends on that document alone.

    Given the entries of a corpus's `longest`, all that pass the first shape share a second.
    """
    # A CPU wants blocks that fit its cache, and an accelerator wants few and large ones.
    on_cpu, many = is_cpu(mesh), n_topics >= MANY_TOPICS
    width = (8 if many else 4) if short else 16
    height = power_of_two((2**17 if on_cpu else 2**24) / (width * max(n_topics, 16))) // 2
    height = max(height, 64 if many else 256)
    depth = max(2048 // height, 8) if on_cpu else 1
    needed = np.diff(counts.indptr)[rows] / width
    while len(rows):
        fits = needed <= height
        if fits.any():
            packed = pack(counts[rows[fits]], BlockShape(width, height))
            yield from _stacks(mesh, *packed, rows[fits], depth, features)
        growth = max(power_of_two((longest or 0) / width / height), 4)
        rows, needed = rows[~fits], needed[~fits]
        height, depth = height * growth, max(depth // growth, 1)


def _stacks(
    mesh: Mesh,
    blocks: Block,
    firsts: Int[np.ndarray, " blocks+1"],
    rows: Int[np.ndarray, " documents"],
    depth: int,
    features: Float[np.ndarray, "documents features"] | None,
) -> Iterator[Stack]:
    documents = np.full(blocks.owners.shape, -1)
    documents[np.arange(documents.shape[1]) < np.diff(firsts)[:, None]] = rows
    size = mesh.size * depth

    def dealt(array: np.ndarray, start: int, padding: int = 0) -> np.ndarray:
        part = array[start : start + size]
        stack = np.full((size, *array.shape[1:]), padding, array.dtype)
        stack[: len(part)] = part
        return stack.reshape(depth, mesh.size, *array.shape[1:]).swapaxes(0, 1)

    for start in range(0, len(documents), size):
        slots = dealt(documents, start, padding=-1)
        filled = (slots[:, :, 0] >= 0).sum(1, dtype=np.int32)
        stacked = jax.tree.map(partial(dealt, start=start), blocks)
        if features is not None:
            stacked = stacked._replace(features=features[slots])
        on_devices, filled = split(mesh, (stacked, filled))
        yield Stack(on_devices, filled, slots)


def run(
    step: Step, mesh: Mesh, shared: PyTree, carry: PyTree, stack: Stack, kept: PyTree
) -> tuple[PyTree, PyTree]:
    """Run `step` over a stack. Each device has its own `carry`; it and `kept` are used up."""
    return program(step, mesh)(shared, carry, stack.blocks, stack.filled, kept)


@cache
def program(step: Step, mesh: Mesh) -> Any:
    def on_device(shared: PyTree, *own: PyTree) -> tuple[PyTree, PyTree]:
        carry, blocks, filled, kept = _at(own, 0)

        def visit(index: Int[Array, ""], state: PyTree) -> PyTree:
            carry, kept = state
            carry, new = step(shared, carry, _at(blocks, index), _at(kept, index))
            return carry, jax.tree.map(lambda old, new: old.at[index].set(new), kept, new)

        result = jax.lax.fori_loop(0, filled, visit, (carry, kept))
        return jax.tree.map(lambda leaf: leaf[None], result)

    specs = (SHARED, SPLIT, SPLIT, SPLIT, SPLIT)
    sharded = jax.shard_map(on_device, mesh=mesh, in_specs=specs, out_specs=SPLIT)
    return block_jit(sharded, donate_argnums=(1, 4))


def _at(tree: PyTree, index: Int[Array, ""] | int) -> PyTree:
    return jax.tree.map(lambda leaf: leaf[index], tree)
