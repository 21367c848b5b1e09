"""Print figures for many topics and many documents."""

import argparse
import gzip
import os
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from timeit import repeat
from typing import Any

import jax
import numpy as np
from corpora import Documents, load
from run import _row as row
from scipy import sparse

import dstm_jax as dstm
from dstm_jax.evaluation import npmi

TOPICS = {"tweets_congress": 200, "20ng": 120}
DOC_SMOOTHING, WORD_SMOOTHING = 0.1, 0.05
PEER_SWEEPS = 200
TWITTER = 1_100_000, 5, 32_000, 200  # documents, their length, words and topics

Stages = Iterator[tuple[int, float, np.ndarray, Any]]  # sweeps, seconds, topics, their words


def quality(topic_word: np.ndarray, train: dstm.Corpus, test: dstm.Corpus) -> tuple[float, float]:
    """Any library's topics under one scorer: perplexity with LDA's fold-in, and NPMI."""
    scorer = dstm.LDA(len(topic_word), DOC_SMOOTHING, max_sweeps=1, random_state=0)
    fitted = scorer.fit(train.select([0]))._fitted
    fitted.fit = fitted.fit._replace(weights=topic_word)
    return dstm.perplexity(scorer, test), float(npmi(scorer.top_words(10), train).mean())


def tomotopy_stages(documents: Documents, k: int) -> Stages:
    import tomotopy

    started, model = (
        time.perf_counter(),
        tomotopy.LDAModel(k=k, alpha=DOC_SMOOTHING, eta=WORD_SMOOTHING, seed=0),
    )
    model.optim_interval = 0
    for words in documents:
        model.add_doc(words)
    seconds = 0.0
    while model.global_step < PEER_SWEEPS:
        model.train(25, workers=os.cpu_count())
        seconds += time.perf_counter() - started
        topics = np.array([model.get_topic_word_dist(topic) for topic in range(k)])
        yield model.global_step, seconds, topics, list(model.used_vocabs)
        started = time.perf_counter()


def topica_stages(documents: Documents, k: int, sampler: str, budget: float) -> Stages:
    """It cannot go on from where it stopped, so it gets one run of about `budget` seconds."""
    import topica

    def run(sweeps: int) -> tuple[int, float, np.ndarray, list[str]]:
        started = time.perf_counter()
        priors = {"alpha_sum": DOC_SMOOTHING * k, "beta": WORD_SMOOTHING, "optimize_interval": 0}
        model = topica.LDA(k, sampler=sampler, num_threads=os.cpu_count(), seed=0, **priors)
        no_extras = {"num_samples": 1, "sample_interval": 0, "keep_theta_draws": False}
        model.fit(documents, iters=sweeps, check_every=0, progress=False, **no_extras)
        seconds = time.perf_counter() - started
        return sweeps, seconds, np.array(model.topic_word), list(model.vocabulary)

    first, later = run(1)[1], run(11)[1]
    yield run(max(round(10 * (budget - first) / (later - first)), 1))


def many_topics(folder: Path, name: str, split: bool, topica: bool) -> None:
    documents, k = load(folder, name, split).documents, TOPICS[name]
    if name == "20ng":
        documents.append([word for words in documents for word in words][:50_000])
    corpus = dstm.Corpus.from_tokens(documents, min_documents=5)
    corpus = corpus.select(~corpus.empty)
    held = np.arange(len(corpus))[::-1] % 50 == 1
    train, test = corpus.select(~held), corpus.select(held)
    words = np.array(train.vocabulary, object)
    documents = [
        part.tolist() for part in np.split(words[train.tokens], train.lengths.cumsum()[:-1])
    ]
    print(f"\n{name}: {train}, {k} topics\n")
    row("method", "sweeps", "seconds", "perplexity", "NPMI")

    def show(method: str, stages: Stages) -> Iterator[float]:
        for sweeps, seconds, topics, vocabulary in stages:
            table = np.full((k, len(words)), topics.min())
            table[:, np.searchsorted(words, vocabulary)] = topics
            perplexity, coherence = quality(table, train, test)
            row(method, str(sweeps), f"{seconds:.1f}", f"{perplexity:.0f}", f"{coherence:.3f}")
            yield seconds

    times: list[float] = []
    for kind in dstm.LDA, dstm.DualSparse:
        jax.clear_caches()
        started = time.perf_counter()
        model = kind(k, random_state=0, progress=False).fit(documents)
        stage = model.n_sweeps_, time.perf_counter() - started, model.topic_word_, model.vocabulary_
        times += show(kind.__name__, iter([stage]))
        print(f"  with its own fold-in: {dstm.perplexity(model, test):.0f}")
    list(show("tomotopy", tomotopy_stages(documents, k)))
    for sampler in ("sparse", "warp") if topica else ():
        list(show(f"topica {sampler}", topica_stages(documents, k, sampler, 2 * times[0])))


