"""Print what function priors cost, what they recover, and how often their intervals hold."""

import argparse
import os
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from corpora import load
from run import _row as row
from scipy.optimize import linear_sum_assignment

import dstm_jax as dstm
from dstm_jax.evaluation import nmi

PLANTED = np.array([0.8, 0.4, 0.2, 0.1, 0.05])
SEEDS = range(3)
CORPORA = "tweets_crisis", "searchsnippets", "googlenews@3000", "searchsnippets@1000"


def asymmetric(data: Any) -> Any:
    return numpyro.sample("smoothing", dist.Gamma(1.0, 1.0).expand([data.n_topics]).to_event(1))


def word_smoothing(data: Any) -> Any:
    return numpyro.sample("smoothing", dist.LogNormal(-3.0, 1.0))


def word_weights(data: Any) -> Any:
    shape = data.n_topics, data.n_words
    return numpyro.sample("weights", dist.LogNormal(-3.0, 1.0).expand(shape).to_event(2))


def drifting(data: Any) -> Any:
    shape = len(data.levels["year"]), data.n_topics
    scale = numpyro.sample("scale", dist.HalfNormal(0.5))
    steps = numpyro.sample("steps", dist.Normal().expand(shape).to_event(2))
    return 0.1 * jnp.exp(scale * steps.cumsum(0))[data.columns["year"]]


def effect(data: Any) -> Any:
    levels = numpyro.sample("levels", dist.Normal(-1, 1).expand([data.n_topics]).to_event(1))
    effects = numpyro.sample("effects", dist.Normal().expand([data.n_topics]).to_event(1))
    return jnp.exp(levels + data.columns["treated"][:, None] * effects)


def race(name: str, labels: list[str], methods: dict[str, Callable[[int], Any]]) -> None:
    """Methods take turns, after one run that compiles. The ratio is to the first."""
    times: dict[str, list[float]] = {method: [] for method in methods}
    scores: dict[str, list[float]] = {method: [] for method in methods}
    for turn, seed in enumerate([0, *SEEDS]):
        for method, run in methods.items():
            if turn or "tomotopy" not in method:
                started = time.perf_counter()
                shares = run(seed)
                times[method].append(time.perf_counter() - started)
                scores[method].append(nmi(shares, labels))
    warm = {method: np.median(found[-len(SEEDS) :]) for method, found in times.items()}
    for method, seconds in warm.items():
        ratio, score = seconds / next(iter(warm.values())), np.mean(scores[method][-len(SEEDS) :])
        row(
            name,
            method,
            f"{times[method][0]:.1f}",
            f"{seconds:.2f}",
            f"{ratio:.1f}",
            f"{score:.3f}",
        )


def speed_on(folder: Path, name: str) -> None:
    """tweets_crisis has no dates, so a tweet's year is that of its event."""
    data = load(folder, name, False)
    years = [label[:4] for label in data.labels]

    def ours(**priors: Any) -> Callable[[int], Any]:
        def run(seed: int) -> Any:
            corpus = dstm.Corpus.from_tokens(data.documents, columns={"year": years})
            return dstm.TopicModel(data.n_topics, **priors, random_state=seed).fit_transform(corpus)

        return run

    def peer(seed: int) -> Any:
        import tomotopy

        model = tomotopy.DMRModel(k=data.n_topics, seed=seed)
        for words, year in zip(data.documents, years, strict=True):
            model.add_doc(words, metadata=year)
        model.train(200, workers=os.cpu_count())
        return np.array([document.get_topic_dist() for document in model.docs])

    methods = {"LDA": ours(), "smoothing by topic": ours(doc_prior=asymmetric)}
    if name == "tweets_crisis":
        methods |= {"drift by year": ours(doc_prior=drifting), "tomotopy DMR, 200 sweeps": peer}
    else:
        methods["one smoothing for words"] = ours(word_prior=word_smoothing)
        methods["one for each topic and word"] = ours(word_prior=word_weights)
    race(name, data.labels, methods)


def planted(weights: np.ndarray, length: int, n_words: int, smoothing: float, seed: int) -> Any:
    """Counts, and a function from a model to its number for each planted topic."""
    rng = np.random.default_rng(seed)
    topics = rng.dirichlet(np.full(n_words, smoothing), weights.shape[1])
    counts = rng.multinomial(length, np.array([rng.dirichlet(row) for row in weights]) @ topics)

    def order(model: dstm.TopicModel) -> np.ndarray:
        return linear_sum_assignment(np.sqrt(topics) @ np.sqrt(model.topic_word_.T), True)[1]

    return counts, order


def recovery() -> None:
    row("texts", "words", "worst error: median of 10", "greatest", "fits within 20%")
    for n_texts in 2000, 8000:
        for n_words in 100, 500, 2000:
            errors = []
            for seed in range(10):
                counts, order = planted(np.tile(PLANTED, (n_texts, 1)), 8, n_words, 0.05, seed)
                model = dstm.TopicModel(5, asymmetric, random_state=seed).fit(counts)
                found = model.doc_prior_.values["smoothing"][order(model)]
                errors.append(np.abs(found / PLANTED - 1).max())
            shares = (f"{error:.0%}" for error in (np.median(errors), max(errors)))
            row(f"{n_texts:,}", f"{n_words:,}", *shares, str(sum(np.less(errors, 0.2))))


def coverage() -> None:
    """Half of 400 texts are treated, which raises one topic's log weight by 1."""
    treated, held, means = np.arange(400) % 2, [], []
    for seed in range(50):
        counts, order = planted(0.3 * np.exp(np.outer(treated, [1, 0, 0])), 10, 100, 0.05, seed)
        corpus = dstm.Corpus.from_counts(counts, columns={"treated": treated})
        model = dstm.TopicModel(3, effect, random_state=seed).fit(corpus)
        posterior = model.sample(n_chains=2)
        low, high = posterior.interval("doc_prior.effects")[:, order(model)]
        held.append((low < [1, 0, 0]) & (high > [1, 0, 0]))
        means.append(model.doc_prior_.values["effects"][order(model)])
    print(f"90% intervals held the effects 1, 0, 0 in {np.sum(held, 0)} of 50 simulations")
    print(f"the fits' mean effects: {np.mean(means, 0).round(2)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["speed", "recovery", "coverage"])
    parser.add_argument("data", type=Path, nargs="?", help="the folder of corpora, for speed")
    parser.add_argument("--corpora", nargs="+", default=CORPORA)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    dstm.configure(compile_cache=False)
    if arguments.part != "speed":
        return {"recovery": recovery, "coverage": coverage}[arguments.part]()
    row("corpus", "prior", "first s", "warm s", "over LDA's", "NMI")
    for name in arguments.corpora:
        speed_on(arguments.data, name)


if __name__ == "__main__":
    main()
