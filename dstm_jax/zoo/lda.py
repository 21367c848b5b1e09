"""Latent Dirichlet allocation."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from dstm_jax.checks import check_choice
from dstm_jax.inference.baselines.variational import fit_variational, variational_fold_in
from dstm_jax.inference.runtime.devices import make_mesh
from dstm_jax.inference.runtime.job import Fit, Job
from dstm_jax.models.priors.dirichlet import DirichletPrior
from dstm_jax.models.priors.prior import Prior
from dstm_jax.zoo.collapsed import CollapsedEstimator
from dstm_jax.zoo.fitted import Inferrer


@dataclass(eq=False, repr=False)
class LDA(CollapsedEstimator):
    """Latent Dirichlet allocation. Each smoothing is one number, or one for each topic or word.

    - `word_smoothing`: "auto" is 0.05, and past 10,000 words, 500 over their number.
    - `engine`: "vb" is batch variational Bayes, whose history holds the evidence lower bound.
    - `learn_doc_smoothing`: whether "vb" fits `doc_smoothing` by Newton's method, which it does
      only if this is True: on real text the value keeps falling, and held-out perplexity rises.
      The result is `doc_prior_.smoothing`, in the shape that was given.

    See `Estimator` for the settings that all models share.
    """

    doc_smoothing: float = 0.1
    word_smoothing: float | Literal["auto"] = "auto"
    learn_doc_smoothing: bool | None = field(default=None, kw_only=True)

    kind = "lda"
    engines = (*CollapsedEstimator.engines, "vb")

    def priors(self) -> tuple[Prior, Prior]:
        return DirichletPrior(self.doc_smoothing), DirichletPrior(self.word_smoothing)

    def _infer(self, job: Job, doc_prior: Prior, word_prior: Prior) -> Fit:
        if self.engine != "vb":
            return super()._infer(job, doc_prior, word_prior)
        return fit_variational(job, doc_prior, word_prior, bool(self.learn_doc_smoothing))

    @cached_property
    def _fold_in(self) -> Inferrer:
        if self.engine != "vb":
            return super()._fold_in
        return variational_fold_in(self._fitted.fit, make_mesh(self.devices))

    def _check_settings(self) -> None:
        super()._check_settings()
        check_choice("learn_doc_smoothing", self.learn_doc_smoothing, (True, False, None))
        if self.learn_doc_smoothing and self.engine != "vb":
            raise ValueError("learn_doc_smoothing needs engine='vb'")
