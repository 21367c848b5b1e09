from itertools import product

import numpy as np
import pytest
from examples import FRUIT, planted
from oracles import urn_probability
from scipy import optimize, special, stats
from sklearn.decomposition import LatentDirichletAllocation

import dstm_jax as dstm
from dstm_jax.inference.baselines import variational
from dstm_jax.inference.start.finding import Start

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def mixed_counts(smoothing, n_documents, length):
    rng = np.random.default_rng(0)
    topics = rng.dirichlet(np.full(40, 0.1), len(smoothing))
    return rng.multinomial(length, rng.dirichlet(smoothing, n_documents) @ topics)


def vb(n_topics, **settings):
    return dstm.LDA(n_topics, engine="vb", random_state=0, **settings)


@pytest.mark.parametrize("smoothing", [0.1, np.full(3, 0.1)])
def test_the_bound_never_falls(smoothing):
    documents, _ = planted(3, 30, length=12, n_words=60, concentration=0.5)
    model = vb(3, doc_smoothing=smoothing, learn_doc_smoothing=True, max_sweeps=30, tolerance=0)
    model.fit(documents)
    gains = np.diff([sweep.log_likelihood for sweep in model.history_])
    assert gains.min() > -1e-5
    assert gains.sum() > 0.01
    assert np.shape(model.doc_prior_.smoothing) == np.shape(smoothing)


@pytest.mark.parametrize(("n_topics", "gap"), [(1, 1e-3), (2, 3)])
def test_the_bound_lies_just_below_the_enumerated_evidence(n_topics, gap):
    words, evidence = [0, 0, 1, 0, 2, 2, 1, 2], 0
    for z in product(range(n_topics), repeat=8):
        chance = urn_probability([0.5] * n_topics, z[:4]) * urn_probability([0.5] * n_topics, z[4:])
        for k in range(n_topics):
            chance *= urn_probability([0.3] * 3, np.compress(np.equal(z, k), words))
        evidence += chance
    model = vb(n_topics, doc_smoothing=0.5, word_smoothing=0.3, learn_doc_smoothing=False)
    bound = 8 * model.fit(np.array([[3, 1, 0], [0, 1, 3]])).history_[-1].log_likelihood
    assert -1e-3 < np.log(evidence) - bound < gap


def test_it_matches_scikit_learn_from_the_same_start(monkeypatch):
    counts = mixed_counts([0.2] * 3, 100, 40)
    peer = LatentDirichletAllocation(3, doc_topic_prior=0.5, topic_word_prior=0.3, random_state=0)
    start = peer.set_params(max_iter=10).fit(counts).components_.copy()
    given = Start(start.T - 0.3, np.ones(3), guided=False)
    monkeypatch.setattr("dstm_jax.zoo.estimator.find_start", lambda *_: given)
    peer.set_params(max_iter=100).fit(counts)
    settings = {"doc_smoothing": 0.5, "word_smoothing": 0.3, "max_sweeps": 150, "tolerance": 0}
    model = vb(3, learn_doc_smoothing=False, **settings).fit(counts)
    topics = peer.components_ / peer.components_.sum(1, keepdims=True)
    np.testing.assert_allclose(model.topic_word_, topics, atol=1e-3)
    np.testing.assert_allclose(model.doc_topic_, peer.transform(counts), atol=0.02)
    bound = model.history_[-1].log_likelihood * counts.sum()
    assert bound == pytest.approx(peer.score(counts), rel=1e-4)


def test_digamma_matches_scipy():
    x = np.logspace(-12, 12, 500, dtype=np.float32)
    np.testing.assert_allclose(variational.digamma(x), special.digamma(x), rtol=1e-6, atol=2e-6)


@pytest.mark.parametrize("start", [0.01, 30.0, [0.1, 0.1, 0.1], [20.0, 0.01, 5.0]])
def test_newton_steps_match_a_generic_optimiser(start):
    shares = np.random.default_rng(0).dirichlet([0.4, 1, 3], 200)
    best = optimize.minimize(
        lambda x: -stats.dirichlet.logpdf(shares.T, np.exp(x) * np.ones(3)).mean(),
        np.zeros(np.size(start)),
        tol=1e-8,
    )
    found = variational.best_smoothing(np.array(start), np.log(shares).mean(0))
    np.testing.assert_allclose(found, np.exp(best.x), rtol=1e-5)


def test_a_planted_smoothing_is_learned_and_saved(tmp_path):
    counts = mixed_counts([0.2, 0.4, 0.8], 1000, 60)
    model = vb(3, doc_smoothing=np.full(3, 0.1), learn_doc_smoothing=True, tolerance=1e-4).fit(
        counts
    )
    np.testing.assert_allclose(np.sort(model.doc_prior_.smoothing), [0.2, 0.4, 0.8], rtol=0.25)
    model.save(tmp_path / "model.dstm")
    assert np.array_equal(dstm.load(tmp_path / "model.dstm").transform(counts), model.doc_topic_)


@pytest.mark.slow
def test_by_default_more_sweeps_do_not_spoil_the_prediction_of_short_texts():
    counts = mixed_counts([0.3] * 5, 1500, 4)
    fitted, held_out = counts[:500], counts[500:]
    brief, long = (vb(5, max_sweeps=n, tolerance=0).fit(fitted) for n in (5, 60))
    learning = vb(5, learn_doc_smoothing=True, max_sweeps=60, tolerance=0).fit(fitted)
    assert long.doc_prior_.smoothing == 0.1 > learning.doc_prior_.smoothing
    assert long.score(held_out) > brief.score(held_out) - 0.01
    assert long.score(held_out) > learning.score(held_out)


def test_only_vb_learns_the_smoothing():
    with pytest.raises(ValueError, match="needs engine='vb'"):
        dstm.LDA(2, learn_doc_smoothing=True).fit(FRUIT)
