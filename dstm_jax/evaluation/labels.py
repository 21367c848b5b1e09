"""Agreement between topic shares and labels that the fit never saw."""

import warnings
from typing import Any

import numpy as np
from jaxtyping import Float

from dstm_jax.checks import check_whole
from dstm_jax.corpus.counting import is_missing

EXAMPLE_WEIGHT = 10.0  # the same as C = 10, a setting that scikit-learn 1.10 renames


def nmi(doc_topic: Float[np.ndarray, "documents topics"], labels: Any) -> float:
    """Normalised mutual information between each document's main topic and its label."""
    from sklearn.metrics import normalized_mutual_info_score

    shares, labels = _paired(doc_topic, labels)
    return float(normalized_mutual_info_score(labels, shares.argmax(1)))


def few_label_accuracy(
    doc_topic: Float[np.ndarray, "documents topics"],
    labels: Any,
    share: float = 0.01,
    draws: int = 3,
    random_state: int = 0,
) -> float:
    """Mean accuracy, on the other documents, of logistic regression fitted to a random `share`."""
    from sklearn.linear_model import LogisticRegression

    shares, labels = _paired(doc_topic, labels)
    check_whole("draws", draws, 1)
    n_known = round(share * len(labels))
    if not 2 <= n_known < len(labels):
        raise ValueError(
            f"share={share} of {len(labels)} documents leaves {n_known} to learn from; "
            "at least 2 are needed, and 1 to test on"
        )
    rng, scores = np.random.default_rng(random_state), []
    for _ in range(draws):
        known, rest = np.split(rng.permutation(len(labels)), [n_known])
        guesses = labels[known[0]]
        if np.ptp(labels[known]):
            with warnings.catch_warnings():
                # Nearly as many classes as examples is the point here, not a mistake.
                warnings.filterwarnings("ignore", "The number of unique classes")
                classifier = LogisticRegression(max_iter=1000).fit(
                    shares[known], labels[known], sample_weight=np.full(n_known, EXAMPLE_WEIGHT)
                )
            guesses = classifier.predict(shares[rest])
        scores.append(np.mean(guesses == labels[rest]))
    return float(np.mean(scores))


def _paired(doc_topic: Any, labels: Any) -> tuple[np.ndarray, np.ndarray]:
    shares = np.asarray(doc_topic, np.float64)
    if shares.ndim != 2 or len(shares) != len(labels):
        raise ValueError(f"{len(labels)} labels need as many rows of shares, not {shares.shape}")
    if not np.isfinite(shares).all():
        raise ValueError("the shares hold NaN or infinity")
    if any(map(is_missing, labels)):
        raise ValueError("some labels are missing; score only the documents that have one")
    return shares, np.unique(np.asarray(labels), return_inverse=True)[1]
