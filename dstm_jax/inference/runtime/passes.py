"""The one driver of every pass over blocks."""

from collections.abc import Callable, Iterable
from functools import cache
from itertools import repeat
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import Mesh
from jaxtyping import Array, Int, PyTree

from dstm_jax.inference.runtime import devices
from dstm_jax.inference.runtime.blocks import Block
from dstm_jax.inference.runtime.compiling import block_jit, jit
from dstm_jax.inference.runtime.devices import SHARED, SPLIT
from dstm_jax.inference.runtime.stacks import Stack
from dstm_jax.models.special import computed_once

# On CPU devices, a sum across devices can deadlock if it is queued behind dozens of calls.
MAX_QUEUED = 16
MAX_SUMMED = 2**23  # entries on a device; a longer running sum loses digits in float32

# (shared, sums, block, what the block kept) -> (sums, what it keeps, what it found)
Step = Callable[[PyTree, PyTree, Block, PyTree], tuple[PyTree, PyTree, PyTree]]


def run_pass(
    step: Step,
    mesh: Mesh,
    shared: PyTree,
    stacks: Iterable[Stack],
    sums: PyTree = None,
    kept: Iterable[PyTree] = repeat(None),
    collect: Callable[[Stack, PyTree], object] | None = None,
) -> tuple[PyTree, list[PyTree]]:
    """Run `step` on every block, and give each device's `sums` and what each stack keeps.

    The given `sums` and `kept` are used up. What a stack found goes to `collect`.
    """
    earlier, n_summed, new = None, 0, []
    for stack, old in zip(stacks, kept, strict=False):
        if n_summed >= MAX_SUMMED:
            (earlier, sums), n_summed = _set_aside(earlier, sums), 0
        sums, keeps, found = program(step, mesh)(shared, sums, stack.blocks, stack.filled, old)
        n_summed += stack.blocks.words.size // mesh.size
        new.append(keeps)
        if collect is not None:
            collect(stack, found)
        if len(new) % MAX_QUEUED == 0 and devices.is_cpu(mesh):
            jax.block_until_ready(sums)
    return sums if earlier is None else _added(earlier, sums), new


@cache
def program(step: Step, mesh: Mesh) -> Any:
    traced_once = jax.jit(step)

    def on_device(shared: PyTree, *own: PyTree) -> PyTree:
        sums, blocks, filled, kept = _at(own, 0)

        def visit(index: Int[Array, ""] | int, state: PyTree) -> PyTree:
            sums, kept, found = state
            sums, *new = traced_once(shared, sums, *computed_once(_at((blocks, kept), index)))
            return sums, *jax.tree.map(lambda old, new: old.at[index].set(new), [kept, found], new)

        depth = len(blocks.words)
        shapes = traced_once.eval_shape(shared, sums, _at(blocks, 0), _at(kept, 0))[2]
        state = sums, kept, jax.tree.map(lambda s: jnp.zeros((depth, *s.shape), s.dtype), shapes)
        # A GPU waits for the host in every turn of a loop whose length it must read.
        state = visit(0, state) if depth == 1 else jax.lax.fori_loop(0, filled, visit, state)
        return jax.tree.map(lambda leaf: leaf[None], state)

    specs = (SHARED, SPLIT, SPLIT, SPLIT, SPLIT)
    sharded = jax.shard_map(on_device, mesh=mesh, in_specs=specs, out_specs=SPLIT, check_vma=False)
    return block_jit(sharded, donate_argnums=(1, 4))


@jit
def _added(first: PyTree, second: PyTree) -> PyTree:
    return jax.tree.map(jnp.add, first, second)


@jit
def _set_aside(earlier: PyTree, sums: PyTree) -> tuple[PyTree, PyTree]:
    total = sums if earlier is None else jax.tree.map(jnp.add, earlier, sums)
    return total, jax.tree.map(lambda leaf: 0 * leaf, sums)


def _at(tree: PyTree, index: Int[Array, ""] | int) -> PyTree:
    return jax.tree.map(lambda leaf: leaf[index], tree)
