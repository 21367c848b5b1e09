"""How often words share a document or a sliding window, counted without listing the windows.

The units are numbered through the corpus, so those that hold a token form one span of numbers.
Two words share as many units as their spans overlap, whatever the size of the window.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from dstm_jax.corpus.corpus import Corpus


class Spans(NamedTuple):
    """Runs of units, word after word. Those of one word are in order and do not overlap."""

    starts: Int[np.ndarray, " spans"]
    ends: Int[np.ndarray, " spans"]
    firsts: Int[np.ndarray, " words+1"]  # each word's first span
    n_units: int


def shares_together(
    word_lists: Sequence[Sequence[str]], corpus: Corpus, window: int | None
) -> list[Float[np.ndarray, "listed listed"]]:
    """For each list, the share of the units that hold both of two words; on the diagonal, one."""
    wanted = {word for words in word_lists for word in words}
    found = {word: column for column, word in enumerate(corpus.vocabulary or []) if word in wanted}
    columns = np.array(list(found.values()), int)
    spans = _documents(corpus, columns) if window is None else _windows(corpus, columns, window)
    index = dict(zip(found, range(len(found)), strict=True))
    return [
        _overlaps(spans, [index.get(word) for word in words]) / spans.n_units
        for words in word_lists
    ]


def _documents(corpus: Corpus, columns: Int[np.ndarray, " words"]) -> Spans:
    held = corpus.counts[:, columns].tocsc()
    return Spans(held.indices, held.indices + 1, held.indptr, int(np.sum(~corpus.empty)))


def _windows(corpus: Corpus, columns: Int[np.ndarray, " words"], size: int) -> Spans:
    if corpus.order is None:
        raise ValueError(
            "windows need the order of the words, which a count matrix lacks; "
            "pass window=None to count documents"
        )
    lengths = corpus.lengths.astype(np.int64)
    size = min(size, lengths.max())
    n_windows = np.where(lengths > 0, np.maximum(lengths - size + 1, 1), 0)

    number = np.zeros(corpus.n_words, np.min_scalar_type(len(columns)))  # narrow keys sort faster
    number[columns] = 1 + np.arange(len(columns))
    numbered = number[corpus.order]
    places = np.flatnonzero(numbered)
    n_held = np.diff(np.searchsorted(places, lengths.cumsum()), prepend=0)
    lowest = np.repeat(n_windows.cumsum() - n_windows, n_held)
    # The unit that would begin at each token, were there room for it in the document.
    own = places + np.repeat(n_windows.cumsum() - n_windows - lengths.cumsum() + lengths, n_held)
    starts = np.maximum(own - size + 1, lowest)
    ends = np.minimum(own + 1, lowest + np.repeat(n_windows, n_held))

    by_word = np.argsort(numbered[places], kind="stable")
    words, starts, ends = numbered[places][by_word], starts[by_word], ends[by_word]
    # A repeat within a window counts once, so a span begins where the word's last one ended.
    starts[1:] = np.maximum(starts[1:], ends[:-1] * (words[1:] == words[:-1]))
    kept = starts < ends
    firsts = np.bincount(words[kept], minlength=len(columns) + 1).cumsum()
    return Spans(starts[kept], ends[kept], firsts, int(n_windows.sum()))


def _overlaps(spans: Spans, words: list[int | None]) -> Float[np.ndarray, "listed listed"]:
    n = len(words)
    parts = [slice(0, 0) if word is None else slice(*spans.firsts[word:][:2]) for word in words]
    starts, ends = (np.concatenate([side[part] for part in parts]) for side in spans[:2])
    owners = np.repeat(np.arange(n), [part.stop - part.start for part in parts])
    alone = np.bincount(owners, ends - starts, n)

    order = np.argsort(starts, kind="stable")
    # A last span that begins after all have ended stops the search below.
    starts = np.append(starts[order], np.iinfo(starts.dtype).max)
    ends, owners = ends[order], owners[order]
    together, earlier, lag = np.zeros(n * n), np.flatnonzero(starts[1:] < ends), 1
    while len(earlier):
        later = earlier + lag
        shared = np.minimum(ends[earlier], ends[later]) - starts[later]
        together += np.bincount(owners[earlier] * n + owners[later], shared, n * n)
        earlier, lag = earlier[starts[later + 1] < ends[earlier]], lag + 1
    table = together.reshape(n, n)
    return table + table.T + np.diag(alone)
