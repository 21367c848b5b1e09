"""Compile every engine for GPUs, or count what one sweep would ask of one. No GPU is needed.

Run .ci/install-cuda first.
"""

import argparse
import sys
import warnings
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import joblib
import numpy as np
from cards import CARDS, cost, faults
from recording import Program, recorded
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

import dstm_jax as dstm
from dstm_jax.inference.runtime import devices

SHORT, LONG = 5, 80  # words in a text
N_TOPICS, N_WORDS = 6, 300


def simulated(lengths: np.ndarray, n_topics: int, n_words: int) -> dstm.Corpus:
    """Texts of one topic each. Every topic has Zipf's law, from a word of its own."""
    rng = np.random.default_rng(0)
    topics = rng.integers(n_topics, size=len(lengths))
    rows = np.repeat(np.arange(len(lengths)), lengths)
    ranks = (n_words ** rng.random(len(rows))).astype(int)
    words = (ranks + topics[rows] * (n_words // n_topics)) % n_words
    counts = sparse.coo_array((np.ones(len(rows)), (rows, words)), (len(lengths), n_words))
    vocabulary = [f"w{word}" for word in range(n_words)]
    return dstm.Corpus.from_counts(counts, vocabulary, columns={"group": topics % 2})


def use(make: Callable[..., Any], lengths: list[int], n_devices: int = 1, batches: int = 0) -> None:
    corpus = simulated(np.resize(lengths, 120), N_TOPICS, N_WORDS)
    model = make(N_TOPICS, max_sweeps=3, random_state=0, devices=jax.devices()[:n_devices])
    model.fit(corpus)
    for _ in range(batches):
        model.partial_fit(corpus)
    model.transform(corpus)
    getattr(model, "term_selectors_", None)


def cases() -> dict[str, Callable[[], None]]:
    learned = dstm.SparsePrior({f"w{word}": 1 for word in range(N_WORDS)})
    covariates, both = dstm.CovariatePrior("group"), [SHORT, LONG, LONG]
    return {
        "sets": partial(use, dstm.DualSparse, both),
        "tokens": partial(use, partial(dstm.DualSparse, rule="tokens"), [SHORT]),
        "paper": partial(use, partial(dstm.DualSparse, rule="paper"), [SHORT]),
        "weak": partial(use, partial(dstm.DualSparse, weak_smoothing=1e-7), [SHORT]),
        "lda": partial(use, dstm.LDA, both),
        "mixture": partial(use, dstm.MixtureOfUnigrams, [SHORT]),
        "learned": partial(use, partial(dstm.TopicModel, word_prior=learned), [SHORT]),
        "covariates": partial(use, partial(dstm.TopicModel, doc_prior=covariates), [SHORT]),
        "batches": partial(use, dstm.DualSparse, [SHORT], batches=1),
        "two-devices": partial(use, dstm.DualSparse, [SHORT], n_devices=2),
        "gibbs": partial(use, partial(dstm.DualSparse, engine="gibbs"), [SHORT]),
        "vb": partial(use, partial(dstm.LDA, engine="vb"), [SHORT]),
        "btm": partial(use, dstm.BTM, [SHORT]),
        "reg-lda": partial(use, dstm.RegLDA, [SHORT]),
        "stc": partial(use, dstm.STC, [SHORT]),
    }


def compile_all(chosen: list[str], cards: list[str]) -> bool:
    """Print the faults of each program, under the first case that calls it."""
    seen: set[Program] = set()
    checks: dict[str, tuple[str, Future[list[str]]]] = {}
    with ThreadPoolExecutor(joblib.cpu_count()) as threads:
        for name in chosen or cases():
            with recorded() as record:
                cases()[name]()
            if not record.calls:
                raise RuntimeError(f"no program of {name} was recorded")
            for program in [program for program in record.calls if program not in seen]:
                seen.add(program)
                for card in cards:
                    lowered = program.lower(card)
                    if (key := f"{card} {program.options} {lowered.as_text()}") not in checks:
                        label = f"{name}, {program.name}, {card}"
                        checks[key] = label, threads.submit(faults, lowered)
    found = [f"{label}: {fault}" for label, check in checks.values() for fault in check.result()]
    print(*found, f"{len(checks)} compilations, {len(found)} faults", sep="\n")
    return not found


class Demands(NamedTuple):
    calls: float
    launches: float
    waits: float
    bytes_uploaded: float
    bytes_moved: float


def demands(work: Callable[[], object], card: str) -> Demands:
    with recorded() as record:
        work()
    costs = [np.multiply(n, _cost(program, card)) for program, n in record.calls.items()]
    launches, open_loops, moved = np.sum(costs, 0)
    waits = record.waits + open_loops
    return Demands(record.calls.total(), launches, waits, record.bytes_uploaded, moved)


@cache
def _cost(program: Program, card: str) -> tuple[float, ...]:
    return cost(program.lower(card))


def print_sweeps(n_documents: int, n_topics: int, n_words: int, after: int, card: str) -> None:
    """A sweep is what a fit asks for, beyond a fit of one sweep fewer."""
    corpus = simulated(np.full(n_documents, SHORT), n_topics, n_words)
    print("| Model | Calls | Launches | Waits | Bytes uploaded | Bytes moved for each token |")
    print("| --- " * 6 + "|")
    for kind in dstm.DualSparse, dstm.LDA:
        make = partial(kind, n_topics, tolerance=0, random_state=0, devices=jax.devices()[:1])
        # What is done once in a process falls to the first fit.
        _, fewer, more = (
            demands(partial(make(max_sweeps=n).fit, corpus), card) for n in (1, after, after + 1)
        )
        figures = np.subtract(more, fewer) / (1, 1, 1, 1, corpus.n_tokens)
        print("|", " | ".join([kind.__name__, *(f"{n:,.0f}" for n in figures)]), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    jobs = parser.add_subparsers(dest="job", required=True)
    compiling, sweep = jobs.add_parser("compile"), jobs.add_parser("sweep")
    compiling.add_argument("cases", nargs="*", help="all of them by default")
    compiling.add_argument("--cards", nargs="+", choices=CARDS, default=list(CARDS))
    sweep.add_argument("--documents", type=int, default=10**6)
    sweep.add_argument("--topics", type=int, default=200)
    sweep.add_argument("--words", type=int, default=32_000)
    sweep.add_argument("--after", type=int, default=2, help="the sweeps before the counted one")
    sweep.add_argument("--card", choices=CARDS, default="H100")
    given = parser.parse_args()

    jax.config.update("jax_num_cpu_devices", 2)
    warnings.simplefilter("ignore", ConvergenceWarning)
    # Blocks take a GPU's shapes. The code is replaced, since modules may import the name.
    devices.is_cpu.__code__ = (lambda *_: False).__code__
    if given.job == "compile":
        sys.exit(not compile_all(given.cases, given.cards))
    print_sweeps(given.documents, given.topics, given.words, given.after, given.card)


if __name__ == "__main__":
    main()
