"""Which words belong together."""

import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from dstm_jax.checks import check_whole
from dstm_jax.corpus.counting import is_missing
from dstm_jax.resources import wordnet
from dstm_jax.resources.matching import (
    TABLE_SUFFIXES,
    Found,
    check_coverage,
    check_rows,
    folded,
    is_named,
    matched,
    read_rows,
)
from dstm_jax.resources.word_vectors import reduced, unit, vectors

MAX_GROUPS = 1000
MAX_RANK = 100
SAMPLE_PER_GROUP = 30  # k-means finds its centres on at most this many words for each


def groups(source: Any, vocabulary: Sequence[str], size: int = 20) -> Found:
    """A label from 0 up for each word. A word that the source lacks is a group of its own.

    `source` is "wordnet" or "wordnet:FOLDER", or any source of `vectors`: these are clustered into
    at most 1,000 groups of about `size` words. Or it gives the groups: lists of words, a mapping
    from names to such lists or from words to labels, or a table file of word and label.
    """
    return groups_and_vectors(source, vocabulary, size)[0]


def groups_and_vectors(
    source: Any, vocabulary: Sequence[str], size: int
) -> tuple[Found, Float[np.ndarray, "words dimensions"] | None]:
    """The groups, and the reduced vectors that they were found in, if the source has vectors."""
    check_whole("the size of a group", size, 1)
    points = None
    if isinstance(source, str) and source.partition(":")[0] == "wordnet":
        folder = source.partition(":")[2]
        senses = wordnet.ancestry(vocabulary, Path(folder).expanduser() if folder else None)
        known = np.diff(senses.indptr) > 0
        # Names and jargon are not in WordNet, and make up half of a large vocabulary.
        check_coverage("WordNet groups", known, vocabulary, least=0.25)
        # Eigenvectors beyond the number of groups would bury the coarse branches under fine ones.
        rank = min(_n_groups(known.sum(), size), MAX_RANK)
        labels = _clusters(unit(wordnet.spectral_points(senses[known], rank)), size)
    elif (entries := _listed(source, vocabulary)) is not None:
        found = _one_label_each(entries, vocabulary)
        known = np.isin(np.arange(len(vocabulary)), list(found))
        check_coverage("groups", known, vocabulary, least=0)
        labels = np.array([found[column] for column in sorted(found)])
    else:
        table, known = vectors(source, vocabulary)
        points = reduced(table)
        labels = _clusters(points[known], size)
    values = np.arange(len(vocabulary)) + labels.max() + 1
    values[known] = labels
    return Found(np.unique(values, return_inverse=True)[1].astype(np.int32), known), points


def _listed(source: Any, vocabulary: Sequence[str]) -> list[tuple[Any, Any]] | None:
    """The pairs of word and label that a source lists, or None if it is a source of vectors."""
    if is_named(source):
        path = Path(source).expanduser()
        return _from_table(path) if path.suffix.lower() in TABLE_SUFFIXES else None
    if hasattr(source, "index_to_key") or getattr(source, "ndim", 1) == 2:
        return None
    if hasattr(source, "items"):
        pairs = list(source.items())
    elif hasattr(source, "ndim"):
        check_rows("group labels", source, 1, vocabulary)
        return list(zip(vocabulary, source.tolist(), strict=True))
    else:
        pairs = list(enumerate(source)) if isinstance(source, Iterable) else [(0, source)]
        if not all(_is_many(words) for _, words in pairs):
            raise ValueError(f"groups must be lists of words or a mapping, not {source!r:.60}")
    if not any(_is_many(value) for _, value in pairs):
        return pairs
    if not all(_is_many(value) for _, value in pairs):
        raise ValueError("groups must map words to labels or names to lists of words, not both")
    if not all(isinstance(word, str) for _, words in pairs for word in words):
        return None
    return [(word, label) for label, words in pairs for word in words]


def _is_many(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str)


def _from_table(path: Path) -> list[tuple[str, str]]:
    rows = read_rows(path)
    if len(rows[0]) != 2:
        raise ValueError(f"{path.name} must have two columns, a word and its group")
    pairs = [(word, label.strip()) for word, label in rows]
    header = tuple(map(folded, pairs[0]))
    if header[1] in ("word", "term"):
        return [(word, label.strip()) for label, word in rows[1:]]
    return pairs[header[0] in ("word", "term") :]


def _one_label_each(entries: list[tuple[Any, Any]], vocabulary: Sequence[str]) -> dict[int, int]:
    numbers: dict[Any, int] = {}
    labels: dict[Any, int] = {}
    for word, label in entries:
        if is_missing(label) or label == "":
            continue
        number = numbers.setdefault(label, len(numbers))
        if labels.setdefault(word, number) != number:
            raise ValueError(f"{word!r} is in two groups, and groups may not overlap")
    words = set(map(folded, vocabulary))
    if 0 < len(unknown := [word for word in labels if folded(word) not in words]) < len(labels):
        message = f"the corpus lacks {len(unknown):,} of the groups' words: {unknown[:10]}"
        warnings.warn(message, stacklevel=3)
    return matched(labels.items(), vocabulary)


def _n_groups(n_words: int, size: int) -> int:
    return min(max(round(n_words / size), 1), MAX_GROUPS)


def _clusters(points: Float[np.ndarray, "words rank"], size: int) -> Int[np.ndarray, " words"]:
    from sklearn.cluster import KMeans

    sample = np.random.default_rng(0).permutation(np.unique(points.round(5), axis=0))
    n_groups = min(_n_groups(len(points), size), len(sample))
    k_means = KMeans(n_groups, max_iter=20, random_state=0)
    return k_means.fit(sample[: SAMPLE_PER_GROUP * MAX_GROUPS]).predict(points)
