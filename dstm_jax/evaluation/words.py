"""Scores of topics that need no documents: how they differ from each other, and between fits."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from jaxtyping import Float
from scipy import sparse

from dstm_jax.checks import check_whole
from dstm_jax.corpus.counting import count_tokens

WordLists = Sequence[Sequence[str]]


def diversity(word_lists: WordLists) -> float:
    """The share of the listed words that are distinct."""
    words = [word for listed in checked_lists(word_lists, 1) for word in listed]
    return len(set(words)) / len(words)


def exclusivity(
    topic_word: Float[np.ndarray, "topics words"], n_words: int = 10
) -> Float[np.ndarray, " topics"]:
    """How far each topic has its top words to itself: 1 if wholly, 1/K if all topics are alike.

    It is the mean, over those words, of the topic's share of the word's probability in all topics.
    """
    check_whole("n_words", n_words, 1)
    weights = np.asarray(topic_word, np.float64)
    usable = weights.ndim == 2 and np.isfinite(weights).all() and (weights >= 0).all()
    if not (usable and weights.any(1).all()):
        raise ValueError("expected a row of word probabilities for each topic")
    chances = weights / weights.sum(1, keepdims=True)
    top = np.argsort(-chances, axis=1, kind="stable")[:, :n_words]
    own = np.take_along_axis(chances, top, axis=1)
    return (own / np.where(own > 0, chances.sum(0)[top], 1)).sum(1) / (own > 0).sum(1)


def stability(runs: Sequence[WordLists]) -> float:
    """How alike the top words of several fits are, from 0 to 1, in whatever order topics come.

    For each two fits, topics are paired off for the greatest overlap (Jaccard's), and a topic left
    without a partner scores 0. The result is the mean overlap.
    """
    from scipy.optimize import linear_sum_assignment

    fits = [checked_lists(run, 1) for run in runs]
    if len(fits) < 2:
        raise ValueError("stability needs the top words of at least two fits")

    def agreement(first: list[list[str]], second: list[list[str]]) -> float:
        held: sparse.csr_array = count_tokens(first + second)[0].sign()
        ours, theirs = held[: len(first)], held[len(first) :]
        shared = (ours @ theirs.T).toarray()
        overlap = shared / (np.add.outer(ours.sum(1), theirs.sum(1)) - shared)
        return overlap[linear_sum_assignment(overlap, maximize=True)].sum() / max(overlap.shape)

    return float(np.mean([agreement(*pair) for pair in combinations(fits, 2)]))


def checked_lists(word_lists: WordLists, least: int) -> list[list[str]]:
    lists = [[] if isinstance(words, str) else list(words) for words in word_lists]
    strings = all(isinstance(word, str) for words in lists for word in words)
    if not (lists and strings and min(map(len, lists)) >= least):
        raise ValueError(f"expected a list of at least {least} words for each topic")
    return lists
