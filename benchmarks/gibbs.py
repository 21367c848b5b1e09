"""Print the milliseconds of a Gibbs sweep at 20 topics, and their ratio to tomotopy's LDA."""

import argparse
import os
import time
from collections.abc import Callable
from itertools import count
from pathlib import Path
from timeit import timeit

import jax
import numpy as np
from corpora import load
from run import _row as row

import dstm_jax as dstm
from dstm_jax.inference.gibbs.chain import begin
from dstm_jax.inference.gibbs.fitting import Means, _advance
from dstm_jax.models.priors.prior import Prior, prepared

N_TOPICS = 20
BURN_IN = 50  # sweeps that are not timed, since both samplers change speed as topics form
SWEEPS, ROUNDS = 5, 8
MODELS = dstm.LDA, dstm.DualSparse, dstm.MixtureOfUnigrams

Sweep = Callable[[], object]


def theirs(documents: list[list[str]]) -> Sweep:
    import tomotopy

    peer = tomotopy.LDAModel(k=N_TOPICS, seed=0)
    for words in documents:
        peer.add_doc(words)
    return lambda: peer.train(SWEEPS, workers=1)


def ours(corpus: dstm.Corpus, doc_prior: Prior, word_prior: Prior) -> Sweep:
    """One chain under the program that a fit runs, which also keeps the means of the draws."""
    doc_prior = prepared(doc_prior, "doc", corpus, N_TOPICS)
    word_prior = prepared(word_prior, "word", corpus, N_TOPICS)
    guide = np.zeros((corpus.n_words, N_TOPICS), np.float32)
    chain, plan = begin(corpus, doc_prior, word_prior, guide)
    chains = jax.tree.map(lambda leaf: np.asarray(leaf)[None], chain)
    chains, means, plan = jax.device_put((chains, Means.before(chains), plan))
    seeds = count()

    def sweeps() -> None:
        nonlocal chains, means
        for _ in range(SWEEPS):
            chains, means, scores = _advance(chains, means, plan, next(seeds), 1)
            scores.block_until_ready()

    return sweeps


def milliseconds(samplers: list[Sweep]) -> list[float]:
    """The least processor time of each. They take turns, so that a busy spell slows all alike."""
    for sweeps in samplers:
        for _ in range(BURN_IN // SWEEPS):
            sweeps()
    rounds = [
        [timeit(sweeps, timer=time.process_time, number=1) for sweeps in samplers]
        for _ in range(ROUNDS)
    ]
    return list(np.min(rounds, axis=0) * 1e3 / SWEEPS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of corpora")
    parser.add_argument(
        "--corpora", nargs="+", default=["stackoverflow", "searchsnippets", "20ng_octis"]
    )
    arguments = parser.parse_args()
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    dstm.configure(1)
    row("Corpus", "tomotopy", *(f"`{model.__name__}`" for model in MODELS))
    row(*["---"] * (2 + len(MODELS)))
    for name in arguments.corpora:
        documents = load(arguments.data, name, False).documents
        corpus = dstm.Corpus.from_tokens(documents)
        samplers = [ours(corpus, *model(N_TOPICS).priors()) for model in MODELS]
        peer, *times = milliseconds([theirs(documents), *samplers])
        row(name, f"{peer:.1f}", *(f"{own:.1f} ({own / peer:.1f})" for own in times))


if __name__ == "__main__":
    main()
