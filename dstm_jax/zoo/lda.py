"""Latent Dirichlet allocation."""

from dataclasses import dataclass

from dstm_jax.models.dirichlet import DirichletPrior
from dstm_jax.models.prior import Prior
from dstm_jax.zoo.collapsed import CollapsedEstimator


@dataclass(eq=False, repr=False)
class LDA(CollapsedEstimator):
    """Latent Dirichlet allocation. Each smoothing is one number, or one for each topic or word.

    See `Estimator` for the settings that all models share.
    """

    doc_smoothing: float = 0.1
    word_smoothing: float = 0.05

    kind = "lda"

    def priors(self) -> tuple[Prior, Prior]:
        return DirichletPrior(self.doc_smoothing), DirichletPrior(self.word_smoothing)
