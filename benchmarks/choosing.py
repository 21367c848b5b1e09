"""Print what a fit finds without the number of topics, beside a fit with it and BERTopic."""

import argparse
import time
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from corpora import MANY, Labelled, load
from run import _row as row
from sentences import sentence_vectors
from sklearn.metrics import adjusted_mutual_info_score

import dstm_jax as dstm

NAMED = [*MANY, "pascal_flickr", "stackoverflow_raw", "searchsnippets", "biomedical"]
OURS = "topics", "themes", "AMI, K given", "AMI, topics", "AMI, themes", "s, K given", "s"
PEERS = "BERTopic's topics", "its AMI", "its s"


def planted(n_topics: int) -> Labelled:
    """100 short documents for each topic, many of which mix two or three topics."""
    rng = np.random.default_rng(0)
    base = np.arange(1, 3001) ** -0.8
    topics = rng.dirichlet(60 * base / base.sum(), n_topics)
    shares = rng.dirichlet(np.full(n_topics, 0.7 / n_topics), 100 * n_topics)
    words = [[f"w{w}" for w in rng.choice(3000, 2 + rng.poisson(8), p=p)] for p in shares @ topics]
    return Labelled([], words, list(map(str, shares.argmax(1))), n_topics)


def timed_fit(data: Labelled, n_topics: Any, seed: int) -> tuple[dstm.DualSparse, float]:
    """The second of two fits, since each number of topics compiles anew."""
    for _ in range(2):
        started = time.perf_counter()
        model = dstm.DualSparse(n_topics, random_state=seed)
        model.fit_transform(data.documents)
    return model, time.perf_counter() - started


def ours(data: Labelled, seeds: int) -> list[str]:
    ami, numbers, scores = partial(adjusted_mutual_info_score, data.labels), [], []
    for seed in range(seeds):
        given, given_seconds = timed_fit(data, data.n_topics, seed)
        found, seconds = timed_fit(data, "auto", seed)
        numbers.append((found.n_topics_, found.themes_.max() + 1))
        groupings = given.labels_, found.labels_, found.themes_[found.labels_]
        scores.append([*map(ami, groupings), given_seconds, seconds])
    means = np.mean(scores, 0)
    ranges = [f"{min(each)} to {max(each)}" for each in zip(*numbers, strict=True)]
    return [*ranges, *(f"{x:.3f}" for x in means[:3]), *(f"{x:.2f}" for x in means[3:])]


def bertopic(data: Labelled, vectors: np.ndarray) -> list[str]:
    """One fit with its defaults, after one that compiles. Outliers join the nearest topic."""
    from bertopic import BERTopic

    BERTopic().fit(data.texts[:5000], vectors[:5000])
    started, model = time.perf_counter(), BERTopic()
    labels, _ = model.fit_transform(data.texts, vectors)
    if -1 in labels:
        labels = model.reduce_outliers(
            data.texts, labels, strategy="embeddings", embeddings=vectors
        )
    seconds, ami = time.perf_counter() - started, adjusted_mutual_info_score(data.labels, labels)
    return [str(len(set(labels))), f"{ami:.3f}", f"{seconds:.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of NAME.tsv.gz files: label, tab, text")
    parser.add_argument("--corpora", nargs="+", default=NAMED, help="NAMEs, or numbers to plant")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--bertopic", action="store_true", help="run BERTopic too")
    parser.add_argument("--vectors", type=Path, default=Path("reruns"), help="where to keep its")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    dstm.configure(compile_cache=False)
    header = "corpus", "labels", *OURS, *(PEERS if arguments.bertopic else ())
    row(*header)
    row(*["---"] * len(header))
    for name in arguments.corpora:
        data = planted(int(name)) if name.isdecimal() else load(arguments.data, name, split=False)
        cells = ours(data, arguments.seeds)
        if arguments.bertopic and data.texts:
            cells += bertopic(data, sentence_vectors(data.texts, arguments.vectors / f"{name}.npy"))
        row(name, str(data.n_topics), *cells)


if __name__ == "__main__":
    main()
