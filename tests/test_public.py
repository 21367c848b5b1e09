"""The public models are scikit-learn estimators, though the models that they extend are not."""

import inspect
import pickle

import pytest
from examples import FRUIT
from sklearn.base import BaseEstimator, clone

import dstm_jax as dstm
from dstm_jax.zoo.loading import MODELS
from dstm_jax.zoo.public import TRANSFORMERS


@pytest.mark.parametrize("kind", MODELS)
def test_each_model_has_a_public_twin(kind):
    plain, public = MODELS[kind], TRANSFORMERS[kind]
    assert getattr(dstm, plain.__name__) is public
    assert issubclass(public, BaseEstimator)
    assert (public.__doc__, inspect.signature(public)) == (plain.__doc__, inspect.signature(plain))
    assert list(public().get_params().items()) == list(plain()._settings().items())
    assert type(pickle.loads(pickle.dumps(public()))) is public
    assert hasattr(public(), "partial_fit") == plain()._can_stream()


def test_only_cvb0_takes_batches():
    assert not hasattr(dstm.LDA(engine="gibbs"), "partial_fit")


def test_a_subclass_is_cloned_framed_and_saved(tmp_path):
    class Tagged(dstm.LDA):
        def __init__(self, tag="", n_topics=2, devices=None):
            super().__init__(n_topics, devices=devices, random_state=0)
            self.tag = tag

    model = clone(Tagged("mine")).set_output(transform="pandas")
    assert model.tag == "mine"
    for frame in model.fit_transform(FRUIT), model.transform(FRUIT):
        assert list(frame.columns) == ["topic_0", "topic_1"]
    model.save(tmp_path / "model.dstm")
    assert type(dstm.load(tmp_path / "model.dstm")) is dstm.LDA
