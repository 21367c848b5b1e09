"""Inference for documents against fixed topics."""

from collections.abc import Iterator
from typing import Literal

import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Float, Int
from scipy import sparse

from dstm_jax.corpus.blocks import Block
from dstm_jax.inference.devices import Stack, deal, in_float32, run, share, zeros
from dstm_jax.inference.engine import add_by_word, update_block
from dstm_jax.inference.rules import rule_for
from dstm_jax.inference.rules.base import Documents, Rule, log_vacancy
from dstm_jax.inference.topics import Topics
from dstm_jax.models.prior import Prior
from dstm_jax.models.spike_slab import SHORT_TEXT

# A fixed number, since stopping when a block has settled would tie a text to its neighbours.
ROUNDS = 20


def by_length(
    counts: sparse.csr_array, doc_prior: Prior
) -> Iterator[tuple[bool, Int[np.ndarray, " rows"]]]:
    """The rows of the short documents, then those of the long ones, if there are any."""
    is_short = counts.sum(1) <= getattr(doc_prior, "short_text", SHORT_TEXT)
    for short in (True, False):
        if len(rows := np.flatnonzero(is_short == short)):
            yield short, rows


class FoldIn:
    """Holds fitted topics on the devices, and infers what documents make of them."""

    def __init__(self, doc_prior: Prior, topics: Topics, mesh: Mesh) -> None:
        self.doc_prior, self.mesh = doc_prior, mesh
        self.topics: Topics = share(mesh, topics)
        self.n_topics = len(topics.sizes)
        self.rules: dict[bool, Rule] = {}

    @in_float32
    def documents(
        self, counts: sparse.csr_array, what: Literal["shares", "selectors"]
    ) -> Float[np.ndarray, "documents topics"]:
        result = np.empty((counts.shape[0], self.n_topics), np.float32)
        for rule, stack in self._stacks(counts):
            shape = (*stack.documents.shape[1:], self.n_topics)
            kept = {name: zeros(self.mesh, *shape) for name in ("shares", "selectors")}
            _, kept = run(document_step, self.mesh, (rule, self.topics), None, stack, kept)
            real = stack.documents >= 0
            result[stack.documents[real]] = np.asarray(kept[what])[real]
        return result

    @in_float32
    def occupancy(self, counts: sparse.csr_array) -> Float[np.ndarray, "topics words"]:
        """The chance that the documents put at least one token of a word in a topic."""
        vacancy = zeros(self.mesh, *self.topics.weights.shape)
        for rule, stack in self._stacks(counts):
            vacancy, _ = run(vacancy_step, self.mesh, (rule, self.topics), vacancy, stack, None)
        return -np.expm1(np.asarray(vacancy).sum(0)[: counts.shape[1]].T)

    def _stacks(self, counts: sparse.csr_array) -> Iterator[tuple[Rule, Stack]]:
        for short, rows in by_length(counts, self.doc_prior):
            if short not in self.rules:
                self.rules[short] = share(self.mesh, rule_for(self.doc_prior, self.n_topics, short))
            for stack in deal(self.mesh, counts, rows, self.n_topics, short):
                yield self.rules[short], stack


def document_step(
    shared: tuple[Rule, Topics], carry: None, block: Block, _: object
) -> tuple[None, dict[str, Documents]]:
    _, shares, selectors, _ = update_block(*shared, block, None, ROUNDS)
    return carry, {
        "shares": shares,
        "selectors": jnp.sign(shares) if selectors is None else selectors,
    }


def vacancy_step(
    shared: tuple[Rule, Topics], vacancy: Float[Array, "padded topics"], block: Block, kept: None
) -> tuple[Float[Array, "padded topics"], None]:
    posterior = update_block(*shared, block, None, ROUNDS)
    return add_by_word(vacancy, block, log_vacancy(posterior.responsibilities)), kept
