"""The set rule: update a whole document by summing over the sets of topics it may select."""

from itertools import combinations
from math import comb
from typing import ClassVar, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int
from scipy.special import betaln, logsumexp, roots_jacobi

from dstm_jax.inference.cvb0.lists import Lists, at_places, largest
from dstm_jax.inference.cvb0.rules.base import (
    Documents,
    Evidence,
    Memory,
    Posterior,
    Rule,
    normalised,
)
from dstm_jax.inference.runtime.blocks import Block
from dstm_jax.models.priors.spike_slab import SpikeSlabPrior
from dstm_jax.models.special import computed_once, matmul

MAX_NODES = 10_000
ANCHOR = "anchor of"  # in a block's arrays: the topic that each document anchors, or -1

Candidates = Int[Array, "documents candidates"]  # places on each document's list
ByNode = Float[Array, "documents nodes"]


class Sets(NamedTuple):
    """Each document's posterior over single topics, and over the nodes of larger sets."""

    singles: Documents
    mixtures: ByNode
    candidates: Candidates


class SetRule(Rule):
    """Scores every single topic, and larger sets among each document's best candidates.

    A node is one mixture of the candidates: a quadrature point of one set's Dirichlet.
    """

    nodes: Float[ArrayLike, "nodes candidates"]
    node_log_priors: Float[ArrayLike, " nodes"]
    single_log_prior: float
    selection_rate: float
    whole_documents: ClassVar[bool] = True

    @classmethod
    def of(cls, prior: SpikeSlabPrior, n_topics: int, n_padded: int, short: bool) -> Self:
        cap = prior.cap(short)
        assert cap is not None
        # Padding fills up the usual candidates, so that few topics compile nothing of their own.
        n_candidates = min(max(prior.candidates, cap), max(n_topics, SpikeSlabPrior.candidates))
        sizes = np.arange(1, min(cap, n_candidates) + 1)
        # Larger sets matter less and cost more, so each further topic takes a point off each axis.
        points = {size: max(prior.quadrature + 2 - size, 1) for size in sizes[1:].tolist()}
        n_nodes = sum(comb(n_candidates, size) * n ** (size - 1) for size, n in points.items())
        if n_nodes > MAX_NODES:
            raise ValueError(
                f"the set rule would score {n_nodes:,} mixtures for each document, and its limit "
                f"is {MAX_NODES:,}: lower max_topics or candidates, or use rule='tokens'"
            )

        a, b = prior.selection
        n_sets = np.array([float(comb(n_topics, size)) for size in sizes])
        set_log_prior = betaln(a + sizes, b + np.maximum(n_topics - sizes, 0))
        set_log_prior -= logsumexp(set_log_prior, b=n_sets)

        nodes, log_priors = [np.zeros((0, n_candidates))], [np.zeros(0)]
        for size, n_points in points.items():
            mixtures, weights = _dirichlet_quadrature(size, prior.smoothing, n_points)
            for members in combinations(range(n_candidates), size):
                nodes.append(mixtures @ np.eye(n_candidates)[list(members)])
                log_priors.append(
                    np.log(weights)
                    + (set_log_prior[size - 1] if members[-1] < n_topics else -np.inf)
                )
        rate = (np.exp(set_log_prior) * n_sets) @ sizes / n_topics
        return cls(np.concatenate(nodes), np.concatenate(log_priors), set_log_prior[0], rate)

    @property
    def shortest_list(self) -> int:
        return np.shape(self.nodes)[1]

    def update(
        self, block: Block, evidence: Evidence, memory: Memory | None, rounds: int
    ) -> Posterior:
        return self.solve(block, evidence)[0]

    def log_priors(
        self, block: Block, lists: Lists, candidates: Candidates
    ) -> tuple[Documents, ByNode]:
        """Of each listed topic alone, and of each node."""
        singles = jnp.where(lists.live, self.single_log_prior, -jnp.inf)
        mixtures = jnp.asarray(self.node_log_priors)
        if ANCHOR in block.arrays:
            # No topic may have a greater share of an anchor than its own, while that is listed.
            own, nodes = lists.topics == block.arrays[ANCHOR][:, None], jnp.asarray(self.nodes)
            free = ~own.any(1, keepdims=True)
            own_share = matmul(jnp.take_along_axis(own, candidates, 1).astype(nodes.dtype), nodes.T)
            singles = jnp.where(free | own, singles, -jnp.inf)
            mixtures = jnp.where(free | (own_share > nodes.max(1) - 1e-6), mixtures, -jnp.inf)
        return singles, mixtures

    def unseen(self, block: Block, lists: Lists) -> tuple[ArrayLike, ArrayLike]:
        """The shares and the selectors of a document with no word."""
        return 1 / lists.n_topics, self.selection_rate

    def solve(self, block: Block, evidence: Evidence) -> tuple[Posterior, Sets]:
        """The update, and the posterior over sets that it is the mean of."""
        chances, nodes = computed_once(evidence.chances), jnp.asarray(self.nodes)
        live, topics = evidence.lists.live, jnp.arange(chances.shape[-1])

        claimed = block.sum_tokens(normalised(chances))
        candidates = largest(jnp.where(live, claimed + 1e-20, 0), nodes.shape[1])
        row_candidates = block.spread(candidates)
        picked = at_places(chances, row_candidates)
        mixed = matmul(picked, nodes.T)

        singles, mixtures = self.log_priors(block, evidence.lists, candidates)
        singles = singles + block.sum_tokens(jnp.log(chances))
        mixtures = mixtures + block.sum_tokens(jnp.log(mixed))
        peak = jnp.maximum(singles.max(1), mixtures.max(1, initial=-jnp.inf))[:, None]
        singles, mixtures = jnp.exp(singles - peak), jnp.exp(mixtures - peak)
        total = singles.sum(1, keepdims=True) + mixtures.sum(1, keepdims=True)
        singles, mixtures = singles / total, mixtures / total

        def by_topic(
            values: Float[Array, "... candidates"], ids: Int[Array, "rows candidates"]
        ) -> Array | int:
            places = range(nodes.shape[1])
            return sum(
                jnp.where(ids[:, i, None] == topics, values[..., i, None], 0) for i in places
            )

        claims = picked * matmul(block.spread(mixtures) / mixed, nodes)
        responsibilities = block.spread(singles) + by_topic(claims, row_candidates)
        shares = singles + by_topic(matmul(mixtures, nodes), candidates)
        selectors = singles + by_topic(matmul(mixtures, jnp.sign(nodes)), candidates)

        # An empty document has no better or worse candidates, so it keeps the prior.
        empty, unseen = block.lengths[:, None] == 0, self.unseen(block, evidence.lists)
        posterior = Posterior(
            responsibilities,
            jnp.where(empty, unseen[0], shares),
            jnp.where(empty, unseen[1], jnp.minimum(selectors, 1)),
            (peak + jnp.log(total))[:, 0],
        )
        return posterior, Sets(singles, mixtures, candidates)


def _dirichlet_quadrature(
    size: int, concentration: float, n_points: int
) -> tuple[Float[np.ndarray, "nodes size"], Float[np.ndarray, " nodes"]]:
    """Nodes and weights for a symmetric Dirichlet: Gauss-Jacobi on each break of the stick."""
    if size == 1:
        return np.ones((1, 1)), np.ones(1)
    rest, rest_weights = _dirichlet_quadrature(size - 1, concentration, n_points)
    roots, weights = roots_jacobi(n_points, concentration * (size - 1) - 1, concentration - 1)
    nodes = [np.r_[first, (1 - first) * tail] for first in (roots + 1) / 2 for tail in rest]
    return np.array(nodes), np.outer(weights / weights.sum(), rest_weights).ravel()
