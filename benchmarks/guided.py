"""Print the priors that take outside help beside their peers: vectors, covariates and seeds."""

import argparse
import os
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
from corpora import SHORT, Labelled, load
from run import _row as row
from sentences import sentence_vectors

import dstm_jax as dstm
from dstm_jax.evaluation import few_label_accuracy, nmi

PAIRED = "pascal_flickr", "stackoverflow"  # a small corpus and a large one
Methods = dict[str, Callable[[int], np.ndarray]]  # from a seed to the documents' shares


def table(name: str, corpus: Labelled, methods: Methods, seeds: int) -> None:
    for method, run in methods.items():
        scores, seconds = [], []
        for seed in range(seeds):
            started = time.perf_counter()
            shares = run(seed)
            seconds.append(time.perf_counter() - started)
            accuracy = few_label_accuracy(shares, corpus.labels, random_state=seed)
            scores.append((nmi(shares, corpus.labels), accuracy))
        means = (f"{mean:.3f}" for mean in np.mean(scores, 0))
        row(name, method, *means, f"{np.median(seconds[1:]):.2f}")


def with_vectors(data: Labelled, vectors: np.ndarray) -> Methods:
    from sklearn.cluster import KMeans

    k, corpus = data.n_topics, dstm.Corpus.from_tokens(data.documents, columns={"v": vectors})
    prior = dstm.CovariatePrior("v")
    return {
        "k-means": lambda s: np.eye(k)[KMeans(k, n_init=3, random_state=s).fit_predict(vectors)],
        "DualSparse": lambda s: dstm.DualSparse(k, random_state=s).fit_transform(corpus),
        "CovariatePrior": lambda s: dstm.TopicModel(k, prior, random_state=s).fit_transform(corpus),
    }


def with_a_covariate(data: Labelled) -> Methods:
    """The covariate is made up: the label for half of the documents, and at random for the rest."""
    import tomotopy

    rng = np.random.default_rng(0)
    hints = np.where(rng.random(len(data.labels)) < 0.5, data.labels, rng.permutation(data.labels))

    def ours(seed: int) -> np.ndarray:
        corpus = dstm.Corpus.from_tokens(data.documents, columns={"hint": hints})
        prior = dstm.CovariatePrior("hint", categorical="hint")
        return dstm.TopicModel(data.n_topics, prior, random_state=seed).fit_transform(corpus)

    def peer(seed: int) -> np.ndarray:
        model = tomotopy.DMRModel(k=data.n_topics, seed=seed)
        for words, hint in zip(data.documents, hints, strict=True):
            model.add_doc(words, metadata=str(hint))
        model.train(200, workers=os.cpu_count())
        return np.array([document.get_topic_dist() for document in model.docs])

    return {"CovariatePrior": ours, "tomotopy DMR, 200 sweeps": peer}


def with_seeds(data: Labelled) -> Methods:
    """A label's seeds are its three most telling words, as someone who knew it might choose."""
    import topica

    corpus, labels = dstm.Corpus.from_tokens(data.documents), np.array(data.labels)
    words, seeds = np.array(corpus.vocabulary), {}
    for label in sorted(set(data.labels)):
        telling = corpus.counts[labels == label].sum(0) ** 2 / corpus.counts.sum(0)
        seeds[label] = words[np.argsort(-telling)[:3]].tolist()

    def ours(seed: int) -> np.ndarray:
        model = dstm.TopicModel(
            len(seeds), word_prior=dstm.SeedWordsPrior(seeds), random_state=seed
        )
        return model.fit_transform(data.documents)

    def peer(seed: int) -> np.ndarray:
        model = topica.SeededLDA(seeds, seed=seed)
        model.fit(data.documents, iters=200, progress=False)
        return np.array(model.doc_topic)

    return {"SeedWordsPrior": ours, "topica SeededLDA, 200 sweeps": peer}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of corpora")
    parser.add_argument("--vectors", type=Path, default=Path("reruns"), help="where to keep them")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    dstm.configure(compile_cache=False)
    row("corpus", "method", "NMI", "accuracy", "warm s")
    for name in SHORT:
        data = load(arguments.data, name, False)
        vectors = sentence_vectors(data.texts, arguments.vectors / f"{name}.npy")
        table(name, data, with_vectors(data, vectors), seeds=5)
    for name in PAIRED:
        data = load(arguments.data, name, False)
        table(name, data, with_a_covariate(data) | with_seeds(data), seeds=3)


if __name__ == "__main__":
    main()
