"""What is passed on holds nothing that only one text said."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from examples import FRUIT, planted

import dstm_jax as dstm
from dstm_jax import report
from dstm_jax.cli import streaming
from dstm_jax.cli.main import main
from dstm_jax.corpus import survey

COMMON = [" ".join(words) for words in planted(2, 100, 6, 40, concentration=0.5)[0]]
SECRET = "w1 Zelda Quimby has porphyria porphyria"
RARE = {"zelda", "quimby", "porphyria"}
TEXTS = [*COMMON, SECRET]


def words_of(texts, **options):
    return set(dstm.Corpus.from_texts(texts, **options).vocabulary)


def rare_words_in(path):
    return set(re.findall("|".join(RARE), Path(path).read_bytes().decode("latin-1").lower()))


def test_a_saved_model_holds_no_word_of_one_text_and_gives_what_the_unsaved_one_gave(
    make, tmp_path
):
    texts = [*TEXTS, "Zorp"]
    model = make().fit(texts)
    model.save(tmp_path / "model.dstm")
    assert not rare_words_in(tmp_path / "model.dstm")
    assert not re.search("|".join(RARE), report.page(model).html)
    loaded = dstm.load(tmp_path / "model.dstm")
    np.testing.assert_array_equal(loaded.transform(texts), model.transform(texts))
    assert loaded.labels_[-2] >= 0
    assert loaded.labels_[-1] == loaded.predict(["Zorp"])[0] == -1


def test_tokens_counts_small_corpora_and_those_who_ask_keep_every_word():
    whole = dstm.Corpus.from_texts(TEXTS, min_documents=1)
    for corpus in (
        whole,
        dstm.Corpus.of([text.lower().split() for text in TEXTS]),
        dstm.Corpus.from_counts(whole.counts, whole.vocabulary),
        dstm.Corpus.from_texts(TEXTS[-99:]),
    ):
        assert set(corpus.vocabulary) >= RARE
    assert not RARE & words_of(TEXTS[-100:])


@pytest.mark.parametrize("options", [{}, {"min_documents": 2}, {"max_words": 500}])
def test_copies_of_a_text_count_as_one(options):
    copies = [SECRET, SECRET.upper(), f"{SECRET} 4711!", "porphyria: the Quimby, Zelda w1"] * 2
    assert not RARE & words_of(COMMON + copies, **options)
    assert RARE & words_of([*TEXTS, "w2 porphyria"], **options) == {"porphyria"}


def test_a_stock_answer_keeps_its_words():
    assert words_of([*FRUIT * 3, SECRET, SECRET]) == set(" ".join(FRUIT).split())
    assert "parking" in words_of(COMMON + ["Parking"] * 10)
    assert "parking" not in words_of(COMMON * 6 + ["Parking"] * 10)


def test_a_phrase_of_one_text_is_not_kept_in_the_tokeniser():
    texts = [*COMMON, "Zelda Quimby " * 6, *(f"visual studio w{n}" for n in range(6))]
    corpus = dstm.Corpus.from_texts(texts, phrases=True)
    assert corpus.tokenizer.phrases == (("visual", "studio"),)
    again = dstm.Corpus.aligned(texts, corpus.vocabulary, corpus.n_words, corpus.tokenizer)
    assert (again.counts != corpus.counts).nnz == 0


def test_a_corpus_of_new_texts_loses_no_word_that_the_model_knows():
    model = dstm.LDA(2, random_state=0).fit([*TEXTS, "w2 porphyria"])
    new = dstm.Corpus.from_texts(TEXTS, columns={"who": [n // 3 for n in range(len(TEXTS))]})
    assert "porphyria" not in new.vocabulary
    column = model.vocabulary_.tolist().index("porphyria")
    for corpus in new, new.select([3, -1]), dstm.pool(new, "who"):
        assert model.align(corpus).counts[-1, column] == 2


def test_pooling_into_few_documents_brings_no_word_back():
    corpus = dstm.Corpus.from_texts(TEXTS, columns={"who": [n % 9 for n in range(len(TEXTS))]})
    assert not RARE & set(dstm.LDA(2, random_state=0).fit(dstm.pool(corpus, "who")).vocabulary_)


def test_texts_that_share_no_word_name_the_remedy():
    with pytest.raises(ValueError, match="min_documents=1"):
        dstm.LDA(2).fit([f"w{n}" for n in range(100)])


def test_a_seed_word_stays_though_one_text_has_it():
    prior = dstm.SeedWordsPrior({"Illness": ["Porphyria"]})
    model = dstm.TopicModel(2, word_prior=prior, random_state=0).fit(TEXTS)
    assert RARE & set(model.vocabulary_) == {"porphyria"}
    assert model.align(TEXTS).n_tokens == pytest.approx(model._fitted.fit.counts.sum())


def test_a_batch_adds_only_the_words_that_its_texts_share():
    model = dstm.LDA(2, random_state=0).fit([*COMMON, "zorp"])
    batch = [*TEXTS, SECRET, "washer w1", "washer w2"]
    assert (RARE | {"washer"}) & set(model.partial_fit(batch).vocabulary_) == {"washer"}
    assert not RARE & set(model.partial_fit([SECRET]).vocabulary_)
    model.partial_fit(dstm.Corpus.from_texts(batch, min_documents=1))
    assert set(model.vocabulary_) >= RARE


@pytest.mark.parametrize(
    ("flags", "n_sampled"),
    [("", 0), *(pytest.param("--stream", n, marks=pytest.mark.slow) for n in (300, 50))],
)
def test_the_commands_files_hold_no_word_of_one_text(flags, n_sampled, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(dstm, "configure", lambda *_, **__: None)
    monkeypatch.setattr(streaming, "ROWS_AT_ONCE", 150)
    monkeypatch.setattr(survey, "MAX_RECORDS", n_sampled)
    texts = [f"{text} only{n}" for n, text in enumerate(COMMON * 3)]
    texts[::100] = ["Zelda Quimby has porphyria"] * 6
    pd.DataFrame({"text": texts}).to_csv("in.csv")
    assert main(f"fit in.csv --topics 2 --out out {flags}".split()) == 0
    assert all(word[0] == "w" for word in dstm.load("out/model.dstm").vocabulary_)
    for name in "model.dstm", "topics.csv", "report.html":
        assert not rare_words_in(f"out/{name}")
    assert rare_words_in("out/documents.csv") == RARE


def test_a_stream_tells_copies_from_other_texts_across_its_batches():
    batches = [["plum zelda quimby", f"washer w{n}"] for n in range(6)]
    sample = dstm.Corpus.from_texts(["plum"])
    grown = survey.with_frequent_words(sample, batches, None, None, None)
    assert grown.vocabulary == ["plum", "washer"]
    assert "zelda" in survey.with_frequent_words(sample, batches, 1, None, None).vocabulary


@pytest.fixture(scope="module")
def model():
    return dstm.DualSparse(2, random_state=0).fit(FRUIT)


def groups_of(model, name, cells, **options):
    page = report.page(model, FRUIT, columns={name: cells}, **options)
    data = json.loads(re.search(r'application/json">(.*?)</script>', page.html)[1])
    return [group for breakdown in data["breakdowns"] for group in breakdown["groups"]]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(
            ("2", value)
            for value in (
                "ann{}@example.com",
                "Ann <ann{}@example.com>",
                "@ann{}",
                "https://example.com/~ann{}",
                "+44 20 7946 000{}",
                "(555) 010-000{}",
                "192.0.2.{}",
                "2001:db8::{}",
                "AC-9001{}",
                "1{} Mill Road",
            )
        ),
        *((name, "Ann {}") for name in ("Name", "customerName", "user_id", "Created by", "E-Mail")),
        ("Date of birth", "1980-01-2{}"),
    ],
)
def test_the_page_groups_by_people_only_when_asked(model, name, value):
    cells = [value.format(n % 2) for n in range(40)]
    assert groups_of(model, name, cells) == []
    assert len(groups_of(model, name, cells, by=name)) == 2


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("Customer type", "kind {}"),
        ("Team name", "{}-High"),
        ("month", "2024-1{}"),
        ("v", "1.2.{}"),
    ],
)
def test_the_page_still_finds_ordinary_groups(model, name, value):
    assert len(groups_of(model, name, [value.format(n % 2) for n in range(40)])) == 2


def test_a_value_of_one_record_is_named_only_when_asked(model):
    cells = ["north"] * 20 + ["south"] * 19 + ["ask Zelda"]
    assert groups_of(model, "area", cells) == ["north", "south", "(1 other)"]
    assert "ask Zelda" in groups_of(model, "area", cells, by="area")


def test_the_rare_words_of_the_fitted_texts_are_no_cause_for_a_warning():
    texts = [f"{text} a{n} b{n} c{n}" for n, text in enumerate(COMMON)]
    model = dstm.LDA(2, random_state=0).fit(texts)
    assert "does not know" not in report.page(model, texts).html
    assert "does not know" in report.page(model, texts[:50]).html


def test_batches_that_come_to_under_100_texts_keep_every_word():
    model = dstm.LDA(2, random_state=0).fit(COMMON[:98])
    assert set(model.partial_fit([SECRET]).vocabulary_) >= RARE
    assert "zorp" not in model.partial_fit(["w1 zorp"]).vocabulary_


def test_a_reference_for_coherence_keeps_every_word():
    assert not dstm.evaluation.coherence_details([["zelda", "quimby"]], TEXTS).absent_words


def test_choose_k_keeps_a_seed_word_as_a_fit_does():
    model = dstm.TopicModel(word_prior=dstm.SeedWordsPrior({"Illness": ["porphyria"]}))
    assert dstm.choose_k(model.set_params(random_state=0), TEXTS, [2]).best == 2
