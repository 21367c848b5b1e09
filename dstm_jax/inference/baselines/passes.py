"""What the baselines' sweeps share."""

from collections.abc import Iterable

import jax
from jax.sharding import Mesh
from jaxtyping import Array, Float, PyTree
from scipy import sparse

from dstm_jax.inference.runtime.devices import total, zeros
from dstm_jax.inference.runtime.passes import Step, run_pass
from dstm_jax.inference.runtime.stacks import Stack, by_length, shard
from dstm_jax.models.priors.prior import SHORT_TEXT

WordTable = Float[Array, "words topics"]


def over_documents(
    mesh: Mesh, counts: sparse.csr_array, n_topics: int
) -> tuple[list[Stack], list[Array]]:
    """The stacks, and for each document a number for each topic, which starts at zero."""
    groups = by_length(counts, SHORT_TEXT)
    stacks = [s for short, rows in groups for s in shard(mesh, counts, rows, n_topics, short)]
    return stacks, [zeros(mesh, *stack.documents.shape[1:], n_topics) for stack in stacks]


def add_up(
    step: Step,
    mesh: Mesh,
    shared: PyTree,
    stacks: list[Stack],
    kept: list[PyTree],
    shapes: Iterable[tuple[int, ...]],
) -> tuple[tuple[Array, ...], list[Array]]:
    """A pass with running sums of these shapes, which are then added over the devices."""
    sums = tuple(zeros(mesh, *shape) for shape in shapes)
    sums, kept = run_pass(step, mesh, shared, stacks, sums, kept)
    return total(jax.block_until_ready(sums)), kept
