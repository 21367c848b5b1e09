"""The programs of a sweep: the update of a block, and the new topics from all the blocks."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from dstm_jax.inference.cvb0.lists import Lists, carried, choose
from dstm_jax.inference.cvb0.rules.base import (
    Documents,
    Entries,
    Memory,
    Posterior,
    Rule,
    damped,
    log_vacancy,
    normalised,
    occupancy,
)
from dstm_jax.inference.cvb0.topics import ByWord, Topics, WordSide
from dstm_jax.inference.runtime.blocks import Block
from dstm_jax.inference.runtime.compiling import jit
from dstm_jax.models.special import computed_once

ROUNDS = 2  # of a rule that iterates within a document
LEAST_KEPT = 0.3  # of a new responsibility, however far its update overshoots


class Statistics(NamedTuple):
    """The sufficient statistics of a sweep, on each device apart."""

    counts: Float[Array, "*devices words topics"]
    sizes: Float[Array, "*devices topics"]
    log_likelihood: Float[Array, "*devices"]
    # The log chance that a cell is empty. Only a prior that learns needs more than an estimate.
    vacancy: Float[Array, "*devices words topics"] | None = None


class Pace(NamedTuple):
    """How a sweep departs from the plain update, whose fixed points only `power` changes."""

    power: Float[Array, ""]  # of the words' chances; below 1, tokens follow their documents more
    inertia: Float[Array, ""]  # the weight of old responsibilities; below 0, updates overshoot


def update_block(
    rule: Rule, topics: Topics, block: Block, memory: Memory, power: Array | None = None
) -> tuple[Memory, Posterior]:
    """True CVB0 on new lists: no token counts as its own evidence. Gives the memory on those."""
    old = Lists(memory.topics, topics.n_topics)
    every = Lists.of_all(len(topics.sizes), topics.n_topics)
    prior_weights = rule.prior_weights(block, every, topics.sizes)
    held = block.sum_tokens(memory.responsibilities)
    lists = choose(block, topics.scores, prior_weights, old, held)
    own = computed_once(carried(block, memory.responsibilities, old, lists))
    memory = Memory(lists.topics, own, memory.selectors)
    evidence = topics.evidence(block, lists, own, rule.whole_documents)._replace(power=power)
    return memory, rule.update(block, evidence, memory, ROUNDS)


def sweep_step(
    shared: tuple[Rule, Topics, Pace], sums: Statistics, block: Block, memory: Memory
) -> tuple[Statistics, Memory, None]:
    rule, topics, pace = shared
    (lists, old, selectors), posterior = update_block(rule, topics, block, memory, pace.power)
    new = computed_once(posterior.responsibilities)
    inertia = jnp.where(old.sum(-1, keepdims=True) > 0, pace.inertia, 0)
    new = jnp.clip(damped(old, new, inertia), LEAST_KEPT * new, 1)

    by_row, vacancy = block.spread(lists), sums.vacancy
    if vacancy is not None:
        # Under a rule for whole documents, the repeats of a word stand or fall together.
        trials = block._replace(counts=jnp.sign(block.counts)) if rule.whole_documents else block
        vacancy = _add_listed(vacancy, trials, by_row, log_vacancy(new))
    sums = Statistics(
        _add_listed(sums.counts, block, by_row, new),
        sums.sizes.at[lists].add(normalised(block.sum_tokens(new)), mode="promise_in_bounds"),
        sums.log_likelihood + jnp.where(block.lengths > 0, posterior.log_likelihood, 0).sum(),
        vacancy,
    )
    selectors = posterior.selectors if rule.keeps_selectors else selectors
    return sums, Memory(lists, new, selectors), None


def document_step(
    shared: tuple[Rule, Topics], _: None, block: Block, memory: Memory
) -> tuple[None, Memory, tuple[Documents, Documents]]:
    """Each document's counts, and their occupancy."""
    rule, topics = shared
    lists = Lists(memory.topics, topics.n_topics)
    return None, memory, rule.document_counts(block, lists, memory.responsibilities, topics.sizes)


class Known(NamedTuple):
    """What the topics hold, whatever the documents' responsibilities are."""

    word_totals: Float[Array, "words 1"]
    earlier_sizes: Float[Array, " topics"]  # from documents of earlier batches, as the next
    earlier_counts: ByWord | None


class Tables(NamedTuple):
    counts: ByWord
    weights: ByWord
    scores: ByWord


class Refreshed(NamedTuple):
    topics: Topics
    words: WordSide
    occupied: ByWord | None  # the chance that a cell holds a token, if the word prior learns
    sums: Statistics  # emptied
    log_likelihood: Float[Array, ""]


@partial(jit, donate_argnums=(1, 3), keep_unused=True)
def refresh(words: WordSide, sums: Statistics, known: Known, old: Tables) -> Refreshed:
    """The topics that the next sweep reads, in the memory of the `old` ones."""
    total = jax.tree.map(lambda leaf: leaf.sum(0), sums)
    earlier = 0.0 if known.earlier_counts is None else known.earlier_counts
    background = jnp.maximum(old.weights - old.counts, 0) + earlier
    gains, spread = _off_list(total.counts, background, known.word_totals)
    counts = gains * total.counts + spread + earlier
    expected = counts if total.vacancy is None else spread + earlier - gains * total.vacancy
    words = words.taught(counts, occupancy(expected))
    topics = Topics.smoothed(words, counts, total.sizes + known.earlier_sizes, gains)
    occupied = None if total.vacancy is None else occupancy(expected)
    emptied = jax.tree.map(lambda leaf: 0 * leaf, sums)
    return Refreshed(topics, words, occupied, emptied, total.log_likelihood)


def _off_list(
    listed: ByWord, background: ByWord, word_totals: Float[Array, "words 1"]
) -> tuple[Float[Array, "words 1"], ByWord]:
    """Share out what a word's tokens give to topics off their lists, by its weights there.

    The part that follows the `listed` counts is a factor on them, and the rest is a table.
    """
    on_lists, behind = (table.sum(1, keepdims=True) for table in (listed, background))
    rate = jnp.maximum(word_totals - on_lists, 0) / jnp.maximum(on_lists + behind, 1e-12)
    gains = jnp.maximum(word_totals - rate * behind, 0) / jnp.maximum(on_lists, 1e-12)
    return gains, rate * background


def _add_listed(
    table: ByWord, block: Block, topics: Int[Array, "rows listed"], values: Entries
) -> ByWord:
    return table.at[block.words[..., None], topics].add(
        values * block.counts[..., None], mode="promise_in_bounds", wrap_negative_indices=False
    )
