"""What word priors gain on small samples, and what they cost on a large corpus."""

import argparse
import itertools
import resource
import sys
import time
import warnings
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from corpora import Documents, load
from methods import Result, _topica

import dstm_jax as dstm
from dstm_jax import evaluation
from dstm_jax.resources import words
from dstm_jax.resources.word_vectors import DEFAULT_MODEL

CORPORA = ["searchsnippets", "stackoverflow", "dblp_octis", "20ng_octis"]
HELD_OUT = 1000
SMOOTHINGS = list(itertools.product((0.03, 0.1, 0.3), (0.01, 0.02, 0.05, 0.1, 0.2, 0.5)))
PRIORS: dict[str, Callable[[], dstm.Prior | None]] = {
    "lda": lambda: None,
    "embedding": dstm.EmbeddingPrior,
    "start-only": partial(dstm.EmbeddingPrior, steps=0, smoothing=0.05, power=0.0),
    "sparse": dstm.SparsePrior,
    "group-wordnet": dstm.GroupPrior,
    "group-vectors": partial(dstm.GroupPrior, groups=DEFAULT_MODEL),
    "word-features": dstm.WordFeaturesPrior,
}
TUNED = ["lda-tuned", "lda-best"]


def ours(method: str, documents: Any, k: int, seed: int) -> dstm.TopicModel:
    model = dstm.TopicModel(k, word_prior=PRIORS[method](), random_state=seed, progress=False)
    return model.fit(documents)


def tables(method: str, documents: Documents, k: int, seed: int, sweeps: int = 1000) -> Result:
    """From token lists to both matrices. Both libraries get the same vectors by the same call."""
    if method != "topica":
        model = ours(method, documents, k, seed)
        return Result(model.doc_topic_, model.topic_word_, model.vocabulary_.tolist())
    import topica

    topica.enable_experimental()
    vocabulary = sorted(set(itertools.chain(*documents)))
    vectors = words.vectors(DEFAULT_MODEL, vocabulary).values
    peer = topica.EmbeddingLDA(k, embeddings=vectors, vocabulary=vocabulary, seed=seed)
    return _topica(peer, documents, iters=sweeps)


def quality(result: Result, labels: list[str], reference: dstm.Corpus) -> list[float]:
    best = np.argsort(-result.topic_word, axis=1, kind="stable")[:, :10]
    top_words = [[result.vocabulary[word] for word in row] for row in best]
    npmi = float(evaluation.npmi(top_words, reference).mean())
    return [evaluation.nmi(result.doc_topic, labels), npmi, evaluation.diversity(top_words)]


def samples(data: Path, name: str, sizes: list[int], methods: list[str], seeds: range) -> None:
    """Each seed draws a sample. The other documents give NPMI, a test set and a tuning set."""
    corpus = load(data, name, split=False)
    whole, k = dstm.Corpus.from_tokens(corpus.documents), corpus.n_topics
    for size in sizes:
        scores: dict[Any, list[list[float]]] = defaultdict(list)
        for seed in seeds:
            drawn, rest = np.split(np.random.default_rng(seed).permutation(len(whole)), [size])
            documents = [corpus.documents[row] for row in drawn]
            labels, train = [corpus.labels[row] for row in drawn], dstm.Corpus.of(documents)
            reference = whole.select(rest).over(train.vocabulary or [])
            test, tuning = (reference.select(slice(n, n + HELD_OUT)) for n in (0, HELD_OUT))

            fits: dict[Any, Any] = {m: ours(m, train, k, seed) for m in methods if m in PRIORS}
            if set(TUNED) & set(methods):
                lda = partial(dstm.LDA, k, random_state=seed, progress=False)
                grid = {pair: lda(*pair).fit(train) for pair in SMOOTHINGS}
                fits |= grid | {"lda-tuned": max(grid.values(), key=lambda m: m.score(tuning))}
            for method, model in fits.items():
                result = Result(model.doc_topic_, model.topic_word_, train.vocabulary or [])
                perplexity = dstm.perplexity(model, test)
                scores[method].append([perplexity, *quality(result, labels, reference)])
            if "topica" in methods:
                result = tables("topica", documents, k, seed)
                scores["topica"].append([np.nan, *quality(result, labels, reference)])

        means = {method: np.mean(rows, axis=0) for method, rows in scores.items()}
        if grid_means := [means[pair] for pair in SMOOTHINGS if pair in means]:
            # No one fit is this good: each score takes its own best setting, with hindsight.
            means["lda-best"] = np.r_[np.min(grid_means, 0)[0], np.max(grid_means, 0)[1:]]
        for method in methods:
            perplexity, nmi, npmi, diversity = means[method]
            cells = f"{perplexity:.0f} | {nmi:.3f} | {npmi:.3f} | {diversity:.2f}"
            print(f"| {name} | {size:,} | {method} | {cells} |", flush=True)


