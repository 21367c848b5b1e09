"""An output folder is checked first, and no accident loses a fit or what someone typed."""

import errno
import io
import os
import signal
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from examples import FRUIT

import dstm_jax as dstm
from dstm_jax import files
from dstm_jax.cli import jobs
from dstm_jax.cli.main import main
from dstm_jax.inference.runtime import checkpoint, job
from dstm_jax.zoo.estimator import Estimator

FIT = "fit in.csv --topics 2 --out out"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(dstm, "configure", lambda *_, **__: None)
    monkeypatch.setattr(checkpoint, "SECONDS", 0)
    pd.DataFrame({"text": FRUIT}).to_csv("in.csv")


def run(command):
    return main(command.split())


def contents(folder="out"):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def failing(error):
    def fail(*_, **__):
        raise error

    return fail


def type_in(column, value, file="out/topics.csv", **options):
    table = pd.read_csv(file, dtype=str)
    table.loc[1, column] = value
    table.to_csv(file, index=False, **options)


@pytest.fixture
def refused(monkeypatch, capsys):
    """Check that a command gives one line with this cause, before it reads its input."""

    def check(command, cause):
        capsys.readouterr()
        with monkeypatch.context() as patch:
            for name in "read", "read_for":
                patch.setattr(f"dstm_jax.cli.fitting.{name}", failing(AssertionError))
            assert run(command) == 2
        [line] = capsys.readouterr().err.splitlines()
        assert cause in line

    return check


@pytest.mark.parametrize(
    ("column", "options"),
    [("name", {}), ("name", {"sep": ";", "encoding": "utf-16"}), ("theme", {}), ("notes", {})],
)
def test_a_new_fit_does_not_destroy_what_was_typed(column, options, refused):
    run(FIT)
    type_in(column, "Früchte", **options)
    before = contents()
    refused(FIT, f"'Früchte', typed into the column '{column}'")
    assert contents() == before
    Path("out/topics.csv").rename("names.csv")
    assert run(FIT) == 0


def test_a_column_added_to_the_rows_and_a_file_of_ones_own_are_kept(refused):
    run(FIT)
    type_in("checked", "yes", "out/documents.csv")
    refused(FIT, "documents.csv is not as dstm wrote it")
    for name in "topics.csv", "documents.csv", "report.html":
        Path(name).write_text("mine")
        refused("fit in.csv --out .", name)
        Path(name).unlink()


def test_names_from_seeds_were_not_typed():
    Path("seeds.txt").write_text("=Fruit: plum")
    assert [run(f"{FIT} --seed-words seeds.txt") for _ in range(2)] == [0, 0]
    assert "=Fruit" in Path("out/topics.csv").read_text()


def test_names_typed_during_a_fit_are_kept_and_so_is_the_fit(monkeypatch):
    run(FIT)
    monkeypatch.setattr(jobs, "note_empty", lambda _: type_in("name", "Fruit"))
    assert run(f"{FIT} --seed 1") == 2
    assert "Fruit" in Path("out/topics.csv").read_text()
    assert [dstm.load(name).seed_ for name in ("out/model.dstm", "interrupted.dstm")] == [0, 1]


def test_fit_and_apply_keep_out_of_each_others_folders(refused):
    run(FIT)
    refused("apply out/model.dstm in.csv --out out", "holds a fit")
    assert run("apply out/model.dstm in.csv --report --out new") == 0
    refused("fit in.csv --out new", "holds the results of dstm apply")


def test_apply_leaves_no_report_on_other_texts_but_keeps_a_page_of_ones_own():
    run(FIT)
    run("apply out/model.dstm in.csv --report --out new")
    assert run("apply out/model.dstm in.csv --out new") == 0
    assert list(contents("new")) == ["documents.csv"]
    Path("new/report.html").write_text("mine")
    assert run("apply out/model.dstm in.csv --out new") == 0
    assert contents("new")["report.html"] == b"mine"


def test_scores_of_the_earlier_model_are_pointed_out(capsys):
    Path("out").mkdir()
    Path("out/scores.csv").write_text("score,value")
    assert run(FIT) == 0
    assert "scores.csv in out are of an earlier model" in capsys.readouterr().err


def test_what_cannot_be_written_is_refused_first(refused, monkeypatch):
    Path("out/report.html").mkdir(parents=True)
    refused(FIT, "cannot replace out/report.html")
    refused("fit in.csv --out new --checkpoint new/model.dstm", "one of the files of --out")
    monkeypatch.setattr(tempfile, "TemporaryFile", failing(OSError(errno.EROFS, "Read-only")))
    refused("fit in.csv --out new/deep", "Read-only; choose another --out")
    with pytest.raises(OSError, match="cannot write in"):
        dstm.LDA(2).fit(FRUIT, checkpoint="fit.npz")
    assert not Path("new").exists()


def test_the_limit_on_shares_is_checked_first_and_bounds_the_number_found(monkeypatch, capsys):
    for module in "cli.jobs", "zoo.estimator", "inference.cvb0.fold_in":
        monkeypatch.setattr(f"dstm_jax.{module}.MAX_SHARES", 120)
    Path("in.txt").write_text("\n".join([*FRUIT, *["oak elm ash"] * 20]))
    assert run("fit in.txt --out out") == 0
    assert dstm.load("out/model.dstm").n_topics_ == 2
    monkeypatch.setattr(Estimator, "_fit", failing(AssertionError))
    assert run("fit in.txt --topics 3 --out out") == 2
    assert "use --stream" in capsys.readouterr().err


