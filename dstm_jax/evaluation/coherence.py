"""Scores of topics' top words."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from dstm_jax.corpus.corpus import Corpus


def npmi(word_lists: Sequence[Sequence[str]], reference: Any) -> Float[np.ndarray, " topics"]:
    """Each list's mean normalised PMI over its pairs of words, counted by document.

    A pair that never occurs scores -1. A word that the reference lacks is reported, and its pairs
    score 0. Empty documents are not counted.
    """
    corpus = Corpus.of(reference)
    if corpus.vocabulary is None or corpus.empty.all():
        raise ValueError("the reference needs documents with words")
    word_lists = _checked(word_lists, 2)
    wanted = sorted({word for words in word_lists for word in words})
    scored = corpus.over(wanted)
    if absent := [wanted[column] for column in np.flatnonzero(scored.document_frequency == 0)]:
        warnings.warn(f"the reference lacks {len(absent)} top words: {absent[:10]}", stacklevel=2)

    holds = scored.counts.sign().tocsc()
    n_documents = np.count_nonzero(~corpus.empty)
    column = {word: index for index, word in enumerate(wanted)}
    lists = (holds[:, [column[word] for word in words]] for words in word_lists)
    return np.array([_mean_npmi((part.T @ part).toarray() / n_documents) for part in lists])


def _mean_npmi(together: Float[np.ndarray, "words words"]) -> float:
    pairs = np.triu_indices(len(together), 1)
    joint, apart = together[pairs], np.outer(together.diagonal(), together.diagonal())[pairs]
    with np.errstate(divide="ignore", invalid="ignore"):
        scores = np.log(joint / apart) / -np.log(joint)
    return float(np.select([apart == 0, joint == 0, joint == 1], [0, -1, 1], scores).mean())


def diversity(word_lists: Sequence[Sequence[str]]) -> float:
    """The share of the listed words that are distinct."""
    words = [word for listed in _checked(word_lists, 1) for word in listed]
    return len(set(words)) / len(words)


def _checked(word_lists: Sequence[Sequence[str]], least: int) -> list[Sequence[str]]:
    lists = list(word_lists)
    if not lists or any(isinstance(words, str) or len(words) < least for words in lists):
        raise ValueError(f"expected a list of at least {least} words for each topic")
    return lists
