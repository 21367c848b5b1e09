import atexit
import gc
import os
import shutil
import tempfile
from pathlib import Path

# JAX reads these when it is imported. The workers, and any command that they run, inherit the
# folder, so a program is compiled once.
if "PYTEST_XDIST_WORKER" not in os.environ:
    os.environ["JAX_COMPILATION_CACHE_DIR"] = tempfile.mkdtemp()
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
    atexit.register(shutil.rmtree, os.environ["JAX_COMPILATION_CACHE_DIR"])

import jax
import pytest
from hypothesis import settings

import dstm_jax as dstm

# Every fit is then split over two devices. This must come before any array is made.
jax.config.update("jax_num_cpu_devices", 2)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

MODELS = {
    "sets": lambda *args, **more: dstm.DualSparse(*args, **more),
    "tokens": lambda *args, **more: dstm.DualSparse(*args, rule="tokens", max_topics=None, **more),
    "paper": lambda *args, **more: dstm.DualSparse(*args, rule="paper", **more),
    "lda": lambda *args, **more: dstm.LDA(*args, **more),
    "mixture": lambda *args, **more: dstm.MixtureOfUnigrams(*args, **more),
    "mixed": lambda *args, **more: dstm.TopicModel(*args, word_prior=dstm.SpikeSlabPrior(), **more),
}
# Each of the others compiles programs of its own, so they are among the slow tests.
QUICK = ("sets", "lda", "mixture")
WORDS = ["plum", "pear", "fig", "bolt", "nut", "gear", *(f"w{n}" for n in range(50_000))]
MORE_MODELS = {
    "btm": lambda *args, **more: dstm.BTM(*args, **more),
    "reg-lda": lambda *args, **more: dstm.RegLDA(*args, **more),
    "stc": lambda *args, **more: dstm.STC(*args, **more),
    "vb": lambda *args, **more: dstm.LDA(*args, engine="vb", **more),
    "gibbs": lambda *args, **more: dstm.DualSparse(*args, engine="gibbs", **more),
    "learned": lambda *args, **more: dstm.TopicModel(
        *args, word_prior=dstm.SparsePrior(dict.fromkeys(WORDS, 1)), **more
    ),
}
# The tests that do not apply to some models.
EXCEPTIONS = {
    # Only CVB0 has lists, and RegLDA chooses its own.
    "test_lists_of_any_length_find_the_topics_and_keep_every_token": "btm reg-lda stc vb gibbs",
    "test_only_long_documents_are_warmed_up": "mixture btm stc vb",
    # These give the prior no words that it can look up.
    "test_pipelines_and_searches_work": "learned",
    "test_words_of_any_script_reach_the_vocabulary_whole": "learned",
    # A file holds only a source's entries for the model's words; see test_word_priors.py.
    "test_a_model_comes_back_whole": "learned",
}


def pytest_configure(config):
    # Quick tests spend their time compiling. The slow ones run the programs that users get.
    jax.config.update("jax_disable_most_optimizations", config.option.markexpr == "not slow")


def pytest_generate_tests(metafunc):
    if "make" in metafunc.fixturenames:
        left_out = EXCEPTIONS.get(metafunc.function.__name__, "").split()
        models = [
            pytest.param(name, marks=[pytest.mark.slow] if name not in QUICK else [])
            for name in MODELS | MORE_MODELS
            if name not in left_out
        ]
        metafunc.parametrize("make", models, indirect=True)


@pytest.fixture
def make(request):
    """Each model in turn, as a function of its settings."""
    model = (MODELS | MORE_MODELS)[request.param]
    return lambda n_topics=2, **more: model(n_topics, **{"random_state": 0} | more)


@pytest.fixture(autouse=True)
def room_for_programs():
    """Each compiled program takes memory maps, and Linux ends a process that has 65,530."""
    yield
    maps = Path("/proc/self/maps")
    if maps.exists() and maps.read_bytes().count(b"\n") > 30_000:
        jax.clear_caches()
        gc.collect()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """In CI a skipped test is a failed one."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
    return report