@pytest.mark.parametrize("flags", ["", "--stream"])
def test_a_failed_write_loses_neither_the_fit_nor_its_checkpoint(flags, monkeypatch, capsys):
    run(FIT)
    before, again = contents(), f"{FIT} --seed 1 --checkpoint fit.npz {flags}"
    with monkeypatch.context() as patch:
        patch.setattr(jobs, "write_table", failing(OSError("the disk is full")))
        assert run(again) == 2
    assert "saved as interrupted.dstm" in capsys.readouterr().err
    assert contents() == before
    assert Path("fit.npz").exists()
    assert run(again) == 0
    assert not Path("fit.npz").exists()
    saved, rescued = dstm.load("out/model.dstm"), dstm.load("interrupted.dstm")
    np.testing.assert_array_equal(saved.topic_word_, rescued.topic_word_)


def test_a_file_that_cannot_be_moved_leaves_all_as_they_were(monkeypatch):
    def rename(path, target):
        if path == Path("out/documents.csv"):
            raise PermissionError("it is open in another program")
        os.rename(path, target)  # noqa: PTH104

    run(FIT)
    before = contents()
    monkeypatch.setattr(Path, "rename", rename)
    assert run(f"{FIT} --seed 1") == 2
    assert contents() == before


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_stop_while_writing_keeps_each_model(stop, monkeypatch):
    run(FIT)
    before, handler = contents(), signal.getsignal(stop)
    monkeypatch.setattr(jobs, "write_table", lambda *_: signal.raise_signal(stop))
    assert [run(f"{FIT} --seed {seed}") for seed in (1, 2)] == [130, 130]
    after = contents()
    for name, seed in ("interrupted-1.dstm", 1), ("interrupted.dstm", 2):
        assert dstm.load(f"out/{name}").seed_ == seed
        del after[name]
    assert after == before
    assert signal.getsignal(stop) == handler


def test_sigterm_stops_a_fit_in_python_as_ctrl_c_does(monkeypatch):
    def append(history, sweep):
        list.append(history, sweep)
        if len(history) == 2:
            signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(checkpoint, "SECONDS", 999)
    monkeypatch.setattr(job.History, "append", append)
    model = dstm.DualSparse(2, tolerance=0, random_state=0)
    with pytest.raises(KeyboardInterrupt):
        model.fit(FRUIT, checkpoint="fit.npz")
    assert model.n_sweeps_ == 2
    assert Path("fit.npz").exists()


def test_a_checkpoint_that_cannot_be_written_does_not_end_the_fit(monkeypatch):
    monkeypatch.setattr(np, "savez", failing(OSError(errno.ENOSPC, "No space left")))
    with pytest.warns(UserWarning, match="without saving fit.npz: No space left"):
        assert dstm.DualSparse(2, random_state=0).fit(FRUIT, checkpoint="fit.npz").converged_
    assert list(contents(".")) == ["in.csv"]


class BrokenTerminal(io.StringIO):
    write = failing(BrokenPipeError())

    def isatty(self):
        return True


@pytest.mark.parametrize("stream", [None, BrokenTerminal()])
def test_a_closed_standard_error_does_no_harm(stream, monkeypatch, capsys):
    monkeypatch.setattr(sys, "stderr", stream)
    assert dstm.DualSparse(2, progress=True, random_state=0).fit(FRUIT).converged_
    assert run(FIT) == 0
    sys.stderr.close()
    assert len(contents()) == 4
    assert capsys.readouterr().out.startswith("topic  share")


def test_old_drafts_are_cleared_and_live_ones_are_not():
    run(FIT)
    with files.drafting(Path("out")) as live:
        for name in ".dstm-draft-dead/new", ".dstm-k3j_9xq1", ".dstm-settings":
            Path("out", name).mkdir(parents=True)
        for draft in "out/.dstm-draft-dead/new", "out/.dstm-k3j_9xq1", live:
            Path(draft, "documents.csv").write_text("someone's texts")
        Path("out/model.dstm").rename("out/.dstm-draft-dead/new/model.dstm")
        assert run(f"{FIT} --seed 1") == 0
        assert list(Path("out").absolute().glob(".*/**/*.csv")) == [live / "documents.csv"]
    assert [path.name for path in Path("out").glob(".*")] == [".dstm-settings"]
    assert dstm.load("out/interrupted.dstm").seed_ == 0


def test_without_locks_only_a_days_old_draft_is_cleared(monkeypatch):
    monkeypatch.setattr("fcntl.flock", failing(OSError(errno.ENOLCK, "No locks")))
    for name in "young", "old":
        Path(f".dstm-draft-{name}/new").mkdir(parents=True)
    os.utime(".dstm-draft-old", (0, 0))
    with files.replacing("file") as draft:
        draft.write_text("new")
    assert [path.name for path in Path().glob(".*")] == [".dstm-draft-young"]
