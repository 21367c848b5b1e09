"""Each prior of the gallery notebook serves wherever a built-in one does."""

import subprocess
import sys
from pathlib import Path

import nbformat
import numpy as np
import pytest
from examples import FRUIT

import dstm_jax as dstm

CELLS = nbformat.read(Path(__file__).parents[1] / "notebooks/gallery.ipynb", 4).cells
IMPORTS = next(cell.source for cell in CELLS if cell.cell_type == "code").partition("\n\nplt.")[0]
SOURCES = {
    cell.source.split()[1].partition("(")[0]: cell.source
    for cell in CELLS
    if "prior" in cell.metadata.get("tags", ())
}
ON_WORDS = "horseshoe", "stems"
COLUMNS = {"month": ["2024-01"] * 20 + ["2024-02"] * 20, "author": list("aabb" * 10)}
LOAD = """
model = dstm.load("model.dstm", {side}_prior={name})
corpus = dstm.Corpus.from_texts({texts}, columns={columns})
np.savez("found.npz", shares=model.transform(corpus), **model.{side}_prior_.values)
"""


def test_there_are_seven_priors_of_at_most_12_lines():
    assert len(SOURCES) == 7
    assert max(len(source.splitlines()) for source in SOURCES.values()) <= 12


@pytest.mark.slow
@pytest.mark.parametrize("name", SOURCES)
def test_a_prior_is_checked_fitted_compared_saved_and_loaded(name, tmp_path):
    code, names = f"{IMPORTS}\n{SOURCES[name]}", {}
    exec(code, names)
    side, corpus = (
        "word" if name in ON_WORDS else "doc",
        dstm.Corpus.from_texts(FRUIT, columns=COLUMNS),
    )
    dstm.check_prior(names[name], side, corpus.select([0, 1, 2, 39]))

    model = dstm.TopicModel(2, random_state=0, **{f"{side}_prior": names[name]})
    toy = corpus.select([0, 2, 38, 39])
    errors = dstm.compare(model, toy, methods=["gibbs", "cvb0", "constant"]).table["next_word"]
    assert errors["cvb0"] < max(errors["constant"], 0.1)
    for engine in "gibbs", "cvb0":
        labels = model.set_params(engine=engine).fit(corpus).predict(corpus)
        assert labels.tolist() == [labels[0]] * 20 + [1 - labels[0]] * 20

    model.save(tmp_path / "model.dstm")
    code += LOAD.format(side=side, name=name, texts=FRUIT, columns=COLUMNS)
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    expected = {"shares": model.transform(corpus), **getattr(model, f"{side}_prior_").values}
    with np.load(tmp_path / "found.npz") as found:
        for key, values in expected.items():
            np.testing.assert_allclose(found[key], values, rtol=1e-4, atol=1e-6)
