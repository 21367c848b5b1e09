import numpy as np
import pytest
from examples import FRUIT, planted

import dstm_jax as dstm


def lda(**settings):
    return dstm.LDA(**{"random_state": 0} | settings)


def test_the_planted_number_is_found_and_the_model_is_left_alone():
    documents, _ = planted(4, 100, length=8, n_words=500)
    model = lda(n_topics=7)
    choice = dstm.choose_k(model, documents, np.array([6, 2, 4, 3, 4]))
    assert (choice.best, choice.candidates) == (4, [2, 3, 4, 6])
    assert choice.table.likeness[6] > 0.4 > choice.table.likeness[4]
    assert choice.table.agreement[4] > 0.95 > choice.table.agreement[6]
    assert choice.table.agreement_sd[6] > 0
    assert repr(choice).endswith("best: 4")
    assert model.n_topics == 7
    assert not model.__sklearn_is_fitted__()
    assert dstm.choose_k(model, documents, [2, 3, 4, 6]).table.equals(choice.table)
    assert not dstm.choose_k(lda(random_state=1), documents, [2, 3, 4, 6]).table.equals(
        choice.table
    )


def test_a_pick_at_the_edge_is_warned_of():
    groups = [[f"{group}{word}" for word in range(3)] for group in "abcdefgh"] * 20
    with pytest.warns(UserWarning, match=r"4, is at the edge.*larger"):
        dstm.choose_k(lda(), groups, [2, 3, 4])
    with pytest.warns(UserWarning, match=r"3, is at the edge.*smaller.*such as 2"):
        dstm.choose_k(lda(), FRUIT, [3, 4])


def test_without_candidates_the_pick_is_that_of_a_fit():
    documents, _ = planted(7, 40, length=8, n_words=500)
    choice = dstm.choose_k(lda(), [*documents, []])
    assert (choice.best, choice.candidates) == (7, [2, 3, 4, 6, 7, 8, 12])
    assert lda(n_topics="auto").fit(documents).n_topics_ == 7
    assert dstm.choose_k(lda(), [*FRUIT[:1], *FRUIT[-1:]]).best == 2
    assert dstm.choose_k(lda(), dstm.Corpus.from_texts(FRUIT).counts, [1, 2]).best == 2


def test_no_candidate_is_below_the_number_of_seeded_topics():
    seeds = dstm.SeedWordsPrior({"a": "plum", "b": "bolt", "c": "fig"})
    model = dstm.TopicModel(word_prior=seeds, random_state=0)
    assert dstm.choose_k(model, FRUIT).candidates[0] == 3
    with pytest.raises(ValueError, match="3 seeded topics"):
        dstm.choose_k(model, FRUIT, [2, 3])
    with pytest.raises(ValueError, match="max_sweeps"):
        dstm.choose_k(lda(max_sweeps=0), FRUIT)


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        ({"candidates": []}, "candidates"),
        ({"candidates": 5}, "candidates"),
        ({"candidates": [2, 2.5]}, "whole number"),
        ({"seeds": 1}, "seeds"),
        ({"docs": ["plum pear", ""]}, "two documents"),
        ({"docs": ["plum", "plum"]}, "different words"),
    ],
)
def test_a_mistake_is_named(mistake, cause):
    with pytest.raises(ValueError, match=cause):
        dstm.choose_k(lda(), **{"docs": FRUIT} | mistake)


@pytest.mark.parametrize("n_topics", [5, 20, 50])
def test_the_default_search_is_near_the_planted_number(n_topics):
    documents, _ = planted(n_topics, 100, length=8, n_words=2000)
    best = dstm.choose_k(dstm.DualSparse(random_state=0), documents).best
    assert 0.8 * n_topics <= best <= 1.2 * n_topics
