"""`compare`, its command, and fits by Gibbs."""

import numpy as np
import pandas as pd
import pytest
from examples import FRUIT, planted

import dstm_jax as dstm
from dstm_jax.cli.main import main
from dstm_jax.evaluation import nmi
from dstm_jax.report.comparison import plot_comparison

TOPICS = np.random.default_rng(0).dirichlet(np.ones(4), 3)
IN_DOUBT = ["plum pear plum", "bolt nut", "pear nut"]
DOCS = ["plum pear plum", "bolt nut plum"]


@pytest.mark.slow
def test_with_fixed_topics_the_derived_rules_beat_the_printed_one():
    methods = ["exact", "gibbs", "sets", "tokens", "paper"]
    found = dstm.compare(dstm.DualSparse(3, random_state=0), DOCS, TOPICS, methods=methods)
    table = found.table
    assert list(table.index) == methods
    for name in ("assignments", "topic_selectors"):
        errors = table[name]
        assert errors.exact == 0 < errors.gibbs < 0.02
        assert errors.sets < 0.01 < errors.tokens < errors.paper
    assert (table.seconds > 0).all()
    assert len(plot_comparison(found).axes) == 4 * 5


@pytest.mark.slow
def test_with_fixed_topics_the_set_rule_knows_which_tokens_go_together():
    documents, words = [[0, 1, 0], [], [2, 3, 0, 1]], [0, 1, 0, 2, 3, 0, 1]
    model = dstm.TopicModel(3, dstm.SpikeSlabPrior(quadrature=5))
    corpus = model.program(list("abcd")).corpus(words, [len(d) for d in documents])
    found = dstm.compare(model, corpus, TOPICS, methods=["exact", "sets", "constant"])
    exact, sets, constant = found.posteriors.values()
    np.testing.assert_allclose(sets.same_topic, exact.same_topic, atol=1e-4)
    assert np.abs(sets.assignments @ sets.assignments.T - exact.same_topic)[0, 1] > 0.1
    np.testing.assert_allclose(found.quantities("constant")["same_topic"], 1 / 3)
    np.testing.assert_allclose(constant.next_word, [TOPICS.mean(0)] * 3)
    np.testing.assert_allclose(constant.topic_selectors, 2 / 3, atol=1e-5)  # 1, 2 or 3 of the 3


@pytest.mark.parametrize(
    ("model", "row"),
    [
        (dstm.DualSparse(2, random_state=0), "sets"),
        (dstm.DualSparse(3, weak_smoothing=1e-7, max_sweeps=20, random_state=1), "sets"),
        (dstm.DualSparse(2, rule="tokens", tolerance=1e-3, random_state=2), "tokens"),
    ],
)
@pytest.mark.slow
def test_a_rules_row_is_what_a_fit_gives(model, row):
    shown = dstm.compare(model, IN_DOUBT, methods=[row]).posteriors[row]
    model.fit(IN_DOUBT)
    for name in ("doc_topic", "topic_word", "topic_selectors", "term_selectors"):
        np.testing.assert_allclose(getattr(shown, name), getattr(model, f"{name}_"), atol=1e-5)


def test_cvb0_is_near_the_posterior_where_that_is_sharp():
    found = dstm.compare(dstm.LDA(2, random_state=0), FRUIT)
    assert list(found.posteriors) == ["gibbs", "cvb0", "constant"]
    assert set(found.errors("cvb0")) == {"same_topic", "next_word"}
    assert max(found.errors("cvb0").values()) < 0.01
    assert found.posteriors["cvb0"].same_topic[0, [1, -1]].round(1).tolist() == [1, 0]


@pytest.mark.parametrize(
    ("docs", "options", "message"),
    [
        (FRUIT * 9, {}, "1,024 tokens"),
        (FRUIT, {"methods": ["exact"]}, "assignments"),
        (DOCS, {"methods": ["sets"]}, "one of 'exact'"),
        (DOCS, {"methods": ["gibbs"], "n_draws": 1}, "n_draws"),
    ],
)
def test_refusals(docs, options, message):
    with pytest.raises(ValueError, match=message):
        dstm.compare(dstm.LDA(2), docs, **options)


@pytest.mark.slow
def test_the_command_prints_and_writes_the_table(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(dstm, "configure", lambda *_, **__: None)
    methods = ["--method", "exact", "--method", "cvb0"]
    assert main(["compare", "--model", "mixture", *methods, "--out", str(tmp_path)]) == 0
    assert "Errors against exact" in capsys.readouterr().out
    assert pd.read_csv(tmp_path / "comparison.csv").method.tolist() == ["exact", "cvb0"]
    assert (tmp_path / "comparison.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("model", [dstm.DualSparse, dstm.LDA, dstm.MixtureOfUnigrams])
@pytest.mark.slow
def test_gibbs_chains_find_planted_topics_and_agree(model, tmp_path):
    documents, labels = planted(4, 200, length=8, n_words=200)
    documents += [*planted(4, 1, length=60, n_words=200)[0], []]
    model = model(4, engine="gibbs", n_chains=3, max_sweeps=100, random_state=0).fit(documents)
    assert nmi(model.doc_topic_[:-1], [*labels, 0, 1, 2, 3]) > 0.95
    assert model.n_sweeps_ == 100
    counts = dstm.Corpus.of(documents).counts
    np.testing.assert_allclose(model._fitted.fit.counts.sum(0), counts.sum(0), rtol=1e-4)
    assert model.r_hat_ < 1.3
    assert model.effective_samples_ > 5
    model.save(tmp_path / "model.dstm")
    assert dstm.load(tmp_path / "model.dstm").r_hat_ == model.r_hat_


def test_the_printed_rule_has_no_sampler():
    with pytest.raises(ValueError, match="cannot run under Gibbs"):
        dstm.DualSparse(2, rule="paper", engine="gibbs").fit(FRUIT)
