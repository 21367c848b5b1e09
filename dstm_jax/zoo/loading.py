"""A saved model, back as an estimator."""

from collections.abc import Mapping
from typing import Any

from dstm_jax.files import FilePath
from dstm_jax.zoo.archive import Code, read_archive
from dstm_jax.zoo.btm import BTM
from dstm_jax.zoo.estimator import Estimator
from dstm_jax.zoo.lda import LDA
from dstm_jax.zoo.models import DualSparse, MixtureOfUnigrams, TopicModel
from dstm_jax.zoo.reg_lda import RegLDA
from dstm_jax.zoo.stc import STC

MODELS: dict[str, type[Estimator]] = {
    model.kind: model
    for model in (DualSparse, LDA, MixtureOfUnigrams, TopicModel, BTM, RegLDA, STC)
}


def read_model[Model: Estimator](
    path: FilePath, models: Mapping[str, type[Model]], **code: Any
) -> Model:
    kind, settings, fitted = read_archive(path, Code(**code))
    if kind not in models:
        raise ValueError(f"{path} holds a {kind!r} model, which this dstm-jax lacks; upgrade it")
    # A user's subclass opens as the model that it extends, without the settings that it added.
    known = models[kind]()._settings()
    return models[kind](**{name: settings[name] for name in known & settings.keys()})._adopt(fitted)
