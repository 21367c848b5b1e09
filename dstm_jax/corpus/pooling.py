"""Short documents joined into longer ones."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from dstm_jax.corpus.corpus import Corpus
from dstm_jax.corpus.counting import is_missing
from dstm_jax.corpus.reading import find_text_column


def pool(corpus: Corpus, column: str) -> Corpus:
    """One document for each value of a column, such as the author, in order of first appearance.

    A document with no value there stays on its own. The result keeps that column alone, and a
    model fitted to it can `transform` the original documents.
    """
    if not (isinstance(corpus, Corpus) and corpus.columns):
        raise ValueError(
            "pooling needs a corpus with columns: use read_corpus, or Corpus.from_texts(texts, "
            "columns={name: values})"
        )
    if not (isinstance(column, str) and column):
        raise ValueError(f"name the column to pool by, one of {list(corpus.columns)}")
    name = find_text_column({name: [] for name in corpus.columns}, column)
    cells = [cell.strip() if isinstance(cell, str) else cell for cell in corpus.columns[name]]
    first_rows: dict[Any, int] = {}
    leaders = [
        row if is_missing(cell) or str(cell) == "" else first_rows.setdefault(cell, row)
        for row, cell in enumerate(cells)
    ]
    firsts, pools = np.unique(np.array(leaders, int), return_inverse=True)

    rows, shape = np.arange(len(corpus)), (len(firsts), len(corpus))
    members = sparse.csr_array((np.ones(len(rows), np.int32), (pools, rows)), shape)

    def joined(part: Corpus) -> Corpus:
        counts = (members @ part.counts).sorted_indices()
        order = replace(part, columns={}, _whole=None).select(pools.argsort(kind="stable")).order
        whole = None if part._whole is None else joined(part._whole)
        return replace(part, counts=counts, order=order, _whole=whole)

    return replace(joined(corpus), columns={name: [cells[i] for i in firsts]})
