import json
import sys
import unicodedata
from collections import Counter
from functools import partial

import numpy as np
import pandas as pd
import pytest
from examples import FRUIT
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from dstm_jax import Corpus, read_corpus
from dstm_jax.corpus.tokenizer import TOKEN_PATTERN, Tokenizer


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
        ("salt &amp;amp; \x1b[31mpepper\x1b[0m |BR| bit.ly/3xYz", "salt pepper"),
        ('<style>p {color: red}</style><p class="big">plum<br/>pear</p>', "plum pear"),
        ("centre a <div> in asp.net/mvc", "centre div asp net mvc"),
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


def in_order(corpus):
    return " ".join(corpus.vocabulary[column] for column in corpus.tokens)


@given(st.text(st.sampled_from('aBw#.,:!?()"'), max_size=8), st.booleans())
def test_the_short_cut_for_plain_words_agrees_with_the_pattern(piece, lowercase):
    usual, other = (Tokenizer(frozenset(), lowercase, TOKEN_PATTERN + end) for end in ("", " "))
    assert list(usual.splitter()(piece)) == list(other.splitter()(piece))


GERMAN = "Der Drucker ist seit heute nicht mehr da, und wir haben auch keine Tinte für ihn"
FRENCH = "L'imprimante ne marche plus depuis que nous avons mis de l'encre dans le bac, c'est tout"


@pytest.mark.parametrize(
    ("texts", "options", "words"),
    [
        ([GERMAN], {}, "drucker heute tinte"),
        (
            [FRENCH, GERMAN, "the toner"],
            {},
            "imprimante marche mis encre bac drucker heute tinte toner",
        ),
        (
            ["war war war, men die, a son in a van with a hat"],
            {},
            "war war war men die son van hat",
        ),
        (["die Tinte the toner"], {"stop_words": "german"}, "tinte the toner"),
        (["die Tinte the toner"], {"stop_words": "english, German", "ignore": ["Toner"]}, "tinte"),
    ],
)
def test_stop_words_follow_the_language(texts, options, words):
    assert in_order(Corpus.from_texts(texts, **options)) == words


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("外卖小哥辛苦，30分钟送到", {"外卖", "小哥", "辛苦", "分钟", "送到"}),  # noqa: RUF001
        ("パスワードを忘れました", {"パスワード", "忘れ"}),
    ],
)
def test_unspaced_scripts_are_segmented(text, words):
    assert set(Corpus.from_texts([text]).vocabulary) == words


# "visual studio" always comes together, and "studio code" half of the time.
PHRASED = [f"w{n} visual studio {'code' if n % 2 else f'x{n}'} of the v{n} y{n}" for n in range(20)]


def test_the_stronger_of_two_phrases_is_joined_and_none_spans_documents():
    tokenizer = Corpus.from_texts(PHRASED, phrases=True).tokenizer
    assert tokenizer.phrases == (("visual", "studio"), ("studio", "code"))
    texts = ["Visual Studio Code", "", "studio code visual", "studio", "visual of studio"]
    counts, words, order = tokenizer.tokens(texts).counted()
    assert [
        words[w] for w in order
    ] == "visual_studio code studio_code visual studio visual studio".split()  # noqa: SIM905
    assert counts.sum(1).tolist() == [2, 0, 2, 1, 2]


def test_a_saved_tokeniser_reads_as_the_fitted_one_did():
    texts = [*PHRASED, *[FRENCH] * 3, "<b>plum</b> 外卖小哥辛苦"]
    corpus = Corpus.from_texts(texts, phrases=True, segmenter="jieba")
    assert {"visual_studio", "encre", "外卖"} <= set(corpus.vocabulary)
    restored = Tokenizer.restore(json.loads(json.dumps(corpus.tokenizer.describe())), None)
    again = Corpus.aligned(texts, corpus.vocabulary, corpus.n_words, restored)
    assert (bags(again), again.n_unseen) == (bags(corpus), 0)


def test_a_new_file_is_read_with_the_models_tokeniser(tmp_path):
    (tmp_path / "new.txt").write_text("visual studio")
    known = Corpus.from_texts(PHRASED, phrases=True)
    new = read_corpus(tmp_path / "new.txt")
    assert bags(Corpus.aligned(new, known.vocabulary, known.n_words, known.tokenizer)) == [
        {"visual_studio": 1}
    ]


def test_unspaced_scripts_ask_for_a_segmenter(monkeypatch):
    monkeypatch.setitem(sys.modules, "rjieba", None)
    with pytest.warns(UserWarning, match=r"needs a segmenter.*pip install .*segmenters"):
        Corpus.from_texts(["今天下雨了"])
    assert Corpus.from_tokens([["雨", "伞"]]).vocabulary == ["伞", "雨"]


@given(st.lists(st.lists(st.text(max_size=3), max_size=6), max_size=8))
def test_token_lists_are_counted_as_they_are(documents):
    assert bags(Corpus.from_tokens(documents)) == [Counter(words) for words in documents]


@pytest.mark.filterwarnings("ignore:.*segmenter")
@given(st.lists(st.text(), max_size=8))
def test_a_text_is_counted_alike_in_any_company(texts):
    read = partial(Corpus.from_texts, stop_words="english", segmenter=None)
    assert bags(read(texts)) == [bags(read([text]))[0] for text in texts]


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
        (lambda: Corpus.from_texts(FRUIT, stop_words="klingon"), "stop_words"),
        (lambda: Corpus.from_texts(FRUIT, segmenter="mecab"), "segmenter"),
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
