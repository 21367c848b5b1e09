"""A streamed fit does not depend on the file's order, or on columns that it does not use."""

import tempfile
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from examples import planted

import dstm_jax as dstm
from dstm_jax.cli import streaming
from dstm_jax.cli.main import main
from dstm_jax.corpus import survey
from dstm_jax.evaluation import nmi

DOCUMENTS, LABELS = planted(4, 500, length=5, n_words=1000, concentration=0.1)
SORTED = pd.DataFrame({"text": map(" ".join, DOCUMENTS), "subject": [f"s{k}" for k in LABELS]})


@pytest.fixture
def stream(tmp_path, monkeypatch):
    monkeypatch.setattr(dstm, "configure", lambda *_, **__: None)
    monkeypatch.setattr(streaming, "ROWS_AT_ONCE", 450)
    monkeypatch.setattr(survey, "MAX_RECORDS", 400)

    def run(table, *flags):
        table.to_csv(tmp_path / "in.csv", index=False)
        usual = ["--stream", "--topics", "4", "--seed", "0", "--out", str(tmp_path)]
        assert main(["fit", f"{tmp_path}/in.csv", *usual, *flags]) == 0
        return dstm.load(tmp_path / "model.dstm")

    return run


def test_a_sorted_file_does_as_well_as_a_plain_fit_and_keeps_its_frequent_words(stream):
    model = stream(SORTED)
    plain = dstm.DualSparse(4, random_state=0).fit_transform(SORTED.text)
    assert nmi(model.transform(SORTED.text), LABELS) > nmi(plain, LABELS) - 0.02
    frequency = Counter(word for words in DOCUMENTS for word in set(words))
    assert {word for word, n in frequency.items() if n >= 5} <= set(model.vocabulary_)


def test_an_unused_column_does_not_shrink_the_sample(stream, monkeypatch, capsys, tmp_path):
    monkeypatch.setattr(survey, "MAX_CHARACTERS", 10_000)
    table = SORTED[::8].assign(notes="x" * 1000, team=["red", "blue"] * 125)
    model = stream(table, "--covariate", "Subject", "--by", "team")
    assert "250 records; the first fit takes 250 of them" in capsys.readouterr().err
    assert model.doc_prior_.columns == ("Subject",)
    assert pd.read_csv(tmp_path / "documents.csv").notes.tolist() == table.notes.tolist()


def test_the_other_records_come_once_in_even_batches_and_leave_no_file(tmp_path, monkeypatch):
    monkeypatch.setattr(survey, "MAX_RECORDS", 400)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    batches = [{"id": list(map(str, rows))} for rows in np.split(np.arange(2000), [700, 1999])]
    found = survey.survey(batches)
    seen = list(found.sample["id"])
    for batch in found.others(batches, 450):
        sizes = np.bincount(LABELS[list(map(int, batch["id"]))], minlength=4)
        assert np.ptp(sizes) < 10
        assert sizes.sum() <= 450
        assert not list(tmp_path.iterdir())
        seen += batch["id"]
    assert sorted(map(int, seen)) == list(range(2000))


@pytest.mark.parametrize(
    ("pruning", "added"),
    [
        ((None, None, None), ["pear", "fig"]),
        ((10, None, None), ["pear"]),
        ((None, 0.5, None), ["fig"]),
        ((None, None, 2), ["pear"]),
    ],
)
def test_later_words_join_the_vocabulary_as_pruning_allows(pruning, added, monkeypatch):
    monkeypatch.setattr(survey, "MAX_CANDIDATES", 6)
    batches = [[f"the plum pear rare{n}", f"pear fig scarce{n}"] for n in range(8)]
    grown = survey.with_frequent_words(dstm.Corpus.from_texts(["plum"]), batches, *pruning)
    assert grown.vocabulary == ["plum", *added]
