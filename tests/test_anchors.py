"""On a few texts, the default rule keeps its topics apart."""

import numpy as np
import pytest

import dstm_jax as dstm

MANUAL = ["plum pear plum", "bolt nut", "pear nut"]
TWO_GROUPS = ["plum pear plum", "pear fig plum", "bolt nut gear", "nut bolt nut"]


@pytest.mark.parametrize("tolerance", [0.01, 1e-6])
def test_two_groups_of_two_texts_get_two_topics(tolerance):
    model = dstm.DualSparse(2, tolerance=tolerance, random_state=0).fit(TWO_GROUPS)
    fruit = model.doc_topic_[:, model.labels_[0]]
    assert fruit[:2].min() > 2 / 3
    assert fruit[2:].max() < 1 / 3


@pytest.mark.parametrize("docs", [MANUAL, TWO_GROUPS])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_the_default_rule_beats_the_constant_answer(docs, seed):
    model = dstm.DualSparse(2, random_state=seed)
    found = dstm.compare(model, docs, methods=["exact", "sets", "constant"])
    sets, constant = found.errors("sets"), found.errors("constant")
    assert sets["same_topic"] < 0.5 * constant["same_topic"]
    for name in ("next_word", "terms_selected"):
        assert sets[name] < 0.9 * constant[name]


@pytest.mark.slow
def test_it_does_so_on_average_over_toys_from_the_papers_model():
    program = dstm.DualSparse(3, weak_smoothing=1e-7).program([f"w{i}" for i in range(12)])
    lengths, tables = [3, 3, 3], []
    for seed in range(6):
        corpus = program.corpus(program.simulate(lengths, seed)["words"], lengths)
        model = dstm.DualSparse(3, weak_smoothing=1e-7, random_state=seed)
        tables.append(dstm.compare(model, corpus, methods=["exact", "sets", "constant"]).table)
    mean = (sum(tables) / len(tables))[["same_topic", "next_word"]]
    assert (mean.loc["sets"] < 0.5 * mean.loc["constant"]).all()


def test_copies_of_one_text_get_the_same_shares_however_many_topics_are_spare():
    shares = dstm.DualSparse(4, random_state=0).fit_transform(["plum pear", "", "plum pear"])
    np.testing.assert_allclose(shares[0], shares[2])
    np.testing.assert_allclose(shares[1], 0.25)