def timed(job: Callable[[], Any]) -> tuple[Any, str]:
    """The result, a first call's seconds, and the median wall and CPU seconds of three more."""
    seconds = []
    for _ in range(4):
        started = _clocks()
        result = job()
        seconds.append(_clocks() - started)
    return result, " | ".join(f"{s:.2f}" for s in (seconds[0][0], *np.median(seconds[1:], 0)))


def cost(data: Path) -> None:
    """Whole fits, with the reading of each prior's sources."""
    corpus = dstm.Corpus.from_tokens(load(data, "20ng", split=False).documents, max_words=10_000)
    print(f"{corpus}\n| method | sweeps | first s | warm s | warm CPU s |")
    for method in (name for name in PRIORS if name != "start-only"):
        model, seconds = timed(partial(ours, method, corpus, 20, 0))
        print(f"| {method} | {model.n_sweeps_} | {seconds} |", flush=True)


def peer(data: Path) -> None:
    corpus = load(data, "searchsnippets", split=False)
    reference = dstm.Corpus.from_tokens(corpus.documents)
    print("| documents | method | NMI | NPMI | diversity | first s | warm s | warm CPU s |")
    for size in (1000, len(reference)):
        drawn = np.random.default_rng(0).permutation(len(reference))[:size]
        documents, labels = [corpus.documents[n] for n in drawn], [corpus.labels[n] for n in drawn]
        for method, sweeps in (("embedding", 0), ("topica", 100), ("topica", 1000)):
            result, seconds = timed(partial(tables, method, documents, corpus.n_topics, 0, sweeps))
            cells = " | ".join(f"{score:.3f}" for score in quality(result, labels, reference))
            print(f"| {size:,} | {method} {sweeps or ''} | {cells} | {seconds} |", flush=True)


def grouping(data: Path) -> None:
    corpus = dstm.Corpus.from_tokens(load(data, "20ng", split=False).documents, max_words=60_000)
    print(f"{corpus}\n| source | covered | s | CPU s | peak MB so far |")
    for source in (DEFAULT_MODEL, "wordnet"):
        started = _clocks()
        covered = words.groups(source, corpus.vocabulary or []).known.mean()
        wall, cpu = _clocks() - started
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        megabytes = peak / (2**20 if sys.platform == "darwin" else 2**10)
        print(f"| {source} | {covered:.0%} | {wall:.1f} | {cpu:.1f} | {megabytes:.0f} |")


def _clocks() -> np.ndarray:
    return np.array([time.perf_counter(), time.process_time()])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of NAME.tsv.gz files: label, tab, text")
    parser.add_argument("part", choices=["samples", "cost", "peer", "grouping"])
    parser.add_argument("--corpora", nargs="+", default=CORPORA)
    parser.add_argument("--sizes", nargs="+", type=int, default=[100, 300, 1000])
    methods = [*PRIORS, *TUNED, "topica"]
    parser.add_argument("--methods", nargs="+", default=methods, choices=methods)
    parser.add_argument("--seeds", nargs=2, type=int, default=[0, 5], metavar=("FIRST", "END"))
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    if given.part != "samples":
        dstm.configure(compile_cache=False)
        {"cost": cost, "peer": peer, "grouping": grouping}[given.part](given.data)
        return
    print("| corpus | documents | method | perplexity | NMI | NPMI | diversity |")
    for name in given.corpora:
        samples(given.data, name, given.sizes, given.methods, range(*given.seeds))


if __name__ == "__main__":
    main()
