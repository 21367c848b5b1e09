"""Real processes, stopped by real signals at chosen moments."""

import re
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from examples import planted

import dstm_jax as dstm
from dstm_jax.cli.output import check_out

pytestmark = pytest.mark.slow

SIGNALS = signal.SIGINT, signal.SIGTERM, signal.SIGKILL
# A moment is a step of the work, or a call that touches the folder `out`.
MOMENTS = """
import os, signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
stop, due, n_moments = int(sys.argv.pop(1)), int(sys.argv.pop(1)), 0
def moment(kind):
    global n_moments
    n_moments += 1
    print("moment:", kind, file=sys.stderr)
    if n_moments == due:
        os.kill(os.getpid(), stop)
def audit(event, arguments):
    if event in ("open", "os.rename", "os.mkdir", "shutil.rmtree"):
        if os.path.abspath(str(arguments[0])).startswith(os.path.abspath("out")):
            moment(event)
sys.addaudithook(audit)
"""
WRITE = """
from pathlib import Path
from dstm_jax.cli.output import write_all
write_all(Path("out"), dict.fromkeys("abc", lambda path: path.write_text("new")))
"""
COMMAND = """
from dstm_jax.cli import streaming
from dstm_jax.cli.main import main
from dstm_jax.corpus import survey
from dstm_jax.inference.runtime import checkpoint, job
from dstm_jax.zoo.estimator import Estimator
checkpoint.SECONDS, streaming.ROWS_AT_ONCE, survey.MAX_RECORDS = {seconds}, 450, 400
job.History.append = lambda *both: (list.append(*both), moment("sweep"))
align = Estimator.align
Estimator.align = lambda *both: moment("batch") or align(*both)
sys.exit(main())
"""
FIT = "fit in.txt --topics 4 --max-sweeps 8 --tolerance 0 --cpu-devices 1 --checkpoint fit.npz"


def start(script, command="", stop=0, due=0):
    arguments = sys.executable, "-c", MOMENTS + script, str(int(stop)), str(due), *command.split()
    return subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def end(process):
    """Its status, and the moments that it saw."""
    try:
        _, errors = process.communicate(timeout=200)
    finally:
        process.kill()
    return process.returncode, re.findall("moment: (.*)", errors)


def results():
    """The files that can be seen. An archive holds the time of day, so its arrays stand for it."""

    def content(path):
        if path.suffix != ".dstm":
            return path.read_bytes()
        with np.load(path) as archive:
            return [array.tobytes() for array in archive.values()]

    return {p.name: content(p) for p in Path("out").glob("[!.]*") if "interrupted" not in p.name}


def check_folder(old, new, stop):
    """Only SIGKILL amid the renaming leaves a part of one kind, which the next command mends."""
    seen = results()
    if stop == signal.SIGKILL:
        assert any(all(whole[name] == seen[name] for name in seen) for whole in (old, new))
        assert seen in (old, new) or list(Path("out").glob(".*/old"))
        check_out(Path("out"), ())
    assert results() in (old, new)
    assert not list(Path("out").glob(".*/*"))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    documents, _ = planted(4, 300, length=6, n_words=300, concentration=0.1)
    Path("in.txt").write_text("\n".join(map(" ".join, documents)))


def restore():
    shutil.rmtree("out")
    shutil.copytree("earlier", "out")
    Path("fit.npz").unlink(missing_ok=True)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_writing_may_be_stopped_at_every_moment(stop):
    Path("out").mkdir()
    for name in "abc":
        Path("out", name).write_text("old")
    old, _ = results(), shutil.copytree("out", "earlier")
    _, moments = end(start(WRITE))
    new, outcomes = results(), []
    for due in range(1, len(moments) + 1):
        restore()
        assert end(start(WRITE, stop=stop, due=due))[0] != 0
        check_folder(old, new, stop)
        outcomes.append(results() == new)
    assert outcomes == sorted(outcomes)
    assert set(outcomes) == {False, True}


@pytest.mark.parametrize("kind", ["fit", "stream", "apply"])
def test_a_stopped_command_leaves_the_old_folder_or_the_new_and_a_fit_resumes(kind):
    script = COMMAND.format(seconds=0)
    command = f"{FIT} --out out" + " --stream" * (kind == "stream")
    earlier = f"{command} --seed 1"
    if kind == "apply":
        for seed in 0, 1:
            dstm.LDA(4, random_state=seed).fit(dstm.read_corpus("in.txt")).save(f"{seed}.dstm")
        command, earlier = (f"apply {seed}.dstm in.txt --report --out out" for seed in (0, 1))
    assert end(start(script, earlier))[0] == 0
    old, _ = results(), shutil.copytree("out", "earlier")
    status, moments = end(start(script, command))
    new, rng = results(), np.random.default_rng(0)
    assert status == 0
    assert new != old

    sweeps, renames = (1 + np.flatnonzero(np.array(moments) == m) for m in ("sweep", "os.rename"))
    for stop in SIGNALS:
        anywhere = 1 + rng.choice(len(moments), 2, replace=False)
        for due in [*anywhere, rng.choice(renames), *rng.permutation(sweeps[2:-1])[:1]]:
            restore()
            status, seen = end(start(script, command, stop, due))
            assert status == (-stop if stop == signal.SIGKILL else 130)
            check_folder(old, new, stop)
            if seen.count("sweep") > 2:
                assert Path("fit.npz").exists()
                rescued = Path("out/interrupted.dstm").exists()
                assert rescued or stop == signal.SIGKILL or results() == new
        if kind != "apply":  # the last stop was amid the sweeps
            status, seen = end(start(script, command))
            assert (status, results()) == (0, new)
            assert seen.count("sweep") <= len(sweeps) - 2
            assert not Path("fit.npz").exists()


def pair(command, due=0):
    """Two processes, of which only the second gets SIGTERM."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        command += f" --coordinator 127.0.0.1:{probe.getsockname()[1]} --processes 2 --process-id"
    script = COMMAND.format(seconds=999)
    processes = [start(script, f"{command} {n}", signal.SIGTERM, due * n) for n in (0, 1)]
    try:
        return [end(process)[0] for process in processes]
    finally:
        processes[1].kill()


@pytest.mark.parametrize(("flags", "due", "n_sweeps"), [("", 3, 3), ("--stream", 9, 9)])
def test_sigterm_to_one_process_stops_all_and_keeps_the_work(flags, due, n_sweeps):
    assert pair(f"{FIT} --out out {flags}", due) == [130, 130]
    assert dstm.load("out/interrupted.dstm").n_sweeps_ == n_sweeps
    assert Path("fit.npz").exists() or flags


def test_no_process_waits_for_one_that_cannot_write():
    assert pair(f"{FIT} --out in.txt") == [2, 2]
