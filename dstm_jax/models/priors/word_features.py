"""A word prior that is smooth over a graph of similar words, after Petterson et al. (2010)."""

from dataclasses import KW_ONLY, field
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from dstm_jax.checks import check_positive, check_whole
from dstm_jax.models.priors.informed import LEAST, InformedPrior
from dstm_jax.models.priors.learned import Parameters, learned
from dstm_jax.models.tree import static
from dstm_jax.resources import words
from dstm_jax.resources.word_vectors import DEFAULT_MODEL

RIDGE = 0.01  # holds words without neighbours, and the level of each connected part


class WordFeaturesPrior(InformedPrior):
    """Pseudo-counts are `smoothing` x exp(`shared_weights` + `weights`), where a topic's weights
    for similar words are drawn together.

    - `vectors`: any source that `words.vectors` takes. Each word is linked to its `neighbours`
      nearest words by `edges`.
    - `scale`: the prior standard deviation of a difference across an edge.
    - `shared_scale`: that of a word's weight in all topics.
    """

    vectors: Any = DEFAULT_MODEL
    _: KW_ONLY
    neighbours: int = static(10)
    smoothing: float = 0.1
    scale: float = 1.0
    shared_scale: float = 1.0
    edges: Int[np.ndarray, "2 edges"] | None = field(default=None, repr=False)
    weights: Any = learned(None)
    shared_weights: Any = learned(None)

    def concentration(self) -> Float[Array, "topics words"]:
        return jnp.maximum(self.smoothing * jnp.exp(self.shared_weights + self.weights), LEAST)

    def penalty(self) -> Float[Array, ""]:
        assert self.edges is not None
        by_word = jnp.asarray(self.weights).T
        roughness = jnp.square(by_word[self.edges[0]] - by_word[self.edges[1]]).sum()
        topical = (roughness + RIDGE * jnp.square(by_word).sum()) / self.scale**2
        return (topical + jnp.square(self.shared_weights).sum() / self.shared_scale**2) / 2

    def log_factors(self) -> Float[np.ndarray, "topics words"]:
        return np.asarray(self.weights)

    def looked_up(self, vocabulary: list[str]) -> dict[str, Any]:
        table, known = words.vectors(self.vectors, vocabulary)
        points = words.reduced(table)
        edges = np.flatnonzero(known)[nearest_pairs(points[known], self.neighbours)]
        return {"vectors": points, "edges": edges.astype(np.int32), "known": known}

    def starting_parameters(self, n_topics: int) -> Parameters:
        shared = np.zeros(np.shape(self.known), np.float32)
        return {"weights": np.tile(shared, (n_topics, 1)), "shared_weights": shared}

    def check(self, side: str, size: int) -> None:
        check_whole("neighbours", self.neighbours, 1, 100)
        for name in ("smoothing", "scale", "shared_scale"):
            check_positive(name, getattr(self, name))
        super().check(side, size)


def nearest_pairs(points: Float[np.ndarray, "words size"], n: int) -> Int[np.ndarray, "2 edges"]:
    """Each pair once, of which one point is among the `n` nearest to the other."""
    from sklearn.neighbors import kneighbors_graph

    if len(points) < 2:
        return np.zeros((2, 0), int)
    graph = kneighbors_graph(points, min(n, len(points) - 1))
    first, second = (graph + graph.T).nonzero()
    return np.array([first, second])[:, first < second]
