"""What the models with an update of their own have in common."""

from functools import partial

import jax
import numpy as np
import pytest
from examples import FRUIT, planted

import dstm_jax as dstm
from dstm_jax import evaluation

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

BASELINES = {
    "btm": dstm.BTM,
    "stc": dstm.STC,
    "quadratic": dstm.RegLDA,
    "convolved": partial(dstm.RegLDA, form="convolved"),
    "vb": partial(dstm.LDA, engine="vb"),
}


@pytest.mark.parametrize("name", BASELINES)
@pytest.mark.slow
def test_planted_topics_are_found_alike_on_one_device_and_on_two(name):
    documents, labels = planted(3, 900, length=7, n_words=200)
    one, two = (
        BASELINES[name](3, devices=jax.devices()[:n], random_state=0).fit(documents) for n in (1, 2)
    )
    assert evaluation.nmi(two.doc_topic_, labels) > 0.9
    np.testing.assert_allclose(one.doc_topic_, two.doc_topic_, atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("name", BASELINES)
def test_tiny_priors_and_a_word_repeated_thousands_of_times(name):
    tiny = {"word_smoothing": 1e-4} | ({} if name == "stc" else {"doc_smoothing": 1e-4})
    model = BASELINES[name](500, max_sweeps=6, random_state=0, **tiny).fit([*FRUIT, "fig " * 5000])
    for rows in model.doc_topic_, model.topic_word_:
        assert (rows >= 0).all()
        np.testing.assert_allclose(rows.sum(1), 1, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "setting", "value"),
    [
        ("btm", "window", 1),
        ("btm", "window", 10**6),
        ("btm", "word_smoothing", [1, 2]),
        ("stc", "coupling", 0),
        ("stc", "sparsity", -1),
        ("quadratic", "form", "quad"),
        ("quadratic", "strength", np.nan),
        ("quadratic", "doc_smoothing", 0),
        ("vb", "list_length", 8),
        ("vb", "word_smoothing", np.ones((3, 6))),
    ],
)
def test_bad_settings_are_named(name, setting, value):
    with pytest.raises(ValueError, match=setting):
        BASELINES[name](2, **{setting: value}).fit(FRUIT)
