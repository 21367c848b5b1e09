"""Print each CVB0 rule's error against the exact posterior, and the speed of enumeration."""

import argparse
import time
from collections import defaultdict
from functools import partial
from typing import Any

import numpy as np
from run import _row as row
from scipy.optimize import linear_sum_assignment

import dstm_jax as dstm

WORDS = [f"w{number:02}" for number in range(12)]
paper = partial(dstm.DualSparse, weak_smoothing=1e-7)

# Topics, words, documents, tokens in each, the share of words that a topic selects, and settings.
SPARSE: list[tuple[int, int, int, int, float, dict[str, Any]]] = [
    (6, 400, 2000, 15, 0.125, {}),
    (4, 300, 1000, 8, 0.2, {}),
    (20, 1000, 8000, 10, 0.05, {}),
    (6, 400, 2000, 15, 0.2, {"word_smoothing": 0.3}),
    (6, 400, 2000, 15, 0.3, {"max_topics": None}),
    (12, 500, 5000, 20, 0.2, {"max_topics": None}),
    (8, 600, 800, 60, 0.3, {"doc_selection": (2, 4)}),
]


def simulate(n_topics: int, lengths: list[int], seed: int) -> tuple[dstm.Corpus, np.ndarray]:
    """Documents and their topics, from the paper's model."""
    program = paper(n_topics, max_topics=None).program(WORDS)
    draw = program.simulate(np.array(lengths), seed)
    topics = draw["topic_word"].astype(float)
    return program.corpus(draw["words"], lengths), topics / topics.sum(1, keepdims=True)


def errors(cases: list[tuple[int, list[int]]], fixed: bool) -> None:
    found = defaultdict(list)
    for seed, (n_topics, lengths) in enumerate(cases):
        corpus, topics = simulate(n_topics, lengths, seed)
        capped, free = (
            dstm.compare(
                paper(n_topics, max_topics=cap, random_state=seed),
                corpus,
                topics if fixed else None,
                methods=["exact", *rules, "constant"],
            )
            for cap, rules in ((3, ["sets", "tokens", "paper"]), (None, ["tokens", "paper"]))
        )
        free.posteriors["sets"] = capped.posteriors["sets"]
        for target, comparison in {"capped": capped, "uncapped": free}.items():
            for rule in ("sets", "tokens", "paper", "constant"):
                found[target, rule].append(comparison.errors(rule))

    names = list(found["capped", "sets"][0])
    row("model", "rule", *names)
    row(*["---"] * (2 + len(names)))
    means = {key: np.mean([list(e.values()) for e in rows], 0) for key, rows in found.items()}
    for (target, rule), mean in means.items():
        shares = mean / means[target, "paper"]
        row(target, rule, *(f"{m:.3f} ({s:.2f})" for m, s in zip(mean, shares, strict=True)))


def sparsity() -> None:
    """The error of `topic_sparsity_`, by a fit that does not know the rate of selection."""
    row("topics", "words", "documents x tokens", "settings", "true", "found", "worst topic's error")
    for seed, (n_topics, n_words, n_documents, length, rate, settings) in enumerate(SPARSE, 1):
        story = paper(n_topics, word_selection=(80 * rate, 80 * (1 - rate)), **settings)
        program, lengths = story.program([f"w{i}" for i in range(n_words)]), [length] * n_documents
        draw = program.simulate(np.array(lengths), seed)
        model = paper(n_topics, random_state=0, **settings)
        model.fit(program.corpus(draw["words"], lengths))
        order = linear_sum_assignment(-np.sqrt(draw["topic_word"]) @ np.sqrt(model.topic_word_).T)
        true, found = 1 - draw["word_prior.selected"].mean(1), model.topic_sparsity_[order[1]]
        figures = (f"{x:.3f}" for x in (true.mean(), found.mean(), np.abs(found - true).max()))
        row(str(n_topics), str(n_words), f"{n_documents} x {length}", str(settings), *figures)


def enumeration() -> None:
    tokens = [f"w{number}" for number in range(20)]
    for model in dstm.DualSparse(2), dstm.LDA(2):
        started = time.perf_counter()
        dstm.exact_posterior(model, [tokens[start::4] for start in range(4)])
        print(f"{model}, 20 distinct words: {time.perf_counter() - started:.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["errors", "sparsity", "speed"])
    arguments = parser.parse_args()
    dstm.configure(1)
    if arguments.part == "errors":
        errors([(k, [n]) for k in range(3, 11) for n in range(3, 8)] * 3, fixed=True)
        errors([(2, [4, 4, 4, 4]), (3, [4, 3, 4]), (4, [3, 3, 3])] * 10, fixed=False)
        return
    if arguments.part == "sparsity":
        sparsity()
        return
    enumeration()


if __name__ == "__main__":
    main()
