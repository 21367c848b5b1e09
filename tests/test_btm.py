from collections import Counter
from itertools import combinations, product

import numpy as np
import pytest
from examples import FRUIT, planted
from hypothesis import given
from hypothesis import strategies as st
from oracles import urn_probability

import dstm_jax as dstm
from dstm_jax.corpus.nearby import in_order
from dstm_jax.inference.baselines import biterms

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def pairs_of(words, window):
    return [(v, w) for (i, v), (j, w) in combinations(enumerate(words), 2) if j - i < window]


@given(st.lists(st.lists(st.sampled_from("abcd"), max_size=9), max_size=6), st.integers(2, 6))
def test_biterms_are_the_pairs_within_the_window(documents, window):
    documents = [*documents, ["a"]]
    corpus = dstm.Corpus.from_tokens(documents)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(biterms, "PAIRS_AT_ONCE", 24)
        counts = biterms.count_biterms(corpus, window).todok()
    found = {frozenset(corpus.vocabulary[w] for w in pair): n for pair, n in counts.items()}
    assert found == Counter(frozenset(p) for words in documents for p in pairs_of(words, window))


def test_shares_are_the_mean_over_biterms(monkeypatch):
    monkeypatch.setattr(biterms, "PAIRS_AT_ONCE", 200)
    monkeypatch.setattr(biterms, "LONGEST_ROW", 8)
    documents, _ = planted(3, 10, length=9, n_words=30, concentration=0.5)
    documents += [documents[0][:1], []]
    model = dstm.BTM(3, window=6, random_state=0).fit(documents)
    n_biterms = sum(len(pairs_of(words, 6)) for words in documents)
    prior = (model.topic_sizes_ * n_biterms + 1) / (n_biterms + 3)
    chances = dict(zip(model.vocabulary_, model.topic_word_.T, strict=True))
    for words, shares in zip(documents, model.doc_topic_, strict=True):
        groups = pairs_of(words, 6) or [words]
        joint = np.array([prior * np.prod([chances[w] for w in group], 0) for group in groups])
        np.testing.assert_allclose(shares, (joint.T / joint.sum(1)).mean(1), atol=1e-5)


def test_on_texts_of_two_words_it_is_the_mixture_of_unigrams():
    documents, _ = planted(2, 300, length=2, n_words=12, concentration=0.3)
    settings = {"doc_smoothing": 1, "word_smoothing": 0.5, "max_sweeps": 150, "tolerance": 0}
    ours, mixture = (
        model(2, random_state=0, **settings).fit(documents).topic_word_
        for model in (dstm.BTM, dstm.MixtureOfUnigrams)
    )
    np.testing.assert_allclose(ours, mixture, atol=2e-3)


def test_it_is_near_enumeration():
    pairs = [(0, 1)] * 3 + [(0, 0), (1, 1), (2, 3), (2, 3), (2, 2), (3, 3), (2, 3), (0, 1), (1, 2)]
    evidence, expected = 0, np.zeros((2, 4))
    # The first biterm is held in topic 0, since the two topics are otherwise interchangeable.
    for labels in product([0], *[(0, 1)] * (len(pairs) - 1)):
        members = [[w for p, z in zip(pairs, labels) if z == k for w in p] for k in (0, 1)]  # noqa: B905
        chance = urn_probability([1, 1], labels)
        chance *= np.prod([urn_probability([0.1] * 4, words) for words in members])
        evidence += chance
        expected += chance * np.array([np.bincount(words, minlength=4) for words in members])
    expected = expected / evidence + 0.1
    model = dstm.BTM(2, tolerance=1e-5, random_state=0).fit([list(map(str, p)) for p in pairs])
    ours = model.topic_word_[[model.labels_[0], 1 - model.labels_[0]]]
    np.testing.assert_allclose(ours, expected / expected.sum(1, keepdims=True), atol=0.02)


def test_texts_of_one_word():
    model = dstm.BTM(2, random_state=0).fit([*FRUIT, "fig"])
    assert model.doc_topic_[-1, model.labels_[0]] > 0.9
    with pytest.raises(ValueError, match="no document has more than one word"):
        dstm.BTM(2).fit(["plum", "fig"] * 5)


def test_a_matrix_is_shuffled_document_by_document():
    counts = np.array([[3, 0, 2], [40, 40, 40], [0, 0, 0]])
    tokens = in_order(dstm.Corpus.of(counts))
    assert np.bincount(tokens[5:]).tolist() == [40, 40, 40]
    assert np.mean(tokens[5:-1] == tokens[6:]) == pytest.approx(1 / 3, abs=0.12)
    assert in_order(dstm.Corpus.of(counts[:1])).tolist() == tokens[:5].tolist()
    assert in_order(dstm.Corpus.of(counts[1:])).tolist() == tokens[5:].tolist()


@pytest.mark.slow
def test_biterms_drawn_from_the_program_give_their_topics_back():
    words = [f"w{i}" for i in range(30)]
    program = dstm.BTM(3, doc_smoothing=20).program(words)
    draw = program.simulate([2] * 3000, seed=0)
    documents = np.array(words)[draw["words"].reshape(-1, 2)].tolist()
    model = dstm.BTM(3, tolerance=1e-4, random_state=0).fit(dstm.Corpus.of(documents).over(words))
    distances = np.abs(draw["topic_word"][:, None] - model.topic_word_).sum(2)
    assert distances.min(1).max() < 0.15
    with pytest.raises(ValueError, match="must be 2"):
        program.simulate([3], seed=0)
    with pytest.raises(ValueError, match="must be 2"):
        program.collapsed([words[:3]])
