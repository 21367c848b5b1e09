"""Slow, plain answers. They draw from urns, and share no formula with the package."""

from itertools import product
from math import prod

import numpy as np


def urn_probability(concentration, draws):
    """The chance of this sequence from a Polya urn, which is a Dirichlet integrated out."""
    urn, probability = [float(c) for c in concentration], 1.0
    for cell in draws:
        probability *= urn[cell] / sum(urn)
        urn[cell] += 1
    return probability


def selections(size, selection=(1, 1), cap=None):
    """Every 0/1 vector of selectors, with its prior chance."""
    a, b = selection
    allowed = [s for s in product((0, 1), repeat=size) if cap is None or 1 <= sum(s) <= cap]
    chances = [urn_probability([b, a], selected) for selected in allowed]
    total = sum(chances)
    return [(selected, chance / total) for selected, chance in zip(allowed, chances, strict=True)]


def selector_posterior(draws, size, smoothing, selection=(1, 1), cap=None, weak=1e-9):
    """The chance of the draws under a spike and slab, and each cell's chance of being selected."""
    joint = [
        (selected, chance * urn_probability(np.multiply(smoothing, selected) + weak, draws))
        for selected, chance in selections(size, selection, cap)
    ]
    evidence = sum(p for _, p in joint)
    return evidence, [sum(p * s[k] for s, p in joint) / evidence for k in range(size)]


def document_posterior(words, topics, smoothing, selection=(1, 1), cap=None, weak=1e-9):
    """For one document and fixed topics: evidence, assignments, selectors and shares."""
    size = len(topics)
    evidence, selectors, shares = 0.0, [0.0] * size, [0.0] * size
    assignments = [[0.0] * size for _ in words]
    for selected, chance in selections(size, selection, cap):
        urn = [smoothing * s + weak for s in selected]
        usable = [k for k in range(size) if selected[k] or not any(selected)]
        for z in product(usable, repeat=len(words)):
            p = chance * urn_probability(urn, z)
            p *= prod(topics[k][w] for k, w in zip(z, words, strict=True))
            evidence += p
            for k in range(size):
                selectors[k] += p * selected[k]
                shares[k] += p * (urn[k] + z.count(k)) / (sum(urn) + len(z))
            for token, k in enumerate(z):
                assignments[token][k] += p
    return (
        evidence,
        [[p / evidence for p in row] for row in assignments],
        [p / evidence for p in selectors],
        [p / evidence for p in shares],
    )


def corpus_posterior(documents, n_topics, chance_of_topics, chance_of_words):
    """The evidence, and the chance that each two tokens share a topic.

    `chance_of_topics` scores the documents' lists of topics, and `chance_of_words` the list of
    words that one topic gave.
    """
    words = [word for document in documents for word in document]
    evidence, together = 0.0, [[0.0] * len(words) for _ in words]
    for z in product(range(n_topics), repeat=len(words)):
        topics = iter(z)
        p = chance_of_topics([[next(topics) for _ in document] for document in documents])
        for k in range(n_topics):
            p *= chance_of_words([w for w, topic in zip(words, z, strict=True) if topic == k])
        evidence += p
        for i, j in product(range(len(words)), repeat=2):
            together[i][j] += p * (z[i] == z[j])
    return evidence, [[p / evidence for p in row] for row in together]
