"""Sources of word probabilities, vectors and groups."""

import gzip
import json
import shutil
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

import dstm_jax as dstm
from dstm_jax.resources import vector_files, wordnet, words

WORDS = ["plum", "pear", "café", "zorp"]
VECTORS = {"pear": [0.5, -2.0], "Plum": [9.0, 9.0], "plum": [1.0, 0.25], "Café": [-0.5, 4.0]}
TABLE = [[1, 0.25], [0.5, -2], [-0.5, 4], [0, 0]]
LINES = "".join(f"{word} {x} {y} \n" for word, (x, y) in VECTORS.items())
BINARY = b"4 2\n" + b"".join(
    word.encode() + b" " + np.float32(vector).tobytes() + b"\n" for word, vector in VECTORS.items()
)


def written(folder, name, content):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return str(folder / name)


@pytest.mark.parametrize(
    "source",
    [
        {"plum": 4, "pear": 1, "Café": 2, "zorp": 0, "other": 99},
        pd.Series({"plum": 0.4, "pear": 0.1, "café": 0.2}),
        np.array([4, 1, 2, 0]),
        ("a.csv", "\ufeffWord;Count\r\nplum;4\r\npear;1\r\n\r\nCAFÉ; 2\r\n"),
        ("a.tsv", "plum\t4\npear\t1\ncafé\t2\nnew york\t7\n"),
        ("a.txt", "plum 4e-3\npear 1e-3\ncafé 2e-3\n"),
    ],
)
def test_a_table_of_probabilities_in_any_form(source, tmp_path):
    source = written(tmp_path, *source) if isinstance(source, tuple) else source
    values, known = words.probabilities(source, WORDS)
    np.testing.assert_allclose(values, np.array([4, 1, 2, 1]) / 8)
    assert known.tolist() == [True, True, True, False]


def test_reference_documents_in_any_form(tmp_path):
    texts = ["Plum, plum and pear!", "a plum café"]
    files = [("a.txt", "\n".join(texts)), ("a.csv", f'id,text\n1,"{texts[0]}"\n2,{texts[1]}\n')]
    paths = [written(tmp_path, *file) for file in files]
    for source in (texts, pd.Series(texts), dstm.Corpus.of(texts), *paths):
        np.testing.assert_allclose(words.probabilities(source, WORDS).values * 14, [7, 3, 3, 1])


def test_wordfreq_in_two_languages():
    english, german = (
        words.probabilities(name, ["house", "haus", "xqzzyv"])
        for name in ("wordfreq", "wordfreq:de")
    )
    assert english.values[0] > 20 * english.values[1]
    assert german.values[1] > 5 * german.values[0]
    assert english.known.tolist() == [True, True, False]


@pytest.mark.parametrize(
    "source",
    [
        VECTORS,
        pd.DataFrame(VECTORS).T,
        np.array(TABLE),
        ("glove.txt", LINES + ". . . 1.0 2.0\nplum name@x.org 3.0 4.0\n"),
        ("word2vec.vec", "\ufeff4 2\r\n" + LINES.replace("\n", "\r\n")),
        ("glove.txt.gz", gzip.compress(LINES.encode())),
        ("word2vec.bin", BINARY),
        ("word2vec.bin.gz", gzip.compress(BINARY)),
    ],
    ids=range(8),
)
def test_vectors_in_any_form(source, tmp_path, monkeypatch):
    monkeypatch.setattr(vector_files, "CHUNK", 5)
    source = written(tmp_path, *source) if isinstance(source, tuple) else source
    values, known = words.vectors(source, WORDS)
    assert values.tolist() == TABLE
    assert known.tolist() == [True, True, True, False]


