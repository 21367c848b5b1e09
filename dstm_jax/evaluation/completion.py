"""Held-out perplexity by document completion."""

from dataclasses import replace
from typing import Any, Protocol

import numpy as np
from jaxtyping import Float
from scipy import sparse

from dstm_jax.corpus.corpus import Corpus

CHUNK = 2**14  # entries scored at once, which bounds memory


class Fitted(Protocol):
    @property
    def topic_word_(self) -> Float[np.ndarray, "topics words"]: ...
    def align(self, documents: Any) -> Corpus: ...
    def transform(self, X: Any) -> Float[np.ndarray, "documents topics"]: ...


def perplexity(model: Fitted, docs: Any, random_state: int = 0) -> float:
    """How well one half of each document's tokens predicts the other; lower is better.

    Words that the model has not seen are left out, and `model.align(docs).n_unseen` counts them.
    """
    corpus = model.align(docs)
    seen, held = _halves(corpus.counts, np.random.default_rng(random_state))
    if not held.nnz:
        raise ValueError("perplexity needs a document with at least two words that the model knows")
    # A prior may need the columns, but the texts among them hold the words that are held out.
    half = replace(corpus, counts=seen, order=None, text_column=None)
    shares, word_topic = np.asarray(model.transform(half)), model.topic_word_.T
    log_likelihood = 0.0
    for start in range(0, held.nnz, CHUNK):
        part = slice(start, start + CHUNK)
        chances = (shares[held.row[part]] * word_topic[held.col[part]]).sum(1)
        log_likelihood += held.data[part] @ np.log(chances)
    return float(np.exp(-log_likelihood / held.data.sum()))


def _halves(
    counts: sparse.csr_array, rng: np.random.Generator
) -> tuple[sparse.csr_array, sparse.coo_array]:
    """Shuffle each document's tokens, and hold out every second one."""
    lengths = counts.sum(1)
    documents = np.repeat(np.arange(len(lengths)), lengths)
    words = np.repeat(counts.indices, counts.data)[
        np.argsort(documents + rng.random(len(documents)))
    ]
    odd = (np.arange(len(words)) - (lengths.cumsum() - lengths)[documents]) % 2 == 1
    held = sparse.coo_array((np.ones(odd.sum(), int), (documents[odd], words[odd])), counts.shape)
    return counts - held, held
