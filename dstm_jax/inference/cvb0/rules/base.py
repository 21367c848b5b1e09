"""What every update takes and gives."""

from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from dstm_jax.inference.cvb0.lists import Lists
from dstm_jax.inference.runtime.blocks import Block
from dstm_jax.models.tree import Tree

Entries = Float[Array, "width rows listed"]
Documents = Float[Array, "documents listed"]

TINY = 1e-30

# All tokens move at once, and in full steps two that depend on each other swap topics for ever.
INERTIA = 0.3


class Evidence(NamedTuple):
    """What the rest of the corpus says of a block's words."""

    lists: Lists
    weights: Entries  # each word's count plus its pseudo-count
    totals: Float[Array, "*#entries listed"]  # the sum of each topic's weights
    sizes: Float[Array, " topics"]  # each topic's expected number of documents
    unlisted: Float[Array, "width rows 1"] | float = 0.0  # a word's chances under the other topics
    power: Float[Array, ""] | None = None  # that an annealed rule takes the chances to

    @property
    def chances(self) -> Entries:
        """The predictive probability of each word under each topic."""
        return jnp.maximum(self.weights / self.totals, TINY)


class Memory(NamedTuple):
    """What a block keeps from its last update. Zeros stand for no update yet."""

    topics: Int[Array, "documents listed"]
    responsibilities: Entries
    selectors: Float[Array, "documents topics"] | None = None


class Posterior(NamedTuple):
    responsibilities: Entries
    shares: Documents
    selectors: Documents | None
    log_likelihood: Float[Array, " documents"]  # of each document's tokens, given the evidence


class Rule(Tree):
    """An update of a block of documents against fixed evidence."""

    whole_documents: ClassVar[bool] = False  # is a document left out of the evidence, or a token?
    keeps_selectors: ClassVar[bool] = False

    @property
    def shortest_list(self) -> int:
        return 1

    def prior_weights(
        self, block: Block, lists: Lists, sizes: Float[Array, " topics"]
    ) -> Documents:
        """How far each document leans to each of all the topics, before its words are seen."""
        return jnp.ones((1, 1))

    def update(
        self, block: Block, evidence: Evidence, memory: Memory | None, rounds: int
    ) -> Posterior:
        """`rounds` is the number of inner iterations, for a rule that iterates."""
        raise NotImplementedError

    def document_counts(
        self, block: Block, lists: Lists, responsibilities: Entries, sizes: Array
    ) -> tuple[Documents, Documents]:
        """Each document's expected counts in all the topics, and the chances that they are not 0.

        A document that is updated whole mostly fits one set of topics or another, so its tokens
        enter a topic together.
        """
        real = jnp.where(block.counts[..., None] > 0, responsibilities, 0)
        occupied = jax.ops.segment_max(real.max(0), block.owners, len(block.owners))
        tables = block.sum_tokens(responsibilities), jnp.maximum(occupied, 0)
        return lists.expand(tables[0], len(sizes)), lists.expand(tables[1], len(sizes))


def normalised(weights: Float[Array, "... topics"]) -> Float[Array, "... topics"]:
    return weights * (1 / jnp.maximum(weights.sum(-1, keepdims=True), TINY))


def damped(old: Entries, new: Entries, inertia: Float[Array, ""] | float = INERTIA) -> Entries:
    return new + inertia * (old - new)


def occupancy(counts: Float[Array, "..."]) -> Float[Array, "..."]:
    """The chance that a cell holds a token, taking its count as Poisson."""
    return 1 - jnp.exp(-counts)


def log_vacancy(responsibilities: Entries) -> Entries:
    """The log chance that a token is not in a topic; sums of these give a sharper occupancy."""
    return jnp.log(jnp.maximum(1 - responsibilities, 1e-7))
