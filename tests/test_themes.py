import csv
from pathlib import Path

import numpy as np
import pytest
from examples import FRUIT, planted
from scipy.cluster.hierarchy import fcluster, is_valid_linkage
from sklearn.metrics import adjusted_rand_score

import dstm_jax as dstm
from dstm_jax.cli.main import main


def nested():
    """Six fields of three subjects each. A field's subjects share a few of their words."""
    documents, subjects = planted(18, 60, length=7, n_words=3000)
    shared, _ = planted(6, 180, length=2, n_words=300, seed=1)
    texts = [own + [f"f{w}" for w in more] for own, more in zip(documents, shared, strict=True)]
    return texts, subjects


DOCUMENTS, SUBJECTS = nested()


def read(name):
    with Path(name).open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("n_topics", [18, "auto"])
def test_themes_are_the_fields_over_the_subjects(n_topics):
    model = dstm.DualSparse(n_topics, n_themes=6, random_state=0).fit(DOCUMENTS)
    assert adjusted_rand_score(SUBJECTS, model.labels_) > 0.95
    assert adjusted_rand_score(SUBJECTS // 3, model.themes_[model.labels_]) > 0.95
    assert (np.diff(np.bincount(model.themes_, model.topic_sizes_)) <= 1e-6).all()
    assert is_valid_linkage(model.tree_)
    assert adjusted_rand_score(fcluster(model.tree_, 6, "maxclust"), model.themes_) == 1


def test_left_to_itself_it_joins_only_related_topics():
    model = dstm.DualSparse(18, random_state=0).fit(DOCUMENTS)
    fields = [np.bincount(SUBJECTS[model.labels_ == k]).argmax() // 3 for k in range(18)]
    assert len(set(zip(model.themes_, fields, strict=True))) == model.themes_.max() + 1 <= 9


def test_there_are_at_least_as_many_topics_as_themes():
    assert sorted(dstm.LDA("auto", n_themes=3, random_state=0).fit(FRUIT).themes_) == [0, 1, 2]
    single = dstm.LDA(1).fit(FRUIT)
    assert (single.themes_.tolist(), single.tree_.shape) == ([0], (0, 4))
    for n_themes, cause in (3, "2 topics cannot make 3 themes"), (0, "n_themes"), ("x", "n_themes"):
        with pytest.raises(ValueError, match=cause):
            dstm.LDA(2, n_themes=n_themes).fit(FRUIT)


def test_the_command_prints_and_writes_themes(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("in.csv").write_text("\n".join(["text", *map(" ".join, DOCUMENTS), "the"]))
    assert main(["fit", "in.csv", "--themes", "6", "--out", "out"]) == 0
    printed, model = capsys.readouterr(), dstm.load("out/model.dstm")
    assert "another seed" not in printed.err
    for theme, block in enumerate(printed.out.split("\n\n")[1:]):
        heading, *lines = block.splitlines()
        assert f"Theme {theme}: fw" in heading
        assert {int(line.split()[0]) for line in lines} == {*np.flatnonzero(model.themes_ == theme)}
    assert theme == 5

    topics, documents = read("out/topics.csv"), read("out/documents.csv")
    assert [int(row["theme"]) for row in topics] == model.themes_.tolist()
    stability = [float(row["stability"]) for row in topics]
    assert stability == pytest.approx(model.topic_stability_, abs=1e-6)
    assert all(row["theme"] == topics[int(row["topic"])]["theme"] for row in documents[:-1])
    assert documents[-1]["theme"] == "-1"
    assert main(["fit", "in.csv", "--themes", "few"]) == 2


def test_the_command_warns_of_topics_in_noise(tmp_path, capsys):
    words = np.random.default_rng(0).integers(200, size=(500, 6))
    lines = (" ".join(f"w{w}" for w in row) for row in words)
    (tmp_path / "in.txt").write_text("\n".join(lines))
    assert main(["fit", str(tmp_path / "in.txt"), "--topics", "18"]) == 0
    assert "may not come back under another seed" in capsys.readouterr().err
