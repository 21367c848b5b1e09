"""Everything that a fit leaves behind."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from dstm_jax.corpus.corpus import Corpus
from dstm_jax.corpus.tokenizer import Tokenizer
from dstm_jax.inference.cvb0.fold_in import FoldIn
from dstm_jax.inference.cvb0.terms import selectors_from_counts, term_selectors
from dstm_jax.inference.runtime.job import Fit
from dstm_jax.models.priors.prior import ByDocument, arrays_of

SOURCES = {"labels": "doc_topic"}  # what each result is made from


class Inferrer(Protocol):
    """Fitted topics that can tell what documents make of them, as `FoldIn` does."""

    def infer(
        self, corpus: Corpus, arrays: ByDocument, wanted: Collection[str]
    ) -> dict[str, np.ndarray]: ...


class Unopened(NamedTuple):
    """A word prior that was loaded without its function, as the file described it."""

    prior: Any
    setting: Any


@dataclass
class Fitted:
    fit: Fit
    vocabulary: list[str] | None
    tokenizer: Tokenizer | None
    text_column: str | None
    seed: int
    # Results for the training documents are made from their corpus on first use. A saved model
    # holds the results and not the corpus, so that it gives away no document's words.
    results: dict[str, np.ndarray] = field(default_factory=dict)
    corpus: Corpus | None = None
    takes_new_words: bool = False  # in `partial_fit`; pruned words must not come back
    n_themes: int | None = None  # if it was given
    arrays: ByDocument = field(default_factory=dict)  # what the document prior read in the corpus
    unopened: Unopened | None = None

    @classmethod
    def of(cls, fit: Fit, corpus: Corpus, seed: int, ordered: bool = False) -> Self:
        """Of the corpus, only what the results need is kept: the counts, the arrays that the
        prior reads and, if `ordered`, the order of the tokens.
        """
        kept = replace(corpus, columns={}, tokenizer=None, order=corpus.order if ordered else None)
        extended = fit.word_prior.extended(fit.counts.sum(0), corpus, len(fit.sizes))
        return cls(
            fit,
            corpus.vocabulary,
            corpus.tokenizer,
            corpus.text_column,
            seed,
            corpus=kept,
            takes_new_words=not (corpus.pruned or extended is None or corpus.vocabulary is None),
            arrays=arrays_of(fit.doc_prior, corpus),
        )

    @property
    def n_words(self) -> int:
        return self.fit.weights.shape[1]

    @property
    def in_batches(self) -> bool:
        return self.fit.history[-1].phase == "batch"

    def align(self, documents: Any, grow: bool = False) -> Corpus:
        words = self.vocabulary, self.n_words, self.tokenizer
        return Corpus.aligned(documents, *words, grow, n_earlier=round(self.fit.sizes.sum()))

    def make_results(self, names: set[str], fold_in: Inferrer) -> None:
        """Add these results, from the training documents."""
        assert self.corpus is not None
        wanted, found = {SOURCES.get(name, name) for name in names}, {}
        if "term_selectors" in wanted and self.in_batches:  # the corpus is only the last batch
            found["term_selectors"] = selectors_from_counts(self.fit)
        elif "term_selectors" in wanted:
            assert isinstance(fold_in, FoldIn)
            found["term_selectors"] = term_selectors(self.fit, fold_in, self.corpus, self.arrays)
        if wanted := wanted - found.keys():
            found |= fold_in.infer(self.corpus, self.arrays, wanted)
        if "doc_topic" in found:
            found["labels"] = main_topics(found["doc_topic"], self.corpus.counts)
        self.results = found | self.results


def main_topics(
    shares: Float[np.ndarray, "documents topics"], counts: sparse.csr_array
) -> Int[np.ndarray, " documents"]:
    return np.where(np.diff(counts.indptr) > 0, shares.argmax(1), -1)
