"""What every model owes its users."""

import copy
import os
import pickle
import subprocess
import sys
import tracemalloc
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from examples import FRUIT, planted
from matplotlib import pyplot as plt
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import Pipeline

import dstm_jax as dstm
from dstm_jax import report

unsettled = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def assert_distributions(rows):
    assert (rows >= 0).all()
    np.testing.assert_allclose(rows.sum(1), 1, atol=1e-5)


def test_defaults_separate_two_groups_and_keep_a_history(make):
    model = make().fit(FRUIT)
    assert len(set(model.labels_[:20])) == len(set(model.labels_[20:])) == 1
    assert set(model.top_words(3)[model.labels_[0]]) == {"plum", "pear", "fig"}
    assert set(model.top_words(3)[model.labels_[20]]) == {"bolt", "nut", "gear"}
    assert model.converged_
    assert len(model.history_) == model.n_sweeps_ >= 3


@unsettled
def test_five_sweeps_are_five(make):
    model = make(max_sweeps=5, tolerance=0).fit(FRUIT)
    assert model.n_sweeps_ == len(model.history_) == 5


def test_a_fit_that_is_cut_short_says_so(make):
    with pytest.warns(ConvergenceWarning, match="max_sweeps"):
        assert not make(max_sweeps=1).fit(FRUIT).converged_


@unsettled
def test_only_long_documents_are_warmed_up(make):
    model = make(max_sweeps=5, tolerance=0)
    assert [sweep.phase for sweep in model.fit(FRUIT).history_] == ["model"] * 5
    model.fit([f"{text} " * 10 for text in FRUIT])
    assert [sweep.phase for sweep in model.history_] == ["warm-up"] + ["model"] * 4


def test_empty_texts_keep_their_rows(make):
    model = make().fit(["plum pear", "", "the of", "?!", "bolt nut"])
    assert (model.labels_ == -1).tolist() == [False, True, True, True, False]
    np.testing.assert_allclose(model.doc_topic_[1:4], 0.5, atol=0.02)
    assert_distributions(model.doc_topic_)


def test_missing_pruned_and_one_word_texts_keep_their_rows(make):
    with pytest.warns(UserWarning, match="2 of 44 texts are missing"):
        corpus = dstm.Corpus.from_texts([*FRUIT, None, np.nan, "quince", "fig"], min_documents=2)
    model = make().fit(corpus)
    assert model.labels_[40:].tolist() == [-1, -1, -1, model.labels_[0]]
    assert_distributions(model.doc_topic_)


def test_words_of_any_script_reach_the_vocabulary_whole(make):
    model = make().fit(["किताब पानी ros\xe9", "f# b12 #rain rose\u0301"] * 20)
    assert set(model.vocabulary_) == {"किताब", "पानी", "ros\xe9", "f#", "b12", "#rain"}
    model = make().fit([["雨", "伞", "🌧"], ["The", "a b", "7"]] * 20)
    assert set(model.vocabulary_) == {"雨", "伞", "🌧", "The", "a b", "7"}


@pytest.mark.parametrize(
    ("documents", "message"),
    [
        ([], "no documents"),
        (["", "the"], "stop_words"),
        (np.zeros((2, 3)), "empty"),
        *((np.array([[1, weight]]), "whole numbers") for weight in (0.4, -1, np.nan)),
    ],
)
def test_nothing_to_fit_and_weights_are_refused(make, documents, message):
    with pytest.raises(ValueError, match=message):
        make().fit(documents)


def test_new_texts_that_are_empty_or_unseen(make):
    model = make().fit(FRUIT)
    assert model.transform([]).shape == (0, 2)
    assert model.predict([]).shape == (0,)
    texts = ["plum zorp", "zorp", "", "plum"]
    shares = model.transform(texts)
    assert shares[0].tolist() == shares[3].tolist()
    assert model.predict(texts).tolist() == [model.labels_[0], -1, -1, model.labels_[0]]
    assert model.align(texts).n_unseen == 2
    with pytest.raises(TypeError, match="list"):
        model.transform("plum pear")


def test_other_vocabularies_are_matched_by_word_or_refused(make):
    model = make().fit(FRUIT)
    apart = dstm.Corpus.from_counts([[1, 5, 2]], ["plum", "zorp", "fig"])
    assert model.transform(apart).tolist() == model.transform(["fig plum fig"]).tolist()
    with pytest.raises(ValueError, match=r"7 columns.*6 words"):
        model.transform(np.ones((1, 7)))


