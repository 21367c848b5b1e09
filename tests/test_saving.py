import json
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest
from examples import FRUIT

import dstm_jax as dstm

FIXTURES = Path(__file__).parent / "fixtures"
NEW = ["PLUM, pear!", "fig nut", "zorp", "bolt gear plum " * 20]
ATTRIBUTES = """
    doc_topic_ topic_word_ vocabulary_ labels_ topic_sizes_ history_ seed_ converged_
    topic_selectors_ term_selectors_ doc_sparsity_ topic_sparsity_
    themes_ tree_ topic_stability_
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.dstm"


def rewrite(path, **changes):
    with np.load(path) as archive:
        arrays = dict(archive)
    description = json.loads(arrays["description"].tobytes()) | changes
    arrays["description"] = np.frombuffer(json.dumps(description).encode(), np.uint8)
    with path.open("wb") as file:
        np.savez(file, **arrays)


def test_a_model_comes_back_whole(make, path):
    model = make().fit(dstm.Corpus.from_texts([*FRUIT, "", "the fig"], stop_words=["pear"]))
    model.save(path)
    dstm.load(path).save(path)
    loaded = dstm.load(path)
    assert type(loaded) is type(model)
    assert loaded.get_params() == model.get_params()
    for name in ATTRIBUTES.split():
        assert np.array_equal(getattr(loaded, name, None), getattr(model, name, None)), name
    assert np.array_equal(loaded.transform(NEW), model.transform(NEW))
    assert loaded.align(["the pear"]).n_tokens == 1


def test_numpy_settings_and_a_matrix_without_words(path):
    counts = dstm.Corpus.of(FRUIT).counts
    settings = {"doc_smoothing": np.array([0.1, 0.5]), "random_state": np.random.default_rng(0)}
    model = dstm.LDA(np.int64(2), max_sweeps=np.int64(50), **settings).fit(counts)
    model.save(path)
    assert np.array_equal(dstm.load(path).transform(counts), model.doc_topic_)
    with pytest.raises(ValueError, match="only matrices"):
        dstm.load(path).transform(["plum"])


@pytest.mark.parametrize("fixture", sorted(FIXTURES.glob("*.dstm")), ids=lambda path: path.stem)
def test_models_saved_in_every_format_still_open(fixture):
    expected = json.loads(fixture.with_suffix(".json").read_text())
    model = dstm.load(fixture)
    assert model.top_words(3) == expected["top_words"]
    assert model.focused_topics() == expected["focused_topics"]
    np.testing.assert_allclose(model.transform(expected["texts"]), expected["shares"], atol=1e-4)
    assert model.themes_.tolist() == expected.get("themes", [0, 1])
    np.testing.assert_allclose(model.topic_stability_, expected.get("stability", np.nan))
    assert len(dstm.report.topics_table(model)) == model.n_topics_


def test_the_current_format_has_a_fixture():
    from dstm_jax.zoo.archive import FORMAT_VERSION

    assert (FIXTURES / f"format-{FORMAT_VERSION}.dstm").exists()


class Rising(dstm.Prior):
    size: int = dstm.static(2)
    scale: float = 0.1

    def concentration(self):
        return jnp.arange(1.0, self.size + 1) * self.scale


def test_a_users_word_prior_is_not_needed_to_load(path):
    model = dstm.TopicModel(2, word_prior=Rising(6), random_state=0).fit(FRUIT)
    model.save(path)
    assert np.array_equal(dstm.load(path).transform(NEW), model.transform(NEW))


def test_a_users_tokeniser_and_document_prior_are_asked_for(path):
    corpus = dstm.Corpus.from_texts(FRUIT, tokenizer=str.split)
    model = dstm.TopicModel(2, doc_prior=Rising(), random_state=0).fit(corpus)
    model.save(path)
    with pytest.raises(ValueError, match="doc_prior=Rising"):
        dstm.load(path, tokenizer=str.split)
    with pytest.raises(ValueError, match="as for the fit"):
        dstm.load(path, tokenizer=str.split, doc_prior=Rising(scale=5))
    with pytest.raises(ValueError, match="tokenizer="):
        dstm.load(path, doc_prior=Rising())
    loaded = dstm.load(path, tokenizer=str.split, doc_prior=Rising())
    assert np.array_equal(loaded.transform(NEW), model.transform(NEW))


def test_newer_damaged_and_foreign_files_are_refused(path):
    dstm.LDA(2).fit(FRUIT).save(path)
    sound = path.read_bytes()
    for content in (sound[: len(sound) // 2], sound[:200] + b"x" * 9 + sound[209:], b"", b"text"):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="damaged"):
            dstm.load(path)
    for change, message in (
        ({"format_version": 99}, "version 99"),
        ({"vocabulary": ["a"]}, "damaged"),
    ):
        path.write_bytes(sound)
        rewrite(path, **change)
        with pytest.raises(ValueError, match=message):
            dstm.load(path)


def test_a_pickle_in_the_file_is_not_run(path):
    class Trap:
        def __reduce__(self):
            return Path.touch, (path.with_name("ran"),)

    with path.open("wb") as file:
        np.savez(file, description=np.array(Trap()))
    with pytest.raises(ValueError, match="damaged"):
        dstm.load(path)
    assert not path.with_name("ran").exists()


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    def fail(file, **_):
        file.write(b"half")
        raise OSError("the disk is full")

    model = dstm.LDA(2).fit(FRUIT)
    path.write_bytes(b"old")
    monkeypatch.setattr(np, "savez", fail)
    with pytest.raises(OSError, match="full"):
        model.save(path)
    assert path.read_bytes() == b"old"
    assert list(path.parent.iterdir()) == [path]


def test_a_file_holds_no_more_of_a_source_than_the_models_words(path, tmp_path):
    vocabulary = dstm.Corpus.of(FRUIT).vocabulary
    table = np.random.default_rng(0).normal(size=(5006, 3))
    vectors = dict(zip([*vocabulary, *(f"secret{n}" for n in range(5000))], table, strict=True))
    prior = dstm.GroupPrior(["plum secret fig nut bolt"], vectors, optimizer=dstm.proximal.fista())
    dstm.TopicModel(2, word_prior=prior, random_state=0).fit(FRUIT).save(path)
    assert b"secret" not in path.read_bytes()
    assert path.stat().st_size < 20_000
    assert sorted(dstm.load(path).word_prior_.missing_words) == ["gear", "pear"]

    source = tmp_path / "counts.csv"
    source.write_text("".join(f"{word},{n + 1}\n" for n, word in enumerate(vocabulary)))
    dstm.TopicModel(2, word_prior=dstm.SparsePrior(source), random_state=0).fit(FRUIT).save(path)
    source.unlink()
    assert dstm.load(path).word_prior.word_probabilities == str(source)
    assert dstm.load(path).word_prior_.word_probabilities[-1] == pytest.approx(6 / 21)


@pytest.mark.slow
def test_seed_words_and_covariates_come_back_whole(path):
    columns = {"shop": ["farm"] * 20 + ["garage"] * 20, "price": range(40), "vector": np.eye(40)}
    corpus = dstm.Corpus.from_texts(FRUIT, columns=columns)
    seeds, covariates = dstm.SeedWordsPrior({"parts": ["nut"]}), dstm.CovariatePrior(list(columns))
    model = dstm.TopicModel(2, covariates, seeds, random_state=0).fit(corpus)
    model.save(path)
    loaded = dstm.load(path)
    assert loaded.get_params() == model.get_params()
    assert loaded.topic_names_ == ["parts", ""]
    assert loaded.doc_prior_.report == model.doc_prior_.report
    assert np.array_equal(loaded.word_prior_.concentration(), model.word_prior_.concentration())
    np.testing.assert_allclose(loaded.transform(corpus), model.transform(corpus), atol=1e-6)
