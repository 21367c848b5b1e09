"""The models as users get them: scikit-learn estimators.

scikit-learn takes as long to import as JAX, so the command uses the plain models that these extend.
"""

from collections.abc import Callable, Iterable
from typing import Any, Self

from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils.metaestimators import available_if

from dstm_jax.files import FilePath
from dstm_jax.models.priors.prior import Prior
from dstm_jax.zoo import btm, lda, models, reg_lda, stc
from dstm_jax.zoo.collapsed import CollapsedEstimator
from dstm_jax.zoo.estimator import Estimator
from dstm_jax.zoo.loading import read_model


class Transformer(Estimator, TransformerMixin, BaseEstimator):
    _not_fitted = NotFittedError
    _unsettled = ConvergenceWarning

    # `set_output` wraps only the methods that a class itself holds.
    transform = Estimator.transform
    fit_transform = Estimator.fit_transform

    def _settings(self) -> dict[str, Any]:
        return self.get_params(deep=False)  # a user's subclass need not be a dataclass

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.string = tags.input_tags.positive_only = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def __sklearn_clone__(self) -> Self:
        """Devices cannot be copied, so a clone shares them."""
        settings = self._settings()
        devices = settings.pop("devices")
        return type(self)(**clone(settings, safe=False), devices=devices)


class CollapsedTransformer(CollapsedEstimator, Transformer):
    partial_fit = available_if(lambda self: self._can_stream())(CollapsedEstimator.partial_fit)


class DualSparse(models.DualSparse, CollapsedTransformer):
    __doc__ = models.DualSparse.__doc__


class LDA(lda.LDA, CollapsedTransformer):
    __doc__ = lda.LDA.__doc__


class MixtureOfUnigrams(models.MixtureOfUnigrams, CollapsedTransformer):
    __doc__ = models.MixtureOfUnigrams.__doc__


class TopicModel(models.TopicModel, CollapsedTransformer):
    __doc__ = models.TopicModel.__doc__


class BTM(btm.BTM, Transformer):
    __doc__ = btm.BTM.__doc__


class RegLDA(reg_lda.RegLDA, Transformer):
    __doc__ = reg_lda.RegLDA.__doc__


class STC(stc.STC, Transformer):
    __doc__ = stc.STC.__doc__


TRANSFORMERS: dict[str, type[Transformer]] = {
    model.kind: model
    for model in (DualSparse, LDA, MixtureOfUnigrams, TopicModel, BTM, RegLDA, STC)
}


def load(
    path: FilePath,
    *,
    tokenizer: Callable[[str], Iterable[str]] | None = None,
    doc_prior: Prior | Callable[[Any], Any] | None = None,
    word_prior: Prior | Callable[[Any], Any] | None = None,
) -> Transformer:
    """Open a file that `save` wrote. Nothing in the file is run.

    Code cannot be saved, so pass your own `tokenizer` or `doc_prior` again if the model had one.
    A function as `word_prior` is needed only for its values, or to go on learning.
    """
    return read_model(
        path, TRANSFORMERS, tokenizer=tokenizer, doc_prior=doc_prior, word_prior=word_prior
    )
