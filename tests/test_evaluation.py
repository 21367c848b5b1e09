import math
from itertools import combinations

import numpy as np
import pytest
from examples import FRUIT, planted
from hypothesis import given
from hypothesis import strategies as st

import dstm_jax as dstm
from dstm_jax.evaluation import (
    diversity,
    exclusivity,
    few_label_accuracy,
    mutual_information,
    nmi,
    npmi,
    purity,
    stability,
    svm_accuracy,
)

LETTERS = [list(text) for text in ("abc", "ab", "acd", "bc", "de", "abce", "")]


def test_npmi_of_known_cases():
    scores = npmi([list("abc"), list("cea"), list("abd")], LETTERS)
    np.testing.assert_allclose(scores, [0.169925, -0.050397, -0.330211], atol=1e-6)
    assert npmi([list("abc")], LETTERS)[0] == scores[0]
    assert npmi([list("ab")], [list("ab"), list("bac")])[0] == 1


def test_npmi_reports_an_absent_word():
    with pytest.warns(UserWarning, match="zorp"):
        assert npmi([["plum", "pear", "zorp"]], FRUIT)[0] == pytest.approx(1 / 3)


@given(st.lists(st.lists(st.sampled_from("abcde"), min_size=1), max_size=12))
def test_npmi_equals_a_count_by_hand(documents):
    documents = [*documents, *map(list, "abcde")]

    def bits(*words):
        return -math.log2(sum(set(words) <= set(d) for d in documents) / len(documents) or 1)

    scores = [
        (bits(a) + bits(b)) / bits(a, b) - 1 if bits(a, b) else -1
        for a, b in combinations("abcd", 2)
    ]
    assert npmi([list("abcd")], documents)[0] == pytest.approx(np.mean(scores))


def test_diversity():
    assert diversity([["a", "b"], ["b", "c"]]) == 0.75
    with pytest.raises(ValueError, match="for each topic"):
        diversity(["plum", "pear"])


def test_perplexity_does_not_punish_topics_or_size(make):
    one, two = (make(n).fit(FRUIT) for n in (1, 2))
    assert dstm.perplexity(one, FRUIT) == pytest.approx(6, rel=1e-4)
    assert 3 <= dstm.perplexity(two, FRUIT) < 4.5
    assert dstm.perplexity(two, FRUIT * 2) == pytest.approx(dstm.perplexity(two, FRUIT), rel=0.01)
    assert dstm.perplexity(two, [f"{text} zorp" for text in FRUIT]) == dstm.perplexity(two, FRUIT)


def test_perplexity_never_scores_the_words_that_it_saw():
    model = dstm.MixtureOfUnigrams(2, random_state=0).fit(FRUIT)
    assert dstm.perplexity(model, ["plum nut"]) > 100
    with pytest.raises(ValueError, match="two words"):
        dstm.perplexity(model, ["plum", "zorp zorp"])


def test_label_scores_run_from_chance_to_one():
    _, labels = planted(4, 500, length=1, n_words=2)
    perfect = np.eye(4)[(labels + 1) % 4]
    noise = np.random.default_rng(0).dirichlet(np.ones(4), len(labels))
    names = [f"label {label}" for label in labels]
    assert nmi(perfect, names) == pytest.approx(1)
    assert nmi(noise, names) < 0.01
    assert few_label_accuracy(perfect, names, share=0.02) == 1
    assert few_label_accuracy(noise, names) == pytest.approx(0.25, abs=0.03)
    with pytest.raises(ValueError, match="missing"):
        nmi(perfect, [np.nan, *labels[1:]])
    with pytest.raises(ValueError, match="at least 2"):
        few_label_accuracy(perfect[:50], names[:50])
    with pytest.raises(ValueError, match="labels"):
        nmi(perfect[:50], names)


def test_purity_and_mutual_information_of_a_known_case():
    shares, labels = np.eye(3)[[0, 0, 1, 1, 2, 2, 2, 2]], list("aabbaabb")
    assert purity(shares, labels) == 6 / 8
    # Half of the documents have a topic that tells their label: one bit each.
    assert mutual_information(shares, labels) == pytest.approx(math.log(2) / 2)


def test_the_svm_learns_from_few_labels_and_is_tested_on_others():
    documents, labels = planted(4, 100, length=12, n_words=200)
    assert svm_accuracy(np.eye(4)[labels], labels, share=0.1) == 1
    assert svm_accuracy(dstm.Corpus.from_tokens(documents).counts, labels, share=1, draws=1) > 0.9
    # A feature of its own for each document fits any labels, and predicts none.
    assert svm_accuracy(np.eye(400), labels, share=1, draws=1) < 0.35
    assert svm_accuracy(np.eye(4)[labels], labels, share=0.007) <= 0.6
    with pytest.raises(ValueError, match="between 0 and 1"):
        svm_accuracy(np.eye(4)[labels], labels, share=5)


def test_exclusivity():
    np.testing.assert_allclose(exclusivity(np.ones((4, 6))), 0.25)
    np.testing.assert_allclose(exclusivity([[3, 1, 0, 0], [0, 1, 1, 0]]), [2 / 3, 5 / 6])
    np.testing.assert_allclose(exclusivity([[3, 1, 0, 0], [0, 1, 1, 0]], 1), [1, 2 / 3])
    with pytest.raises(ValueError, match="probabilities"):
        exclusivity([[1, -1]])


def test_stability_ignores_the_order_of_topics():
    first, second = [list("ab"), list("cd")], [list("dc"), list("ax")]
    assert stability([first, first[::-1]]) == 1
    assert stability([first, second]) == pytest.approx((1 + 1 / 3) / 2)
    assert stability([first, first[:1]]) == 0.5
    with pytest.raises(ValueError, match="two fits"):
        stability([first])
