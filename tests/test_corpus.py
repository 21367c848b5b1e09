import unicodedata
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from examples import FRUIT
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from dstm_jax import Corpus


def bags(corpus):
    return [
        {word: n for word, n in zip(corpus.vocabulary, row, strict=True) if n}
        for row in corpus.counts.toarray().tolist()
    ]


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("PLUM, pear! The plum.", "plum pear plum"),
        ("C++ and C# vs. F#?", "c++ c# f#"),
        ("f# b12 #rain 🌧", "f# b12 #rain"),
        ("Ann's dog doesn\u2019t bark at l'eau", "ann dog bark l'eau"),
        ("x 2008 3.5 3d mod_rewrite _bold_", "3d mod_rewrite bold"),
        ("@ann ann@example.org (https://example.org/a?b=c) WWW.example.org rain", "rain"),
        ("M9V)F+R0$#!@(&X:Q<=>?[]^8J4K5L6M7N8O9P0Q1R2S3T4U5V6W7X8Y9Z0A1 rain", "rain"),
        (",".join(["fig", "nut"] * 20), "fig nut " * 20),
        ("login&register", "login register"),
        ("salt &amp; pepper&nbsp;mill", "salt pepper mill"),
        ("किताब पानी", "किताब पानी"),
        ("Größe ΟΔΟΣ дом 비", "größe οδος дом 비"),
        ("rosé " + unicodedata.normalize("NFD", "rosé"), "rosé rosé"),
        ("\ufb01g soft\u00adware", "fig software"),
    ],
)
def test_default_tokens(text, tokens):
    assert bags(Corpus.from_texts([text])) == [Counter(tokens.split())]


def test_tokenising_options():
    def words(text, **options):
        return Corpus.from_texts([text], **options).vocabulary

    assert words("f# b12 #rain 🌧", token_pattern=r"\S+") == ["#rain", "b12", "f#", "🌧"]
    assert words("The Plum pear", lowercase=False) == ["Plum", "pear"]
    assert words("the plum pear", stop_words=["Plum"]) == ["pear", "the"]
    assert words("the plum", stop_words=None) == ["plum", "the"]
    assert words("今天下雨了", tokenizer=list) == sorted("今天下雨了")


def test_unspaced_scripts_ask_for_a_segmenter():
    with pytest.warns(UserWarning, match="segmenter"):
        Corpus.from_texts(["今天下雨了"])
    assert Corpus.from_tokens([["雨", "伞"]]).vocabulary == ["伞", "雨"]


@given(st.lists(st.lists(st.text(max_size=3), max_size=6), max_size=8))
def test_token_lists_are_counted_as_they_are(documents):
    assert bags(Corpus.from_tokens(documents)) == [Counter(words) for words in documents]


@pytest.mark.filterwarnings("ignore:.*segmenter")
@given(st.lists(st.text(), max_size=8))
def test_a_text_is_counted_alike_in_any_company(texts):
    assert bags(Corpus.from_texts(texts)) == [bags(Corpus.from_texts([t]))[0] for t in texts]


@pytest.mark.parametrize("missing", [None, float("nan"), pd.NA])
def test_missing_cells_are_empty_and_counted_in_one_warning(missing):
    with pytest.warns(UserWarning, match="2 of 3 texts are missing") as caught:
        corpus = Corpus.of(pd.Series([missing, "plum", missing], dtype=object))
    assert len(caught) == 1
    assert bags(corpus) == [{}, {"plum": 1}, {}]


def test_pruning_keeps_rows_and_columns_aligned():
    corpus = Corpus.from_texts([*FRUIT, "quince"], min_documents=2, columns={"id": range(41)})
    assert corpus.empty.tolist() == [False] * 40 + [True]
    assert corpus.columns["id"] == list(range(41))
    assert bags(corpus)[20] == {"bolt": 1, "nut": 1, "gear": 1}


def test_pruning_by_share_and_by_number():
    documents = [["a", "b", "c"], ["a", "b"], ["a", "d"], ["a"]]
    assert Corpus.from_tokens(documents, max_share=0.5).vocabulary == ["b", "c", "d"]
    assert Corpus.from_tokens(documents, max_words=2).vocabulary == ["a", "b"]
    assert Corpus.from_tokens(documents, max_share=0.5, max_words=1).vocabulary == ["b"]
    assert Corpus.from_tokens([["a"]] * 29 + [["b"]] * 71, max_share=0.29).vocabulary == ["a"]


def test_a_matrix_is_copied_and_named():
    matrix = sparse.csr_matrix([[0, 2], [1, 0]])
    corpus = Corpus.from_counts(matrix, {"pear": 1, "plum": 0})
    matrix.data[:] = 9
    assert bags(corpus) == [{"pear": 2}, {"plum": 1}]
    assert bags(Corpus.from_counts(pd.DataFrame({"plum": [0, 1], "pear": [2, 0]}))) == bags(corpus)


@pytest.mark.parametrize("value", [0.4, -1, np.nan, np.inf, 2**31 + 5])
def test_weights_are_not_taken_for_counts(value):
    with pytest.raises(ValueError, match="whole numbers"):
        Corpus.of(np.array([[1, value]]))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Corpus.of("plum pear"), "list of documents"),
        (lambda: Corpus.of({"a": "plum"}), "list of documents"),
        (lambda: Corpus.of(pd.DataFrame({"text": FRUIT})), "text column"),
        (lambda: Corpus.of(["plum", 404]), "document 1 is of type int"),
        (lambda: Corpus.of([["plum"], "pear"]), "document 1 is of type str"),
        (lambda: Corpus.of([[1, 0], [0, 1]]), "tokens must be strings"),
        (lambda: Corpus.from_tokens(FRUIT), "not a list of tokens"),
        (lambda: Corpus.from_texts(FRUIT, min_documents=99), "min_documents=99"),
        (lambda: Corpus.from_texts(FRUIT, max_share=50), "max_share"),
        (lambda: Corpus.from_texts(FRUIT, stop_words="german"), "stop_words"),
        (lambda: Corpus.from_texts(FRUIT, token_pattern="("), "token_pattern"),
        (lambda: Corpus.from_texts(FRUIT, tokenizer=str.strip), "list of tokens"),
        (lambda: Corpus.from_texts(FRUIT, columns={"id": [1]}), "'id' has 1 rows"),
        (lambda: Corpus.from_texts(FRUIT, min_df=2), "'min_df'.*min_documents"),
        (lambda: Corpus.from_texts(FRUIT, stop_words=["plum", None]), "stop_words"),
        (lambda: Corpus.from_counts(np.eye(2), {0: "plum", 1: "fig"}), "words to columns"),
        (lambda: Corpus.from_counts(np.eye(2), ["plum"]), "2 columns.*1 words"),
        (lambda: Corpus.from_counts(np.eye(2), ["plum", "plum"]), "1 of them distinct"),
    ],
)
def test_bad_input_is_named(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build()
