"""Print how well topics come back under another seed, and how well a rare subject is found."""

import argparse
from itertools import permutations
from pathlib import Path

import numpy as np
from corpora import Labelled, load
from run import _row as row
from scipy.optimize import linear_sum_assignment
from sklearn.metrics.cluster import contingency_matrix

import dstm_jax as dstm
from dstm_jax.report.advice import STABLE

FITS = {"banking77": 50, "pascal_flickr": 20, "biomedical": 20, "googlenews": 152}
RARE_SHARE = 0.005
SEEDS = 5


def best_f1(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each group of the first, its F1 with the most alike group of the second."""
    shared = contingency_matrix(first, second)
    return (2 * shared / np.add.outer(shared.sum(1), shared.sum(0))).max(1)


def recurring(data: Labelled, n_topics: int) -> list[str]:
    fits = [dstm.DualSparse(n_topics, random_state=s).fit(data.documents) for s in range(SEEDS)]
    kept, marks, returns = [], [], []
    for one, other in permutations(fits, 2):
        shared = contingency_matrix(one.labels_, other.labels_)
        kept.append(shared[linear_sum_assignment(-shared)].sum() / shared.sum())
        marks.append(one.topic_stability_[np.unique(one.labels_)])
        returns.append(best_f1(one.labels_, other.labels_))
    stability, f1 = np.concatenate(marks), np.concatenate(returns)
    stable, back = stability >= STABLE, f1 >= STABLE
    shares = np.mean(kept), stable.mean(), back[stable].mean(), back[~stable].mean()
    return [*(f"{share:.0%}" for share in shares), f"{np.corrcoef(stability, f1)[0, 1]:.2f}"]


def rare_subjects(data: Labelled) -> list[float]:
    """Each label in turn is cut down, and the fit is not told the number of topics."""
    labels, scores = np.array(data.labels), []
    for seed, label in enumerate(np.unique(labels)):
        own, others = np.flatnonzero(labels == label), np.flatnonzero(labels != label)
        few = np.random.default_rng(seed).permutation(own)[: round(RARE_SHARE * len(others))]
        rows = np.concatenate([few, others])
        model = dstm.DualSparse("auto", random_state=seed).fit([data.documents[i] for i in rows])
        scores.append(best_f1(labels[rows] == label, model.labels_)[1])
    return scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of corpora")
    folder = parser.parse_args().data
    dstm.configure(compile_cache=False)
    shares = "texts that keep their topic", "stable topics", "those that return", "others that do"
    row("corpus", "topics", *shares, "correlation")
    for name, n_topics in FITS.items():
        row(name, str(n_topics), *recurring(load(folder, name, split=False), n_topics))
    scores = rare_subjects(load(folder, "stackoverflow_raw", split=False))
    print(f"\nF1 of a rare subject: mean {np.mean(scores):.2f} of", np.sort(scores).round(2))


if __name__ == "__main__":
    main()
