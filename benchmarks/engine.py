"""Print what the command takes beside JAX's own start, and what short lists save and cost."""

import argparse
import csv
import os
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from corpora import load
from run import _row as row

import dstm_jax as dstm
from dstm_jax.evaluation import nmi, npmi
from dstm_jax.inference.cvb0.engine import CVB0
from dstm_jax.inference.runtime.devices import make_mesh
from dstm_jax.inference.start.finding import find_start
from dstm_jax.inference.start.sample import Sample
from dstm_jax.models.priors.prior import prepared

REPEATS = 3
BARE_START = [sys.executable, "-c", "import jax; jax.numpy.zeros(1)"]
DSTM = str(Path(sys.executable).with_name("dstm"))


def command(data: Path) -> None:
    """Medians, each run beside a bare start of JAX."""
    texts = load(data, "stackoverflow_raw", False).texts
    files = {"in": texts, "new": texts[::40], "other": load(data, "banking77", False).texts}
    seconds = np.transpose([_commands(files) for _ in range(REPEATS)])
    names = "bare start", "fit, empty cache", "fit, cache of another file", "fit, again", "apply"
    row("work", "seconds", "ratio")
    for name, times in zip(names, seconds, strict=True):
        row(name, f"{np.median(times):.2f}", f"{np.median(times / seconds[0]):.1f}")


def _commands(files: dict[str, list[str]]) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        for name, texts in files.items():
            with Path(folder, f"{name}.csv").open("w", newline="", encoding="utf-8") as file:
                csv.writer(file).writerows([text] for text in ["text", *texts])

        def timed(cache: str, *arguments: str) -> float:
            environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": f"{folder}/{cache}"}
            started = time.perf_counter()
            subprocess.run(arguments, cwd=folder, env=environment, check=True, capture_output=True)
            return time.perf_counter() - started

        fit = DSTM, "fit", "in.csv", "--out", "out"
        timed("filled", DSTM, "fit", "other.csv", "--out", "other")
        return [
            timed("none", *BARE_START),
            timed("empty", *fit),
            timed("filled", *fit),
            timed("filled", *fit),
            timed("filled", DSTM, "apply", "out/model.dstm", "new.csv", "--out", "new"),
        ]


def sweeps(data: Path) -> None:
    """The median seconds of a sweep, once it is compiled."""
    documents = load(data, "tweets_congress", False).documents
    corpus, rng = dstm.Corpus.from_tokens(documents, min_documents=5), np.random.default_rng(0)
    row("topics", "LDA", "DualSparse")
    for k in (20, 200, 1000):
        start = find_start(corpus.counts, Sample.of(corpus.counts, k, rng), k, k, rng).counts
        cells = []
        for kind in dstm.LDA, dstm.DualSparse:
            doc_prior, word_prior = kind().priors()
            engine, seconds = CVB0.on(make_mesh(None), corpus, doc_prior, k, None), []
            state = engine.init(prepared(word_prior, "word", corpus, k), start)
            for _ in range(1 + REPEATS):
                started = time.perf_counter()
                state, log_likelihood = engine.step(state)
                float(log_likelihood)
                seconds.append(time.perf_counter() - started)
            cells.append(f"{np.median(seconds[1:]):.2f}")
        row(str(k), *cells)


def lists(data: Path) -> None:
    """From one start, the usual lists against lists of all topics."""
    row("corpus", "model", "topics", "shares", "NMI", "NPMI")
    for name in "tweets_trec", "banking77", "stackoverflow_raw":
        _, documents, labels, k = load(data, name, False)
        corpus = dstm.Corpus.from_tokens(documents)
        for kind in dstm.DualSparse, dstm.MixtureOfUnigrams, dstm.LDA:
            short = kind(k, random_state=0).fit(corpus)
            whole = kind(k, list_length=k, random_state=0).fit(corpus)
            topics = np.abs(short.topic_word_ - whole.topic_word_).sum(1) @ whole.topic_sizes_ / 2
            shares = np.abs(short.doc_topic_ - whole.doc_topic_).sum(1).mean() / 2
            agreement = (f"{nmi(model.doc_topic_, labels):.3f}" for model in (short, whole))
            coherence = (f"{npmi(m.top_words(), corpus).mean():.3f}" for m in (short, whole))
            gaps = f"{topics:.3f}", f"{shares:.3f}"
            row(name, kind.__name__, *gaps, " / ".join(agreement), " / ".join(coherence))


def main() -> None:
    parts = {part.__name__: part for part in (command, sweeps, lists)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("data", type=Path, help="the folder of corpora")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    dstm.configure(compile_cache=False)
    parts[arguments.part](arguments.data)


if __name__ == "__main__":
    main()
