"""The word side of the state: the tables that every block reads."""

from dataclasses import replace
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from dstm_jax.inference.cvb0.lists import Lists, score_table
from dstm_jax.inference.cvb0.rules.base import TINY, Entries, Evidence, occupancy
from dstm_jax.inference.learning.learner import Learner
from dstm_jax.inference.runtime.blocks import Block
from dstm_jax.inference.runtime.compiling import jit
from dstm_jax.inference.runtime.devices import in_float32
from dstm_jax.inference.runtime.padding import padded, padded_shape
from dstm_jax.models.priors.dirichlet import DirichletPrior
from dstm_jax.models.priors.prior import Prior, Summary
from dstm_jax.models.special import take
from dstm_jax.models.tree import Tree, static

ByWord = Float[Array, "words topics"]  # words come first, because blocks gather by word


class WordSide(Tree):
    """A word prior beside padded tables."""

    learner: Learner
    n_words: int
    n_topics: int
    # The words and topics that the prior is shown. If they are not all, it compiles for each size.
    shown: tuple[int, int] = static(None)

    @classmethod
    def of(cls, prior: Prior, n_words: int, n_topics: int) -> Self:
        shape = padded_shape(n_words, n_topics)
        if not prior.changes:
            prior = prior.effective()
        if not prior.changes and prior.is_dirichlet:
            by_word = np.atleast_2d(prior.concentration()).T
            _check_shape(by_word.T.shape, (n_topics, n_words))
            size = [1 if n == 1 else full for n, full in zip(by_word.shape, shape, strict=True)]
            prior = DirichletPrior(padded(by_word, *size).T)
        elif not prior.changes and (form := prior.over_words(n_words, shape[0])):
            prior = form
        else:
            shape = n_words, n_topics
        return cls(Learner.of(prior), n_words, n_topics, shape)

    def cropped(self, table: ByWord) -> Float[Array, "topics words"]:
        return table[: self.shown[0], : self.shown[1]].T

    def taught(self, counts: ByWord, occupied: ByWord) -> Self:
        return replace(
            self, learner=self.learner.step(self.cropped(counts), self.cropped(occupied))
        )


class Topics(NamedTuple):
    """Expected counts and their smoothing, padded with words and topics of no weight."""

    counts: ByWord
    weights: ByWord  # counts plus pseudo-counts
    scores: ByWord  # for choosing lists
    totals: Float[Array, " topics"]  # of the weights
    sizes: Float[Array, " topics"]  # expected numbers of documents
    word_chances: Float[Array, "words 1"]  # summed over the topics
    gains: Float[Array, "words 1"]  # what a word's responsibilities were multiplied by in `counts`
    n_topics: Int[Array, ""]
    prior: Prior
    summary: Summary

    @classmethod
    def smoothed(
        cls,
        words: WordSide,
        counts: ByWord,
        sizes: Float[Array, " topics"],
        gains: Float[Array, "words 1"],
    ) -> Self:
        def by_word(table: Float[Array, "#topics #words"]) -> Float[Array, "#words #topics"]:
            table = jnp.atleast_2d(table).T
            spare = [
                0 if n == 1 else full - n for n, full in zip(table.shape, counts.shape, strict=True)
            ]
            return jnp.pad(table, [(0, n) for n in spare])

        prior, shown = words.learner.prior.effective(), words.cropped(counts)
        summary = prior.summarise(shown, occupancy(shown))
        for leaf in jax.tree.leaves(summary):
            _check_shape(jnp.shape(leaf), shown.shape)
        summary = jax.tree.map(by_word, summary)
        if prior.is_dirichlet:
            prior = Prior()  # its own fields would compile the sweep anew for each corpus

        real = jnp.arange(len(counts))[:, None] < words.n_words
        live = jnp.arange(counts.shape[1]) < words.n_topics
        weights = jnp.where(real & live, _smoothed(prior, summary, counts), 0)
        totals = jnp.where(live, weights.sum(0), 1)
        chances = weights * (1 / totals)
        scores, word_chances = score_table(chances), chances.sum(1, keepdims=True)
        n_topics = jnp.asarray(words.n_topics, jnp.int32)
        return cls(
            counts, weights, scores, totals, sizes, word_chances, gains, n_topics, prior, summary
        )

    def evidence(self, block: Block, lists: Lists, own: Entries, whole_documents: bool) -> Evidence:
        """Without each token's `own` responsibilities, or those of its whole document."""
        by_row = lists.by_row(block)

        def gathered(table: Float[Array, "#words #topics"]) -> Float[Array, "..."]:
            words = block.words[..., None] if table.shape[0] > 1 else 0
            return take(table, words, by_row.topics if table.shape[1] > 1 else 0)

        own_total = own
        if whole_documents:
            own, own_total = own * block.counts[..., None], block.spread(block.sum_tokens(own))
        counts, totals = gathered(self.counts), take(self.totals, by_row.topics)
        summary = jax.tree.map(gathered, self.summary)

        def weights(counts: Entries) -> Entries:
            return jnp.where(by_row.live, _smoothed(self.prior, summary, counts), 0)

        listed = (weights(counts) / totals).sum(-1, keepdims=True)
        unlisted = jnp.maximum(gathered(self.word_chances) - listed, 0)
        return Evidence(
            lists,
            weights(jnp.maximum(counts - own * gathered(self.gains), 0)),
            # Rounding must not take away a topic's pseudo-counts along with its only document.
            jnp.maximum(totals - own_total, totals * 1e-6 + TINY),
            self.sizes,
            jnp.where(self.n_topics > own.shape[-1], unlisted, 0),
        )


