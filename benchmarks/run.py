"""Print our models beside their peers: quality, seconds and peak memory, from one run."""

import argparse
import csv
import multiprocessing
import os
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from corpora import MANY, RAW, SHORT, Documents, Labelled, load
from methods import METHODS, Result

HEADER = "method", "NMI", "accuracy", "NPMI", "diversity", "cold s", "warm s", "ratio", "peak MB"


def measure(
    method: str, documents: Documents, n_topics: int, seeds: int
) -> tuple[list[Result], list[float], float]:
    """In a process of its own. The first fit is cold: it imports the library and compiles."""
    warnings.simplefilter("ignore")
    results, seconds, peak = [], [], 0.0
    for seed in range(seeds):
        started = time.perf_counter()
        results.append(METHODS[method](documents, n_topics, seed))
        seconds.append(time.perf_counter() - started)
        peak = peak or resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return results, seconds, peak / (2**20 if sys.platform == "darwin" else 2**10)


def quality(result: Result, reference: Any, labels: list[str], seed: int) -> list[float]:
    from dstm_jax import evaluation

    best = np.argsort(-result.topic_word, axis=1, kind="stable")[:, :10]
    top_words = [[result.vocabulary[word] for word in words] for words in best]
    return [
        evaluation.nmi(result.doc_topic, labels),
        evaluation.few_label_accuracy(result.doc_topic, labels, random_state=seed),
        float(evaluation.npmi(top_words, reference).mean()),
        evaluation.diversity(top_words),
    ]


def compare(corpus: Labelled, methods: list[str], seeds: int) -> None:
    from dstm_jax import Corpus

    reference, baseline = Corpus.from_tokens(corpus.documents), 0.0
    print(f"{reference}, {corpus.n_topics} topics\n")
    _row(*HEADER)
    _row(*["---"] * len(HEADER))
    for method in methods:
        # Unlike a spawned process, one from a fork server does not inherit our peak memory.
        with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
            job = pool.submit(measure, method, corpus.documents, corpus.n_topics, seeds)
            results, seconds, peak = job.result()
        scores = np.array([quality(r, reference, corpus.labels, i) for i, r in enumerate(results)])
        means, errors = scores.mean(0), scores.std(0, ddof=1) / np.sqrt(seeds)
        warm = float(np.median(seconds[1:]))
        baseline = baseline or warm
        cells = [
            f"{mean:.3f} ± {error:.3f}" for mean, error in zip(means[:3], errors, strict=False)
        ]
        times = f"{seconds[0]:.2f}", f"{warm:.2f}", f"{warm / baseline:.1f}"
        _row(method, *cells, f"{means[3]:.2f}", *times, f"{peak:.0f}")


def time_command(corpus: Labelled) -> None:
    """The whole `dstm fit` command, with an empty compile cache and then with a filled one."""
    with tempfile.TemporaryDirectory() as folder:
        with Path(folder, "in.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([text] for text in ["text", *corpus.texts])
        dstm = str(Path(sys.executable).with_name("dstm"))
        command = [dstm, "fit", "in.csv", "--topics", str(corpus.n_topics), "--out", "out"]
        environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": f"{folder}/cache"}
        seconds = []
        for _ in range(2):
            started = time.perf_counter()
            subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
            seconds.append(time.perf_counter() - started)
    _row("`dstm fit`, whole command", *[""] * 4, *(f"{s:.2f}" for s in seconds), "", "")


def _row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of NAME.tsv.gz files: label, tab, text")
    parser.add_argument("--corpora", nargs="+", default=SHORT + MANY, help="NAMEs, or 'planted'")
    parser.add_argument("--methods", nargs="+", default=list(METHODS), choices=METHODS)
    parser.add_argument("--seeds", type=int, default=5, choices=range(2, 101), metavar="N")
    parser.add_argument("--split", action="store_true", help="split raw text on spaces too")
    arguments = parser.parse_args()
    for name in arguments.corpora:
        print(f"\n### {name}\n")
        corpus = load(arguments.data, name, arguments.split)
        compare(corpus, arguments.methods, arguments.seeds)
        if name in RAW and not arguments.split:
            time_command(corpus)


if __name__ == "__main__":
    main()
