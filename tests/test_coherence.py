import math
from itertools import combinations

import numpy as np
import pytest
from examples import FRUIT
from hypothesis import given
from hypothesis import strategies as st

import dstm_jax as dstm
from dstm_jax.evaluation import coherence_details

A, B = "abc ab acd bc de abce", "abacda cdeb ba eed"
MEASURES = "pmi", "npmi", "umass", "c_v"
VECTORS = [
    (A, "abc", None, (0.117783, 0.169925, -0.287682, 0.752150)),
    (A, "abc", 10, (0.117783, 0.169925, -0.287682, 0.752150)),
    (A, "cea", None, (-0.152527, -0.050397, -0.789041, 0.513164)),
    (A, "abd", None, (-8.765614, -0.312066, -9.633177, 0.336004)),
    (A, "ace", None, (-0.152527, -0.050397, -1.020090, 0.513164)),
    (A, "abz", None, (0.039261, 0.056642, -0.095894, 0.543714)),
    (B, "abc", 3, (-0.109501, 0.012812, -0.366204, 0.578889)),
    (B, "acd", 2, (-0.249381, -0.082353, -0.462098, 0.475283)),
    ("a b c", "abc", None, (-25.433797, -0.920480, -26.532409, 0.295781)),
    ("ab bac", "ab", None, (0, 1, 0, 1)),
]


def letters(texts):
    return [list(text) for text in texts.split(" ")]


@pytest.mark.parametrize(("texts", "words", "window", "expected"), VECTORS)
def test_known_cases(texts, words, window, expected):
    reference = [*letters(texts), []]
    scores = [coherence_details([list(words)], reference, m, window).scores[0] for m in MEASURES]
    np.testing.assert_allclose(scores, expected, atol=1e-6)


@given(
    st.lists(st.text("abcdexy", max_size=14), max_size=6),
    st.lists(st.text("abcdez", min_size=2, max_size=5), min_size=1, max_size=3),
    st.none() | st.integers(2, 15),
    st.sampled_from([list, dstm.Corpus.from_tokens]),
)
def test_scores_equal_a_count_of_every_window(texts, lists, window, form):
    texts = [*texts, "x"]
    units = [
        text[start:][:window]
        for text in filter(None, texts)
        for start in range(max(len(text) - (window or 99), 0) + 1)
    ]

    def holding(*words):
        return sum(set(words) <= set(unit) for unit in units)

    def pmi(a, b):
        if not holding(a, b):
            return -7 if holding(a) and holding(b) else 0
        return math.log(holding(a, b) * len(units) / holding(a) / holding(b))

    pairs = [[pmi(*pair) for pair in combinations(words, 2)] for words in lists]
    reference = form(map(list, texts))
    found = coherence_details(list(map(list, lists)), reference, "uci", window, -7)
    np.testing.assert_allclose(found.scores, list(map(np.mean, pairs)), atol=1e-8)
    np.testing.assert_allclose(found.unseen_pairs, [p.count(-7) / len(p) for p in pairs])
    assert found.absent_words == sorted(set("".join(lists)) - set("".join(texts)))


@pytest.mark.parametrize(
    ("measure", "usual"), [("npmi", 10), ("uci", 10), ("c_v", 110), ("pmi", None)]
)
def test_each_measure_has_its_usual_window(measure, usual):
    reference = [list("abc" + "x" * 8 + "c" + "y" * 200 + "ab"), list("ax")]
    scores = {w: dstm.coherence([list("abc")], reference, measure, w)[0] for w in (10, 110, None)}
    assert len(set(scores.values())) == 3
    assert dstm.coherence([list("abc")], reference, measure)[0] == scores[usual]


def test_what_the_reference_cannot_tell_is_reported():
    with pytest.warns(UserWarning, match="33.3% of the pairs"):
        assert dstm.coherence([list("abd")], letters(A))[0] == pytest.approx(-0.312066, abs=1e-6)
    assert dstm.coherence([list("abd")], letters(A), "pmi", zero_pairs=0)[0] == pytest.approx(
        -0.056633, abs=1e-6
    )
    for measure in MEASURES:
        with pytest.warns(UserWarning, match="blick.*zorp"):
            assert dstm.coherence([["zorp", "blick"]], FRUIT, measure)[0] == 0


def test_a_matrix_is_counted_by_document_only():
    matrix = dstm.Corpus.from_counts([[2, 1, 0], [0, 0, 1]], list("abc"))
    assert dstm.coherence([list("ab")], matrix, window=None)[0] == pytest.approx(1)
    with pytest.raises(ValueError, match="window=None"):
        dstm.coherence([list("ab")], matrix)


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        ({"word_lists": ["plum", "pear"]}, "for each topic"),
        ({"word_lists": [["plum"]]}, "at least 2"),
        ({"word_lists": [[("plum", 0.5), ("pear", 0.5)]]}, "words for each topic"),
        ({"reference": ["", "the"]}, "reference"),
        ({"measure": "cv"}, "c_v"),
        ({"window": 0}, "window"),
        ({"zero_pairs": "skip"}, "zero_pairs"),
        ({"zero_pairs": np.nan}, "zero_pairs"),
    ],
)
def test_a_mistake_is_named(mistake, cause):
    with pytest.raises(ValueError, match=cause):
        dstm.coherence(**{"word_lists": [["plum", "pear"]], "reference": FRUIT} | mistake)