def test_columns_and_words_agree(make):
    model = make().fit(dstm.Corpus.from_texts([*FRUIT, "quince plum fig plum"], min_documents=2))
    assert model.topic_word_.shape == (2, len(model.vocabulary_)) == (2, 6)
    order = np.argsort(-model.topic_word_, axis=1, kind="stable")
    assert model.vocabulary_[order].tolist() == model.top_words(20)
    assert_distributions(model.topic_word_)


def test_a_text_gets_the_same_row_in_any_batch(make):
    documents, _ = planted(5, 900, length=7, n_words=200, concentration=0.2)
    documents += planted(5, 5, length=90, n_words=200, concentration=0.2)[0]
    model = make(5).fit(documents)
    together = model.transform(documents)
    assert np.array_equal(together, model.doc_topic_)
    assert np.array_equal(together, model.transform(documents[::-1])[::-1])
    for row in (0, 2345, -1):
        assert np.array_equal(together[row], model.transform([documents[row]])[0])


@unsettled
@pytest.mark.parametrize("n_topics", [1, 150])
def test_too_few_or_too_many_topics(make, n_topics):
    model = make(n_topics).fit(FRUIT)
    assert_distributions(model.transform(["plum"]))
    assert {len(words) for words in model.top_words(20)} == {6}
    assert len(model.unused_topics_) == n_topics - len(set(model.labels_))
    assert np.isfinite(model.score(FRUIT))
    plt.close(report.plot_topics(model, 3))


@unsettled
@pytest.mark.parametrize("documents", [["plum"], ["plum"] * 3, ["plum pear fig"], ["plum " * 99]])
def test_the_smallest_corpora(make, documents):
    model = make()
    if isinstance(model, dstm.BTM) and documents[0] == "plum":
        with pytest.raises(ValueError, match="no pairs of words"):
            model.fit(documents)
        return
    model.fit(documents)
    assert_distributions(model.doc_topic_)
    assert_distributions(model.topic_word_)


@unsettled
@pytest.mark.parametrize(
    "model",
    [
        dstm.DualSparse,
        dstm.LDA,
        dstm.MixtureOfUnigrams,
        pytest.param(partial(dstm.DualSparse, rule="paper"), marks=pytest.mark.slow),
        pytest.param(partial(dstm.DualSparse, engine="gibbs"), marks=pytest.mark.slow),
    ],
)
@pytest.mark.slow
def test_tiny_priors_and_a_word_repeated_thousands_of_times(model):
    model = model(500, doc_smoothing=1e-4, word_smoothing=1e-4, max_sweeps=6, random_state=0)
    model.fit([*FRUIT, "fig " * 5000])
    assert_distributions(model.doc_topic_)
    assert_distributions(model.topic_word_)


@pytest.mark.slow
def test_one_huge_text_joins_its_topic(make):
    rare = " ".join(f"w{i}" for i in range(20_000))
    model = make().fit([*FRUIT, "plum pear fig " * 10_000 + rare])
    assert_distributions(model.doc_topic_)
    assert {"plum", "pear", "fig"} in [set(words) for words in model.top_words(3)]


