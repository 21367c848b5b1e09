"""The flags for priors, baselines and engines, from `dstm fit` to `dstm apply`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from examples import FRUIT

import dstm_jax as dstm
from dstm_jax.cli.main import main
from dstm_jax.cli.seed_file import read_seeds

WORDS = ["plum", "pear", "fig", "bolt", "nut", "gear"]
SEEDS = {"hand tools": ["bolt", "nut"], "fruit": ["plum", "pear"]}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(dstm, "configure", lambda *_, **__: None)
    rng, kinds = np.random.default_rng(0), np.repeat([0, 1], 20)
    table = {"text": FRUIT, "team": np.array(["farm", "shop"])[kinds], "floor": 1 + kinds}
    pd.DataFrame(table).to_csv("in.csv", index=False)
    np.save("rows.npy", np.eye(4)[kinds] + rng.normal(0, 0.1, (40, 4)))
    np.save("few.npy", np.ones((3, 4)))
    vectors = np.eye(4)[np.repeat([0, 1], 3)] + rng.normal(0, 0.1, (6, 4))
    pd.DataFrame(vectors, WORDS).to_csv("glove.txt", sep=" ", header=False)
    pd.DataFrame({"word": WORDS, "weight": range(1, 7)}).to_csv("weights.csv", index=False)
    pd.DataFrame({"word": WORDS, "group": [*"aaabbb"]}).to_csv("groups.csv", index=False)
    Path("seeds.txt").write_text("hand tools: Bolt, nut\nfruit: plum pear\n")


def fit_and_apply(flags, apply_flags=""):
    """The saved model, once it has told the two kinds of text apart in both commands."""
    assert main(f"fit in.csv --topics 2 --out out {flags}".split()) == 0
    assert main(f"apply out/model.dstm in.csv --out new {apply_flags}".split()) == 0
    fitted, applied = (pd.read_csv(f"{folder}/documents.csv") for folder in ("out", "new"))
    pd.testing.assert_frame_equal(fitted, applied, atol=1e-5)
    assert fitted.topic.tolist() in ([0] * 20 + [1] * 20, [1] * 20 + [0] * 20)
    return dstm.load("out/model.dstm")


def test_seed_words_name_and_order_the_topics():
    model = fit_and_apply("--seed-words seeds.txt --prior-setting strength=0.5")
    assert model.word_prior.strength == 0.5
    assert isinstance(model.doc_prior, dstm.SpikeSlabPrior)
    assert pd.read_csv("new/documents.csv").topic_name[[0, 20]].tolist() == ["fruit", "hand tools"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "kind", "settings"),
    [
        ("--word-vectors glove.txt --word-smoothing 0.2", "EmbeddingPrior", {"smoothing": 0.2}),
        (
            "--word-prior word-features --word-vectors glove.txt --prior-setting neighbours=2",
            "WordFeaturesPrior",
            {"neighbours": 2},
        ),
        ("--word-probabilities weights.csv --paper-settings", "SparsePrior", {"l1": 0.1}),
        (
            "--word-probabilities weights.csv --groups groups.csv --prior-setting group-penalty=2",
            "GroupPrior",
            {"group_penalty": 2},
        ),
    ],
)
def test_word_priors(flags, kind, settings):
    prior = fit_and_apply(f"--model lda {flags}").word_prior_
    assert type(prior).__name__ == kind
    assert {name: getattr(prior, name) for name in settings} == pytest.approx(settings)


@pytest.mark.slow
def test_covariates_are_needed_again_for_new_texts(capsys):
    model = fit_and_apply("--covariate TEAM --categorical floor")
    effects = model.doc_prior_.effects
    assert list(effects) == ["TEAM=farm", "TEAM=shop", "floor=1", "floor=2"]
    assert effects["TEAM=farm"].argmax() == model.labels_[0]
    assert isinstance(model.doc_prior_.selection, dstm.SpikeSlabPrior)
    Path("bare.csv").write_text("text\nplum pear\n")
    assert main(["apply", "out/model.dstm", "bare.csv", "--out", "bare"]) == 2
    assert "no column 'TEAM'" in capsys.readouterr().err


@pytest.mark.slow
def test_a_setting_is_learned_and_saved():
    model = fit_and_apply("--learn doc-selection")
    assert model.learn == ("doc_selection",)
    a, b = model.doc_prior_.effective().selection
    assert a < b / 2  # every text has one topic, and the setting begins at (1, 1)


@pytest.mark.slow
def test_document_vectors_are_needed_again_for_new_texts(capsys):
    model = fit_and_apply("--document-vectors rows.npy", "--document-vectors rows.npy")
    assert model.doc_prior_.has_one_topic()
    assert main(["apply", "out/model.dstm", "in.csv", "--out", "bare"]) == 2
    assert "document_vectors" in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "settings"),
    [
        ("--model btm --window 4", {"window": 4}),
        ("--model stc --sparsity 0.1 --coupling 2", {"sparsity": 0.1, "coupling": 2}),
        ("--model reg-lda --form convolved --reference in.csv", {"form": "convolved"}),
        ("--model lda --engine vb --no-learn-doc-smoothing", {"learn_doc_smoothing": False}),
        ("--engine gibbs --chains 2 --max-sweeps 40", {"engine": "gibbs", "n_chains": 2}),
    ],
)
def test_baselines_and_engines(flags, settings):
    assert settings.items() <= fit_and_apply(flags).get_params().items()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--word-prior lasso", "--word-prior"),
        ("--word-prior seeds", "needs --seed-words"),
        ("--seed-words absent.txt", "absent.txt"),
        ("--seed-words seeds.txt --topics 1", "2 seeded topics"),
        ("--seed-words seeds.txt --word-vectors glove.txt", "seeds and vectors"),
        ("--seed-words seeds.txt --model btm", "takes no other priors"),
        ("--seed-words seeds.txt --model lda --engine vb", "engine"),
        ("--seed-words seeds.txt --prior-setting l1=1", "'l1'"),
        ("--seed-words seeds.txt --prior-setting strength", "a name and a value"),
        ("--seed-words seeds.txt --prior-setting strength=much", "strength"),
        ("--word-prior sparse --word-vectors glove.txt", "does not take vectors"),
        ("--word-vectors in.csv", "in.csv"),
        ("--word-vectors glove.txt --prior-setting dimensions=0.5", "dimensions"),
        ("--word-vectors glove.txt --prior-setting optimizer=adam", "optimizer"),
        ("--word-probabilities weights.csv --prior-setting l1=much", "l1"),
        ("--word-vectors glove.txt --paper-settings", "--paper-settings"),
        ("--paper-settings", "--paper-settings"),
        ("--covariate age", "no column 'age'"),
        ("--learn colour", "colour"),
        ("--learn doc-smoothing --covariate team", "--learn does not apply"),
        ("--covariate team --prior-setting columns=3", "columns"),
        ("--covariate team --prior-setting features=3", "'features'"),
        ("--document-vectors few.npy", "3 rows"),
        ("--document-vectors glove.txt", "numpy.save"),
        ("--model stc --window 3", "--window does not apply"),
        ("--model btm --engine gibbs", "--engine does not apply"),
        ("--model reg-lda --form square", "form"),
        ("--engine vb", "engine"),
        ("--engine gibbs --rule paper", "Gibbs"),
    ],
)
def test_a_mistake_gives_one_line_and_status_2(flags, cause, capsys):
    assert main(f"fit in.csv --topics 2 {flags}".split()) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert cause in line


@pytest.mark.parametrize(
    "text",
    [
        "hand tools: bolt, nut\nfruit: plum, pear",
        "\ufeffhand tools : bolt nut\r\n\r\nfruit:plum pear\r\n",
        "topic: words\nhand tools: bolt; nut;\nfruit: plum\nfruit: pear\n",
        '"hand tools: bolt, nut"\n"fruit: plum, pear"\n',
        'topic,words\nhand tools,"bolt, nut"\nfruit,plum pear\n',
        "Topic;Seed words\nhand tools;bolt, nut\nfruit;plum, pear\n",
        "word\ttopic\nbolt\thand tools\nplum\tfruit\nnut\thand tools\npear\tfruit\n",
        "name,word1,word2,word3\nhand tools,bolt,nut,\nfruit,plum,,pear\n",
        "topic,keywords,\nhand tools,bolt,nut\nfruit,plum,pear\n",
    ],
)
def test_the_forms_of_a_seed_file_agree(text):
    Path("seeds.txt").write_bytes(text.encode())
    found = read_seeds(Path("seeds.txt"))
    assert [(name, " ".join(words).split()) for name, words in found.items()] == [*SEEDS.items()]


def test_seeds_from_a_workbook():
    table = pd.DataFrame({"Topic": SEEDS.keys(), "Words": map(", ".join, SEEDS.values())})
    table.to_excel("seeds.xlsx", index=False)
    assert read_seeds(Path("seeds.xlsx")) == SEEDS


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("tools,fruit\nbolt,plum\nnut,pear\n", "does not say where"),
        ("tools,bolt,nut\nfruit,plum,pear\n", "does not say where"),
        ("bolt\nnut\nplum\n", "does not say where"),
        ("topic,word,weight\ntools,bolt,2\n", "does not say where"),
        ("topic,word\ntools,bolt\n,nut\n", "'nut' has no topic"),
        ("topic,words\ntools,bolt,nut\nfruit,plum,pear\n", "fields"),
        ("tools:\n  bolt\n  nut\n", "not one name and its words"),
        ("tools: bolt; fruit: plum\n", "not one name and its words"),
        ('{"tools":["bolt"],"fruit":["plum"]}', "not one name and its words"),
        ("", "seeds.txt"),
    ],
)
def test_an_unclear_seed_file_is_refused(text, cause):
    Path("seeds.txt").write_text(text)
    with pytest.raises(ValueError, match=cause):
        read_seeds(Path("seeds.txt"))


def test_an_unknown_word_among_others_is_reported():
    prior = dstm.SeedWordsPrior({"fruit": "plum zorp pear"})
    with pytest.warns(UserWarning, match=r"lack 1 seed words: \['zorp'\]"):
        assert np.count_nonzero(prior.for_corpus(dstm.Corpus.of(FRUIT), 2).boosts) == 2
