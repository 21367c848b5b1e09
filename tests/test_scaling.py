"""Batches, streams, checkpoints, several processes and other platforms."""

import pickle
import signal
import socket
import subprocess
import sys

import jax
import numpy as np
import pandas as pd
import pytest
from examples import FRUIT, planted
from scipy import sparse

import dstm_jax as dstm
from dstm_jax.cli import streaming
from dstm_jax.cli.main import main
from dstm_jax.corpus import survey
from dstm_jax.evaluation import nmi
from dstm_jax.inference import stochastic_em
from dstm_jax.inference.gibbs import fitting as gibbs
from dstm_jax.inference.runtime import checkpoint, devices, job, passes
from dstm_jax.inference.runtime.stacks import shard

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
DOCUMENTS, LABELS = planted(4, 500, length=6, n_words=300, concentration=0.1)


@pytest.mark.parametrize("kind", [dstm.DualSparse, dstm.LDA, dstm.MixtureOfUnigrams])
def test_batches_improve_a_model_and_keep_every_token(kind):
    order = np.random.default_rng(0).permutation(len(DOCUMENTS))
    first, *later = ([DOCUMENTS[row] for row in rows] for rows in np.split(order, [200, 800, 1400]))
    model = kind(4, random_state=0).partial_fit(first)
    before = nmi(model.transform(DOCUMENTS), LABELS)
    for batch in later:
        model.partial_fit(batch)
    whole = nmi(kind(4, random_state=0).fit_transform(DOCUMENTS), LABELS)
    assert nmi(model.transform(DOCUMENTS), LABELS) > max(before, whole - 0.02)
    assert len(model.doc_topic_) == len(later[-1])
    seen = model.align(DOCUMENTS)
    assert seen.n_unseen == 0
    np.testing.assert_allclose(model._fitted.fit.counts.sum(0), seen.counts.sum(0), rtol=1e-4)


def test_a_topic_that_later_batches_lack_is_not_forgotten(tmp_path):
    dstm.DualSparse(2, random_state=0).fit(FRUIT).save(tmp_path / "model.dstm")
    model = dstm.load(tmp_path / "model.dstm")
    fruit, tools = model.predict(["plum", "bolt"])
    for _ in range(10):
        model.partial_fit(["bolt nut Washer"] * 50).partial_fit([""])
    assert model.predict(["plum", "washer"]).tolist() == [fruit, tools]
    assert {"plum", "pear", "fig"} <= set(model.top_words(6)[fruit])
    with pytest.raises(ValueError, match="has 2 topics"):
        model.set_params(n_topics=3).partial_fit(FRUIT)


def test_pruned_words_do_not_come_back():
    corpus = dstm.Corpus.from_texts([f"ticket {text}" for text in FRUIT], max_share=0.6)
    model = dstm.LDA(2, random_state=0).fit(corpus).partial_fit(["ticket plum zorp"])
    assert len(model.vocabulary_) == 6


def test_strings_add_no_words_to_a_model_of_token_lists():
    model = dstm.LDA(2, random_state=0).fit([text.split() for text in FRUIT])
    assert len(pickle.loads(pickle.dumps(model.partial_fit(["the plum"]))).vocabulary_) == 6


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(dstm, "configure", lambda *_, **__: None)
    monkeypatch.setattr(streaming, "ROWS_AT_ONCE", 450)
    monkeypatch.setattr(streaming, "LARGE_FILE", 1000)
    monkeypatch.setattr(survey, "MAX_RECORDS", 400)


