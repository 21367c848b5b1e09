"""What a fit learns of a prior, on planted documents."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from examples import FRUIT, mixed, order_of
from own_priors import asymmetric

import dstm_jax as dstm
from dstm_jax.inference import stochastic_em
from dstm_jax.inference.learning.learner import Learner
from dstm_jax.inference.runtime import checkpoint
from dstm_jax.models.priors.settings import LearnedSettings
from dstm_jax.models.proximal import Lasso, fista

PLANTED = np.array([0.8, 0.4, 0.2, 0.1, 0.05])


class Asymmetric(dstm.LearnedPrior):
    logs: np.ndarray = dstm.learned(None)

    def concentration(self):
        return jnp.exp(self.logs)


@pytest.mark.slow
@pytest.mark.parametrize(
    "prior", [asymmetric, Asymmetric(np.full(5, -2.3))], ids=["function", "class"]
)
@pytest.mark.parametrize(("n_words", "seed"), [(100, 0), (500, 1), (1000, 2)])
def test_a_planted_smoothing_comes_back_under_default_settings(prior, n_words, seed):
    counts, topics = mixed(PLANTED, 2000, 8, n_words, seed)
    model = dstm.TopicModel(5, prior, random_state=0).fit(counts)
    found = np.asarray(model.doc_prior_.concentration())[order_of(model, topics)]
    np.testing.assert_allclose(found, PLANTED, rtol=0.2)


@pytest.mark.slow
def test_a_large_fit_goes_on_until_its_prior_has_settled():
    counts, topics = mixed(PLANTED, 8000, 8, 1000, smoothing=0.01)
    assert counts.sum() > stochastic_em.MOST_TOKENS
    model = dstm.TopicModel(5, asymmetric, random_state=0).fit(counts)
    found = np.asarray(model.doc_prior_.concentration())[order_of(model, topics)]
    np.testing.assert_allclose(found, PLANTED, rtol=0.2)
    assert model.converged_


def simulated(doc_prior, word_prior, n_topics, n_words, lengths):
    program = dstm.TopicModel(n_topics, doc_prior, word_prior).program(
        list(map(str, range(n_words)))
    )
    draw = program.simulate(lengths, seed=0)
    return program.corpus(draw["words"], lengths), draw


@pytest.mark.slow
def test_dual_sparse_learns_its_planted_settings():
    documents = dstm.SpikeSlabPrior(0.4, selection=(1.0, 6.0), max_topics=None)
    words = dstm.SpikeSlabPrior(2.0, selection=(20.0, 180.0))
    corpus, draw = simulated(documents, words, 8, 400, np.full(2000, 20))
    settings = {"weak_smoothing": 1e-7, "max_topics": None, "random_state": 0}
    # Few tokens cannot tell a small slab from a low rate, so a document's are learned in turn.
    learn = "doc_smoothing", "word_smoothing", "word_selection"
    model = dstm.DualSparse(8, doc_selection=(1, 6), learn=learn, **settings).fit(corpus)
    assert model.doc_prior_.smoothing == pytest.approx(0.4, rel=0.2)
    assert model.word_prior_.smoothing == pytest.approx(2.0, rel=0.2)
    a, b = model.word_prior_.selection
    assert a / (a + b) == pytest.approx(draw["word_prior.selected"].mean(), rel=0.2)
    model = dstm.DualSparse(8, 0.4, 2.0, learn="doc_selection", **settings).fit(corpus)
    a, b = model.doc_prior_.selection  # the data tell their ratio, and their sum only to a third
    assert a / (a + b) == pytest.approx(1 / 7, rel=0.2)


@pytest.mark.slow
def test_the_default_priors_learn_their_planted_slabs():
    words = dstm.FocusedPrior(30.0, 0.5, selection=(20.0, 180.0))
    corpus, draw = simulated(dstm.SpikeSlabPrior(0.5), words, 6, 300, np.full(2000, 16))
    firsts = dstm.SpikeSlabPrior(), replace(words, smoothing=3.0)
    priors = (LearnedSettings(prior, ("smoothing",)) for prior in firsts)
    model = dstm.TopicModel(6, *priors, random_state=0).fit(corpus)
    assert model.doc_prior_.values["smoothing"] == pytest.approx(0.5, rel=0.2)
    assert model.word_prior_.values["smoothing"] == pytest.approx(30, rel=0.2)
    selectors = model.term_selectors_[order_of(model, draw["topic_word"])]
    assert np.abs(selectors - draw["word_prior.selected"]).mean() < 0.01


@pytest.mark.slow
def test_the_default_model_saves_the_slabs_that_it_learned(tmp_path):
    learn, corpus = ["doc_smoothing", "word_smoothing"], dstm.Corpus.from_texts(FRUIT)
    model = dstm.DualSparse(2, learn=learn, random_state=0).fit(corpus)
    assert model.word_prior_.smoothing > 2 * dstm.FocusedPrior.smoothing  # words are used evenly
    model.save(path := tmp_path / "model.dstm")
    loaded = dstm.load(path)
    assert loaded.doc_prior_ == model.doc_prior_
    assert np.array_equal(loaded.transform(corpus), model.transform(corpus))
    assert model.program(corpus).doc_prior.smoothing == model.doc_prior_.smoothing
    assert model.partial_fit([["new", "3"]]).word_prior_.smoothing == loaded.word_prior_.smoothing


@pytest.mark.slow
def test_effects_are_contrasts_without_bias():
    found = []
    for seed in range(8):
        team = np.random.default_rng(seed).integers(2, size=1000)
        counts, topics = mixed(0.3 * np.exp(np.outer(team, [1, 0, 0])), 1000, 10, 150, seed)
        corpus = dstm.Corpus.from_counts(counts, columns={"team": np.array(["a", "b"])[team]})
        model = dstm.TopicModel(3, dstm.CovariatePrior("team"), random_state=0).fit(corpus)
        effects = model.doc_prior_.effects
        np.testing.assert_allclose(effects["team=a"], -effects["team=b"], atol=1e-6)
        found.append((effects["team=b"] - effects["team=a"])[order_of(model, topics)])
    np.testing.assert_allclose(np.mean(found, 0), [1, 0, 0], atol=0.12)


@pytest.mark.slow
@pytest.mark.parametrize("n_documents", [1500, 7000], ids=["from draws", "from expected counts"])
def test_covariates_set_the_rates_of_dual_sparse_documents(n_documents):
    team = np.arange(n_documents) % 2
    rates = np.exp(np.outer(team, [1.5, 0, 0, 0, 0, 0]))
    truth = dstm.TopicModel(6, word_prior=dstm.DirichletPrior(0.02)).program(
        list(map(str, range(300)))
    )
    truth, lengths = (
        truth._replace(doc_prior=dstm.TopicRatesPrior(rates=rates)),
        np.full(n_documents, 10),
    )
    draw = truth.simulate(lengths, seed=0)
    corpus = truth.corpus(draw["words"], lengths).with_columns({"team": np.array(["a", "b"])[team]})
    prior = dstm.CovariatePrior("team", selection=dstm.SpikeSlabPrior())
    model = dstm.TopicModel(6, prior, random_state=0).fit(corpus)
    effects, order = model.doc_prior_.effects, order_of(model, draw["topic_word"])
    contrast = (effects["team=b"] - effects["team=a"])[order]
    assert contrast[0] - contrast[1:].mean() == pytest.approx(1.5, rel=0.2)
    selected = draw["doc_prior.selected"]
    errors = model.topic_selectors_[:, order] - selected, selected.mean(0) - selected
    assert np.abs(errors[0]).mean() < np.abs(errors[1]).mean() / 4


class Shrunk(dstm.LearnedPrior):
    logs: np.ndarray = dstm.learned(None)

    def concentration(self):
        return jnp.exp(self.logs)

    def lassos(self):
        return {"logs": Lasso(0.6)}


def learned_by(optimizer):
    counts = np.float32([[9, 1, 0], [7, 1, 1]])
    learner = Learner.of(Shrunk(np.zeros(3), optimizer=optimizer, steps=300))
    return jax.jit(Learner.step)(learner, counts, np.sign(counts)).prior.logs


@pytest.mark.parametrize(
    "optimizer",
    [optax.chain(fista()), optax.apply_if_finite(fista(), 3), optax.MultiSteps(fista(), 2)],
    ids=["chain", "apply_if_finite", "MultiSteps"],
)
@pytest.mark.slow
def test_a_solver_may_be_wrapped(optimizer):
    expected = learned_by(fista())
    assert 0 < np.count_nonzero(expected) < 3
    np.testing.assert_allclose(learned_by(optimizer), expected, atol=1e-3)


def test_a_wrapped_optimiser_that_ignores_the_lasso_is_refused():
    with pytest.raises(ValueError, match="ignore the lasso"):
        Shrunk(np.zeros(3), optimizer=optax.MultiSteps(optax.adam(0.1), 2)).check("word", 3)


def noisy(step=0.1, seed=0):
    optimizer = optax.chain(optax.add_noise(0.01, 0.5, key=jax.random.key(seed)), optax.adam(step))
    return Asymmetric(np.zeros(6), optimizer=optimizer)


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["cvb0", "gibbs"])
def test_an_optimiser_may_hold_a_key_and_a_changed_one_does_not_resume(
    engine, tmp_path, monkeypatch
):
    def model(prior):
        settings = {"engine": engine, "max_sweeps": 6, "tolerance": 0, "random_state": 0}
        return dstm.TopicModel(2, word_prior=prior, **settings)

    monkeypatch.setattr(checkpoint, "SECONDS", 0)
    path = tmp_path / "checkpoint"
    with pytest.warns(UserWarning, match="not settled"):
        (whole := model(noisy()))._fit(FRUIT, path)
    for changed in noisy(step=0.2), noisy(seed=1):
        with pytest.raises(ValueError, match="other documents, settings"):
            model(changed).fit(FRUIT, checkpoint=path)
    with pytest.warns(UserWarning, match="not settled"):
        resumed = model(noisy()).fit(FRUIT, checkpoint=path)
    assert np.array_equal(resumed.word_prior_.logs, whole.word_prior_.logs)
