"""Inference for documents against fixed topics."""

import ctypes
import sys
from collections.abc import Collection

import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Float

from dstm_jax.corpus.corpus import Corpus
from dstm_jax.inference.cvb0.rules import by_length, rule_for
from dstm_jax.inference.cvb0.rules.base import Documents, Rule, log_vacancy
from dstm_jax.inference.cvb0.sweep import add_by_word, update_block
from dstm_jax.inference.cvb0.topics import Topics
from dstm_jax.inference.runtime.blocks import Block
from dstm_jax.inference.runtime.devices import deal, in_float32, local, run, share, zeros
from dstm_jax.models.priors.covariate import CovariatePrior
from dstm_jax.models.priors.prior import Prior

# A fixed number, since stopping when a block has settled would tie a text to its neighbours.
ROUNDS = 20
LARGE_SHARES, MAX_SHARES = 2**26, 2**31
BY_DOCUMENT = ("doc_topic", "topic_selectors")

Vacancy = Float[Array, "padded topics"] | None


class FoldIn:
    """Holds fitted topics on the devices, and infers what documents make of them."""

    @in_float32
    def __init__(self, doc_prior: Prior, topics: Topics, mesh: Mesh) -> None:
        mesh = local(mesh)  # each process may transform texts of its own
        self.doc_prior, self.mesh, self.n_topics = doc_prior, mesh, len(topics.sizes)
        self.topics: Topics = share(mesh, topics)
        self.rules: dict[bool, Rule] = {}

    @in_float32
    def infer(self, corpus: Corpus, wanted: Collection[str]) -> dict[str, np.ndarray]:
        """In one pass, any of "doc_topic", "topic_selectors" and "occupancy".

        The last is the chance that the documents put at least one token of a word in a topic.
        """
        counts, mesh, n_topics = corpus.counts, self.mesh, self.n_topics
        shape, features = (len(corpus), n_topics), None
        if isinstance(self.doc_prior, CovariatePrior):
            features = self.doc_prior.for_corpus(corpus, n_topics).features
        if len(corpus) * n_topics > MAX_SHARES:
            raise ValueError(
                f"{len(corpus):,} documents times {n_topics:,} topics is past the limit of "
                f"{MAX_SHARES:,} shares; transform the documents in batches"
            )
        if len(corpus) * n_topics > LARGE_SHARES:
            _return_freed_memory()
        results = {name: np.empty(shape, np.float32) for name in BY_DOCUMENT if name in wanted}
        vacancy = zeros(mesh, *self.topics.weights.shape) if "occupancy" in wanted else None
        for short, rows in by_length(counts, self.doc_prior):
            if short not in self.rules:
                self.rules[short] = share(mesh, rule_for(self.doc_prior, n_topics, short))
            shared = self.rules[short], self.topics
            for stack in deal(mesh, counts, rows, n_topics, short, features):
                slots = stack.documents
                kept = {name: zeros(mesh, *slots.shape[1:], n_topics) for name in BY_DOCUMENT}
                vacancy, kept = run(fold_in_step, mesh, shared, vacancy, stack, kept)
                for name, result in results.items():
                    stack.collect(kept[name], result)
        if vacancy is not None:
            results["occupancy"] = -np.expm1(np.asarray(vacancy).sum(0)[: counts.shape[1]].T)
        return results


def fold_in_step(
    shared: tuple[Rule, Topics], vacancy: Vacancy, block: Block, _: object
) -> tuple[Vacancy, dict[str, Documents]]:
    responsibilities, shares, selectors, _ = update_block(*shared, block, None, ROUNDS)
    if vacancy is not None:
        vacancy = add_by_word(vacancy, block, log_vacancy(responsibilities))
    if selectors is None:
        selectors = jnp.sign(shares)
    return vacancy, dict(zip(BY_DOCUMENT, (shares, selectors), strict=True))


def _return_freed_memory() -> None:
    """glibc holds on to the buffers that a large fit has freed, often most of a gigabyte."""
    if sys.platform == "linux" and hasattr(library := ctypes.CDLL(None), "malloc_trim"):
        library.malloc_trim(0)
