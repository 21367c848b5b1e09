"""A user's prior has all that a built-in one has, in every engine."""

import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import pytest
from examples import FRUIT
from own_priors import ByLength, Drifting

import dstm_jax as dstm

SLOPES = np.array([2.0, 0.0, -2.0])


def drifting_corpus(n, seed, slopes=SLOPES):
    rng = np.random.default_rng(seed)
    times = rng.uniform(-1, 1, n)
    topics = [rng.choice(3, 8, p=rng.dirichlet(0.2 * np.exp(time * slopes))) for time in times]
    documents = [[f"{'abc'[k]}{rng.integers(10)}" for k in row] for row in topics]
    return dstm.Corpus.from_tokens(documents, columns={"time": times})


def slopes_of(model):
    return np.asarray(model.doc_prior_.slopes)[np.argsort([w[0] for w in model.top_words(1)])]


@pytest.mark.parametrize(
    "prior", [Drifting(slopes=np.array([1.5, -1.0])), ByLength()], ids=["time", "length"]
)
@pytest.mark.slow
def test_gibbs_matches_enumeration(prior):
    texts = ["plum pear", "bolt nut nut", "pear nut", "plum fig bolt"]
    corpus = dstm.Corpus.from_texts(texts, columns={"time": [-1, 1, 0.5, -0.3]})
    model = dstm.TopicModel(2, prior, dstm.DirichletPrior(0.5), random_state=0)
    exact, sampled = (
        dstm.exact_posterior(model, corpus),
        dstm.sample_posterior(model, corpus, n_chains=16),
    )
    for name in "same_topic", "doc_topic":
        gaps = np.abs(getattr(sampled, name) - getattr(exact, name))
        assert (gaps <= 5 * sampled.standard_errors[name] + 1e-3).all()
        assert gaps.max() < 0.05


RELOADED = """
import sys, numpy as np, dstm_jax as dstm
from own_priors import Drifting
model = dstm.load(sys.argv[1], doc_prior=Drifting())
empty = dstm.Corpus.from_tokens([[], []], columns={"time": [-1, 1]})
np.save(sys.argv[2], model.transform(empty))
"""


@pytest.mark.slow
def test_a_prior_over_time_is_learned_used_and_saved(tmp_path):
    corpus = drifting_corpus(5000, seed=0)
    one, model = (
        dstm.TopicModel(3, Drifting(), tolerance=1e-3, random_state=0, devices=devices).fit(corpus)
        for devices in (jax.devices()[:1], jax.devices())
    )
    np.testing.assert_allclose(slopes_of(model), SLOPES, atol=0.25)
    np.testing.assert_allclose(slopes_of(one), slopes_of(model), atol=0.01)
    assert model.doc_prior_.times is None

    model.partial_fit(drifting_corpus(5000, seed=1, slopes=SLOPES / 2))
    np.testing.assert_allclose(slopes_of(model), 0.75 * SLOPES, atol=0.25)

    shares = model.transform(dstm.Corpus.from_tokens([[], []], columns={"time": [-1, 1]}))
    weights = np.exp(np.outer([-1, 1], model.doc_prior_.slopes))
    np.testing.assert_allclose(shares, weights / weights.sum(1, keepdims=True), atol=1e-5)

    model.save(path := tmp_path / "model.dstm")
    command = [sys.executable, "-c", RELOADED, path, tmp_path / "shares.npy"]
    subprocess.run(command, cwd=Path(__file__).parent, check=True)
    np.testing.assert_allclose(np.load(tmp_path / "shares.npy"), shares, atol=1e-6)
    dstm.load(path, doc_prior=Drifting()).save(path)
    assert np.array_equal(slopes_of(dstm.load(path, doc_prior=Drifting())), slopes_of(model))
    with pytest.raises(ValueError, match="set as for the fit"):
        dstm.load(path, doc_prior=Drifting(smoothing=1.0))


class Centred(Drifting):
    def by_document(self, corpus):
        times = super().by_document(corpus)["times"]
        return {"times": times - times.mean()}


class Careless(dstm.SpikeSlabPrior):
    def over_topics(self, n_topics, n_padded, short):
        return super().over_topics(n_topics, n_padded, short) if short else dstm.DirichletPrior(9.0)


@pytest.mark.slow
def test_the_contract_runs_the_engines():
    docs = drifting_corpus(4, seed=0)
    assert dstm.check_prior(Drifting(), "doc", docs) is None
    with pytest.raises(AssertionError, match="any batch and block"):
        dstm.check_prior(Centred(), "doc", docs)
    with pytest.raises(AssertionError, match="Gibbs sampling follows"):
        dstm.check_prior(Careless(short_text=2, max_topics=None), "doc")


class Tripled(dstm.LearnedPrior):
    log_mass: float = dstm.learned(0.0)

    def concentration(self):
        return jnp.exp(self.log_mass)

    def summarise(self, counts, occupied):
        return 3 * self.concentration()

    def pseudo_counts(self, summary, counts, occupied):
        return summary + 1


@pytest.mark.parametrize("engine", ["cvb0", pytest.param("gibbs", marks=pytest.mark.slow)])
def test_a_word_prior_that_learns_keeps_its_own_pseudo_counts(engine):
    model = dstm.TopicModel(
        2, word_prior=Tripled(), engine=engine, tolerance=0.1, random_state=0
    ).fit(FRUIT)
    fit, log_mass = model._fitted.fit, model.word_prior_.log_mass
    assert log_mass != 0
    np.testing.assert_allclose(fit.weights - fit.counts, 3 * np.exp(log_mass) + 1, rtol=1e-4)


class Switches(dstm.Prior):
    """Each cell is strong or weak by the toss of a coin. Its fast form is only rough."""

    def declare(self, rows, size, lengths=None):
        with numpyro.plate("rows", rows):
            selected = numpyro.sample(
                "selected", numpyro.distributions.Bernoulli(0.5).expand([size]).to_event(1)
            )
        return 0.1 + selected

    def concentration(self):
        return 0.6

    def selectors(self, counts, occupied):
        return 0.5 + 0.4 * occupied


def test_a_users_selectors_are_reported_and_compared():
    model = dstm.TopicModel(2, Switches(), Switches(), random_state=0).fit(FRUIT)
    assert model.topic_selectors_.max(1) == pytest.approx(0.9, abs=0.01)
    assert model.term_selectors_.max(1) == pytest.approx(0.9, abs=0.01)
    assert model.doc_sparsity_ == pytest.approx(1 - model.topic_selectors_.mean(1))
    table = dstm.compare(model, ["plum pear", "nut"], methods=["exact", "cvb0"]).table
    assert 0 < table.loc["cvb0", "topics_selected"] < 0.5
    assert 0 < table.loc["cvb0", "terms_selected"] < 0.5
