"""LDA with topics regularised by a reference corpus."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from dstm_jax.checks import check_choice, check_positive, check_whole
from dstm_jax.corpus.corpus import Corpus
from dstm_jax.corpus.nearby import MAX_WINDOW, passages
from dstm_jax.inference.cvb0.fitting import fit_cvb0
from dstm_jax.inference.runtime.job import Fit, Job
from dstm_jax.models.priors.dirichlet import DirichletPrior
from dstm_jax.models.priors.prior import prepared
from dstm_jax.models.priors.regularisers import (
    LEAST_TOGETHER,
    Convolved,
    Quadratic,
    Regulariser,
    Relations,
)
from dstm_jax.zoo.estimator import Estimator
from dstm_jax.zoo.lda import LDA

if TYPE_CHECKING:
    from dstm_jax.models.program import Program

NOT_SAVED = "not saved"  # stands for the reference in a model file


@dataclass(eq=False, repr=False)
class RegLDA(Estimator):
    """Regularised LDA (Newman, Bonilla and Buntine, 2011): topics favour words that occur together.

    - `reference`: documents that show which words occur together; by default, those being fitted.
      A saved model does not hold them.
    - `form`: "quadratic" rewards a topic for its pairs of high PMI. "convolved" spreads each word's
      weight over its neighbours by Jaccard overlap.
    - `strength`: for "quadratic", the related pairs that count for each token.
    - `normalise`: for "convolved", whether each word hands out a total weight of 1.
    - `window`: the most tokens in a passage, within which words count as together.

    See `Estimator` for the settings that all models share.
    """

    reference: Any = None
    form: Literal["quadratic", "convolved"] = "quadratic"
    strength: float = 0.2
    normalise: bool = True
    window: int = 30
    doc_smoothing: float = 0.1
    word_smoothing: float = 0.05

    kind = "reg-lda"

    def program(self, vocabulary: Sequence[str] | Corpus) -> "Program":
        """The model as a NumPyro program over these words, or a corpus's. It need not be fitted."""
        from dstm_jax.models.baseline_programs import ConvolvedProgram, QuadraticProgram

        self._check_settings()
        lda, corpus = LDA(self.n_topics, self.doc_smoothing).program(vocabulary), vocabulary
        if not isinstance(corpus, Corpus):
            if self.reference is None:
                raise ValueError("words alone relate nothing: pass a Corpus, or set reference")
            corpus = lda.corpus(np.zeros(0, int), [0])
        program = QuadraticProgram if self.form == "quadratic" else ConvolvedProgram
        return program(*lda._replace(word_prior=self._regulariser(corpus)))

    def _solve(self, job: Job) -> Fit:
        doc_prior = prepared(DirichletPrior(self.doc_smoothing), "doc", job.corpus, job.n_topics)
        regulariser = self._regulariser(job.corpus).for_corpus(job.corpus, job.n_topics)
        fit = fit_cvb0(job, doc_prior, regulariser)
        return fit._replace(word_prior=DirichletPrior(self.word_smoothing))

    def _regulariser(self, corpus: Corpus) -> Regulariser:
        reference = corpus
        if self.reference is not None:
            columns = corpus.vocabulary, corpus.n_words, corpus.tokenizer
            reference = Corpus.aligned(self.reference, *columns)
        measure: Any = "pmi" if self.form == "quadratic" else "jaccard"
        relations = Relations.of(passages(reference, self.window), measure)
        if self.reference is not None and not np.any(relations.strengths):
            raise ValueError(
                f"the reference relates none of the {corpus.n_words:,} words: it needs pairs of "
                f"them that occur together at least {LEAST_TOGETHER} times"
            )
        smoothing = float(self.word_smoothing)
        if self.form == "quadratic":
            return Quadratic(relations, smoothing, strength=float(self.strength))
        return Convolved(relations, smoothing, normalise=self.normalise)

    def _check_settings(self) -> None:
        super()._check_settings()
        check_choice("form", self.form, ("quadratic", "convolved"))
        check_choice("normalise", self.normalise, (True, False))
        check_whole("window", self.window, 2, MAX_WINDOW)
        check_positive("word_smoothing", self.word_smoothing)
        if self.strength != 0:
            check_positive("strength, unless 0,", self.strength)
        if isinstance(self.reference, str):
            if self.reference == NOT_SAVED:
                raise ValueError("a model file does not hold the reference: set reference again")
            raise ValueError("reference must be documents, such as read_corpus(path), not a string")

    def _saved_settings(self) -> dict[str, Any]:
        reference = None if self.reference is None else NOT_SAVED
        return super()._saved_settings() | {"reference": reference}
