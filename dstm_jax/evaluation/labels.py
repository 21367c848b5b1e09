"""Agreement between topic shares and labels that the fit never saw."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from dstm_jax.checks import check_whole
from dstm_jax.corpus.counting import is_missing

EXAMPLE_WEIGHT = 10.0  # the same as C = 10, a setting that scikit-learn 1.10 renames
SVM_WEIGHTS = (1.0, 0.1, 10.0, 100.0)  # the values of C to try; a tie goes to the earlier
FOLDS = 5


def nmi(doc_topic: Float[np.ndarray, "documents topics"], labels: Any) -> float:
    """Normalised mutual information between each document's main topic and its label."""
    from sklearn.metrics import normalized_mutual_info_score

    return float(normalized_mutual_info_score(*_main_topics(doc_topic, labels)))


def mutual_information(doc_topic: Float[np.ndarray, "documents topics"], labels: Any) -> float:
    """Between each document's main topic and its label, in nats. More topics tend to raise it."""
    from sklearn.metrics import mutual_info_score

    return float(mutual_info_score(*_main_topics(doc_topic, labels)))


def purity(doc_topic: Float[np.ndarray, "documents topics"], labels: Any) -> float:
    """The share of documents that have their main topic's commonest label."""
    from sklearn.metrics.cluster import contingency_matrix

    table = contingency_matrix(*_main_topics(doc_topic, labels), sparse=True)
    return float(table.max(0).sum() / table.sum())


def few_label_accuracy(
    doc_topic: Float[np.ndarray, "documents topics"],
    labels: Any,
    share: float = 0.01,
    draws: int = 3,
    random_state: int = 0,
) -> float:
    """Mean accuracy, on the other documents, of logistic regression fitted to a random `share`."""
    from sklearn.linear_model import LogisticRegression

    def learn(shares: np.ndarray, labels: np.ndarray) -> Any:
        weights = np.full(len(labels), EXAMPLE_WEIGHT)
        return LogisticRegression(max_iter=1000).fit(shares, labels, sample_weight=weights)

    shares, labels = _paired(doc_topic, labels)
    n_known = round(share * len(labels))
    return _accuracy(learn, shares, labels, n_known, len(labels) - n_known, draws, random_state)


def svm_accuracy(
    features: Any,
    labels: Any,
    share: float = 0.01,
    test_share: float = 0.2,
    draws: int = 3,
    random_state: int = 0,
) -> float:
    """Mean accuracy of a linear SVM under the protocol of Lin et al. (2014).

    Each draw holds out `test_share` of the documents, and learns from a `share` of the others,
    with C chosen by 5-fold cross-validation on those. `features` are topic shares, or a sparse
    matrix such as term frequencies.
    """
    from sklearn.svm import LinearSVC

    def fit(features: Any, labels: np.ndarray, weight: float) -> Any:
        return LinearSVC(C=weight, random_state=random_state).fit(features, labels)

    def learn(features: Any, labels: np.ndarray) -> Any:
        # The rows are in random order. With so few labels, folds cannot be stratified.
        folds = np.arange(len(labels)) % FOLDS
        usable = [folds == fold for fold in set(folds) if np.ptp(labels[folds != fold])]

        def hits(weight: float) -> int:
            return sum(
                np.sum(
                    fit(features[~out], labels[~out], weight).predict(features[out]) == labels[out]
                )
                for out in usable
            )

        return fit(features, labels, max(SVM_WEIGHTS, key=hits))

    if not (0 < share <= 1 and 0 < test_share < 1):
        raise ValueError(f"share={share} and test_share={test_share} must lie between 0 and 1")
    features, labels = _paired(features, labels)
    n_tested = round(test_share * len(labels))
    n_known = round(share * (len(labels) - n_tested))
    return _accuracy(learn, features, labels, n_known, n_tested, draws, random_state)


def _accuracy(
    learn: Callable[[Any, np.ndarray], Any],
    features: Any,
    labels: Int[np.ndarray, " documents"],
    n_known: int,
    n_tested: int,
    draws: int,
    random_state: int,
) -> float:
    from sklearn.exceptions import ConvergenceWarning

    check_whole("draws", draws, 1)
    if n_known < 2 or n_tested < 1:
        raise ValueError(
            f"this share of {len(labels)} documents leaves {n_known} to learn from; "
            "at least 2 are needed, and 1 to test on"
        )
    rng, scores = np.random.default_rng(random_state), []
    for _ in range(draws):
        rows = rng.permutation(len(labels))
        known, tested = rows[:n_known], rows[-n_tested:]
        guesses = labels[known[0]]
        if np.ptp(labels[known]):
            with warnings.catch_warnings():
                # Nearly as many classes as examples is the point here, not a mistake, and a
                # classifier that stops short is judged by its accuracy like any other.
                warnings.filterwarnings("ignore", "The number of unique classes")
                warnings.simplefilter("ignore", ConvergenceWarning)
                guesses = learn(features[known], labels[known]).predict(features[tested])
        scores.append(np.mean(guesses == labels[tested]))
    return float(np.mean(scores))


def _main_topics(doc_topic: Any, labels: Any) -> tuple[np.ndarray, np.ndarray]:
    shares, labels = _paired(doc_topic, labels)
    return labels, shares.argmax(1)


def _paired(features: Any, labels: Any) -> tuple[Any, np.ndarray]:
    """Rows of numbers, and their labels as 0, 1, 2..."""
    if sparse.issparse(features):
        rows = sparse.csr_array(features, dtype=np.float64)
        # The SVM's library takes 32-bit indices only.
        rows.indices, rows.indptr = rows.indices.astype(np.int32), rows.indptr.astype(np.int32)
    else:
        rows = np.asarray(features, np.float64)
    if rows.ndim != 2 or rows.shape[0] != len(labels):
        raise ValueError(f"{len(labels)} labels need as many rows of shares, not {rows.shape}")
    if not np.isfinite(rows.sum()):
        raise ValueError("the shares hold NaN or infinity")
    if any(map(is_missing, labels)):
        raise ValueError("some labels are missing; score only the documents that have one")
    return rows, np.unique(np.asarray(labels), return_inverse=True)[1]
