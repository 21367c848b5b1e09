"""Fits find what was planted."""

import numpy as np
import pytest
from examples import planted
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import roc_auc_score
from sklearn.metrics.pairwise import cosine_similarity

import dstm_jax as dstm
from dstm_jax.evaluation import nmi

WORDS = [f"w{i}" for i in range(400)]


def simulate_and_fit(story, model, lengths):
    draw = story.program(WORDS).simulate(lengths, seed=1)
    cells = np.repeat(np.arange(len(lengths)), lengths), draw["words"]
    model.fit(sparse.coo_array((np.ones(sum(lengths)), cells), (len(lengths), len(WORDS))))
    cosines = cosine_similarity(draw["topic_word"], model.topic_word_)
    truth, order = linear_sum_assignment(-cosines)
    return draw, order, cosines[truth, order]


@pytest.mark.parametrize(
    ("settings", "length"),
    [
        ({}, 15),
        ({"list_length": 5}, 15),
        ({"rule": "tokens"}, 15),
        ({"doc_selection": (2, 4)}, 80),
    ],
)
@pytest.mark.slow
def test_planted_topics_and_selectors_are_recovered(settings, length):
    story = dstm.DualSparse(6, word_selection=(10, 70), **settings)
    model = dstm.DualSparse(6, random_state=0, **settings)
    draw, order, cosines = simulate_and_fit(story, model, [length] * 2000)
    assert cosines.min() > 0.95
    for truth, found in (
        (draw["doc_prior.selected"], model.topic_selectors_[:, order]),
        (draw["word_prior.selected"], model.term_selectors_[order]),
    ):
        assert roc_auc_score(truth.ravel(), found.ravel()) > 0.9


@pytest.mark.parametrize(
    ("settings", "selection"),
    [
        ({}, (10, 70)),
        ({"max_topics": 1}, (10, 70)),
        ({"rule": "tokens"}, (30, 70)),
        ({"max_topics": None}, (30, 70)),
    ],
)
@pytest.mark.slow
def test_term_sparsity_is_right_under_the_papers_weak_prior(settings, selection):
    story = dstm.DualSparse(6, weak_smoothing=1e-7, word_selection=selection, **settings)
    model = dstm.DualSparse(6, weak_smoothing=1e-7, random_state=0, **settings)
    draw, order, _ = simulate_and_fit(story, model, [15] * 2000)
    expected = 1 - draw["word_prior.selected"].mean(1)
    np.testing.assert_allclose(model.topic_sparsity_[order], expected, atol=0.02)


@pytest.mark.slow
def test_term_sparsity_allows_for_selected_words_that_never_occur():
    settings = {"weak_smoothing": 1e-7, "word_smoothing": 0.3}
    story = dstm.DualSparse(6, word_selection=(20, 80), **settings)
    model = dstm.DualSparse(6, random_state=0, **settings)
    draw, _, _ = simulate_and_fit(story, model, [15] * 2000)
    # How many those are in one topic is left to chance, so this takes the mean over the topics.
    expected = 1 - draw["word_prior.selected"].mean()
    assert model.topic_sparsity_.mean() == pytest.approx(expected, abs=0.02)


@pytest.mark.slow
def test_under_the_papers_weak_prior_a_word_seen_once_is_in_some_topic():
    documents, _ = planted(4, 50, length=8, n_words=200)
    documents = [[*words, f"rare{number}"] for number, words in enumerate(documents)]
    model = dstm.DualSparse(4, weak_smoothing=1e-7, random_state=0).fit(documents)
    assert model.term_selectors_.sum(0).min() > 0.999


@pytest.mark.parametrize(
    "model",
    [
        dstm.LDA(6, doc_smoothing=0.3, random_state=0),
        dstm.MixtureOfUnigrams(6, doc_smoothing=5, random_state=0),
    ],
)
def test_the_baselines_recover_their_own_topics(model):
    assert simulate_and_fit(model, model, [15] * 2000)[2].min() > 0.95


def test_a_hundred_small_topics_are_told_apart():
    documents, labels = planted(100, 25, length=8, n_words=2000, concentration=0.01)
    assert nmi(dstm.DualSparse(100, random_state=0).fit_transform(documents), labels) > 0.98


def test_words_that_all_long_documents_share_get_a_topic_of_their_own():
    documents, labels = planted(4, 60, length=50, n_words=400)
    rng = np.random.default_rng(0)
    for words in documents:
        words += [f"filler{i}" for i in rng.integers(30, size=rng.integers(10, 40))]
    model = dstm.DualSparse(5, random_state=0).fit(documents)
    fillers = sorted(sum("filler" in word for word in words) for words in model.top_words())
    assert fillers[:4] == [0, 0, 0, 0]
    assert fillers[4] >= 9  # one planted word is in all four topics too
    assert nmi(model.doc_topic_, labels) > 0.95


def test_a_few_long_documents_get_distinct_topics(make):
    documents, labels = planted(3, 2, length=300, n_words=200)
    assert nmi(make(3).fit_transform(documents), labels) == pytest.approx(1)
