"""One run: from too many clusters down to as many as are wanted."""

import numpy as np
from jaxtyping import Bool, Int

from dstm_jax.inference.start.mixture import dissolved, refined
from dstm_jax.inference.start.sample import Labels, Sample, lowest
from dstm_jax.inference.start.seeding import seeded
from dstm_jax.inference.start.tree import SAME_SUBJECT, Affinity, merged, merges

CLUSTERS_PER_TOPIC, MOST_SPARE_CLUSTERS = 8, 512
DOCUMENTS_PER_CLUSTER = 6  # fewer say too little of their subject to be merged well
FIRST_PASSES, LATER_PASSES = 4, 2
SHELTER = 0.2  # of the mean size; with none, a rare subject starves before it has gathered
STAGES = 3
SCRAP_SHARE, SCRAP_MARGIN = 0.25, 10  # small is this share of a mean cluster, less a few documents


def descend(sample: Sample, least: int, most: int, rng: np.random.Generator) -> Labels:
    """From `least` to `most` clusters. Within that range, they merge while they share a subject."""
    labels = _too_many(sample, least, rng)
    for stages_left in range(STAGES, 0, -1):
        n_clusters = labels.max() + 1
        bounds = (round(n_clusters * (n / n_clusters) ** (1 / stages_left)) for n in (least, most))
        labels = refined(sample, _cut(sample, labels, *bounds), LATER_PASSES, least, rng)
    return labels


def levels(sample: Sample, numbers: list[int], rng: np.random.Generator) -> dict[int, Labels]:
    """One run that stops at each of these numbers of clusters on its way down."""
    labels, found = _too_many(sample, max(numbers), rng), {}
    for n in sorted(numbers, reverse=True):
        labels = found[n] = refined(sample, _cut(sample, labels, n, n), LATER_PASSES, n, rng)
    return found


def _too_many(sample: Sample, n_topics: int, rng: np.random.Generator) -> Labels:
    for_topics = min(CLUSTERS_PER_TOPIC * n_topics, n_topics + MOST_SPARE_CLUSTERS)
    wanted = max(for_topics, 2 * np.sqrt(len(sample)))
    affordable = max(len(sample) / DOCUMENTS_PER_CLUSTER, 1.5 * n_topics)
    labels = seeded(sample, round(min(wanted, affordable, len(sample))), rng)
    shelter = SHELTER * np.bincount(labels).mean()
    return refined(sample, labels, FIRST_PASSES, n_topics, rng, shelter)


def _cut(sample: Sample, labels: Labels, least: int, most: int) -> Labels:
    affinity = Affinity.of_clusters(sample, labels)
    if (scraps := _scraps(np.bincount(labels), affinity, least, most)).any():
        labels = dissolved(sample, labels, scraps)
        affinity = Affinity.of_clusters(sample, labels)
    return merged(merges(affinity), labels.max() + 1, least, most, SAME_SUBJECT)[labels]


def _scraps(
    sizes: Int[np.ndarray, " clusters"], affinity: Affinity, least: int, most: int
) -> Bool[np.ndarray, " clusters"]:
    """Small clusters with few words of their own. Being like no other they would not merge, and
    would take up places where there are too few.
    """
    small = sizes + SCRAP_MARGIN < SCRAP_SHARE * sizes.sum() / most
    if len(sizes) <= most or small.all():
        return np.zeros(len(sizes), bool)
    distinctness = affinity.products.diagonal() / affinity.sizes
    scraps = small & (distinctness < np.median(distinctness[~small]))
    return lowest(sizes, scraps, len(sizes) - least)