@pytest.mark.usefixtures("small_batches")
def test_ctrl_c_in_a_stream_keeps_the_model(tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("dstm_jax.zoo.estimator.Estimator.transform", interrupt)
    (tmp_path / "in.txt").write_text("\n".join(map(" ".join, DOCUMENTS)))
    assert main(["fit", f"{tmp_path}/in.txt", "--topics", "4", "--out", str(tmp_path)]) == 130
    assert dstm.load(tmp_path / "interrupted.dstm").history_[-1].phase == "batch"
    assert not (tmp_path / "documents.csv").exists()


@pytest.mark.usefixtures("small_batches")
def test_a_streamed_file_gets_a_row_for_each_record(tmp_path, capsys):
    ids = [f"{row:05}" for row in range(1999)] + ["é"]
    table = pd.DataFrame({"id": ids, "text": list(map(" ".join, DOCUMENTS))})
    table.to_csv(tmp_path / "in.csv", index=False)
    assert main(["fit", f"{tmp_path}/in.csv", "--topics", "4", "--out", str(tmp_path)]) == 0
    assert "Streaming 2,000 records" in capsys.readouterr().err

    rows = pd.read_csv(tmp_path / "documents.csv", dtype={"id": str}, encoding="utf-8-sig")
    assert rows[["id", "text"]].equals(table)
    assert nmi(np.eye(4)[rows.topic], LABELS) > 0.9
    topics = pd.read_csv(tmp_path / "topics.csv")
    assert topics.documents.tolist() == np.bincount(rows.topic).tolist()
    model = dstm.load(tmp_path / "model.dstm")
    assert model._fitted.fit.counts.sum() == pytest.approx(model.align(table.text).n_tokens)
    assert "of 2,000 records" in (tmp_path / "report.html").read_text("utf-8")


def after_sweeps(monkeypatch, n, act):
    """Do something once, after the nth sweep of the model's own phase."""
    seen = []

    def append(history, sweep):
        list.append(history, sweep)
        seen.append(sweep.phase)
        if sweep.phase == "model" and seen.count("model") == n:
            act()

    monkeypatch.setattr(job.History, "append", append)
    return seen


def die():
    raise MemoryError


TEAMS = dstm.Corpus.from_tokens(DOCUMENTS, columns={"team": LABELS.astype(str)})
RESUMED = {
    "sets": lambda **more: dstm.DualSparse(4, **more),
    "lda": lambda **more: dstm.LDA(4, **more),
    "gibbs": lambda **more: dstm.LDA(4, engine="gibbs", **more),
    "paper": lambda **more: dstm.DualSparse(4, rule="paper", **more),
    "learned": lambda **more: dstm.TopicModel(
        4, dstm.CovariatePrior("team"), dstm.SparsePrior(np.ones(TEAMS.n_words)), **more
    ),
}


@pytest.mark.parametrize(
    "name", [n if n == "sets" else pytest.param(n, marks=pytest.mark.slow) for n in RESUMED]
)
def test_a_killed_fit_ends_as_it_would_have(name, tmp_path, monkeypatch):
    path, model = tmp_path / "fit.npz", RESUMED[name](max_sweeps=12, tolerance=0)
    monkeypatch.setattr(checkpoint, "SECONDS", 0)
    monkeypatch.setattr(stochastic_em, "MOST_TOKENS", 0)  # so that priors learn between sweeps
    seen = after_sweeps(monkeypatch, 8, die)
    with pytest.raises(MemoryError):
        model.fit(TEAMS, checkpoint=path)
    with pytest.raises(ValueError, match="other documents, settings"):
        model.fit(TEAMS.select(slice(1, None)), checkpoint=path)
    model.fit(TEAMS, checkpoint=path)
    assert seen.count("model") == 12 + 1  # only the sweep that was not saved is run again
    assert not path.exists()
    expected = RESUMED[name](max_sweeps=12, tolerance=0, random_state=model.seed_).fit(TEAMS)
    assert model.history_ == expected.history_
    assert np.array_equal(model.topic_word_, expected.topic_word_)


@pytest.mark.slow
def test_a_fit_that_learned_from_draws_resumes_too(tmp_path, monkeypatch):
    path, model = tmp_path / "fit.npz", RESUMED["learned"](max_sweeps=12, tolerance=0)
    monkeypatch.setattr(checkpoint, "SECONDS", 0)
    after_sweeps(monkeypatch, 12 + 8, die)
    with pytest.raises(MemoryError):
        model.fit(TEAMS, checkpoint=path)
    assert path.exists()
    model.fit(TEAMS, checkpoint=path)
    expected = RESUMED["learned"](max_sweeps=12, tolerance=0, random_state=model.seed_).fit(TEAMS)
    assert np.array_equal(model.topic_word_, expected.topic_word_)


def test_a_file_that_is_no_checkpoint_is_left_alone(tmp_path):
    (path := tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(ValueError, match="not a checkpoint"):
        dstm.LDA(2).fit(FRUIT, checkpoint=path)
    assert path.read_text() == "mine"


INTERRUPTED = """
import signal, sys
from dstm_jax.cli.main import main
from dstm_jax.inference.runtime import checkpoint
from dstm_jax.inference.runtime import job
signal.signal(signal.SIGINT, signal.default_int_handler)
checkpoint.SECONDS = {seconds}
def append(history, sweep):
    list.append(history, sweep)
    if len(history) == 9 and {signal}:
        signal.raise_signal({signal})
job.History.append = append
sys.exit(main())
"""


def command(folder, *flags, stop=0, seconds=0):
    """Start `dstm fit`; the process sends itself the signal `stop` after its ninth sweep."""
    if not (folder / "in.txt").exists():
        (folder / "in.txt").write_text("\n".join(map(" ".join, DOCUMENTS * 3)))
    script = INTERRUPTED.format(signal=int(stop), seconds=seconds)
    arguments = [
        "fit",
        "in.txt",
        "--topics",
        "4",
        "--max-sweeps",
        "14",
        "--tolerance",
        "0",
        "--checkpoint",
        "fit.npz",
    ]
    options = {"cwd": folder, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-c", script, *arguments, *flags], **options)


def finished(process):
    try:
        return *process.communicate(timeout=200), process.returncode
    finally:
        process.kill()


@pytest.mark.slow
def test_ctrl_c_keeps_the_work_done(tmp_path):
    out, errors, status = finished(command(tmp_path, "--out", ".", stop=signal.SIGINT, seconds=999))
    assert (status, "Stopped after 9 sweeps" in errors, "Traceback" in errors) == (130, True, False)
    assert len(out.splitlines()) == 5
    assert dstm.load(tmp_path / "interrupted.dstm").n_sweeps_ == 9
    assert (tmp_path / "fit.npz").exists()
    assert not (tmp_path / "model.dstm").exists()


@pytest.mark.slow
def test_four_devices_and_two_processes_give_the_model_of_one(tmp_path):
    def pair(stop):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            address = f"127.0.0.1:{probe.getsockname()[1]}"
        flags = (
            "--out",
            "two",
            "--cpu-devices",
            "1",
            "--coordinator",
            address,
            "--processes",
            "2",
        )
        stops = enumerate([0, stop])
        processes = [command(tmp_path, *flags, "--process-id", str(n), stop=s) for n, s in stops]
        return list(map(finished, processes))

    for name, n in {"one": "1", "four": "4"}.items():
        assert finished(command(tmp_path, "--out", name, "--cpu-devices", n))[2] == 0
    (_, errors, status), _ = pair(signal.SIGKILL)
    assert status != 0
    assert "another process of this fit has stopped" in errors
    assert (tmp_path / "fit.npz").exists()
    assert [status for *_, status in pair(0)] == [0, 0]

    one, *others = (dstm.load(tmp_path / name / "model.dstm") for name in ("one", "four", "two"))
    for other in others:
        np.testing.assert_allclose(other.topic_word_, one.topic_word_, atol=1e-4)


def test_sums_that_are_set_aside_give_the_same_model(monkeypatch):
    corpus = dstm.Corpus.from_tokens(DOCUMENTS * 7)
    expected = dstm.LDA(4, random_state=0).fit(corpus)
    monkeypatch.setattr(passes, "MAX_SUMMED", 1)
    found = dstm.LDA(4, random_state=0).fit(corpus)
    np.testing.assert_allclose(found.topic_word_, expected.topic_word_, atol=1e-5)
    np.testing.assert_allclose(found._fitted.fit.sizes, expected._fitted.fit.sizes, rtol=1e-4)


@pytest.mark.slow
def test_long_sums_keep_their_digits():
    """Each sum gets 12 million small additions, which one running sum in float32 would lose."""
    n, mesh = 12 * 10**6, devices.make_mesh(jax.devices()[:1])
    entries = np.ones(5 * n, np.int8), np.tile(np.arange(5, dtype=np.int32), n)
    counts = sparse.csr_array((*entries, np.arange(n + 1, dtype=np.int32) * 5))

    def step(shared, table, block, kept):
        return block.add_by_word(table, jax.numpy.full((*block.words.shape, 1), 0.1)), None, None

    stacks = shard(mesh, counts, np.arange(n), 1, short=True)
    table, _ = passes.run_pass(step, mesh, None, stacks, devices.zeros(mesh, 5, 1))
    np.testing.assert_allclose(table, 0.1 * n, rtol=0.02)


@pytest.mark.slow
def test_every_sweep_lowers_for_accelerators(make, monkeypatch):
    """Products that counts enter must not fall back to an accelerator's short floats."""
    programs, original = {}, passes.program

    def recording(step, mesh):
        def call(*arguments):
            shapes = jax.tree.map(
                lambda x: jax.ShapeDtypeStruct(np.shape(x), jax.typeof(x).dtype), arguments
            )
            programs[step, jax.tree.structure(arguments)] = original(step, mesh), shapes
            return original(step, mesh)(*arguments)

        return call

    monkeypatch.setattr(passes, "program", recording)
    model = make()
    model.fit([*FRUIT, *(f"{text} " * 10 for text in FRUIT)]).transform(["plum pear"])
    assert len(programs) >= 2
    for program, shapes in programs.values():
        text = jax.export.export(program, platforms=["tpu", "cuda"])(*shapes).mlir_module()
        assert all("HIGHEST" in line for line in text.splitlines() if "dot_general " in line)


@pytest.mark.slow
def test_the_sampler_lowers_for_accelerators(monkeypatch):
    calls, original = [], gibbs._advance
    monkeypatch.setattr(gibbs, "_advance", lambda *args: calls.append(args) or original(*args))
    for kind in dstm.DualSparse, dstm.MixtureOfUnigrams:
        kind(2, engine="gibbs", max_sweeps=1).fit(FRUIT)
        exported = jax.export.export(original, platforms=["tpu", "cuda"])(*calls.pop())
        assert "stablehlo.while" in exported.mlir_module()


@pytest.mark.parametrize(
    ("counts", "settings", "message"),
    [
        (np.full((200, 1), 2**24), {}, "tokens is past the limit"),
        (np.ones((1100, 1000)), {"n_topics": 2000, "list_length": 2000}, "to store"),
        (sparse.eye_array(2**18, 2), {"n_topics": 2000, "engine": "gibbs"}, "Gibbs would hold"),
    ],
)
def test_limits_are_checked_first(counts, settings, message):
    with pytest.raises(ValueError, match=message):
        dstm.LDA(**settings).fit(counts)
