"""Estimators that are a choice of two priors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from dstm_jax.checks import check_choice
from dstm_jax.corpus.corpus import Corpus
from dstm_jax.inference.fitting import fit_cvb0
from dstm_jax.inference.job import Fit, Job
from dstm_jax.models.prior import Prior
from dstm_jax.zoo.estimator import Estimator, check_size
from dstm_jax.zoo.fitted import column_names

if TYPE_CHECKING:
    from dstm_jax.models.program import Program


@dataclass(eq=False, repr=False, kw_only=True)
class CollapsedEstimator(Estimator):
    """A topic model made of a document prior and a word prior.

    - `store_responsibilities`: True for true CVB0, False to save memory, None to choose by size.
    """

    engine: str = "cvb0"
    store_responsibilities: bool | None = None

    engines: ClassVar[tuple[str, ...]] = ("cvb0",)

    def priors(self) -> tuple[Prior, Prior]:
        """The document prior and the word prior that the settings describe."""
        raise NotImplementedError

    def program(self, vocabulary: Sequence[str]) -> "Program":
        """The model as a NumPyro program over these words. It need not be fitted."""
        from dstm_jax.models.program import Program

        priors = self._priors_for(
            Corpus.from_counts(np.zeros((0, len(vocabulary))), list(vocabulary))
        )
        return Program(*priors, self.n_topics, len(vocabulary))

    def _solve(self, job: Job) -> Fit:
        priors = self._priors_for(job.corpus)
        return fit_cvb0(job, *priors, self.store_responsibilities)

    def _check_settings(self) -> None:
        super()._check_settings()
        check_choice("engine", self.engine, self.engines)
        check_choice("store_responsibilities", self.store_responsibilities, (True, False, None))

    def _priors_for(self, corpus: Corpus) -> tuple[Prior, Prior]:
        """The priors, checked and ready for this corpus."""
        check_size(self.n_topics, corpus.n_words)
        n_topics, vocabulary = int(self.n_topics), column_names(corpus.vocabulary, corpus.n_words)
        doc_prior, word_prior = self.priors()
        for side, prior, size in (
            ("doc", doc_prior, n_topics),
            ("word", word_prior, len(vocabulary)),
        ):
            if not isinstance(prior, Prior):
                raise TypeError(
                    f"{side}_prior must be a Prior, such as DirichletPrior(), not {prior!r}"
                )
            prior.check(side, size)
        word_prior = word_prior.for_words(vocabulary).for_corpus(corpus, n_topics)
        return doc_prior.for_corpus(corpus, n_topics), word_prior
