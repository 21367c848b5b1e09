"""A file too large to hold: a sample of its records, what is true of all, and the others mixed."""

import pickle
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import compress
from typing import NamedTuple

import numpy as np

from dstm_jax.corpus.corpus import Corpus
from dstm_jax.corpus.privacy import usage
from dstm_jax.corpus.reading import is_filled

MAX_RECORDS, MAX_CHARACTERS = 2**18, 2**25
MAX_CANDIDATES, MAX_NEW_WORDS = 2**18, 2**15
FREQUENT = 5  # documents, which earn a word that the sample lacks a place in the vocabulary
GOLDEN_RATIO = (5**0.5 - 1) / 2  # its multiples spread evenly, and in step with no period

Columns = dict[str, list[str]]


class Survey(NamedTuple):
    sample: Columns
    share: float  # of the records that the sample holds
    n_records: int
    is_ascii: bool

    def others(self, batches: Iterable[Columns], rows_at_once: int) -> Iterator[Columns]:
        """The records that the sample lacks, in batches that are each like the whole file.

        They wait in a file without a name, which is gone however the process ends.
        """
        n_piles = int(np.ceil((1 - self.share) * self.n_records / rows_at_once))
        edges, start = np.linspace(self.share, 1, n_piles + 1), 0
        piles: list[list[int]] = [[] for _ in range(n_piles)]  # their pieces' places in the file
        with tempfile.TemporaryFile() as file:
            for batch in batches:
                keys = _keys(start, len(next(iter(batch.values()))))
                start, order = start + len(keys), np.argsort(keys)
                _, *parts = np.split(order, np.searchsorted(keys[order], edges[:-1]))
                for pile, rows in zip(piles, parts, strict=True):
                    pile.append(file.tell())
                    pickle.dump({n: [cells[r] for r in rows] for n, cells in batch.items()}, file)
            for pile in piles:
                mixed: Columns = {}
                for place in pile:
                    file.seek(place)
                    for name, cells in pickle.load(file).items():
                        mixed.setdefault(name, []).extend(cells)
                yield mixed


def survey(batches: Iterable[Columns]) -> Survey:
    sample: Columns = {}
    filled: set[str] = set()
    keys, share, n_records, is_ascii = np.zeros(0), 1.0, 0, True
    for batch in batches:
        for name, cells in batch.items():
            is_ascii = is_ascii and name.isascii() and all(map(str.isascii, cells))
            if is_filled(name, cells):
                filled.add(name)
        new = _keys(n_records, len(cells))
        n_records, chosen = n_records + len(new), new < share
        keys = np.append(keys, new[chosen])
        for name, cells in batch.items():
            sample.setdefault(name, []).extend(compress(cells, chosen))

        characters = sum(sum(map(len, cells)) for cells in sample.values())
        if (excess := max(len(keys) / MAX_RECORDS, characters / MAX_CHARACTERS)) > 1:
            share /= 1.1 * excess
            chosen = keys < share
            sample = {name: list(compress(cells, chosen)) for name, cells in sample.items()}
            keys = keys[chosen]
    return Survey(
        {n: cells for n, cells in sample.items() if n in filled}, share, n_records, is_ascii
    )


def with_frequent_words(
    sample: Corpus,
    batches: Iterable[list[str]],
    min_documents: int | None,
    max_share: float | None,
    max_words: int | None,
) -> Corpus:
    """The sample with columns for the words that it lacks and the whole file often holds."""
    assert sample.tokenizer is not None
    known, n_texts = set(sample.vocabulary or []), 0
    lacking: Counter[str] = Counter()
    sole_user: dict[str, int] = {}  # of each word that only the copies of one text have used
    for texts in batches:
        counts, words, _ = sample.tokenizer.tokens(texts).counted()
        facts = words, np.bincount(counts.indices).tolist(), *usage(counts, words)
        for word, n_documents, shared, user in zip(*facts, strict=True):
            if word in known:
                continue
            if word not in lacking and min_documents not in (0, 1):
                sole_user[word] = user
            if shared or sole_user.get(word) != user:
                sole_user.pop(word, None)
            lacking[word] += n_documents
        n_texts += len(texts)
        if len(lacking) > MAX_CANDIDATES:
            lacking = Counter(dict(lacking.most_common(MAX_CANDIDATES // 2)))
            sole_user = {word: user for word, user in sole_user.items() if word in lacking}
    least, most = max(min_documents or 0, FREQUENT), (max_share or 1) * n_texts
    room = MAX_NEW_WORDS if max_words is None else min(max_words - len(known), MAX_NEW_WORDS)
    frequent = [w for w, n in lacking.most_common() if least <= n <= most and w not in sole_user]
    return sample.with_words(frequent[:room])


def _keys(start: int, n: int) -> np.ndarray:
    return np.arange(start, start + n) * GOLDEN_RATIO % 1