def test_a_models_folder_gives_the_mean_of_a_words_pieces(tmp_path):
    from safetensors.numpy import save_file

    pieces = {"[UNK]": 0, "plum": 1, "pe": 2, "##ar": 3, "café": 4}
    model = {"type": "WordPiece", "vocab": pieces, "unk_token": "[UNK]"}
    model |= {"continuing_subword_prefix": "##", "max_input_chars_per_word": 100}
    tokenizer = {"version": "1.0", "pre_tokenizer": {"type": "Whitespace"}, "model": model}
    written(tmp_path, "tokenizer.json", json.dumps(tokenizer))
    with pytest.raises(ValueError, match=r"has no model\.safetensors"):
        words.vectors(tmp_path, WORDS)
    table = np.float16([[7, 7], [1, 0.25], [0, -1], [1, -3], [-0.5, 4]])
    save_file({"bert.embeddings.word_embeddings.weight": table}, tmp_path / "model.safetensors")
    assert words.vectors(tmp_path, WORDS).values.tolist() == TABLE


def test_reduced_vectors_are_unit_principal_components():
    from sklearn.decomposition import PCA
    from sklearn.preprocessing import normalize

    table = np.random.default_rng(0).normal(1, 1, (40, 8))
    expected = normalize(PCA(3).fit_transform(normalize(table)))
    found = words.reduced(np.vstack([table, np.zeros(8)]), 3)
    np.testing.assert_allclose(found[:-1] @ found[:-1].T, expected @ expected.T, atol=1e-5)
    assert not found[-1].any()


@pytest.mark.parametrize(
    "source",
    [
        [["plum", "pear"]],
        {"fruit": {"Plum", "pear"}},
        {"plum": 7, "pear": 7, "zorp": None},
        ("a.csv", "word,group\nplum,fruit\npear, fruit\nzorp,\n"),
        ("a.csv", "Group,Word\nfruit,plum\nfruit,pear\n"),
        ("a.tsv", "plum\t1\npear\t1\n"),
    ],
)
def test_a_users_groups_in_any_form_leave_other_words_alone(source, tmp_path):
    source = written(tmp_path, *source) if isinstance(source, tuple) else source
    labels, known = words.groups(source, WORDS)
    assert labels.tolist() == [0, 0, 1, 2]
    assert known.tolist() == [True, True, False, False]


def test_planted_clusters_of_vectors_become_groups():
    rng, truth = np.random.default_rng(0), np.arange(100) % 5
    table = rng.normal(size=(5, 16))[truth] + rng.normal(0, 0.2, (100, 16))
    vocabulary = [f"w{n}" for n in range(102)]
    labels = words.groups(dict(zip(vocabulary, table, strict=False)), vocabulary).values
    assert adjusted_rand_score(labels, [*truth, 5, 6]) == 1


def test_missing_words_are_counted():
    with pytest.warns(UserWarning, match="lack 3 of the 4 words, such as 'pear'"):
        words.vectors({"plum": [1, 2]}, WORDS)
    with pytest.warns(UserWarning, match=r"lacks 1 of the groups' words: \['peer'\]"):
        words.groups([["plum", "peer"]], WORDS)


@pytest.mark.parametrize(
    ("function", "source", "message"),
    [
        (words.probabilities, {"plum": -1}, "weight of 'plum'"),
        (words.probabilities, {"plum": float("nan")}, "weight of 'plum'"),
        (words.probabilities, ("a.csv", "plum,1\npear,2\nfig,lots\n"), "weight of 'fig'"),
        (words.probabilities, ("a.csv", "plum,1\npear,2\nplum,3\n"), "'plum' twice"),
        (words.probabilities, {"other": 1}, "cover none"),
        (words.probabilities, "wordfreq:xx", "no language 'xx'"),
        (words.probabilities, "wordfrek", "neither a file"),
        (words.probabilities, 3, "need a name"),
        (words.vectors, {"plum": [1, 2], "pear": [1]}, "'pear' has the shape"),
        (words.vectors, {"plum": [1, np.inf]}, "'plum' holds NaN"),
        (words.vectors, {}, "cover none"),
        (words.vectors, np.ones((3, 2)), "do not fit 4 words"),
        (words.vectors, "glove.6B.txt", "no file"),
        (words.vectors, ("a.txt", "plums are sweet\n"), "not a word2vec"),
        (words.vectors, ("a.bin", BINARY[:-9]), "ends early"),
        (words.groups, [["plum", "pear"], ["pear"]], "'pear' is in two groups"),
        (words.groups, ["plum", "pear"], "lists of words"),
        (words.groups, [["other"]], "cover none"),
        (words.groups, ("a.csv", "plum,pear,fig\n"), "two columns"),
        (words.groups, "wordnet:nowhere", "not a WordNet folder"),
    ],
)
def test_a_bad_source_is_refused_by_cause(function, source, message, tmp_path):
    source = written(tmp_path, *source) if isinstance(source, tuple) else source
    with pytest.raises(ValueError, match=message):
        function(source, WORDS)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "wordfreq", None)
    with pytest.raises(ImportError, match=r"\[words\]"):
        words.probabilities("wordfreq", WORDS)


