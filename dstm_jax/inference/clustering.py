"""Spectral clustering of a sparse matrix's rows, on a device."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from scipy import sparse

from dstm_jax.corpus.blocks import power_of_two, take
from dstm_jax.inference.devices import jit

CHUNK = 2**12
POWER_STEPS = 16  # fewer leave the flat spectrum of short text unresolved, and cost quality
POWER_BUDGET = 2**30  # products in all; only long texts pass it, and their spectrum is steep
MAX_RANK = 320
LLOYD_STEPS = 8
SEED_TRIALS = 8
VECTORS_SHARE = 0.65  # of the similarity of two documents; alone, vectors blur jargon


class Chunks(NamedTuple):
    """A sparse matrix in chunks, of which the first `filled` hold entries."""

    documents: Int[Array, "chunks chunk"]
    words: Int[Array, "chunks chunk"]
    values: Float[Array, "chunks chunk"]
    filled: Int[Array, ""]


def cluster(
    matrix: sparse.coo_array,
    n_topics: int,
    rng: np.random.Generator,
    device: jax.Device,
    vectors: Float[np.ndarray, "documents dimensions"] | None = None,
) -> Int[np.ndarray, " documents"]:
    """Each row's cluster. Sizes are rounded up, so that compiled programs serve other corpora."""
    n_documents, n_words = (max(power_of_two(n), 1024) for n in matrix.shape)
    filled = -(-matrix.nnz // CHUNK)
    room = max(power_of_two(filled), 8) * CHUNK

    def chunked(values: np.ndarray, dtype: type) -> np.ndarray:
        return np.pad(values.astype(dtype), (0, room - len(values))).reshape(-1, CHUNK)

    arrays = chunked(matrix.row, np.int32), chunked(matrix.col, np.int32)
    entries = Chunks._make((*arrays, chunked(matrix.data, np.float32), filled))
    basis = rng.random((n_words, rank_for(n_topics)), np.float32) - 0.5
    # A restart costs more as topics multiply, and matters less, since their errors average out.
    restarts = np.clip(240 // n_topics, 1, 8)
    draws = rng.random((restarts, n_topics, SEED_TRIALS), np.float32)
    steps = int(np.clip(POWER_BUDGET / (matrix.nnz * basis.shape[1]), 4, POWER_STEPS))
    entries, basis, draws = jax.device_put((entries, basis, draws), device)
    points = _embed(entries, basis, n_documents, steps)
    if vectors is not None:
        points = _joined(points, np.pad(vectors, ((0, n_documents - len(vectors)), (0, 0))))
    return np.asarray(_k_means(points, draws))[: matrix.shape[0]]


def rank_for(n_topics: int) -> int:
    return 8 * int(np.ceil(min(1.6 * n_topics, MAX_RANK) / 8))


@partial(jit, static_argnums=2)
def _embed(
    entries: Chunks, basis: Float[Array, "words rank"], n_documents: int, steps: int
) -> Float[Array, "documents rank"]:
    """Unit rows of the documents on the leading singular vectors, by subspace iteration."""

    def times(x: Array, sources: Array, targets: Array, height: int) -> Array:
        def add(chunk: Array, total: Array) -> Array:
            terms = entries.values[chunk, :, None] * take(x, sources[chunk])
            return total.at[targets[chunk]].add(
                terms, mode="promise_in_bounds", wrap_negative_indices=False
            )

        return jax.lax.fori_loop(0, entries.filled, add, jnp.zeros((height, x.shape[1]), x.dtype))

    def power_step(_: Array, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        basis, shift, _ = state
        points = times(basis, entries.words, entries.documents, n_documents)
        image = times(points, entries.documents, entries.words, len(basis)) - shift * basis
        squares, axes = jnp.linalg.eigh(jnp.matmul(image.T, image, precision="highest"))
        scales = jnp.sqrt(jnp.maximum(squares, 1e-6 * squares[-1] + 1e-30))
        # Short texts have a flat spectrum, where centring the unwanted part halves the steps.
        shift = (scales[0] + shift) / 2
        return jnp.matmul(image, axes / scales, precision="highest"), shift, points

    points = jnp.zeros((n_documents, basis.shape[1]), basis.dtype)
    start = basis / jnp.linalg.norm(basis, axis=0), jnp.zeros((), basis.dtype), points
    return _unit(jax.lax.fori_loop(0, steps + 1, power_step, start)[2])


@jit
def _joined(
    points: Float[Array, "documents rank"], vectors: Float[Array, "documents dimensions"]
) -> Float[Array, "documents both"]:
    return _unit(jnp.hstack([(1 / VECTORS_SHARE - 1) ** 0.5 * points, _unit(vectors)]))


@jit
def _k_means(
    points: Float[Array, "documents rank"], draws: Float[Array, "restarts topics trials"]
) -> Int[Array, " documents"]:
    """Spherical k-means: the best of several runs on some points, then a step on all.

    Padding points are zero, so they draw no centre and move none.
    """
    n_topics = draws.shape[1]
    some = points[: max(4096, power_of_two(32 * n_topics))]

    def seed(gaps: Array, draws: Array) -> tuple[Array, Array]:
        """Greedy k-means++: of a few points drawn by their distance, take the most useful."""
        cumulative = gaps.cumsum()
        trials = some[(cumulative < draws[:, None] * cumulative[-1]).sum(1)]
        left = jnp.minimum(gaps, jnp.maximum(1 - trials @ some.T, 0))
        best = left.sum(1).argmin()
        return left[best], trials[best]

    def improve(points: Array, centres: Array) -> tuple[Array, Array]:
        sums = jax.ops.segment_sum(points, (points @ centres.T).argmax(1), n_topics)
        return _unit(sums), jnp.linalg.norm(sums, axis=1).sum()

    def attempt(draws: Array) -> tuple[Array, Array]:
        _, centres = jax.lax.scan(seed, (some**2).sum(1), draws)
        centres, fits = jax.lax.scan(lambda c, _: improve(some, c), centres, length=LLOYD_STEPS)
        return centres, fits[-1]

    centres, fits = jax.lax.map(attempt, draws)
    return (points @ improve(points, centres[fits.argmax()])[0].T).argmax(1)


def _unit(rows: Float[Array, "rows rank"]) -> Float[Array, "rows rank"]:
    return rows / jnp.maximum(jnp.linalg.norm(rows, axis=1, keepdims=True), 1e-20)
