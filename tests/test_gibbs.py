"""The Gibbs sampler's steps, where many tokens move together."""

import math
from collections import Counter
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from test_posteriors import CASES, assert_within_error, corpus

import dstm_jax as dstm
from dstm_jax.inference.gibbs import chain, moves
from dstm_jax.inference.gibbs.documents import Lengths, form_for, weights_for
from dstm_jax.inference.gibbs.plan import plan_for
from dstm_jax.models.priors.one_topic import OneTopicPrior
from dstm_jax.models.priors.spike_slab import SelectedUrn
from dstm_jax.models.urns import DirichletUrn

N_WORDS, N_TOPICS = 60, 3
SMOOTHING = np.random.default_rng(0).uniform(0.05, 1, (N_WORDS, N_TOPICS))
N_SELECTED = np.array([50.0, 55.0, 58.0])


def dirichlet_chance(bag, word, topic):
    return (bag[word] + SMOOTHING[word, topic]) / (bag.total() + SMOOTHING[:, topic].sum())


def selected_chance(bag, word, topic):
    selected = 1 if word in bag else (N_SELECTED[topic] - len(bag)) / (N_WORDS - len(bag))
    return (bag[word] + 0.3 * selected) / (bag.total() + 0.3 * N_SELECTED[topic])


URNS = {
    "dirichlet": (DirichletUrn(*map(jnp.asarray, (SMOOTHING, SMOOTHING.sum(0)))), dirichlet_chance),
    "selected": (SelectedUrn(dstm.SpikeSlabPrior(0.3), jnp.asarray(N_SELECTED)), selected_chance),
}


def log_joint(chance, one_topic, placed):
    """Of (words, topic) pairs that enter the topics in turn."""
    bags, sizes, total = [Counter() for _ in range(N_TOPICS)], Counter(), 0.0
    for words, topic in placed:
        if one_topic:
            total += math.log(sizes[topic] + 0.7)
            sizes[topic] += 1
        for word in words:
            total += math.log(chance(bags[topic], word, topic))
            bags[topic][word] += 1
    return total


@pytest.mark.parametrize("one_topic", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", ["dirichlet", pytest.param("selected", marks=pytest.mark.slow)])
def test_a_steps_ratio_is_that_of_the_posterior_and_the_proposal(name, one_topic, monkeypatch):
    """Its 72 lanes fill three integers, repeat words, bring new ones, and hold padding."""
    rng, (urn, chance) = np.random.default_rng(1), URNS[name]
    lengths = rng.integers(1, 7, 37) if one_topic else np.ones(143, int)
    texts = [(N_WORDS * rng.random(length) ** 3).astype(int).tolist() for length in lengths]
    docs, topics = corpus(texts, N_WORDS), rng.integers(N_TOPICS, size=len(texts))
    prior = OneTopicPrior(0.7) if one_topic else dstm.DirichletPrior(0.7)
    steps = plan_for(docs, prior, 72).runs[0].steps
    step = jax.tree.map(lambda array: array[1], steps)
    moving = step.documents[step.tokens >= 0]
    assert len(step.words) == 72
    assert 5 < len(moving) < len(step.tokens)

    def counts_of(topics):
        table = np.zeros((N_WORDS, N_TOPICS), np.float32)
        np.add.at(table, (docs.tokens, np.repeat(topics, lengths)), 1)
        rows = np.eye(N_TOPICS, dtype=np.float32)[topics]
        return moves.Counts(table, rows, rows.sum(0), table.sum(0), np.sign(table).sum(0))

    @partial(jax.jit, static_argnums=2)
    def move(counts, given, accepted):
        ratios = []
        monkeypatch.setattr(moves, "_accepts", lambda ratio, _: ratios.append(ratio) or accepted)
        return *moves.move(weights_for(prior, {}), urn, counts, given), *ratios

    old = np.where(step.tokens >= 0, topics[step.documents], -1)
    given = moves.Given(step, old, rng.random(len(old) + 1))
    counts, outcome, log_ratio = move(counts_of(topics), given, True)
    moved = topics.copy()
    moved[moving] = np.asarray(outcome.new)[step.tokens >= 0]

    def log_excess(topics):
        rest = [(texts[d], topics[d]) for d in range(len(texts)) if d not in moving]
        step = [(texts[d], topics[d]) for d in moving]
        alone = sum(log_joint(chance, one_topic, [*rest, one]) for one in step)
        return log_joint(chance, one_topic, rest + step) - alone

    assert log_ratio == pytest.approx(log_excess(moved) - log_excess(topics), abs=1e-3)
    refused = move(counts_of(topics), given, False)[0]
    for found, expected in (counts, counts_of(moved)), (refused, counts_of(topics)):
        for field in "by_word", "totals", "used", "sizes" if one_topic else "by_document":
            np.testing.assert_array_equal(getattr(found, field), getattr(expected, field), field)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["mixture", "single"])