def taxonomy():
    """A root, 3 branches, 4 twigs on each, and 5 words on each twig."""
    leaves = np.arange(60)
    parts = np.ones((60, 1)), np.eye(3)[leaves // 20], np.eye(12)[leaves // 5], np.eye(60)
    return sparse.csr_array(np.hstack(parts))


def test_with_every_word_a_landmark_the_points_span_the_dense_eigenvectors():
    senses = taxonomy()
    affinity = np.exp((senses @ senses.T).toarray() / 4 - 1)
    degrees = affinity.sum(1)
    dense = np.linalg.eigh(affinity / np.sqrt(np.outer(degrees, degrees)))[1][:, -12:]
    found = wordnet.spectral_points(senses, rank=12)
    np.testing.assert_allclose(found @ found.T, dense @ dense.T, atol=1e-6)


def test_a_taxonomys_branches_are_recovered(monkeypatch):
    monkeypatch.setattr(wordnet, "ancestry", lambda *_: taxonomy())
    labels = words.groups("wordnet", [f"w{n}" for n in range(60)]).values
    assert adjusted_rand_score(labels, np.arange(60) // 20) == 1


KINDS = [
    "oak maple birch elm beech willow",
    "hockey tennis golf baseball soccer basketball",
    "hammers screwdriver wrench chisel pliers shovel",
]


@pytest.mark.slow
def test_real_wordnet_groups_words_by_kind():
    vocabulary = [*" ".join(KINDS).split()[6:], "lawyer", "dentist", "surgeon", "zorp", "xyzzy"]
    labels, known = words.groups("wordnet", vocabulary, size=5)
    assert labels[0] == labels[4] != labels[7] == labels[9] != labels[13] == labels[14]
    assert known.tolist() == [True] * 15 + [False] * 2
    assert labels[-1] != labels[-2]


@pytest.mark.slow
def test_shared_ancestors_give_wu_palmer_similarity():
    nouns = ["wolf", "lion", "sparrow", "tulip"]
    senses = [wordnet.reader().synsets(noun, "n")[0] for noun in nouns]
    assert all(len(sense.hypernym_paths()) == 1 for sense in senses)
    rows = wordnet.ancestry(nouns).toarray()
    dice = 2 * rows @ rows.T / np.add.outer(rows.sum(1), rows.sum(1))
    expected = [[a.wup_similarity(b) for b in senses] for a in senses]
    np.testing.assert_allclose(dice, expected, atol=1e-6)


@pytest.mark.slow
def test_nltks_zipped_wordnet_serves_where_the_system_has_none(tmp_path, monkeypatch):
    import nltk

    expected = wordnet.ancestry(["geese", "ran"]).toarray()
    system = wordnet.SYSTEM_FOLDER
    monkeypatch.setattr(wordnet, "SYSTEM_FOLDER", tmp_path / "absent")
    monkeypatch.setattr(wordnet, "reader", wordnet.reader.__wrapped__)
    monkeypatch.setattr(nltk.data, "path", [str(tmp_path)])
    with pytest.raises(ValueError, match="not installed"):
        wordnet.ancestry(["geese"])
    shutil.make_archive(tmp_path / "corpora" / "wordnet", "zip", system.parent, system.name)
    assert np.array_equal(wordnet.ancestry(["geese", "ran"]).toarray(), expected)


@pytest.mark.slow
def test_a_model_by_name_groups_words_by_subject():
    vocabulary = " ".join(KINDS).split()
    labels = words.groups("sentence-transformers/all-MiniLM-L6-v2", vocabulary, size=6).values
    assert adjusted_rand_score(labels, np.arange(18) // 6) > 0.6
