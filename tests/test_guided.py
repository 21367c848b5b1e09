"""Seed words and covariates."""

import pickle
from statistics import mode

import numpy as np
import pytest
from examples import FRUIT, planted
from scipy import optimize, stats

import dstm_jax as dstm
from dstm_jax.evaluation import nmi
from dstm_jax.inference.learning.learner import Learner
from dstm_jax.inference.learning.pooling import Pool

ENGINES = pytest.mark.parametrize("engine", ["cvb0", "gibbs"])


def seeded(seeds, n_topics=2, **more):
    return dstm.TopicModel(n_topics, word_prior=dstm.SeedWordsPrior(seeds), random_state=0, **more)


@ENGINES
def test_planted_topics_come_back_in_the_seeded_order(engine):
    documents, labels = planted(5, 80, length=8, n_words=200)
    order = [3, 0, 4]
    seeds = {f"topic {k}": mode(np.ravel(documents[80 * k : 80 * k + 80])) for k in order}
    model = seeded(seeds, 5, engine=engine, doc_prior=dstm.SpikeSlabPrior()).fit(documents)
    assert model.topic_names_ == ["topic 3", "topic 0", "topic 4", "", ""]
    for topic, label in enumerate(order):
        assert np.mean(model.labels_[labels == label] == topic) > 0.9
    assert nmi(model.doc_topic_, labels) > 0.9


def test_seeds_are_read_as_the_texts_were_and_unknown_ones_reported(tmp_path):
    with pytest.warns(UserWarning, match="lack 1 seed words.*zorp"):
        model = seeded({"tools": "Bolt", "fruit": ["PLUM", "zorp"]}).fit(FRUIT)
    assert model.labels_[[0, 20]].tolist() == [1, 0]
    model.save(tmp_path / "model.dstm")
    loaded = dstm.load(tmp_path / "model.dstm")
    assert loaded.topic_names_ == ["tools", "fruit"]
    assert loaded.word_prior.seeds == (("tools", ("Bolt",)), ("fruit", ("PLUM", "zorp")))


@pytest.mark.parametrize(
    ("seeds", "message"),
    [
        ({"fruit": ["plum"], "x": ["blick"]}, "none of the seed words of 'x'"),
        (dict.fromkeys("abc", "plum"), "3 seeded topics"),
        (["plum", "bolt"], "must map"),
        ({"fruit": [1]}, "must map"),
        ({}, "must map"),
    ],
)
def test_bad_seeds_are_named(seeds, message):
    with pytest.raises(ValueError, match=message):
        seeded(seeds).fit(FRUIT)


def test_seeds_are_lda_with_larger_pseudo_counts():
    docs = ["bolt plum", "plum fig nut"]
    smoothing = np.array([[0.05, 0.05, 0.05, 1.05], [0.05] * 4])
    found = dstm.exact_posterior(seeded({"fruit": ["plum"]}), docs)
    expected = dstm.exact_posterior(dstm.LDA(2, word_smoothing=smoothing), docs)
    np.testing.assert_allclose(found.assignments, expected.assignments, atol=1e-6)


def tickets(n=600, seed=0):
    """Topic shares follow a team and an age; the topics have no word in common."""
    rng = np.random.default_rng(seed)
    team, age = rng.choice(["north", "south"], n), rng.normal(40, 5, n)
    weights = 0.5 * np.exp(np.c_[1.5 * (team == "north"), (age - 40) / 5])
    topics = [rng.choice(2, 12, p=rng.dirichlet(row)) for row in weights]
    documents = [[f"{'ab'[k]}{rng.integers(8)}" for k in row] for row in topics]
    columns = {"Team": team, "age": [f"{value:.1f}" for value in age], "secret": ["hush"] * n}
    return dstm.Corpus.from_tokens(documents, columns=columns)


@pytest.mark.parametrize("engine", ["cvb0", "gibbs"])
def test_planted_effects_are_recovered(engine):
    prior = dstm.CovariatePrior(["team", "age"])
    settings = {"engine": engine, "tolerance": 1e-3}
    model = dstm.TopicModel(2, prior, random_state=0, **settings).fit(tickets())
    order = np.argsort([words[0] for words in model.top_words(1)])
    effects = model.doc_prior_.effects
    np.testing.assert_allclose(effects["age"][order], [0, 1], atol=0.25)
    north = effects["team=north"] - effects["team=south"]
    np.testing.assert_allclose(north[order], [1.5, 0], atol=0.4)


