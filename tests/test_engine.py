"""Packing, devices and compiling."""

import subprocess
import sys

import jax
import numpy as np
import pytest
from examples import FRUIT, planted
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import dstm_jax as dstm
from dstm_jax.evaluation import nmi
from dstm_jax.inference.runtime.blocks import BlockShape, pack
from dstm_jax.inference.runtime.devices import make_mesh
from dstm_jax.inference.runtime.padding import padded_shape
from dstm_jax.inference.runtime.stacks import shard


@pytest.fixture(scope="module")
def mixed():
    """Short and long documents, enough for several blocks on each device."""
    short, short_labels = planted(4, 1500, length=6, n_words=300)
    long, long_labels = planted(4, 40, length=90, n_words=300)
    return dstm.Corpus.from_tokens(short + long), np.r_[short_labels, long_labels]


@given(
    st.lists(st.lists(st.integers(0, 3), min_size=9, max_size=9), min_size=1, max_size=30),
    st.sampled_from([BlockShape(4, 3), BlockShape(2, 8), BlockShape(16, 2)]),
)
def test_packing_loses_and_moves_nothing(rows, shape):
    blocks, firsts = pack(sparse.csr_array(rows), shape)
    unpacked = np.zeros((len(rows), 9))
    for first, words, counts, owners in zip(firsts[:-1], *blocks[:3], strict=True):
        real = counts > 0
        np.add.at(unpacked, ((first + owners + 0 * words)[real], words[real]), counts[real])
    assert unpacked.tolist() == rows


def test_one_long_text_pads_no_other():
    short = sparse.eye_array(50_000, dtype=int)
    counts = sparse.vstack([short, np.ones((1, 50_000), int)], format="csr")
    stacks = list(shard(make_mesh(None), counts, np.arange(50_001), 2, True))
    assert sum(stack.blocks.counts.sum() for stack in stacks) == 100_000
    assert sum(stack.blocks.counts.size for stack in stacks) < 700_000


@pytest.mark.slow
def test_one_device_and_two_give_the_same_model(make, mixed):
    one, two = (make(4, devices=jax.devices()[:n]).fit(mixed[0]) for n in (1, 2))
    np.testing.assert_allclose(one.topic_word_, two.topic_word_, atol=1e-4)
    np.testing.assert_allclose(one.doc_topic_, two.doc_topic_, atol=5e-3)


@pytest.mark.parametrize("list_length", ["auto", pytest.param(12, marks=pytest.mark.slow)])
def test_lists_of_any_length_find_the_topics_and_keep_every_token(make, list_length):
    documents, labels = planted(12, 100, length=12, n_words=600)
    corpus = dstm.Corpus.from_tokens(documents)
    model = make(12, list_length=list_length).fit(corpus)
    assert nmi(model.doc_topic_, labels) > 0.95
    np.testing.assert_allclose(model._fitted.fit.counts.sum(0), corpus.counts.sum(0), rtol=1e-4)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_large_fit_on_several_devices_does_not_deadlock():
    """It takes hundreds of heavy calls in a sweep to provoke the race that MAX_QUEUED prevents."""
    rng = np.random.default_rng(0)
    documents = np.repeat(np.arange(120_000), rng.integers(3, 40, 120_000))
    words = rng.integers(20_000, size=len(documents))
    counts = sparse.coo_array((np.ones(len(words)), (documents, words)))
    model = dstm.DualSparse(200, max_sweeps=25, tolerance=0, random_state=0).fit(counts)
    assert model._fitted.fit.counts.sum() == pytest.approx(len(words), rel=1e-4)


def test_other_data_and_settings_compile_nothing_new(caplog):
    dstm.DualSparse(2, random_state=0).fit(FRUIT).transform(["plum"])
    with jax.log_compiles():
        model = dstm.DualSparse(2, 0.5, word_selection=(1.0, 3.0), random_state=1).fit(FRUIT * 20)
        model.transform(["plum nut", "fig " * 20])
        assert "Compiling" not in caplog.text
        jax.jit(lambda x: x + 1)(1)
        assert "Compiling" in caplog.text


@pytest.mark.parametrize("kind", [dstm.DualSparse, dstm.LDA, dstm.MixtureOfUnigrams])
def test_other_numbers_of_topics_and_words_compile_nothing_new(kind, caplog):
    def use(n_topics, n_words):
        documents, _ = planted(n_topics, 40, length=6, n_words=n_words)
        model = kind(n_topics, random_state=0).fit(documents)
        return model.doc_topic_, getattr(model, "term_selectors_", None)

    use(10, 300)
    with jax.log_compiles():
        use(13, 500)
    assert "Compiling" not in caplog.text


def test_new_words_in_batches_compile_nothing_new(caplog):
    documents, _ = planted(4, 40, length=6, n_words=300, concentration=0.2)
    model = dstm.DualSparse(4, random_state=0).fit(documents).partial_fit([["w1", "new"]])
    n_words, n_arrays = model.n_features_in_, len(jax.live_arrays())
    with jax.log_compiles():
        for call in range(30):
            model.partial_fit([["w1", f"new{call}"]])
    assert model.n_features_in_ == n_words + 30
    assert "Compiling" not in caplog.text
    assert len(jax.live_arrays()) <= n_arrays


FORKED = """
import multiprocessing, warnings, dstm_jax as dstm
warnings.simplefilter("ignore")
model = dstm.LDA(2).fit(["plum pear", "bolt nut"] * 9)
fork = multiprocessing.get_context("fork")
child = fork.Process(target=model.transform, args=[["plum"]], daemon=True)
child.start()
child.join(30)
print(child.exitcode)
"""


@pytest.mark.slow
def test_a_forked_child_is_told_why_it_cannot_transform():
    done = subprocess.run(
        [sys.executable, "-c", FORKED], capture_output=True, text=True, check=True
    )
    assert done.stdout == "1\n"
    assert 'get_context("spawn")' in done.stderr


HUGE_TEXT = """
import numpy as np, dstm_jax as dstm
rng = np.random.default_rng(0)
titles = [[f"w{w}" for w in rng.integers(3000, size=6)] for _ in range(2000)]
model = dstm.DualSparse(200, random_state=0).fit([*titles, [f"w{w}" for w in range(200_000)]])
model.doc_topic_
# Unlike ru_maxrss, this peak is not inherited from the process that runs the tests.
print(1024 * int(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0]))
"""


@pytest.mark.slow
def test_one_huge_text_takes_no_more_memory_than_its_words_do():
    done = subprocess.run([sys.executable, "-c", HUGE_TEXT], capture_output=True, check=True)
    table = 4 * np.prod(padded_shape(200_000, 200))
    assert int(done.stdout) < 2**29 + 12 * table


def test_fits_work_when_the_user_has_turned_on_float64(make):
    with jax.enable_x64(True):
        labels = make().fit([*FRUIT, "plum " * 50]).labels_
    assert labels[0] == labels[-1] != labels[20]
