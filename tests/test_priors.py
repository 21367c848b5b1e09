"""Each prior's fast functions and its NumPyro declaration, against urns."""

import dataclasses
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpyro import handlers
from numpyro.infer.util import log_density
from oracles import selections, selector_posterior
from scipy import special

import dstm_jax as dstm
from dstm_jax.models.priors.printed import PrintedPrior
from dstm_jax.models.special import log_rising

SETTINGS = [(1.0, (1, 1), None), (0.1, (2, 5), None), (1.0, (1, 1), 3), (0.5, (0.5, 3), 2)]


@given(st.floats(-7, 8), st.integers(0, 300))
def test_log_rising_is_a_sum_of_logs(power, steps):
    start = float(np.float32(10**power))
    expected = sum(math.log(start + i) for i in range(steps))
    assert float(log_rising(start, steps)) == pytest.approx(expected, rel=1e-5, abs=3e-5)


@pytest.mark.parametrize("tabulated", [False, True])
@pytest.mark.parametrize(("smoothing", "selection", "cap"), SETTINGS)
@pytest.mark.parametrize("draws", [[0], [2, 2, 2], [0, 1, 0, 0], [0, 1, 2, 2, 1]])
def test_spike_slab_sums_equal_enumeration(draws, smoothing, selection, cap, tabulated):
    draws = [cell % (cap or 5) for cell in draws]
    prior = dstm.SpikeSlabPrior(smoothing, selection=selection, max_topics=cap)
    prior = prior.over_topics(5, 8, short=False) if tabulated else prior
    counts = jnp.bincount(jnp.array(draws), length=5).astype(float)
    occupied = jnp.sign(counts)

    evidence, selectors = selector_posterior(draws, 5, smoothing, selection, cap)
    following = [selector_posterior([*draws, k], 5, smoothing, selection, cap)[0] for k in range(5)]

    weights = counts + prior.pseudo_counts(prior.summarise(counts, occupied), counts, occupied)
    np.testing.assert_allclose(weights / weights.sum(), np.array(following) / evidence, atol=2e-5)
    np.testing.assert_allclose(prior.selectors(counts, occupied), selectors, atol=2e-5)


@pytest.mark.parametrize(
    ("size", "used", "tokens", "smoothing"),
    [(2000, 30, 40, 1), (2000, 900, 5000, 1), (60_000, 300, 400, 0.1), (60_000, 9000, 10**5, 1)],
)
def test_the_grid_is_close_to_the_whole_sum_in_float64(size, used, tokens, smoothing):
    on = np.arange(used, size + 1)
    log_terms = (
        special.betaln(1 + on, 1 + size - on)
        - special.gammaln(on - used + 1)
        - special.gammaln(size - on + 1)
        + special.gammaln(smoothing * on)
        - special.gammaln(smoothing * on + tokens + 1)
    )
    expected = special.softmax(log_terms) @ (on - used) / (size - used)
    occupied = (jnp.arange(size) < used).astype(float)
    summary = dstm.SpikeSlabPrior(smoothing).summarise(occupied * tokens / used, occupied)
    assert summary.item() == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize(("smoothing", "selection", "cap"), SETTINGS)
def test_the_declaration_scores_and_draws_selectors_like_an_urn(smoothing, selection, cap):
    prior = dstm.SpikeSlabPrior(smoothing, selection=selection, max_topics=cap)
    expected = dict(selections(4, selection, cap))
    with jax.enable_x64(True):
        for selected, chance in expected.items():
            values = {"selected": jnp.array([selected])}
            score, _ = log_density(prior.declare, (1, 4, [5]), {}, values)
            assert math.exp(score) == pytest.approx(chance, rel=1e-10)

    drawn = handlers.seed(prior.declare, 0)(20_000, 4, np.full(20_000, 5)) > 0.01
    patterns, counts = np.unique(np.asarray(drawn, int), axis=0, return_counts=True)
    found = dict(zip(map(tuple, patterns.tolist()), counts / 20_000, strict=True))
    assert found == pytest.approx(expected, abs=0.012)


def test_auto_caps_short_documents_only():
    lengths = np.repeat([25, 26], 500)
    drawn = handlers.seed(dstm.SpikeSlabPrior().declare, 0)(1000, 10, lengths)
    short, long = np.split(np.asarray(drawn > 0.5).sum(1), 2)
    assert set(short) == {1, 2, 3}
    assert set(long) == set(range(11))


def test_the_mixture_declares_one_topic_for_each_document():
    draw = dstm.MixtureOfUnigrams(4, doc_smoothing=50).program("abcdef").simulate([6] * 100, 0)
    assert (draw["assignments"].reshape(100, 6) == draw["doc_prior.topic"][:, None]).all()
    assert len(set(draw["assignments"])) == 4


def test_lda_declares_its_dirichlets():
    draw = dstm.LDA(2, doc_smoothing=[3.0, 1.0]).program("abc").simulate([1] * 4000, 0)
    assert draw["doc_topic"][:, 0].mean() == pytest.approx(3 / 4, abs=0.01)
    assert draw["doc_topic"][:, 0].var() == pytest.approx(3 / 80, abs=0.003)


def test_printed_selectors_are_equation_1_of_the_paper():
    (s, t), pi, weak, size = (2.0, 3.0), 0.4, 1e-7, 4
    counts, selected = np.array([2.5, 0.0, 0.4, 1.1]), np.array([0.9, 0.2, 0.5, 0.6])
    others, total = selected.sum() - selected, counts.sum()
    rest = pi * others + size * weak
    on = (s + others) * special.gamma(counts + pi + weak) * special.beta(pi + rest, total + rest)
    off = (t + size - 1 - others) * special.gamma(pi + weak) * special.beta(rest, total + pi + rest)
    found = PrintedPrior(pi, weak, (s, t)).reselect(jnp.array(counts), jnp.array(selected))
    np.testing.assert_allclose(found, on / (on + off), atol=1e-5)


def test_a_prior_is_a_frozen_pytree():
    priors = dstm.DirichletPrior(jnp.array([1.0, 2.0]))
    assert jax.vmap(lambda prior: 3 * prior.concentration())(priors).tolist() == [3, 6]
    with pytest.raises(dataclasses.FrozenInstanceError):
        priors.smoothing = 1