def test_with_only_an_intercept_learning_finds_the_most_likely_dirichlet():
    rng = np.random.default_rng(0)
    counts = np.array([rng.multinomial(9, shares) for shares in rng.dirichlet([0.3, 1.2], 300)])
    corpus = dstm.Corpus.from_counts(counts, columns={"none": [""] * 300})
    prior = dstm.CovariatePrior("none", scale=1e4, steps=300)
    prior = prior.for_columns(corpus).for_corpus(corpus, 2)
    arrays = prior.by_document(corpus)
    learner = Learner.of(prior, Pool.of(prior, corpus, arrays)).step(
        counts * 1.0, np.sign(counts) * 1.0, arrays
    )
    found = learner.prior.given(arrays).concentration()[0]
    best = optimize.minimize(
        lambda logs: -stats.dirichlet_multinomial.logpmf(counts, np.exp(logs), 9).sum(), [0, 0]
    )
    np.testing.assert_allclose(found, np.exp(best.x), rtol=0.01)


def test_covariates_are_saved_needed_and_used_for_new_documents(tmp_path):
    model = dstm.TopicModel(2, dstm.CovariatePrior("team"), random_state=0).fit(tickets())
    model.save(path := tmp_path / "model.dstm")
    assert b"hush" not in path.read_bytes() + pickle.dumps(model)
    loaded = dstm.load(path)
    new = dstm.Corpus.from_tokens([[]] * 4, columns={"team": ["north", "south", "east", None]})
    shares = loaded.transform(new)
    assert np.array_equal(shares, model.transform(new))
    assert abs(shares[0, 0] - shares[1, 0]) > 0.15
    assert shares[2].tolist() == shares[3].tolist()
    np.testing.assert_allclose(loaded.transform(tickets()), model.doc_topic_, atol=1e-6)
    assert dstm.perplexity(model, tickets(seed=1)) < 16
    with pytest.raises(ValueError, match="needs the column 'team'"):
        loaded.transform([["a1"]])


@ENGINES
@pytest.mark.slow
def test_vectors_separate_what_the_words_cannot(engine):
    documents, labels = planted(4, 150, length=3, n_words=60, concentration=0.5)
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(4, 30))[labels] + rng.normal(size=(600, 30))
    corpus = dstm.Corpus.from_tokens(documents, columns={"vectors": vectors})
    prior = dstm.CovariatePrior("vectors")
    model = dstm.TopicModel(4, prior, engine=engine, random_state=0).fit(corpus)
    assert nmi(dstm.LDA(4, random_state=0).fit(corpus).doc_topic_, labels) < 0.6
    assert nmi(model.doc_topic_, labels) > 0.9


TOY = dstm.Corpus.from_texts(["plum pear", "bolt nut plum", "nut"], columns={"x": [1, 5, 2]})


@pytest.mark.slow
@pytest.mark.parametrize("one_topic", [False, True])
def test_covariates_keep_the_contract_and_gibbs_is_exact(one_topic):
    weights = np.array([[1.0, 2.0], [1.0, -1.0]])
    prior = dstm.CovariatePrior("x", weights=weights, one_topic=one_topic)
    dstm.check_prior(prior, docs=TOY, n_topics=2)
    found = dstm.compare(dstm.TopicModel(2, prior, random_state=0), TOY, methods=["exact", "gibbs"])
    exact, sampled = (each.assignments for each in found.posteriors.values())
    assert np.ptp(exact) > 0.5
    np.testing.assert_allclose(sampled, exact, atol=0.04)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1", "2", "3,5"], "also '3,5'"),
        ([[1, 2], [1], [2, 3]], "one vector of one length"),
        ([[1], [np.nan], [2]], "NaN"),
    ],
)
def test_bad_covariates_are_named(cells, message):
    with pytest.raises(ValueError, match=message):
        dstm.TopicModel(2, dstm.CovariatePrior("x")).fit(TOY.with_columns({"x": cells}))
