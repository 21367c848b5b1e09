"""How often words share a document or a sliding window, counted without listing the windows.

The units are numbered through the corpus, so those that hold a token form one span of numbers.
Two words share as many units as their spans overlap, whatever the size of the window.
"""

from collections.abc import Iterable, Sequence
from itertools import chain, repeat
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from dstm_jax.corpus.corpus import Corpus


class Spans(NamedTuple):
    """Runs of units, word after word. Those of one word are in order and do not overlap."""

    starts: Int[np.ndarray, " spans"]
    ends: Int[np.ndarray, " spans"]
    lasts: Int[np.ndarray, " numbers"]  # where the spans of each word's number stop
    n_units: int


def shares_together(
    word_lists: Sequence[Sequence[str]], reference: Any, window: int | None
) -> list[Float[np.ndarray, "listed listed"]]:
    """For each list, the share of the units that hold both of two words; on the diagonal, one."""
    wanted = dict.fromkeys(chain.from_iterable(word_lists))
    numbers = {word: number for number, word in enumerate(wanted, 1)}
    tokens, lengths = _numbered(reference, numbers, ordered=window is not None)
    if not len(tokens):
        raise ValueError("the reference needs documents with words")
    # A document is a window that is wide enough.
    spans = _spans(tokens, lengths, min(window or len(tokens), lengths.max()), len(numbers))
    return [_overlaps(spans, [numbers[w] for w in words]) / spans.n_units for words in word_lists]


def _numbered(
    reference: Any, numbers: dict[str, int], ordered: bool
) -> tuple[Int[np.ndarray, " tokens"], Int[np.ndarray, " documents"]]:
    """Each token's number, which is 0 for a word that is not wanted, and each document's length."""

    def number(words: Iterable[str], count: int) -> np.ndarray:
        narrow = np.min_scalar_type(len(numbers))  # which sorts faster
        return np.fromiter(map(numbers.get, words, repeat(0)), narrow, count)

    if isinstance(reference, list) and all(isinstance(row, list) for row in reference):
        # Counting every word into a Corpus would take several times as long as the score.
        lengths = np.array(list(map(len, reference)), np.int64)
        return number(chain.from_iterable(reference), int(lengths.sum())), lengths
    corpus = Corpus.of(reference).with_all_words()
    if corpus.vocabulary is None:
        raise ValueError("the reference needs words: pass Corpus.from_counts(matrix, vocabulary)")
    of_column = number(corpus.vocabulary, corpus.n_words)
    if not ordered:
        return of_column[corpus.counts.indices], np.diff(corpus.counts.indptr)
    if corpus.order is None:
        raise ValueError(
            "windows need the order of the words, which a count matrix lacks; "
            "pass window=None to count documents"
        )
    return of_column[corpus.order], corpus.lengths


def _spans(
    tokens: Int[np.ndarray, " tokens"], lengths: Int[np.ndarray, " documents"], size: int, n: int
) -> Spans:
    n_windows = np.where(lengths > 0, np.maximum(lengths - size + 1, 1), 0)
    places = np.flatnonzero(tokens > 0)
    n_held = np.diff(np.searchsorted(places, lengths.cumsum()), prepend=0)
    lowest = np.repeat(n_windows.cumsum() - n_windows, n_held)
    # The unit that would begin at each token, were there room for it in the document.
    own = places + lowest - np.repeat(lengths.cumsum() - lengths, n_held)
    starts = np.maximum(own - size + 1, lowest)
    ends = np.minimum(own + 1, lowest + np.repeat(n_windows, n_held))

    words = tokens[places]
    by_word = np.argsort(words, kind="stable")
    words, starts, ends = words[by_word], starts[by_word], ends[by_word]
    # A repeat within a window counts once, so a span begins where the word's last one ended.
    starts[1:] = np.maximum(starts[1:], ends[:-1] * (words[1:] == words[:-1]))
    kept = starts < ends
    lasts = np.bincount(words[kept], minlength=n + 1).cumsum()
    return Spans(starts[kept], ends[kept], lasts, int(n_windows.sum()))


def _overlaps(spans: Spans, words: list[int]) -> Float[np.ndarray, "listed listed"]:
    n = len(words)
    parts = [slice(spans.lasts[word - 1], spans.lasts[word]) for word in words]
    alone = [(spans.ends[part] - spans.starts[part]).sum() for part in parts]
    starts, ends = (np.concatenate([side[part] for part in parts]) for side in spans[:2])
    owners = np.repeat(np.arange(n), [part.stop - part.start for part in parts])

    # Sorting a start and its index as one number is several times as fast as an argsort.
    keys = np.sort(starts << 32 | np.arange(len(starts)))
    order = keys & (2**32 - 1)
    # One more start, after every end, stops the search below.
    starts, ends = np.append(keys >> 32, spans.n_units), ends[order]
    together, earlier, lag = np.zeros(n * n), np.flatnonzero(starts[1:] < ends), 1
    while len(earlier):
        later = earlier + lag
        shared = np.minimum(ends[earlier], ends[later]) - starts[later]
        together += np.bincount(owners[order[earlier]] * n + owners[order[later]], shared, n * n)
        earlier, lag = earlier[starts[later + 1] < ends[earlier]], lag + 1
    table = together.reshape(n, n)
    return table + table.T + np.diag(alone)
