"""Sets of lanes, held as bits. A lane is one token's place in a step.

Counting bits tells a token how many others share its topic, far faster than comparing all pairs.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int, UInt32

BITS = 32

Sets = UInt32[ArrayLike, "*sets integers"]


def packed(members: Bool[np.ndarray, "*sets lanes"]) -> UInt32[np.ndarray, "*sets integers"]:
    padding = [(0, 0)] * (members.ndim - 1) + [(0, -members.shape[-1] % BITS)]
    return np.packbits(np.pad(members, padding), axis=-1, bitorder="little").view("<u4")


def earlier(n_lanes: int) -> UInt32[np.ndarray, "lanes integers"]:
    """For each lane, those before it."""
    return packed(np.tri(n_lanes, k=-1, dtype=bool))


def earlier_alike(values: Int[np.ndarray, "steps lanes"]) -> UInt32[np.ndarray, "steps lanes _"]:
    """For each lane of each step, those before it that hold the same value."""
    # A few steps at a time, since all pairs of all steps would fill the memory.
    parts = np.array_split(values, len(values) // 64 + 1)
    alike = np.concatenate([packed(part[:, :, None] == part[:, None, :]) for part in parts])
    return alike & earlier(values.shape[1])


def by_topic(topics: Int[Array, " lanes"], n_topics: int) -> UInt32[Array, "topics integers"]:
    """The lanes of each topic. A lane whose topic is -1 is in no set."""
    lanes = np.arange(len(topics), dtype=np.int32)
    bits: ArrayLike = np.uint32(1) << (lanes % BITS).astype(np.uint32)
    if len(topics) <= BITS:  # a scatter takes three operations, which a small step would feel
        return jnp.where(topics == np.arange(n_topics)[:, None], bits, 0).sum(1, keepdims=True)
    n_integers = -(-len(topics) // BITS)
    places = jnp.maximum(topics, 0) * n_integers + lanes // BITS
    bits = jnp.where(topics >= 0, bits, 0)
    sets = jnp.zeros(n_topics * n_integers, jnp.uint32)
    sets = sets.at[places].add(bits, mode="promise_in_bounds", wrap_negative_indices=False)
    return sets.reshape(n_topics, n_integers)


def size(sets: Sets) -> Float[Array, "*sets"]:
    return jax.lax.population_count(sets).astype(jnp.int32).sum(-1).astype(jnp.float32)