class FixedTopics(NamedTuple):
    """Topics for documents that are not among their counts."""

    weights: ByWord
    totals: Float[Array, " topics"]
    sizes: Float[Array, " topics"]
    n_topics: Int[Array, ""]

    @classmethod
    def of(
        cls,
        weights: Float[np.ndarray, "topics words"],
        sizes: Float[np.ndarray, " topics"],
        n_padded: int,
    ) -> Self:
        n_words = padded_shape(*weights.T.shape)[0]
        totals = padded(weights.sum(1, dtype=np.float64), n_padded)
        totals[len(sizes) :] = 1
        table = padded(weights.T, n_words, n_padded)
        return cls._make((table, totals, padded(sizes, n_padded), np.int32(len(sizes))))

    def evidence(self, block: Block) -> Evidence:
        lists = Lists.of_all(len(self.sizes), self.n_topics)
        return Evidence(lists, take(self.weights, block.words), self.totals, self.sizes)


@in_float32
def selectors_of(
    prior: Prior,
    counts: Float[np.ndarray, "topics words"],
    occupied: Float[np.ndarray, "topics words"],
) -> Float[np.ndarray, "topics words"]:
    """The chance that each topic selects each word."""
    n_topics, n_words = counts.shape
    size, rows = padded_shape(n_words, n_topics)
    if not prior.changes and (form := prior.over_words(n_words, size)):
        prior, counts, occupied = form, padded(counts, rows, size), padded(occupied, rows, size)
    return np.clip(np.asarray(_selectors(prior, counts, occupied))[:n_topics, :n_words], 0, 1)


_selectors = jit(lambda prior, *tables: prior.effective().selectors(*tables))


def _smoothed(prior: Prior, summary: Summary, counts: Float[Array, "..."]) -> Float[Array, "..."]:
    return counts + prior.pseudo_counts(summary, counts, occupancy(counts))


def _check_shape(shape: tuple[int, ...], table: tuple[int, ...]) -> None:
    if any(n not in (1, full) for n, full in zip(shape[::-1], table[::-1], strict=False)):
        raise ValueError(f"the word prior has shape {shape}, not (topics, words) = {table}")
