"""Documents that have the same prior, which a step of learning takes together."""

from typing import Self

import jax
import numpy as np
from jaxtyping import ArrayLike, Int

from dstm_jax.corpus.corpus import Corpus
from dstm_jax.inference.runtime.blocks import power_of_two
from dstm_jax.models.priors.prior import ByDocument, Prior, Table
from dstm_jax.models.row_counts import RowCounts, bins_for
from dstm_jax.models.tree import Tree, static


class Pool(Tree):
    arrays: ByDocument  # with a row for each group
    groups: Int[ArrayLike, " documents"] | None = None  # None if each document stands alone
    n_groups: int = static(1)
    n_bins: int = static(1)

    @classmethod
    def of(cls, prior: Prior, corpus: Corpus, arrays: ByDocument) -> Self | None:
        """None for a prior that learns nothing."""
        if not prior.learns:
            return None
        n_bins, groups = bins_for(corpus.lengths.max()), np.zeros(len(corpus), int)
        firsts = np.zeros(1, int)
        if not prior.outline().pools:
            return cls(arrays)
        for array in arrays.values():
            for feature in array.reshape(len(corpus), -1).T:
                codes = np.unique(feature, return_inverse=True)[1]
                pairs = groups * len(corpus) + codes
                _, firsts, groups = np.unique(pairs, return_index=True, return_inverse=True)
                if len(firsts) * n_bins > len(corpus):
                    return cls(arrays)
        if n_bins > len(corpus):
            return cls(arrays)
        firsts = np.resize(firsts, power_of_two(len(firsts)))  # so that few shapes are compiled
        by_group = {name: array[firsts] for name, array in arrays.items()}
        return cls(by_group, groups.astype(np.int32), len(firsts), n_bins)


def row_counts(
    prior: Prior, counts: Table, occupied: Table, arrays: ByDocument, pool: Pool | None
) -> tuple[RowCounts, ByDocument]:
    """The rows to learn from, and their arrays. Only a document prior has a `pool`."""
    rows = RowCounts.of(counts, occupied, of_documents=pool is not None)
    if pool is None:
        selected = prior.given(arrays).effective().selectors(counts, occupied)
        return rows._replace(selected=selected), arrays
    if pool.groups is None:
        return rows, arrays
    return rows.pooled(jax.numpy.asarray(pool.groups), pool.n_groups, pool.n_bins), pool.arrays
