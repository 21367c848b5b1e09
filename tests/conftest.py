import os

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


@pytest.fixture(params=MODELS)
def make(request):
    """Each model in turn, as a function of its settings."""
    return lambda n_topics=2, **more: MODELS[request.param](n_topics, **{"random_state": 0} | more)


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    """Keep the command's compiled programs out of the user's cache folder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAX_COMPILATION_CACHE_DIR", str(tmp_path_factory.mktemp("compiled")))
        yield


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """In CI a skipped test is a failed one."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
    return report
