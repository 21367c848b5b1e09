"""Which words stand near each other in the documents."""

from collections.abc import Iterator

import numpy as np
from jaxtyping import Int
from scipy import sparse

from dstm_jax.corpus.corpus import Corpus

MAX_WINDOW = 256  # pairs grow as tokens times the window

Tokens = Int[np.ndarray, " tokens"]
Lengths = Int[np.ndarray, " documents"]


def in_order(corpus: Corpus) -> Tokens:
    """The tokens as written. A matrix has no order, so each of its documents is shuffled.

    Tokens that stand near each other are then a fair sample of the document's pairs. The shuffle
    depends on the document alone.
    """
    if corpus.order is not None:
        return corpus.order
    lengths = corpus.lengths
    # NumPy draws the same first numbers however many are asked for.
    keys = np.random.default_rng(0).integers(2**31, size=lengths.max(initial=0))
    ranks = (_owners(lengths) << 31) + keys[_positions(lengths)]
    return corpus.tokens[np.argsort(ranks, kind="stable")]


def passages(corpus: Corpus, window: int) -> sparse.csr_array:
    """Which words each passage holds, with documents cut into equal parts of up to `window`."""
    lengths, owners = corpus.lengths, _owners(corpus.lengths)
    parts = -(-lengths // window)
    rows = (parts.cumsum() - parts)[owners] + _positions(lengths) * parts[owners] // lengths[owners]
    cells = np.ones(len(rows), np.int32), (rows, in_order(corpus))
    return sparse.csr_array(cells, (parts.sum(), corpus.n_words)).sign()


def followers(
    corpus: Corpus, window: int, size: int
) -> Iterator[tuple[slice, Tokens, sparse.csr_array]]:
    """Runs of documents of about `size` tokens: their rows, their tokens, and for each token the
    words that follow it within the window. A word that follows twice has two entries.
    """
    all_tokens, all_lengths = in_order(corpus), corpus.lengths
    starts = np.concatenate([[0], all_lengths.cumsum()])
    firsts = np.flatnonzero(np.diff(starts[:-1] // size, prepend=-1))
    for first, end in zip(firsts, [*firsts[1:], len(corpus)], strict=False):
        tokens, lengths = all_tokens[starts[first] : starts[end]], all_lengths[first:end]
        reach = np.minimum(np.repeat(lengths, lengths) - _positions(lengths), window) - 1
        tops = np.concatenate([[0], reach.cumsum()])
        places = np.arange(tops[-1]) + np.repeat(np.arange(1, len(tokens) + 1) - tops[:-1], reach)
        entries = np.ones(len(places), np.float32), tokens[places], tops
        yield slice(first, end), tokens, sparse.csr_array(entries, (len(tokens), corpus.n_words))


def _owners(lengths: Lengths) -> Tokens:
    return np.repeat(np.arange(len(lengths), dtype=np.int64), lengths)


def _positions(lengths: Lengths) -> Tokens:
    return np.arange(lengths.sum()) - np.repeat(lengths.cumsum() - lengths, lengths)
