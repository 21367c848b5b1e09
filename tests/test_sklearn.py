"""scikit-learn's own checks of an estimator."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.utils.estimator_checks import check_estimator

import dstm_jax as dstm
from dstm_jax.zoo.public import TRANSFORMERS

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning"),
]

WORDING = "the input is refused, in other words than scikit-learn's"
DOCUMENTS = "what is not a matrix of numbers is taken for documents, and refused with a TypeError"
SIGNS = "`whole_counts` drops the signs, which the models do refuse"
EXPECTED_FAILURES = {
    "check_estimators_empty_data_messages": WORDING,
    "check_estimators_nan_inf": WORDING,
    "check_n_features_in_after_fitting": WORDING,
    "check_positive_only_tag_during_fit": SIGNS,
    "check_fit_non_negative": SIGNS,
    "check_complex_data": DOCUMENTS,
    "check_dtype_object": DOCUMENTS,
    "check_fit1d": DOCUMENTS,
    "check_fit2d_predict1d": DOCUMENTS,
    "check_transformer_data_not_an_array": DOCUMENTS,
    "check_dict_unchanged": "the first transform keeps its tables for the next",
}


@pytest.fixture(autouse=True)
def whole_counts(monkeypatch):
    """The checks draw real numbers, which a model of counts refuses, so they become counts."""
    take = dstm.Corpus.from_counts.__func__

    def from_counts(cls, counts, *args, **more):
        if sparse.issparse(counts):
            counts = counts.tocsr().ceil()
        elif np.asarray(counts).dtype.kind == "f":
            counts = np.ceil(np.abs(counts))
        return take(cls, counts, *args, **more)

    monkeypatch.setattr(dstm.Corpus, "from_counts", classmethod(from_counts))


@pytest.mark.parametrize("name", TRANSFORMERS)
def test_the_checks_that_apply_pass(name):
    model = TRANSFORMERS[name](2, max_sweeps=5, random_state=0)
    results = check_estimator(model, expected_failed_checks=EXPECTED_FAILURES, on_fail=None)
    assert not {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    assert sum(result["status"] == "passed" for result in results) >= 30
