"""Inference for documents against fixed topics."""

import ctypes
import sys
from collections.abc import Callable, Collection, Iterator
from functools import cache
from typing import Self

import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array

from dstm_jax.corpus.corpus import Corpus
from dstm_jax.inference.cvb0.rules import rule_for
from dstm_jax.inference.cvb0.rules.base import Documents, Rule, log_vacancy
from dstm_jax.inference.cvb0.topics import ByWord, FixedTopics
from dstm_jax.inference.runtime.blocks import Block, power_of_two
from dstm_jax.inference.runtime.devices import in_float32, local, share, zeros
from dstm_jax.inference.runtime.job import Fit
from dstm_jax.inference.runtime.padding import padded_shape
from dstm_jax.inference.runtime.passes import run_pass
from dstm_jax.inference.runtime.priors import on_host
from dstm_jax.inference.runtime.stacks import Stack, by_length, shard
from dstm_jax.models.priors.prior import ByDocument, Prior

# A fixed number, since stopping when a block has settled would tie a text to its neighbours.
ROUNDS = 20
LEAST_PADDED = 8
LARGE_SHARES, MAX_SHARES = 2**26, 2**31
BY_DOCUMENT = ("doc_topic", "topic_selectors")


class FoldIn:
    """Holds fitted topics on the devices, and infers what documents make of all of them."""

    @in_float32
    def __init__(
        self,
        rule: Callable[[bool], Rule],
        topics: FixedTopics,
        mesh: Mesh,
        prior: Prior | None = None,
    ) -> None:
        """`rule` gives the update of short documents, or of long ones, under `prior`."""
        self.mesh = mesh = local(mesh)  # each process may transform texts of its own
        self.n_topics, self.prior = int(topics.n_topics), prior or Prior()
        self.topics: FixedTopics = share(mesh, topics)
        self.rule = cache(lambda short: share(mesh, rule(short)))

    @classmethod
    def of(cls, fit: Fit, mesh: Mesh) -> Self:
        prior, (n_topics, n_words) = on_host(fit.doc_prior, {})[0], fit.weights.shape
        n_padded = padded_shape(n_words, n_topics)[1]
        if prior.rule_name(fit.counts.sum() <= prior.short_text * fit.sizes.sum()) not in (
            "sets",
            "rated sets",
        ):
            # Over many rounds, spare topics cost more than another program does.
            n_padded = min(n_padded, max(power_of_two(n_topics), LEAST_PADDED))
        topics, sizes = FixedTopics.of(fit.weights, fit.sizes, n_padded), (n_topics, n_padded)
        return cls(lambda short: rule_for(prior, *sizes, short), topics, mesh, fit.doc_prior)

    @in_float32
    def infer(
        self, corpus: Corpus, arrays: ByDocument, wanted: Collection[str]
    ) -> dict[str, np.ndarray]:
        """In one pass, any of "doc_topic", "topic_selectors" and "occupancy".

        The last is the chance that the documents put at least one token of a word in a topic.
        """
        mesh, n_topics = self.mesh, self.n_topics
        shape = len(corpus), n_topics
        if len(corpus) * n_topics > MAX_SHARES:
            raise ValueError(
                f"{len(corpus):,} documents times {n_topics:,} topics is past the limit of "
                f"{MAX_SHARES:,} shares; transform the documents in batches"
            )
        if len(corpus) * n_topics > LARGE_SHARES:
            _return_freed_memory()
        results = {name: np.empty(shape, np.float32) for name in BY_DOCUMENT if name in wanted}
        vacancy = zeros(mesh, *self.topics.weights.shape) if "occupancy" in wanted else None

        def collect(stack: Stack, found: dict[str, Array]) -> None:
            for name, result in results.items():
                stack.collect(found[name], result)

        for short, stacks in self.stacks(corpus, arrays):
            shared = self.rule(short), self.topics
            vacancy, _ = run_pass(fold_in_step, mesh, shared, stacks, vacancy, collect=collect)
        if vacancy is not None:
            total = np.asarray(vacancy)[:, : corpus.n_words, :n_topics].sum(0)
            results["occupancy"] = -np.expm1(total.T)
        return results

    def stacks(self, corpus: Corpus, arrays: ByDocument) -> Iterator[tuple[bool, Iterator[Stack]]]:
        """Of the short documents, then of the long ones."""
        plain, arrays = on_host(self.prior, arrays)
        for short, rows in by_length(corpus.counts, plain.short_text):
            yield (
                short,
                shard(self.mesh, corpus.counts, rows, len(self.topics.sizes), short, arrays),
            )


def fold_in_step(
    shared: tuple[Rule, FixedTopics], vacancy: ByWord | None, block: Block, _kept: None
) -> tuple[ByWord | None, None, dict[str, Documents]]:
    rule, topics = shared
    responsibilities, shares, selectors, _ = rule.update(
        block, topics.evidence(block), None, ROUNDS
    )
    if vacancy is not None:
        vacancy = block.add_by_word(vacancy, log_vacancy(responsibilities))
    if selectors is None:
        selectors = jnp.sign(shares)
    return vacancy, None, dict(zip(BY_DOCUMENT, (shares, selectors), strict=True))


def _return_freed_memory() -> None:
    """glibc holds on to the buffers that a large fit has freed, often most of a gigabyte."""
    if sys.platform == "linux" and hasattr(library := ctypes.CDLL(None), "malloc_trim"):
        library.malloc_trim(0)
