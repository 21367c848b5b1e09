"""A document for each topic, which holds the set rule to one labelling of the topics.

Every relabelling of the topics is as likely as any other. Where a few texts leave the grouping in
doubt, an update of whole documents drifts to the mean of all labellings, in which the topics are
identical. So each topic stays the main one of the document that the start is surest of.
"""

from dataclasses import replace

import numpy as np
from jaxtyping import Int
from scipy import sparse

from dstm_jax.inference.cvb0.engine import CVB0, Counts, Group
from dstm_jax.inference.cvb0.rules.base import TINY
from dstm_jax.inference.cvb0.rules.sets import ANCHOR, SetRule

MAX_SEARCHED = 2**10  # documents; a topic that none of them favours goes without an anchor


def anchored(engine: CVB0, start: Counts) -> CVB0:
    """The engine, with the anchors marked in the blocks of the set rule."""
    if not any(isinstance(group.rule, SetRule) for group in engine.groups):
        return engine
    topics = anchor_topics(engine.corpus.counts, start)

    def with_marks(group: Group) -> Group:
        if not isinstance(group.rule, SetRule):
            return group
        return group._replace(
            stacks=[stack.given(engine.mesh, {ANCHOR: topics}) for stack in group.stacks]
        )

    return replace(engine, groups=[with_marks(group) for group in engine.groups])


def anchor_topics(counts: sparse.csr_array, start: Counts) -> Int[np.ndarray, " documents"]:
    """The topic that each document anchors, or -1."""
    topics = np.full(counts.shape[0], -1, np.int32)
    if start.shape[1] == 1:
        return topics
    rows = np.flatnonzero(np.diff(counts.indptr))
    rows = rows[:: len(rows) // MAX_SEARCHED + 1]
    scores = counts[rows] @ np.log(start / start.sum(0) + TINY)
    favoured, (second, first) = scores.argmax(1), np.sort(scores)[:, -2:].T
    for topic in np.unique(favoured):
        leads = np.where(favoured == topic, first - second, -1)
        topics[rows[leads.argmax()]] = topic
    return topics