def test_documents_that_move_together_still_sample_the_posterior(name, monkeypatch):
    monkeypatch.setattr(chain, "MAX_MIXTURE_LANES", 16)
    monkeypatch.setattr(chain, "TOKENS_PER_LANE", 0.1)
    model = CASES[name][0].set_params(random_state=0)
    docs = corpus([[0, 1], [0, 1, 0, 0, 2], [], [2, 1], [0], [3, 3], [3]])
    plan = chain.begin(docs, *model.priors(), np.zeros((4, model.n_topics)))[1]
    assert plan.runs[0].steps.tokens.shape[1] >= 3
    sampled = dstm.sample_posterior(model, docs, n_draws=20_000)
    assert_within_error(sampled, dstm.exact_posterior(model, docs))


def test_a_draw_inverts_the_cumulative_weights_of_more_topics_than_are_unrolled():
    rng = np.random.default_rng(0)
    weights, uniforms = rng.integers(3, size=(2 * moves.UNROLLED + 5, 200)) * 1.0, rng.random(200)
    expected = (weights.cumsum(0) <= uniforms * weights.sum(0)).sum(0)
    np.testing.assert_array_equal(jax.jit(moves._draw)(weights, uniforms)[0], expected)


@pytest.mark.slow
@pytest.mark.parametrize(("short", "lengths"), [(True, [1, 4, 25]), (False, [26, 64, 100, 900])])
def test_a_sweeps_table_gives_the_weights_of_the_priors_own(short, lengths):
    prior, rows = dstm.SpikeSlabPrior(0.4, selection=(2, 5)), np.arange(len(lengths))
    docs = corpus([[0] * length for length in lengths])
    counts = np.random.default_rng(0).multinomial(docs.lengths - 1, [0.9, 0.09, 0.01, 0, 0]) * 1.0
    found = form_for(prior, {}, 5, short, Lengths.of(docs, rows)).of_tokens(rows, counts)
    expected = prior.over_topics(5, 5, short).smooth(counts, np.sign(counts))
    np.testing.assert_allclose(found, expected, rtol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [dstm.DirichletPrior, dstm.SpikeSlabPrior, OneTopicPrior])
def test_a_sweep_reads_the_priors_from_the_chain_and_not_from_the_plan(kind):
    docs, guide = corpus([[0, 1, 0], [2, 3], [0, 3, 4], [1, 1]] * 9), np.zeros((5, 3), "f4")
    (start, own_plan), (other_start, other_plan) = (
        chain.begin(docs, kind(smoothing), dstm.DirichletPrior(0.1), guide)
        for smoothing in (9, 0.1)
    )
    sweep = partial(jax.jit(chain.sweep), key=jax.random.key(0))
    assert sweep(start, other_plan)[1] == sweep(start, own_plan)[1]
    assert sweep(start, other_plan)[1] != sweep(other_start, other_plan)[1]


class Waving(dstm.Prior):
    times: Any = None

    def by_document(self, corpus):
        return {"times": np.arange(len(corpus), dtype=np.float32)}

    def concentration(self):
        return 2 + jnp.sin(self.times[:, None] * jnp.arange(3))


def test_a_documents_own_concentration_is_worked_out_before_the_steps():
    docs, guide = corpus([[0, 1], [1]]), np.zeros((2, 3), "f4")
    start, plan = chain.begin(docs, Waving(), dstm.DirichletPrior(0.1), guide)
    program = jax.make_jaxpr(chain.sweep)(start, plan, jax.random.key(0))
    assert [equation.primitive.name for equation in program.eqns].count("sin") == 1
    assert str(program).count("= sin ") == 1
