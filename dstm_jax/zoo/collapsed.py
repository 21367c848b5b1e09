"""Estimators that are a choice of two priors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np

from dstm_jax.checks import check_choice, check_whole, is_auto
from dstm_jax.corpus.corpus import Corpus
from dstm_jax.inference.cvb0.online import absorb
from dstm_jax.inference.gibbs.fitting import fit_gibbs
from dstm_jax.inference.runtime.devices import make_mesh
from dstm_jax.inference.runtime.job import Fit, Job
from dstm_jax.inference.start.guides import Guides, matched
from dstm_jax.inference.stochastic_em import fit_with_cvb0
from dstm_jax.models.priors.prior import (
    Prior,
    arrays_of,
    checked,
    for_topics,
    for_vocabulary,
    prepared,
)
from dstm_jax.zoo.estimator import Estimator, check_size
from dstm_jax.zoo.fitted import Fitted
from dstm_jax.zoo.running import naming_lost_processes

if TYPE_CHECKING:
    from dstm_jax.models.program import Program
    from dstm_jax.zoo.draws import Posterior


@dataclass(eq=False, repr=False, kw_only=True)
class CollapsedEstimator(Estimator):
    """A topic model made of a document prior and a word prior.

    - `engine`: "cvb0", or "gibbs" to run `n_chains` collapsed samplers for all `max_sweeps`.
    - `list_length`: the topics that CVB0 updates a document over in one sweep. "auto" is 8 for a
      short document and 16 for a long one; `n_topics` is slower, and leaves none out.
    """

    engine: str = "cvb0"
    n_chains: int = 1
    list_length: int | Literal["auto"] = "auto"

    engines: ClassVar[tuple[str, ...]] = ("cvb0", "gibbs")

    def priors(self) -> tuple[Prior, Prior]:
        """The document prior and the word prior that the settings describe."""
        raise NotImplementedError

    def program(self, vocabulary: Sequence[str] | Corpus) -> "Program":
        """The model as a NumPyro program over these words, or a corpus's.

        It need not be fitted. If it is, its priors are held at what they learned.
        """
        corpus = vocabulary
        if not isinstance(corpus, Corpus):
            corpus = Corpus.from_counts(np.zeros((0, len(corpus))), list(corpus))
        return self._program(corpus, learned=self.__sklearn_is_fitted__())

    def partial_fit(self, X: Any, y: None = None) -> Self:
        """Learn from a further batch; the first is fitted as by `fit`.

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
        budget = self.max_sweeps, self.tolerance
        with naming_lost_processes():
            fit = absorb(fitted.fit, batch, make_mesh(self.devices), self._list_length, *budget)
        new = Fitted.of(fit, batch, fitted.seed)
        return self._adopt(
            replace(
                fitted,
                fit=fit,
                vocabulary=batch.vocabulary,
                results={},
                corpus=new.corpus,
                arrays=new.arrays,
            )
        )

    def sample(
        self,
        n_draws: int = 500,
        n_chains: int = 4,
        *,
        n_warmup: int = 250,
        thin: int | Literal["auto"] = "auto",
        docs: Any = None,
    ) -> "Posterior":
        """Draw from the posterior of the fitted documents, from where the fit ended.

        A draw is `thin` Gibbs sweeps over the tokens' topics, and a step of NUTS on what the priors
        learn. The first `n_warmup` are not kept. A loaded model needs its `docs` again.
        """
        from dstm_jax.zoo.sampling import sample_fitted

        self._check_hyperpriors()
        return sample_fitted(self, docs, n_chains, n_draws, n_warmup, thin)

    @property
    def r_hat_(self) -> float:
        """After a fit by Gibbs: the split R-hat of the log-likelihood, near 1 if chains agree."""
        return self._diagnostic("r_hat")

    @property
    def effective_samples_(self) -> float:
        """After a fit by Gibbs: how many independent draws the averaged sweeps are worth."""
        return self._diagnostic("effective_samples")

    @property
    def _list_length(self) -> int | None:
        return None if is_auto(self.list_length) else int(self.list_length)

    @property
    def _has_learned_words(self) -> bool:
        if not self.__sklearn_is_fitted__():
            return False
        return self.word_prior_.learns or self.priors()[1].has_hyperprior

    def _check_hyperpriors(self) -> None:
        if self.__sklearn_is_fitted__() and self._fitted.unopened:
            raise ValueError(
                "this needs the word prior's function; load the model with word_prior="
            )

    def _program(self, corpus: Corpus, learned: bool) -> "Program":
        from dstm_jax.models.program import Program

        chosen = self.n_topics == "auto" and self.__sklearn_is_fitted__()
        check_size(n_topics := self.n_topics_ if chosen else self.n_topics, corpus.n_words)
        n_topics = int(n_topics)
        learned = learned and n_topics == self.n_topics_
        doc_prior, word_prior = self.priors()
        if learned:
            doc_prior = self.doc_prior_.held()
        else:
            doc_prior = prepared(doc_prior, "doc", corpus, n_topics)
        if not (learned and self._has_learned_words):
            word_prior = prepared(word_prior, "word", corpus, n_topics)
        elif corpus.n_words == self.n_features_in_ and corpus.vocabulary == self._fitted.vocabulary:
            word_prior = self.word_prior_.held()
        else:
            raise ValueError(
                "the model learned its word prior over its own vocabulary; pass model.align(docs), "
                "or a model that is not fitted"
            )
        if len(corpus):
            doc_prior = doc_prior.given(arrays_of(doc_prior, corpus))
        return Program(doc_prior, word_prior, n_topics, corpus.n_words, corpus.vocabulary)

    def _diagnostic(self, name: str) -> float:
        if (diagnostics := self._fitted.fit.diagnostics) is None:
            raise AttributeError(f"only a fit with engine='gibbs' has {name}_")
        return diagnostics[name]

    def _plan(self, corpus: Corpus) -> tuple[Guides, Callable[[Job], Fit]]:
        doc_prior, word_prior = self.priors()
        # The slow part of preparing these does not depend on the number of topics.
        doc_prior = checked(doc_prior, "doc", None).for_columns(corpus)
        word_prior = for_vocabulary(word_prior, corpus)

        def solve(job: Job) -> Fit:
            documents = prepared(doc_prior, "doc", corpus, job.n_topics)
            words = for_topics(word_prior, "word", corpus, job.n_topics)
            hints = words.hints(corpus)
            start = matched(job.start, corpus.counts, hints)
            fit = self._infer(job._replace(start=start), documents, words)
            names = (
                [*hints.names, *[""] * (job.n_topics - len(hints.names))] if hints.names else None
            )
            return fit._replace(topic_names=names, stability=start.stability)

        return Guides.of(corpus, doc_prior, word_prior), solve

    def _infer(self, job: Job, doc_prior: Prior, word_prior: Prior) -> Fit:
        if self.engine == "cvb0":
            return fit_with_cvb0(job, doc_prior, word_prior, self._list_length)
        return fit_gibbs(job, doc_prior, word_prior, int(self.n_chains))

    def _can_resume(self) -> bool:
        return self.engine in CollapsedEstimator.engines

    def _can_stream(self) -> bool:
        return self.engine == "cvb0"

    def _check_settings(self) -> None:
        super()._check_settings()
        check_choice("engine", self.engine, self.engines)
        check_whole("n_chains", self.n_chains, 1)
        if not is_auto(self.list_length):
            check_whole("list_length, unless 'auto',", self.list_length, 1)
            if self.engine != "cvb0":
                raise ValueError(f"engine={self.engine!r} has no use for list_length")
