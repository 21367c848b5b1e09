"""Estimators that are a choice of two priors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from dstm_jax.checks import check_choice, check_whole
from dstm_jax.corpus.corpus import Corpus
from dstm_jax.inference.cvb0.fitting import fit_cvb0
from dstm_jax.inference.cvb0.online import absorb
from dstm_jax.inference.gibbs.fitting import fit_gibbs
from dstm_jax.inference.runtime.devices import make_mesh
from dstm_jax.inference.runtime.job import Fit, Job
from dstm_jax.inference.start.guides import Guides, matched
from dstm_jax.models.priors.covariate import CovariatePrior, without_documents
from dstm_jax.models.priors.printed import PrintedPrior
from dstm_jax.models.priors.prior import Prior, for_vocabulary, prepared
from dstm_jax.models.priors.seed_words import SeedWordsPrior
from dstm_jax.zoo.estimator import Estimator, check_size
from dstm_jax.zoo.fitted import Fitted
from dstm_jax.zoo.running import naming_lost_processes

if TYPE_CHECKING:
    from dstm_jax.models.program import Program


@dataclass(eq=False, repr=False, kw_only=True)
class CollapsedEstimator(Estimator):
    """A topic model made of a document prior and a word prior.

    - `engine`: "cvb0", or "gibbs" to run `n_chains` collapsed samplers for all `max_sweeps`.
    - `store_responsibilities`: True for true CVB0, False to save memory, None to choose by size.
    """

    engine: str = "cvb0"
    n_chains: int = 1
    store_responsibilities: bool | None = None

    engines: ClassVar[tuple[str, ...]] = ("cvb0", "gibbs")

    def priors(self) -> tuple[Prior, Prior]:
        """The document prior and the word prior that the settings describe."""
        raise NotImplementedError

    def program(self, vocabulary: Sequence[str] | Corpus) -> "Program":
        """The model as a NumPyro program over these words, or a corpus's. It need not be fitted."""
        from dstm_jax.models.program import Program

        corpus = vocabulary
        if not isinstance(corpus, Corpus):
            corpus = Corpus.from_counts(np.zeros((0, len(corpus))), list(corpus))
        chosen = self.n_topics == "auto" and self.__sklearn_is_fitted__()
        check_size(n_topics := self.n_topics_ if chosen else self.n_topics, corpus.n_words)
        n_topics = int(n_topics)
        doc_prior, word_prior = self.priors()
        doc_prior = prepared(doc_prior, "doc", corpus, n_topics)
        word_prior = prepared(word_prior, "word", corpus, n_topics)
        return Program(doc_prior, word_prior, n_topics, corpus.n_words, corpus.vocabulary)

    def partial_fit(self, X: Any, y: None = None) -> Self:
        """Learn from a further batch; the first is fitted as by `fit`, and settles the priors.

        New words join the vocabulary, unless it was pruned or the word prior is tied to it. Results
        such as `doc_topic_` are those of the last batch that held a word.
        """
        if not self.__sklearn_is_fitted__():
            return self.fit(X)
        if self.n_topics not in ("auto", self.n_topics_):
            raise ValueError(f"the model has {self.n_topics_} topics; call fit to change that")
        fitted = self._fitted
        batch = fitted.align(X, fitted.takes_new_words)
        if not batch.n_tokens:
            return self
        check_size(self.n_topics_, batch.n_words, batch.n_tokens)
        doc_prior = self.doc_prior_
        if isinstance(doc_prior, CovariatePrior):
            doc_prior = doc_prior.for_corpus(batch, self.n_topics_)
        with naming_lost_processes():
            fit = absorb(fitted.fit, batch, doc_prior, make_mesh(self.devices))
        kept = Fitted.of(fit, batch, fitted.seed).corpus
        return self._adopt(
            replace(fitted, fit=fit, vocabulary=batch.vocabulary, results={}, corpus=kept)
        )

    @property
    def r_hat_(self) -> float:
        """After a fit by Gibbs: the split R-hat of the log-likelihood, near 1 if chains agree."""
        return self._diagnostic("r_hat")

    @property
    def effective_samples_(self) -> float:
        """After a fit by Gibbs: how many independent draws the averaged sweeps are worth."""
        return self._diagnostic("effective_samples")

    def _diagnostic(self, name: str) -> float:
        if (diagnostics := self._fitted.fit.diagnostics) is None:
            raise AttributeError(f"only a fit with engine='gibbs' has {name}_")
        return diagnostics[name]

    def _plan(self, corpus: Corpus) -> tuple[Guides, Callable[[Job], Fit]]:
        doc_prior, word_prior = self.priors()
        # The slow part of preparing these does not depend on the number of topics.
        if isinstance(doc_prior, CovariatePrior):
            doc_prior.check("doc", 1)
            doc_prior = doc_prior.coded(corpus)
        word_prior = for_vocabulary(word_prior, corpus)

        def solve(job: Job) -> Fit:
            documents = prepared(doc_prior, "doc", corpus, job.n_topics)
            words = word_prior.for_corpus(corpus, job.n_topics)
            start = matched(job.start, corpus.counts, words)
            fit = self._infer(job._replace(start=start), documents, words)
            if isinstance(words, SeedWordsPrior):
                fit = fit._replace(topic_names=words.topic_names(job.n_topics))
            doc_prior_ = without_documents(fit.doc_prior)
            return fit._replace(doc_prior=doc_prior_, stability=start.stability)

        return Guides.of(corpus, doc_prior, word_prior), solve

    def _infer(self, job: Job, doc_prior: Prior, word_prior: Prior) -> Fit:
        if self.engine == "cvb0":
            return fit_cvb0(job, doc_prior, word_prior, self.store_responsibilities)
        if isinstance(doc_prior, PrintedPrior) or isinstance(word_prior, PrintedPrior):
            raise ValueError("rule='paper' is an update of CVB0, and cannot run under Gibbs")
        return fit_gibbs(job, doc_prior, word_prior, int(self.n_chains))

    def _can_resume(self) -> bool:
        return self.engine in CollapsedEstimator.engines

    def _can_stream(self) -> bool:
        return self.engine == "cvb0"

    def _check_settings(self) -> None:
        super()._check_settings()
        check_choice("engine", self.engine, self.engines)
        check_whole("n_chains", self.n_chains, 1)
        check_choice("store_responsibilities", self.store_responsibilities, (True, False, None))
