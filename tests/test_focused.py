import jax.numpy as jnp
import numpy as np
import pytest
from examples import FRUIT
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import selector_posterior

import dstm_jax as dstm
from dstm_jax.models.priors import focused

WEAK = np.array([0.05, 0.2, 0.2, 1.5, 0.6])


@settings(max_examples=15)
@given(st.lists(st.integers(0, 4), max_size=12), st.sampled_from([3, 0.7]))
def test_selectors_and_predictions_equal_a_sum_over_all_sets(draws, slab):
    prior, counts = (
        dstm.FocusedPrior(slab, WEAK, (1, 4)),
        jnp.bincount(jnp.array(draws, int), length=5),
    )
    tables = counts.astype(float), jnp.sign(counts)
    evidence, selectors = selector_posterior(draws, 5, slab, (1, 4), weak=WEAK)
    following = [selector_posterior([*draws, w], 5, slab, (1, 4), weak=WEAK)[0] for w in range(5)]
    weights = prior.smooth(*tables)
    np.testing.assert_allclose(prior.selectors(*tables), selectors, atol=2e-4)
    np.testing.assert_allclose(weights / weights.sum(), np.divide(following, evidence), atol=2e-4)


@pytest.mark.slow
def test_the_fixed_point_of_large_vocabularies_is_near_the_exact_sum(monkeypatch):
    rng = np.random.default_rng(0)
    weak = rng.uniform(0.05, 0.5, 400)
    topics = [rng.dirichlet(weak + 3 * (np.arange(400) < n)) for n in (5, 20, 60)]
    counts = jnp.array([rng.multinomial(2000, topic) for topic in topics], float)
    prior = dstm.FocusedPrior(weak_smoothing=weak)
    approximate = prior.selectors(counts, jnp.sign(counts))
    monkeypatch.setattr(focused, "EXACT_WORDS", 400)
    gaps = np.abs(approximate - prior.selectors(counts, jnp.sign(counts)))
    assert 0 < gaps.mean() < 0.01
    assert gaps.max() < 0.15


@pytest.mark.slow
def test_it_keeps_the_contract():
    dstm.check_prior(dstm.FocusedPrior(), "word")


def test_focused_terms_are_the_planted_words_and_not_the_common_ones():
    rng = np.random.default_rng(0)
    common = np.arange(1, 501) ** -0.7
    documents = [
        [f"{own}{w}" for w in rng.integers(5, size=3)]
        + [f"w{w}" for w in rng.choice(500, 5, p=common / common.sum())]
        for own in "abcdefgh" * 60
    ]
    model = dstm.DualSparse(8, random_state=0).fit(documents)
    for terms in model.focused_terms():
        assert {f"{min(terms)[0]}{w}" for w in range(5)} <= set(terms)
        assert 5 <= len(terms) <= 10
    paper = dstm.DualSparse(8, weak_smoothing=1e-7, random_state=0).fit(documents)
    assert min(map(len, paper.focused_terms())) > 40


def test_a_given_weak_prior_is_used_as_it_is_and_ours_follows_the_words():
    given = dstm.TopicModel(2, word_prior=dstm.FocusedPrior(weak_smoothing=0.3), random_state=0)
    assert given.fit(FRUIT).word_prior_.weak_smoothing == 0.3
    assert dstm.DualSparse(2, weak_smoothing=1e-5).fit(FRUIT).word_prior_.weak_smoothing == 1e-5

    model = dstm.DualSparse(2, random_state=0).fit(FRUIT).partial_fit(["plum quince"] * 5)
    weak = dict(zip(model.vocabulary_, model.word_prior_.weak_smoothing, strict=True))
    assert weak["fig"] / weak["quince"] == pytest.approx(2, rel=1e-3)


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="word prior"):
        dstm.TopicModel(2, dstm.FocusedPrior()).fit(FRUIT)
    with pytest.raises(ValueError, match="weak_smoothing"):
        dstm.TopicModel(2, word_prior=dstm.FocusedPrior(weak_smoothing=np.ones(3))).fit(FRUIT)
    with pytest.raises(ValueError, match="weak_smoothing"):
        dstm.DualSparse(2, weak_smoothing="strong").fit(FRUIT)
