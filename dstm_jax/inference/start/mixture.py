"""Clusters as a mixture of unigrams, in which a word counts as far as it tells clusters apart."""

import numpy as np
from jaxtyping import Bool, Float, Int

from dstm_jax.inference.start.sample import Labels, Sample, chunks, compact, members, sparing
from dstm_jax.models.priors.focused import by_frequency
from dstm_jax.resources.word_vectors import unit

SMOOTHING, SMOOTHING_PER_TOKEN = 0.15, 0.7  # of a mean word; it grows with the tokens of a cell
SIZE_SMOOTHING = 0.1
DOUBT = 5.0  # tokens, spread evenly, that a word must outweigh to count as telling
LEAST_INFORMATION = 0.05
MOVING = 0.8  # the share of documents that move in a pass; if all did, pairs would swap for ever
VECTOR_WEIGHT = 30.0  # nats for a cosine of 1 between a document's vector and its cluster's

ByWord = Float[np.ndarray, " words"]


def word_weights(sample: Sample, labels: Labels) -> ByWord:
    """The root of the information that each word gives about the cluster; 1 for a mean token.

    Words such as "using" would otherwise gather clusters of their own, across all subjects.
    """
    counts, words = sample.counts, sample.counts.indices
    in_cell = sample.word_counts(labels).ravel()[sample.cells(labels)]
    totals = np.bincount(labels, sample.lengths)
    expected = (totals / totals.sum())[labels][sample.owners]
    frequencies = sample.frequencies
    found = (in_cell + DOUBT * expected) / (frequencies + DOUBT)[words]

    evidence = np.bincount(words, counts.data * np.log(found / expected), len(frequencies))
    weights = np.sqrt(np.maximum(evidence / (frequencies + DOUBT), LEAST_INFORMATION))
    return (weights * (frequencies.sum() / (weights @ frequencies))).astype(np.float32)


def refined(
    sample: Sample,
    labels: Labels,
    passes: int,
    least: int,
    rng: np.random.Generator,
    shelter: float = 0,
) -> Labels:
    """Move documents to their likeliest clusters. Clusters may die, but `least` are left.

    A cluster draws documents by its size, to which `shelter` is added.
    """
    weights, smoothing = word_weights(sample, labels), _smoothing(sample, labels)
    for left in range(passes, 0, -1):
        best = Mixture(sample, labels, weights, smoothing, shelter).likeliest()
        moved = best if left == 1 else np.where(rng.random(len(best)) < MOVING, best, labels)
        labels = compact(sparing(labels, moved, least))
    return labels


def dissolved(sample: Sample, labels: Labels, doomed: Bool[np.ndarray, " clusters"]) -> Labels:
    """Move the documents of these clusters to the likeliest of the others."""
    mixture = Mixture(sample, labels, word_weights(sample, labels), _smoothing(sample, labels))
    rows, moved = np.flatnonzero(doomed[labels]), labels.copy()
    for part in chunks(len(rows), len(doomed)):
        moved[rows[part]] = np.where(doomed, -np.inf, mixture.log_joints(rows[part])).argmax(1)
    return compact(moved)


class Mixture:
    """log p(document, cluster) under given clusters, less a constant for each document."""

    def __init__(
        self, sample: Sample, labels: Labels, weights: ByWord, smoothing: ByWord, shelter: float = 0
    ) -> None:
        counts, words, cells = sample.counts, sample.counts.indices, sample.cells(labels)
        sizes = np.bincount(labels) + SIZE_SMOOTHING + shelter
        totals = np.bincount(labels, sample.lengths)
        by_entry, pseudo_counts, mass = weights[words], smoothing[words], smoothing.sum()
        self.sample, self.labels = sample, labels

        # Against the smoothing alone, only the cells that hold tokens need a logarithm.
        in_cell = sample.word_counts(labels).ravel()[cells]
        dilution = np.log1p(totals / mass, dtype=np.float32)
        self.table = np.outer(np.append(weights, np.float32(0)), -dilution)
        self.table.ravel()[cells] += by_entry * np.log1p(in_cell / pseudo_counts)
        self.table[-1] = np.log(sizes)

        # A document's score in its own cluster, from which it is left out.
        others = np.maximum(in_cell - counts.data, 0)
        dilution = np.log1p((totals[labels] - sample.lengths) / mass, dtype=np.float32)
        gains = np.log1p(others / pseudo_counts) - dilution[sample.owners]
        self.own = sample.by_document(counts.data * by_entry * gains)
        self.own += np.log(sizes - 1)[labels]

        if (vectors := sample.vectors) is not None:
            sums = members(labels, len(sizes)) @ vectors
            self.centres = VECTOR_WEIGHT * unit(sums).T
            self.own += VECTOR_WEIGHT * (vectors * unit(sums[labels] - vectors, least=1e-3)).sum(1)

    def log_joints(
        self, rows: slice | Int[np.ndarray, " rows"]
    ) -> Float[np.ndarray, "rows clusters"]:
        scores = self.sample.features[rows] @ self.table
        if self.sample.vectors is not None:
            scores += self.sample.vectors[rows] @ self.centres
        scores[np.arange(len(scores)), self.labels[rows]] = self.own[rows]
        return scores

    def likeliest(self) -> Labels:
        parts = chunks(len(self.sample), self.table.shape[1])
        return np.concatenate([self.log_joints(part).argmax(1) for part in parts])


def _smoothing(sample: Sample, labels: Labels) -> ByWord:
    per_cell = sample.frequencies.mean() / (labels.max() + 1)
    return by_frequency(sample.frequencies, max(SMOOTHING, SMOOTHING_PER_TOKEN * per_cell))
