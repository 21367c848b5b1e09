"""Time NPMI by windows of 10 for 200 topics, from token lists, beside topica."""

import argparse
import importlib
import multiprocessing
import re
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from corpora import Documents, _read

Scorer = Callable[[Documents, Documents], np.ndarray]


def ours() -> Scorer:
    from dstm_jax import coherence

    return lambda topics, texts: coherence(topics, texts, zero_pairs="epsilon")


def topica() -> Scorer:
    coherence = importlib.import_module("topica").coherence

    return lambda topics, texts: coherence(topics, texts, coherence_type="c_npmi")


SCORERS = {"dstm-jax": ours, "topica": topica}


def word_lists(documents: Documents, labels: list[str], n_topics: int = 200) -> Documents:
    """Stand-ins for topics: the ten commonest words under each of some labels."""
    from dstm_jax import ENGLISH_STOP_WORDS, Corpus, pool

    pooled = pool(Corpus.from_tokens(documents, columns={"label": labels}), "label")
    words = np.array(pooled.vocabulary, object)
    content = [word not in ENGLISH_STOP_WORDS for word in words]
    rows = np.random.default_rng(0).permutation(len(pooled))[:n_topics]
    return words[np.argsort(-pooled.counts[rows].toarray() * content)[:, :10]].tolist()


def read(folder: Path, name: str) -> tuple[Documents, list[str]]:
    """Lower-cased runs of letters and digits, stop words included."""
    rows = _read(folder / f"{name}.tsv.gz")
    documents = [re.findall(r"[^\W_]+", text.lower()) for _, text in rows]
    return documents, [label for label, _ in rows]


def measure(scorer: str, folder: Path, name: str, topics: Documents) -> tuple[float, ...]:
    """In a process of its own."""
    score, (documents, _) = SCORERS[scorer](), read(folder, name)
    wall, cpu = time.perf_counter(), time.process_time()
    npmi = float(np.mean(score(topics, documents)))
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return npmi, wall, cpu, peak / (2**20 if sys.platform == "darwin" else 2**10)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of NAME.tsv.gz files: label, tab, text")
    parser.add_argument("--reference", default="wikipedia_ref")
    parser.add_argument("--scorers", nargs="+", default=list(SCORERS), choices=SCORERS)
    arguments = parser.parse_args()
    topics = word_lists(*read(arguments.data, arguments.reference))
    print("| scorer | NPMI | s | CPU s | peak MB |\n| --- | --- | --- | --- | --- |")
    for scorer in arguments.scorers:
        with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
            job = pool.submit(measure, scorer, arguments.data, arguments.reference, topics)
            npmi, wall, cpu, peak = job.result()
        print(f"| {scorer} | {npmi:.4f} | {wall:.2f} | {cpu:.2f} | {peak:.0f} |", flush=True)


if __name__ == "__main__":
    main()
