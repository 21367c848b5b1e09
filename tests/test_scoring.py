import csv
from pathlib import Path

import numpy as np
import pytest
from examples import FRUIT, planted

import dstm_jax as dstm
from dstm_jax.cli.main import main
from dstm_jax.zoo.scoring import evaluate

KINDS = ["fruit"] * 20 + ["tool"] * 20


@pytest.fixture
def saved(tmp_path, monkeypatch):
    """A folder with a table and its model. JAX is set up, so `configure` has nothing to do."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(dstm, "configure", lambda *_, **__: None)
    rows = zip([*FRUIT, "zorp", "fig"], [*KINDS, "tool", ""], strict=True)
    Path("in.csv").write_text("subject,kind\n" + "".join(f"{a},{b}\n" for a, b in rows))
    dstm.LDA(2, random_state=0).fit(FRUIT).save("m.dstm")


def table(name):
    return list(csv.DictReader(Path(name).read_text().splitlines()))


def test_a_scorecard_of_planted_topics():
    documents, labels = planted(2, 250, length=8, n_words=500)
    model = dstm.LDA(2, random_state=0).fit(documents)
    card = evaluate(model, documents, labels=labels, n_words=3, refits=1)
    for name in ("nmi", "purity", "svm_accuracy", "stability", "diversity"):
        assert card.overall[name] == pytest.approx(1)
    np.testing.assert_allclose(card.topics["npmi"], dstm.coherence(model.top_words(3), documents))
    assert card.overall["perplexity"] == dstm.perplexity(model, documents)
    assert "perplexity" not in evaluate(model, [words[:1] for words in documents]).overall
    with pytest.raises(ValueError, match="3 labels for 500"):
        evaluate(model, documents, labels="abc")


def test_a_matrix_without_words_has_a_scorecard():
    counts = dstm.Corpus.from_texts(FRUIT).counts
    card = evaluate(dstm.LDA(2, random_state=0).fit(counts), counts, window=None, n_words=3)
    assert card.overall["npmi"] == pytest.approx(1)


def test_evaluate_passes_over_rows_with_no_label_or_no_word(saved, capsys):
    command = "evaluate m.dstm in.csv --text-column subject --label-column Kind --top-words 3"
    assert main([*command.split(), "--out", "out"]) == 0
    scores = {row["score"]: float(row["value"]) for row in table("out/scores.csv")}
    assert scores["nmi"] == scores["diversity"] == 1
    assert scores["unknown_tokens"] == pytest.approx(1 / 122, abs=1e-6)
    assert sorted(table("out/topic_scores.csv")[0]["top_words"]) in map(sorted, FRUIT)
    assert "exclusivity" in capsys.readouterr().out


def test_evaluate_counts_in_the_reference(saved, capsys):
    Path("other.txt").write_text("Plum\npear\nfig\nbolt nut\nbolt nut\nbolt nut\n")
    command = "evaluate m.dstm in.csv --text-column subject --top-words 3 --reference other.txt"
    assert main([*command.split(), "--zero-pairs", "-1", "--window", "document", "--out", "o"]) == 0
    scores = sorted(float(row["npmi"]) for row in table("o/topic_scores.csv"))
    assert scores == pytest.approx([-1, 1 / 3], abs=1e-5)
    assert "gear" in capsys.readouterr().err


def test_choose_k_prints_its_pick_and_writes_a_table_and_a_plot(saved, capsys):
    command = "choose-k in.csv --text-column subject --model lda --candidates 1,2,3 --out out"
    assert main(command.split()) == 0
    assert capsys.readouterr().out.endswith("best: 2\n")
    assert [row["n_topics"] for row in table("out/choice.csv")] == ["1", "2", "3"]
    assert Path("out/choice.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("choose-k in.csv --candidates 2-5", "--candidates"),
        ("choose-k in.csv --candidates 0,2", "n_topics"),
        ("evaluate m.dstm in.csv --label-column type", "no column 'type'"),
        ("evaluate m.dstm in.csv --window wide", "--window"),
        ("evaluate m.dstm in.csv --measure cv", "c_v"),
        ("evaluate m.dstm in.csv --reference-column a", "needs --reference"),
    ],
)
def test_a_mistake_gives_one_line(saved, capsys, command, cause):
    assert main([*command.split(), "--text-column", "subject"]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
