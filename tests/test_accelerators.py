"""What XLA's GPU compiler makes of every engine. It runs in other processes, and needs no GPU."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

pytestmark = pytest.mark.slow
BENCHMARKS = Path(__file__).parents[1] / "benchmarks"
CONTROLS = """
import json
from accelerators import demands, faults, jax, np, recorded

table, rows = jax.device_put((np.ones((512, 64), np.float32), np.arange(512) % 3))

def faults_of(function):
    with recorded() as record:
        jax.jit(function)(table)
    [program] = record.calls
    return faults(program.lower("H100"))

def demands_of(n_trips, read):
    loop = lambda t, n, i: jax.lax.fori_loop(0, n_trips or n, lambda _, t: t.at[i].add(1.0), t)
    return demands(lambda: [read(jax.jit(loop)(table, 5, rows)) for _ in range(3)], "A100")

def uploaded():
    with recorded() as record:
        jax.device_put(np.zeros(10, np.float32)), jax.numpy.asarray(np.zeros(5, np.float32))
    return record.bytes_uploaded

print(json.dumps({
    "sound": faults_of(lambda t: jax.numpy.matmul(t.T, t, precision="highest")),
    "product": faults_of(lambda t: t.T @ t),
    "scatter": faults_of(lambda t: t.at[rows].multiply(t)),
    "uploaded": uploaded(),
    "10": demands_of(10, np.asarray)._asdict(),
    "20": demands_of(20, lambda t: float(jax.block_until_ready(t)[0, 0]))._asdict(),
    "open": demands_of(None, id)._asdict(),
}))
"""


def output(*arguments):
    command = [sys.executable, *arguments]
    done = subprocess.run(command, cwd=BENCHMARKS, capture_output=True, text=True, timeout=1200)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_planted_faults_and_costs_are_found():
    found = json.loads(output("-c", CONTROLS))
    assert found["sound"] == []
    assert found["product"] == ["product in short floats"]
    assert found["scatter"] == ["compare-and-swap loop"]
    assert found["uploaded"] == 60
    for each in found["10"], found["20"], found["open"]:
        assert (each["calls"], each["waits"], each["bytes_uploaded"]) == (3, 3, 12)
    for name in "launches", "bytes_moved":
        assert found["20"][name] == pytest.approx(2 * found["10"][name], rel=0.15)


def test_every_program_compiles_well_for_gpus():
    assert output("accelerators.py", "compile").endswith(" 0 faults\n")


def test_a_sweep_leaves_the_gpu_to_itself():
    table = output("accelerators.py", "sweep", "--documents=300000", "--words=4000")
    rows = [line.replace(",", "").split("|")[2:-1] for line in table.splitlines()[2:]]
    calls, _, waits, uploaded, _ = np.array(rows, float).T
    # One call makes the topics. A million texts then take at most 1 + 4 * 2 calls.
    assert 1 <= min(calls) <= max(calls) <= 3, table
    assert max(waits) <= 1, table
    assert not uploaded.any(), table