def simulated_words(n_documents: int, seed: int = 0) -> np.ndarray:
    """Documents of one topic each: a Zipf-like list of words, shuffled for each topic."""
    _, length, n_words, n_topics = TWITTER
    lists = np.argsort(np.random.default_rng(0).random((n_topics, n_words)))
    rng = np.random.default_rng([1, seed])
    ranks = (n_words ** rng.random((n_documents, length))).astype(int) - 1
    return lists[rng.integers(n_topics, size=(n_documents, 1)), ranks]


def _peak() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def device(bandwidth: float | None) -> None:
    """The first paper's Twitter size, from counts, on whatever JAX finds."""
    n_documents, length, n_words, n_topics = TWITTER
    words = simulated_words(n_documents).ravel()
    entries = np.ones(len(words), np.int8), (np.arange(len(words)) // length, words)
    corpus = dstm.Corpus.from_counts(sparse.coo_array(entries, (n_documents, n_words)))
    del words, entries
    print(f"{len(jax.devices())} x {jax.devices()[0].device_kind}: {corpus}")
    for run in ("first", "compiled"):
        started = time.perf_counter()
        model = dstm.DualSparse(n_topics, random_state=0, progress=False).fit(corpus)
        seconds = time.perf_counter() - started
        print(f"{run} fit: {seconds:.1f} s, {model.n_sweeps_} sweeps, peak {_peak():.2f} GB")
    rate = corpus.n_tokens * model.n_sweeps_ / seconds
    traffic = 4 * n_topics * rate  # a token reads one row of scores
    print(f"with doc_topic_ of shape {model.doc_topic_.shape}, peak {_peak():.2f} GB")
    if bandwidth is None:
        table, double = jax.numpy.ones(2**26), jax.jit(lambda x: 2 * x, donate_argnums=0)
        tables = [table]
        copy = min(
            repeat(lambda: tables.append(double(tables.pop()).block_until_ready()), number=1)
        )
        bandwidth = 2 * 4 * 2**26 / copy / 1e9
    share = traffic / 1e9 / bandwidth
    print(f"{rate / 1e6:.1f} M token updates a second; {share:.0%} of {bandwidth:.0f} GB/s")
    single = min(repeat(lambda: model.transform(corpus.counts[:1]), number=1, repeat=20))
    print(f"transform of one text: {single * 1e3:.1f} ms")


def streamed(multiples: list[int]) -> None:
    """`dstm fit --stream` on files of the Twitter size times each multiple."""
    for multiple in multiples:
        with tempfile.TemporaryDirectory() as folder:
            with gzip.open(f"{folder}/in.txt.gz", "wt", compresslevel=1) as file:
                for seed in range(multiple):
                    rows = simulated_words(TWITTER[0], seed).tolist()
                    file.writelines("w{} w{} w{} w{} w{}\n".format(*words) for words in rows)
            command = [str(Path(sys.executable).with_name("dstm")), "fit", "in.txt.gz", "--stream"]
            started = time.perf_counter()
            arguments = [*command, "--topics", str(TWITTER[3]), "--out", "out"]
            child = subprocess.Popen(arguments, cwd=folder, stdout=subprocess.DEVNULL)
            _, status, usage = os.wait4(child.pid, 0)
            seconds, peak = time.perf_counter() - started, usage.ru_maxrss / 1e6
            times = f"{seconds:.0f} s ({usage.ru_utime + usage.ru_stime:.0f} s of CPU)"
            print(f"{multiple} x: exit {status}, {times}, {peak:.2f} GB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=[*TOPICS, "device", "stream"])
    parser.add_argument("data", type=Path, nargs="?", help="the folder of corpora, if one is named")
    parser.add_argument("--split", action="store_true", help="on spaces, keeping stop words")
    parser.add_argument("--topica", action="store_true", help="run its samplers too")
    parser.add_argument("--bandwidth", type=float, help="the device's, in GB/s; else measured")
    parser.add_argument("--multiples", type=int, nargs="+", default=[1, 10])
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    if arguments.part == "stream":
        return streamed(arguments.multiples)
    dstm.configure(compile_cache=False)
    if arguments.part == "device":
        return device(arguments.bandwidth)
    many_topics(arguments.data, arguments.part, arguments.split, arguments.topica)


if __name__ == "__main__":
    main()
