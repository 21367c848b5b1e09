"""The start finds the subjects, their number, and how far they can be relied on."""

from itertools import combinations

import numpy as np
import pytest
from examples import FRUIT, planted
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.metrics import adjusted_rand_score
from threadpoolctl import ThreadpoolController

import dstm_jax as dstm
from dstm_jax.inference.start import finding, sample
from dstm_jax.inference.start.consensus import consensus, recurrence
from dstm_jax.inference.start.finding import find_start
from dstm_jax.inference.start.sample import Sample
from dstm_jax.inference.start.tree import Affinity, merges


def start_of(counts, least, most, seed=0):
    rng = np.random.default_rng(seed)
    return find_start(counts, Sample.of(counts, least, rng), least, most, rng)


@given(
    st.lists(st.lists(st.integers(0, 7), max_size=5), min_size=1, max_size=30).filter(any),
    st.integers(1, 12),
    st.integers(0, 5),
)
def test_any_corpus_starts_with_all_its_tokens_in_enough_topics(documents, least, more):
    counts = dstm.Corpus.from_tokens([list(map(str, words)) for words in documents]).counts
    table, stability, _ = start_of(counts, least, least + more)
    assert least <= table.shape[1] == len(stability) <= least + more
    assert (table > 0).all()
    assert table.sum() == pytest.approx(counts.sum(), rel=1e-4)
    assert ((stability >= 0) & (stability <= 1)).all()


def test_the_number_of_cores_changes_nothing(monkeypatch):
    counts = dstm.Corpus.from_tokens(planted(6, 50, length=5, n_words=300)[0]).counts
    tables = []
    for cores in 1, 5:
        monkeypatch.setattr(finding.joblib, "cpu_count", lambda cores=cores: cores)
        tables.append(start_of(counts, 9, 9).counts)
    assert np.array_equal(*tables)


@pytest.mark.parametrize("n_topics", [12, "auto"])
def test_subjects_of_very_unequal_size_each_get_one_topic(n_topics):
    documents, labels = planted(12, 1000, length=8, n_words=2000)
    sizes = np.array([1000, 700, 300, 150, 100, 60, 40, 30, 20, 20, 15, 15])
    kept = np.flatnonzero(np.arange(len(labels)) % 1000 < sizes[labels])
    model = dstm.DualSparse(n_topics, random_state=0).fit([documents[i] for i in kept])
    mains = [np.bincount(model.labels_[labels[kept] == k]).argmax() for k in range(12)]
    assert len(set(mains)) == model.n_topics_ == 12
    assert adjusted_rand_score(labels[kept], model.labels_) > 0.97


def test_every_model_finds_the_number_of_topics(make):
    assert make("auto").fit(FRUIT).n_topics_ == 2


def test_a_sample_starts_the_whole_corpus(monkeypatch):
    monkeypatch.setattr(sample, "MAX_DOCUMENTS", 200)
    documents, labels = planted(4, 300, length=8, n_words=500)
    model = dstm.DualSparse("auto", random_state=0).fit(documents)
    assert adjusted_rand_score(labels, model.labels_) > 0.97


def test_stability_tells_a_subject_from_its_arbitrary_parts():
    documents, labels = planted(3, 200, length=8, n_words=500)
    model = dstm.DualSparse(4, random_state=0).fit(documents)
    holders = [np.flatnonzero(np.bincount(model.labels_[labels == k]) > 10) for k in range(3)]
    whole = [topics[0] for topics in holders if len(topics) == 1]
    assert model.topic_stability_.min() < 0.7
    assert model.topic_stability_.argmin() not in whole
    assert dstm.DualSparse(3, random_state=0).fit(documents).topic_stability_.min() > 0.95


def test_recurrence_is_the_mean_best_f1():
    runs = [np.array([1, 1, 1, 0, 0]), np.array([0, 0, 1, 1, 2])]
    assert recurrence(np.array([0, 0, 0, 1, 1]), runs) == pytest.approx([0.9, 5 / 6])


def test_the_consensus_outvotes_each_runs_mistakes():
    rng, truth = np.random.default_rng(0), np.repeat(np.arange(5), 100)
    noisy = [np.where(rng.random(500) < 0.15, rng.integers(5, size=500), truth) for _ in range(6)]
    runs = [rng.permutation(5)[run] for run in noisy]
    assert max(adjusted_rand_score(truth, run) for run in runs) < 0.8
    assert adjusted_rand_score(truth, consensus(runs, 5)) > 0.97


@given(st.integers(0, 1000), st.integers(2, 9))
def test_merges_follow_a_plain_search_for_the_greatest_cosine(seed, n):
    vectors = dict(enumerate(np.random.default_rng(seed).normal(size=(n, 4))))
    table = np.array(list(vectors.values()))

    def cosine(pair):
        a, b = (vectors[i] for i in pair)
        return a @ b / np.sqrt((a @ a) * (b @ b))

    for kept, gone, likeness in merges(Affinity(table @ table.T, np.zeros(n))):
        assert (kept, gone) == max(combinations(vectors, 2), key=cosine)
        assert likeness == pytest.approx(cosine((kept, gone)))
        vectors[kept] = vectors[kept] + vectors.pop(gone)
    assert len(vectors) == 1


def test_identical_and_unrelated_documents_still_fit():
    for counts in np.ones((50, 3)), sparse.eye_array(50):
        for n_topics in 4, "auto":
            shares = dstm.DualSparse(n_topics, random_state=0).fit_transform(counts)
            np.testing.assert_allclose(shares.sum(1), 1, atol=1e-4)


def test_the_start_keeps_blas_to_one_thread(monkeypatch):
    blas, seen = ThreadpoolController().select(user_api="blas"), {}

    def threads():
        return {each["num_threads"] for each in blas.info() if "numpy" in each["filepath"]}

    def watch(module, name):
        def watched(*args, **kwargs):
            seen.setdefault(name, set()).update(threads())
            return original(*args, **kwargs)

        original = getattr(module, name)
        monkeypatch.setattr(module, name, watched)

    watch(sample, "reduced")
    for name in "descend", "consensus", "refined":
        watch(finding, name)
    counts, rng = dstm.Corpus.from_tokens(planted(3, 30, 6, 50)[0]).counts, np.random.default_rng(0)
    vectors = rng.normal(size=(counts.shape[1], 8))
    with blas.limit(limits=2):
        find_start(counts, Sample.of(counts, 3, rng, word_vectors=vectors), 3, 3, rng)
        assert threads() == {2}
    assert seen == {name: {1} for name in ("reduced", "descend", "consensus", "refined")}
