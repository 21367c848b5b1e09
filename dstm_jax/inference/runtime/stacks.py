"""A corpus as stacks of blocks, sharded over the devices."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Bool, Float, Int
from scipy import sparse

from dstm_jax.inference.runtime import devices
from dstm_jax.inference.runtime.blocks import Block, BlockShape, pack, power_of_two
from dstm_jax.inference.runtime.devices import fetch, split
from dstm_jax.models.priors.prior import ByDocument

SHORT_WIDTH, LONG_WIDTH = 8, 16  # entries in a row
# Rows times topics in a block: a CPU wants one that fits its cache, and an accelerator few calls.
CPU_CELLS, ACCELERATOR_CELLS = 2**13, 2**23
LEAST_ROWS, CPU_ROWS_IN_CALL = 64, 2**11

Rows = Int[np.ndarray, " chosen"]


class Stack(NamedTuple):
    """The work of one call: a fixed number of blocks on each device, of which some are filled."""

    blocks: Block  # with the leading axes (devices, depth)
    filled: Int[Array, " devices"]
    documents: Int[np.ndarray, "devices depth rows"]  # each slot's row in the corpus, or -1

    def collect(self, values: Float[Array, "devices depth rows n"], table: np.ndarray) -> None:
        """Write each document's values, less any padding, into its row of `table`."""
        real = self.documents >= 0
        table[self.documents[real]] = fetch(values)[..., : table.shape[1]][real]

    def given(self, mesh: Mesh, arrays: ByDocument) -> Stack:
        """With these arrays of the document prior, which have a row for the whole corpus."""
        own = split(mesh, {name: array[self.documents] for name, array in arrays.items()})
        return self._replace(blocks=self.blocks._replace(arrays=self.blocks.arrays | own))


def by_length(counts: sparse.csr_array, short_text: int) -> Iterator[tuple[bool, Rows]]:
    """The rows of the short documents, then those of the long ones, if there are any."""
    is_short: Bool[np.ndarray, " documents"] = counts.sum(1) <= short_text
    for short in (True, False):
        if len(rows := np.flatnonzero(is_short == short)):
            yield short, rows


def shard(
    mesh: Mesh,
    counts: sparse.csr_array,
    rows: Rows,
    n_topics: int,
    short: bool,
    arrays: ByDocument | None = None,
    few_shapes: bool = False,
) -> Iterator[Stack]:
    """The chosen rows as stacks, for a step that works on `n_topics` numbers for each entry.

    On a CPU, a document's block shape depends on that document alone. With `few_shapes`, all that
    pass the usual shape share a second one, which saves compiling.
    """
    width = SHORT_WIDTH if short else LONG_WIDTH
    needed = np.maximum(np.ceil(np.diff(counts.indptr)[rows] / width), 1)
    n_topics = max(power_of_two(n_topics), 32)
    if devices.is_cpu(mesh):
        height = max(CPU_CELLS // n_topics, LEAST_ROWS)
        depth = CPU_ROWS_IN_CALL // height
    else:
        enough = max(power_of_two(needed.sum() / mesh.size), CPU_ROWS_IN_CALL)
        height, depth = min(ACCELERATOR_CELLS // n_topics, enough), 1
    while len(rows):
        if (fits := needed <= height).any():
            packed = pack(counts[rows[fits]], BlockShape(width, height))
            yield from _stacks(mesh, *packed, rows[fits], depth, arrays or {})
        rows, needed = rows[~fits], needed[~fits]
        growth = power_of_two(needed.max(initial=0) / height) if few_shapes else 4
        height, depth = height * growth, max(depth // growth, 1)


def _stacks(
    mesh: Mesh,
    blocks: Block,
    firsts: Int[np.ndarray, " blocks+1"],
    rows: Rows,
    depth: int,
    arrays: ByDocument,
) -> Iterator[Stack]:
    documents = np.full(blocks.owners.shape, -1, np.int32)
    documents[np.arange(documents.shape[1]) < np.diff(firsts)[:, None]] = rows
    size = mesh.size * depth

    def stacked(array: np.ndarray, start: int, padding: int = 0) -> np.ndarray:
        part = array[start : start + size]
        stack = np.full((size, *array.shape[1:]), padding, array.dtype)
        stack[: len(part)] = part
        return stack.reshape(depth, mesh.size, *array.shape[1:]).swapaxes(0, 1)

    for start in range(0, len(documents), size):
        slots = stacked(documents, start, padding=-1)
        filled = (slots[:, :, 0] >= 0).sum(1, dtype=np.int32)
        stack = jax.tree.map(partial(stacked, start=start), blocks)
        on_devices, filled = split(mesh, (stack, filled))
        yield Stack(on_devices, filled, slots).given(mesh, arrays)
