"""The log chances that priors learn from, against urns."""

from itertools import combinations
from math import log, prod

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import selections, selector_posterior, urn_probability

import dstm_jax as dstm
from dstm_jax.models.row_counts import RowCounts, bins_for
from dstm_jax.models.subsets import draw_set, log_set_sums

DRAWS = st.lists(st.integers(0, 3), min_size=1, max_size=9)
SETTINGS = st.floats(0.1, 5)


@jax.jit
def log_prob(prior, counts, of_documents=True):
    return prior.log_prob(RowCounts.of(counts, jnp.sign(counts), of_documents))


def counted(draws):
    return np.bincount(draws, minlength=4)[None].astype(np.float32)


@given(DRAWS, SETTINGS, SETTINGS, SETTINGS, st.booleans())
def test_a_spike_and_slab_sums_over_its_selectors(draws, slab, a, b, of_documents):
    cap = 3 if of_documents else None
    if len(set(draws)) <= (cap or 4):
        expected = log(selector_posterior(draws, 4, slab, (a, b), cap)[0])
        found = log_prob(dstm.SpikeSlabPrior(slab, selection=(a, b)), counted(draws), of_documents)
        assert found == pytest.approx(expected, abs=2e-3)


def rated_chances(rates, selection, cap):
    """Sizes as without rates, and within a size, sets by the products of their rates."""
    sets = selections(len(rates), selection, cap)
    products = {s: prod(rate for rate, on in zip(rates, s, strict=True) if on) for s, _ in sets}
    for selected, _ in sets:
        alike = [(s, chance) for s, chance in sets if sum(s) == sum(selected)]
        share = products[selected] / sum(products[s] for s, _ in alike)
        yield selected, share * sum(chance for _, chance in alike)


@given(DRAWS, SETTINGS, st.lists(st.floats(0.01, 10), min_size=4, max_size=4))
def test_rates_weigh_the_sets_of_one_size(draws, slab, rates):
    if len(set(draws)) <= 3:
        sets = rated_chances(rates, (2, 3), 3)
        expected = sum(p * urn_probability(slab * np.array(s) + 1e-12, draws) for s, p in sets)
        prior = dstm.TopicRatesPrior(slab, selection=(2.0, 3.0), rates=np.float32(rates))
        assert log_prob(prior, counted(draws)) == pytest.approx(log(expected), abs=2e-3)


def test_a_long_document_takes_its_rates_as_a_dirichlet():
    draws, rates = [0, 1, 2, 3, 1] * 6, np.float32([0.1, 2, 0.5, 1])
    found = log_prob(dstm.TopicRatesPrior(0.5, rates=rates), counted(draws))
    assert found == pytest.approx(log(urn_probability(0.5 * rates, draws)), abs=2e-3)


@pytest.mark.slow
def test_focused_words_are_scored_with_their_selectors():
    draws, weak, selected = [0, 0, 2, 0, 3], np.float32([0.2, 0.5, 0.1, 0.3]), (1, 1, 0, 0)
    chance = dict(selections(4, (2, 5)))[selected]
    expected = log(chance * urn_probability(weak + 2.5 * np.array(selected), draws))
    rows = RowCounts.of(counted(draws), np.sign(counted(draws)), False)
    prior = dstm.FocusedPrior(2.5, weak, (2.0, 5.0))
    found = prior.log_prob(rows._replace(selected=np.float32([selected])))
    assert found == pytest.approx(expected, abs=1e-3)


def test_sets_are_drawn_by_their_products():
    weights, pairs = np.float32([0.5, 0.1, 0.3, 0.05, 0.05]), list(combinations(range(5), 2))
    products = np.array([weights[list(pair)].prod() for pair in pairs])
    assert np.exp(log_set_sums(weights, 3)[2]) == pytest.approx(products.sum())
    sets = np.asarray(
        draw_set(jax.random.key(0), np.tile(weights, (20_000, 1)), np.full(20_000, 2), 3)
    )
    found = [sets[:, list(pair)].all(1).mean() for pair in pairs]
    np.testing.assert_allclose(found, products / products.sum(), atol=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("longest", [8, 30, 400])
def test_pooled_documents_have_the_chance_of_all_alone(longest):
    rng = np.random.default_rng(0)
    groups, lengths = rng.integers(3, size=300), rng.integers(longest + 1, size=300)
    counts = np.float32(rng.multinomial(lengths, rng.dirichlet(np.full(4, 0.3), 300)))
    alone = RowCounts.of(counts, np.sign(counts), True)
    pooled = jax.jit(RowCounts.pooled, static_argnums=(2, 3))(alone, groups, 3, bins_for(longest))
    table = np.float32(rng.gamma(1, size=(3, 4)))
    score = jax.jit(jax.value_and_grad(lambda table, rows, of: rows.log_dirichlet(table[of]).sum()))
    (found, slopes), (expected, exact) = (
        score(table, pooled, np.arange(3)),
        score(table, alone, groups),
    )
    np.testing.assert_allclose(slopes * table, exact * table, atol=0.2)
    # Long rows lose a term that no parameter enters.
    assert longest > 32 or found == pytest.approx(float(expected), rel=1e-4)
    slab = jax.jit(jax.grad(lambda x, rows: dstm.SpikeSlabPrior(x, max_topics=None).log_prob(rows)))
    assert slab(0.7, pooled) == pytest.approx(float(slab(0.7, alone)), rel=0.01)
