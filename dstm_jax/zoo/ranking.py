"""The first few of many, without sorting them all."""

import numpy as np
from jaxtyping import Float, Int


def greatest(scores: Float[np.ndarray, " size"], n: int) -> Int[np.ndarray, " n"]:
    """Where the `n` greatest are, in order, with ties in order of place."""
    least = np.partition(scores, -n)[-n] if n < len(scores) else -np.inf
    found = np.flatnonzero(scores >= least)
    return found[np.argsort(-scores[found], kind="stable")[:n]]
