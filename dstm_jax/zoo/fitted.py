"""Everything that a fit leaves behind."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse

from dstm_jax.corpus.corpus import Corpus
from dstm_jax.corpus.tokenizer import Tokenizer
from dstm_jax.inference.fitting import Fit
from dstm_jax.models.prior import Prior


@dataclass
class Fitted:
    fit: Fit
    doc_prior: Prior
    vocabulary: list[str] | None
    tokenizer: Tokenizer | None
    text_column: str | None
    seed: int
    # Results for the training documents are made from their counts on first use. A saved model
    # holds the results and not the counts, so that it gives away no document's words.
    results: dict[str, np.ndarray] = field(default_factory=dict)
    counts: sparse.csr_array | None = None

    @property
    def n_words(self) -> int:
        return self.fit.weights.shape[1]

    def align(self, documents: Any) -> Corpus:
        return Corpus.aligned(documents, self.vocabulary, self.n_words, self.tokenizer)


def column_names(vocabulary: list[str] | None, n_words: int) -> list[str]:
    """The words, or the column numbers of a matrix that came without words."""
    return vocabulary or [str(column) for column in range(n_words)]
