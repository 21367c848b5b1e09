"""A word prior that names topics and says some of their words."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, field, replace
from itertools import compress
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from dstm_jax.checks import check_positive
from dstm_jax.corpus.corpus import Corpus
from dstm_jax.models.priors.prior import Hints, Prior
from dstm_jax.models.tree import static


class SeedWordsPrior(Prior):
    """The first topics are those of `seeds`, a mapping from a name to words; any others are free.

    Every word has the pseudo-count `smoothing`. A topic's seed words share a further `strength`
    times the tokens of an average topic, and each gets at least 1.
    """

    seeds: Any = static(())  # kept as pairs of a name and its words
    _: KW_ONLY
    smoothing: float = 0.05
    strength: float = 0.01
    boosts: Any = field(default=None, repr=False)

    def __post_init__(self) -> None:
        try:
            pairs = dict(self.seeds.items() if isinstance(self.seeds, Mapping) else self.seeds)
            seeds = tuple(
                (name, (words,) if isinstance(words, str) else tuple(words))
                for name, words in pairs.items()
            )
        except TypeError, ValueError:
            raise ValueError("seeds must map each topic's name to a list of words") from None
        object.__setattr__(self, "seeds", seeds)

    def concentration(self) -> Float[Array, "topics words"]:
        return self.smoothing + jnp.asarray(self.boosts)

    @property
    def named_words(self) -> list[str]:
        return [str(word) for _, words in self.seeds for word in words]

    def hints(self, corpus: Corpus) -> Hints:
        seeds = None if self.boosts is None else self.boosts[: len(self.seeds)] > 0
        return Hints(names=tuple(name for name, _ in self.seeds), seeds=seeds)

    def for_corpus(self, corpus: Corpus, n_topics: int) -> Self:
        if len(self.seeds) > n_topics:
            raise ValueError(f"there are {len(self.seeds)} seeded topics, but n_topics={n_topics}")
        if corpus.vocabulary is None:
            raise ValueError("seeds need words; fit to Corpus.from_counts(matrix, vocabulary)")
        boosts = np.zeros((n_topics, corpus.n_words), np.float32)
        unknown: list[str] = []

        def read(texts: Sequence[str]) -> Corpus:
            return Corpus.aligned(texts, corpus.vocabulary, corpus.n_words, corpus.tokenizer)

        for topic, (name, words) in enumerate(self.seeds):
            # A seed is read as the documents were, so its case and phrases match theirs.
            found = read(words)
            columns = np.unique(found.counts.indices)
            if not len(columns):
                raise ValueError(f"the documents have none of the seed words of {name!r}")
            if found.n_unseen or found.empty.any():
                pieces = " ".join(words).split()
                unknown += compress(pieces, read(pieces).empty)
            share = self.strength * corpus.n_tokens / (n_topics * len(columns))
            boosts[topic, columns] = max(share, 1)
        if unknown:
            warnings.warn(f"the documents lack {len(unknown)} seed words: {unknown}", stacklevel=2)
        return replace(self, boosts=boosts)

    def check(self, side: str, size: int) -> None:
        if side != "word":
            raise ValueError("SeedWordsPrior is a word prior, and cannot be a document prior")
        texts = [text for name, words in self.seeds for text in (name, *words)]
        if not (texts and all(isinstance(text, str) for text in texts)):
            raise ValueError("seeds must map each topic's name to a list of words")
        check_positive("smoothing", self.smoothing)
        check_positive("strength", self.strength)