@pytest.mark.slow
@unsettled
def test_memory_does_not_grow_as_documents_times_words(make):
    words = np.random.default_rng(0).integers(50_000, size=10**6)
    counts = sparse.coo_array((np.ones(10**6), (np.arange(10**6) // 5, words)))
    corpus = dstm.Corpus.from_counts(counts, [f"w{n}" for n in range(50_000)])
    tracemalloc.start()
    try:
        model = make(max_sweeps=2).fit(corpus)
        assert model.doc_topic_.shape == (200_000, 2)
        assert np.isfinite(dstm.evaluation.npmi(model.top_words(), corpus)).all()
        plt.close(report.plot_map(model))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 300e6
    assert sum(array.nbytes for array in jax.live_arrays()) < 1e9


@pytest.mark.slow
def test_a_seed_repeats_across_processes():
    script = (
        "import random, numpy as np, conftest\n"
        "random.seed(1); np.random.seed(1)\n"
        "texts = [f'w{i % 7} w1{i % 5} w2{i % 11}' for i in range(90)]\n"
        "for make in (conftest.MODELS | conftest.MORE_MODELS).values():\n"
        "    model = make(2, random_state=0).fit(texts)\n"
        "    print(model.vocabulary_, model.topic_word_.tolist(), model.doc_topic_.tolist())\n"
        "assert random.random() == random.Random(1).random()\n"
        "assert np.random.rand() == np.random.RandomState(1).rand()\n"
    )
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", script],
            env=os.environ | {"PYTHONHASHSEED": n},
            cwd=Path(__file__).parent,
        )
        for n in "12"
    )
    assert first == second


def test_a_fresh_seed_is_kept_and_repeats_the_fit():
    documents, _ = planted(5, 20, length=5, n_words=100, concentration=1)
    first, other = (dstm.LDA(5).fit(documents) for _ in range(2))
    again = dstm.LDA(5, random_state=first.seed_).fit(documents)
    assert np.array_equal(first.topic_word_, again.topic_word_)
    assert not np.array_equal(first.topic_word_, other.topic_word_)


def test_copies_work(make):
    model = make(devices=jax.devices()).fit(FRUIT)
    shares = model.transform(["plum nut"])
    for other in pickle.loads(pickle.dumps(model)), copy.deepcopy(model), clone(model).fit(FRUIT):
        assert np.array_equal(other.transform(["plum nut"]), shares)
        assert np.array_equal(other.doc_topic_, model.doc_topic_)
    assert model.devices == jax.devices()


def test_tables_plots_and_exports_keep_the_topics_numbers(make):
    texts = FRUIT + FRUIT[20:] * 2
    model = make().fit(texts)
    fruit, tools = model.labels_[[0, -1]]
    assert report.topics_table(model).documents[[fruit, tools]].tolist() == [20, 60]
    arrays = report.ldavis_arrays(model, texts)
    assert arrays["topic_term_dists"][:, arrays["vocab"] == "plum"].argmax() == fruit
    figure = report.plot_words(model, n_words=3)
    plt.close(figure)
    shown = {a.get_title("left").strip(): a.get_yticklabels()[0].get_text() for a in figure.axes}
    assert shown[f"Topic {fruit}"] in FRUIT[0]
    assert shown[f"Topic {tools}"] in FRUIT[-1]


def test_a_word_list_scores_alike_in_any_company():
    lists = [["plum", "pear", "nut"], ["bolt", "gear"]]
    for measure in "npmi", "uci", "pmi", "umass", "c_v":
        alone, beside = (dstm.coherence(lists[:n], FRUIT, measure, zero_pairs=-1) for n in (1, 2))
        assert alone[0] == pytest.approx(beside[0])


@pytest.mark.slow
@unsettled
def test_a_best_number_of_topics_at_the_edge_is_warned_of(make):
    texts = [f"w{3 * k} w{3 * k + 1} w{3 * k + 2}" for k in range(8)] * 20
    with pytest.warns(UserWarning, match="at the edge"):
        choice = dstm.choose_k(make(max_sweeps=20), texts, [2, 4], seeds=2)
    assert len(choice.table) == 2


def test_pipelines_and_searches_work(make):
    pipeline = Pipeline([("counts", CountVectorizer()), ("topics", make())])
    folds = KFold(2, shuffle=True, random_state=0)
    search = GridSearchCV(pipeline, {"topics__n_topics": [1, 2]}, cv=folds).fit(FRUIT)
    assert search.best_params_ == {"topics__n_topics": 2}
    assert search.best_estimator_.get_feature_names_out().tolist() == ["topic_0", "topic_1"]


def test_every_form_of_input_gives_the_same_fit():
    tokens = [text.split() for text in FRUIT]
    counts = CountVectorizer().fit_transform(FRUIT)
    forms = pd.Series(FRUIT), np.array(FRUIT), iter(FRUIT), tokens, pd.Series(tokens), counts
    expected = dstm.DualSparse(2, random_state=0).fit_transform(FRUIT)
    for form in (*forms, counts.toarray()):
        assert np.array_equal(dstm.DualSparse(2, random_state=0).fit_transform(form), expected)


def test_a_model_fitted_to_tokens_finds_them_in_strings():
    model = dstm.LDA(2, random_state=0).fit([["R", "2008", "plum"], ["the", "Nut"]] * 9)
    aligned = model.align(["R 2008 Plum, the Nut! zorp"])
    assert aligned.counts.toarray().tolist() == [[1, 1, 1, 1, 1]]
    assert aligned.n_unseen == 1


def test_refitting_replaces_everything_and_a_failed_fit_nothing():
    model = dstm.DualSparse(2, random_state=0).fit(FRUIT)
    before = model.transform(["plum"])
    with pytest.raises(ValueError, match="no words"):
        model.fit([""])
    assert np.array_equal(model.transform(["plum"]), before)
    model.fit(["cat dog"] * 5 + ["sun moon"] * 5)
    assert model.predict(["plum", "cat"]).tolist() == [-1, model.labels_[0]]
    assert len(model.topic_selectors_) == 10


@pytest.mark.parametrize("rule", ["sets", "tokens"])
def test_focused_topics_terms_and_sparsity(rule):
    texts = [*FRUIT * 3, "plum pear fig plum bolt nut gear", ""]
    model = dstm.DualSparse(2, rule=rule, random_state=0).fit(texts)
    fruit, tools = model.labels_[[0, 20]]
    assert [model.focused_topics()[row] for row in (0, 20, -2, -1)] == [
        [fruit], [tools], [fruit, tools], []
    ]  # fmt: skip
    assert set(model.focused_terms(3)[tools]) == {"bolt", "nut", "gear"}
    assert model.doc_sparsity_[-2] == pytest.approx(1 - (1 + 2) / (2 + 2), abs=0.01)
    assert model.doc_sparsity_[0] > model.doc_sparsity_[-2]
    np.testing.assert_allclose(model.topic_selectors_[-1], 0.75, rtol=1e-5)


class Tilted(dstm.Prior):
    power: float = 1.0

    def concentration(self):
        return jnp.arange(1.0, 7) ** self.power


def test_a_new_prior_needs_only_its_concentration():
    ours = dstm.TopicModel(2, word_prior=Tilted(), random_state=0).fit(FRUIT)
    same = dstm.LDA(2, word_smoothing=np.arange(1.0, 7), random_state=0).fit(FRUIT)
    np.testing.assert_allclose(ours.topic_word_, same.topic_word_, atol=1e-6)
    assert not hasattr(ours, "term_selectors_")


@pytest.mark.parametrize("max_sweeps", [1, 50])
def test_a_prior_that_gives_nan_stops_the_fit(max_sweeps):
    with pytest.raises(FloatingPointError, match="sweep"):
        dstm.TopicModel(2, word_prior=Tilted(np.nan), max_sweeps=max_sweeps).fit(FRUIT)


def test_the_progress_bar_goes_to_standard_error(capsys):
    dstm.LDA(2, progress=True).fit(FRUIT)
    printed = capsys.readouterr()
    assert (printed.out, "sweep" in printed.err) == ("", True)
    dstm.LDA(2).fit(FRUIT)
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (dstm.LDA(0), "n_topics"),
        (dstm.LDA(2.5), "n_topics"),
        (dstm.LDA(10**6), "n_topics.*2,048"),
        (dstm.LDA(2, doc_smoothing=0), "doc_smoothing"),
        (dstm.LDA(2, word_smoothing=np.nan), "word_smoothing"),
        (dstm.LDA(2, word_smoothing=[1, 2]), "one number or 6"),
        (dstm.LDA(2, word_smoothing=np.ones((3, 6))), r"shape \(3, 6\)"),
        (dstm.LDA(2, max_sweeps=0), "max_sweeps"),
        (dstm.LDA(2, tolerance=-1), "tolerance"),
        (dstm.LDA(2, random_state=-1), "random_state"),
        (dstm.LDA(2, engine="magic"), "engine"),
        (dstm.LDA(2, devices=2), "devices"),
        (dstm.DualSparse(2, rule="set"), "rule"),
        (dstm.DualSparse(2, rule="sets", max_topics=None), "needs a cap"),
        (dstm.DualSparse(2, rule="paper", max_topics=2), "no cap"),
        (dstm.DualSparse(40, rule="sets", max_topics=30), "limit"),
        (dstm.DualSparse(2, max_topics=0), "max_topics"),
        (dstm.DualSparse(2, doc_selection=1), "doc_selection must be a pair"),
        (dstm.DualSparse(2, weak_smoothing=2), "weak_smoothing"),
        (dstm.TopicModel(2, word_prior=dstm.OneTopicPrior()), "document prior"),
        (dstm.TopicModel(2, doc_prior=0.1), "must be a Prior"),
    ],
)
def test_bad_settings_are_named(model, message):
    with pytest.raises((TypeError, ValueError), match=message):
        model.fit(FRUIT)


def test_a_table_past_the_limit_is_refused():
    with pytest.raises(ValueError, match="prune"):
        dstm.LDA(2000).fit(sparse.eye_array(100_000))


def test_an_unfitted_model_says_so():
    with pytest.raises(NotFittedError, match="call fit"):
        dstm.LDA(2).transform(["plum"])
