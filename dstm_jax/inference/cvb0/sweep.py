"""The block update, and how a sweep turns its results into new topics."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from dstm_jax.inference.cvb0.rules.base import (
    Documents,
    Memory,
    Posterior,
    Rule,
    damped,
    log_vacancy,
    normalised,
    occupancy,
)
from dstm_jax.inference.cvb0.topics import Topics
from dstm_jax.inference.runtime.blocks import Block
from dstm_jax.inference.runtime.devices import jit
from dstm_jax.models.priors.prior import Prior, Table

# Inner iterations of a token rule: with a memory to start from, and without.
STORED_ROUNDS, RECOMPUTED_ROUNDS = 1, 3


def update_block(
    rule: Rule, topics: Topics, block: Block, memory: Memory | None, rounds: int
) -> Posterior:
    """The one update. With a memory it is true CVB0: a token does not count as its own evidence."""
    if memory is None:
        evidence = topics.evidence(block)
    else:
        evidence = topics.evidence_without(block, memory.responsibilities, rule.whole_documents)
    return rule.update(block, evidence, memory, rounds)


class Tally(NamedTuple):
    """What a sweep adds up, on each device apart."""

    counts: Float[Array, "*devices padded topics"]
    sizes: Float[Array, "*devices topics"]
    log_likelihood: Float[Array, "*devices"]
    # The log chance that a cell is empty. Only a prior that learns needs more than an estimate.
    vacancy: Float[Array, "*devices padded topics"] | None = None

    def tables(self, n_words: int) -> tuple[Table, Table]:
        """The counts and their occupancy, topics by words, summed over the devices."""
        counts = self.counts.sum(0)[:n_words].T
        expected = counts if self.vacancy is None else -self.vacancy.sum(0)[:n_words].T
        return counts, occupancy(expected)


tables = jit(Tally.tables, static_argnums=1)


def sweep_step(
    shared: tuple[Rule, Topics, float], tally: Tally, block: Block, memory: Memory | None
) -> tuple[Tally, Memory | None]:
    """Update a block and add it to the tally. Old responsibilities keep the weight `inertia`."""
    rule, topics, inertia = shared
    rounds = RECOMPUTED_ROUNDS if memory is None else STORED_ROUNDS
    responsibilities, shares, selectors, log_likelihood = update_block(
        rule, topics, block, memory, rounds
    )
    if memory is not None:
        responsibilities = damped(memory.responsibilities, responsibilities, inertia)
        memory = Memory(responsibilities, selectors if rule.keeps_selectors else None)
    real, vacancy = block.lengths > 0, tally.vacancy
    if vacancy is not None:
        # Under a rule for whole documents, the repeats of a word stand or fall together.
        trials = block._replace(counts=jnp.sign(block.counts)) if rule.whole_documents else block
        vacancy = add_by_word(vacancy, trials, log_vacancy(responsibilities))
    tally = Tally(
        add_by_word(tally.counts, block, responsibilities),
        tally.sizes + jnp.where(real[:, None], shares, 0).sum(0),
        tally.log_likelihood + jnp.where(real, log_likelihood, 0).sum(),
        vacancy,
    )
    return tally, memory


def document_step(
    shared: tuple[Rule, Topics], _: None, block: Block, kept: tuple[Memory | None, object]
) -> tuple[None, tuple[Memory | None, list[Documents]]]:
    """Each document's counts and their occupancy; with one topic, it counts as one token."""
    rule, memory = shared[0], kept[0]
    found = memory or update_block(*shared, block, None, RECOMPUTED_ROUNDS)
    counts = block.sum_tokens(found.responsibilities)
    if rule.whole_documents:
        return None, (memory, [normalised(counts)] * 2)
    return None, (
        memory,
        [counts, occupancy(-block.sum_tokens(log_vacancy(found.responsibilities)))],
    )


def add_by_word(
    table: Float[Array, "padded topics"], block: Block, values: Float[Array, "width rows topics"]
) -> Float[Array, "padded topics"]:
    return table.at[block.words].add(
        values * block.counts[..., None], mode="promise_in_bounds", wrap_negative_indices=False
    )


@partial(jit, static_argnums=2)
def refresh(prior: Prior, tally: Tally, n_words: int) -> Topics:
    """The topics that the next sweep reads."""
    counts, occupied = tally.tables(n_words)
    return Topics.smoothed(prior.learn(counts, occupied), counts, tally.sizes.sum(0))


@partial(jit, static_argnums=5, donate_argnums=1)
def nudge(
    topics: Topics,
    tallies: tuple[Tally, Tally],
    kept: float,
    word_totals: Float[Array, "padded 1"],
    last: bool,
    n_words: int,
) -> tuple[Topics, Tally, Tally]:
    """Given the tallies of a sweep so far and of its latest part: the topics that the next part
    reads, the sweep's new tally, and an empty one. The prior learns after the `last` part.
    """
    assert topics.prior is not None
    assert topics.counts is not None
    whole, part = jax.tree.map(jnp.add, *tallies), tallies[1]
    counts = blend(topics.counts, kept, part.counts.sum(0), word_totals)[:n_words].T
    prior = jax.lax.cond(last, lambda p: p.learn(*whole.tables(n_words)), lambda p: p, topics.prior)
    moved = Topics.smoothed(prior, counts, jnp.where(last, whole.sizes.sum(0), topics.sizes))
    return moved, whole, jax.tree.map(lambda sums: 0 * sums, part)


def blend(
    old: Float[Array, "words topics"],
    kept: float,
    new: Float[Array, "words topics"],
    word_totals: Float[Array, "words 1"],
) -> Float[Array, "words topics"]:
    """Only a word's shares among the topics move, so one that `new` lacks is not forgotten."""
    return normalised(kept * old + new) * word_totals


@jit
def tempered(topics: Topics, power: float) -> Topics:
    weights, totals = (jnp.exp(power * jnp.log(t)) for t in (topics.weights, topics.totals))
    return Topics(weights, totals, topics.sizes)
