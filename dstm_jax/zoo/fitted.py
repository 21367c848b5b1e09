"""Everything that a fit leaves behind."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, Self

import jax
import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from dstm_jax.corpus.corpus import Corpus
from dstm_jax.corpus.covariates import column
from dstm_jax.corpus.tokenizer import Tokenizer
from dstm_jax.inference.runtime.devices import in_float32
from dstm_jax.inference.runtime.job import Fit
from dstm_jax.models.priors.covariate import CovariatePrior
from dstm_jax.models.priors.focused import FocusedPrior

SOURCES = {"labels": "doc_topic", "term_selectors": "occupancy"}  # what each result is made from

_selectors = in_float32(jax.jit(lambda prior, *tables: prior.selectors(*tables)))


class Inferrer(Protocol):
    """Fitted topics that can tell what documents make of them, as `FoldIn` does."""

    def infer(self, corpus: Corpus, wanted: Collection[str]) -> dict[str, np.ndarray]: ...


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

    @classmethod
    def of(cls, fit: Fit, corpus: Corpus, seed: int, ordered: bool = False) -> Self:
        """Of the corpus, only what the results need is kept: the counts, the columns that the
        prior reads and, if `ordered`, the order of the tokens.
        """
        needed = fit.doc_prior.columns if isinstance(fit.doc_prior, CovariatePrior) else ()
        columns, order = {name: column(corpus, name) for name in needed}, corpus.order
        kept = replace(corpus, columns=columns, tokenizer=None, order=order if ordered else None)
        follows = isinstance(fit.word_prior, FocusedPrior) and fit.word_prior.follows_corpus
        by_word = not follows and any(np.ndim(leaf) for leaf in jax.tree.leaves(fit.word_prior))
        grows = not (corpus.pruned or by_word or corpus.vocabulary is None)
        return cls(
            fit, corpus.vocabulary, corpus.tokenizer, corpus.text_column, seed, {}, kept, grows
        )

    @property
    def n_words(self) -> int:
        return self.fit.weights.shape[1]

    @property
    def in_batches(self) -> bool:
        return self.fit.history[-1].phase == "batch"

    def align(self, documents: Any, grow: bool = False) -> Corpus:
        return Corpus.aligned(documents, self.vocabulary, self.n_words, self.tokenizer, grow)

    def make_results(self, names: set[str], fold_in: Inferrer) -> None:
        """Add these results, in one pass over the training documents."""
        assert self.corpus is not None
        wanted, found = {SOURCES.get(name, name) for name in names}, {}
        if "occupancy" in wanted and self.in_batches:  # the corpus is only the last batch
            found["occupancy"] = -np.expm1(-self.fit.counts)
        if wanted := wanted - found.keys():
            found |= fold_in.infer(self.corpus, wanted)
        if "doc_topic" in found:
            found["labels"] = main_topics(found["doc_topic"], self.corpus.counts)
        if "occupancy" in found:
            selectors = _selectors(self.fit.word_prior, self.fit.counts, found.pop("occupancy"))
            found["term_selectors"] = np.clip(np.asarray(selectors), 0, 1)
        self.results = found | self.results


def main_topics(
    shares: Float[np.ndarray, "documents topics"], counts: sparse.csr_array
) -> Int[np.ndarray, " documents"]:
    return np.where(np.diff(counts.indptr) > 0, shares.argmax(1), -1)
