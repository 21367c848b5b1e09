"""Documents as word counts, one row for each input row."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from numbers import Real
from typing import Any, Self, TypedDict, Unpack

import numpy as np
from jaxtyping import Bool, Int
from scipy import sparse

from dstm_jax.checks import check_whole
from dstm_jax.corpus.counting import (
    as_rows,
    checked_counts,
    checked_words,
    count_tokens,
    filled,
    is_matrix,
)
from dstm_jax.corpus.privacy import LEAST_TEXTS, usage
from dstm_jax.corpus.tokenizer import TOKEN_PATTERN, Tokenizer, resolve_stop_words
from dstm_jax.corpus.tokens import Counted, runs

Columns = Mapping[str, Iterable[Any]]


class Pruning(TypedDict, total=False):
    """Which words to keep. By default all, but see `Corpus.from_texts`."""

    min_documents: int  # drop words that fewer documents hold
    max_share: float  # drop words that a greater share of the documents hold
    max_words: int | None  # then keep this many, those in the most documents


@dataclass(frozen=True, eq=False, repr=False)
class Corpus:
    """Word counts, with the words, the tokeniser that found them and the input's columns.

    Build one with `from_texts`, `from_tokens`, `from_counts` or `read_corpus`.
    """

    counts: sparse.csr_array
    vocabulary: list[str] | None  # None for a matrix whose columns have no names
    tokenizer: Tokenizer | None = None
    columns: dict[str, list[Any]] = field(default_factory=dict)
    text_column: str | None = None
    n_unseen: int = 0  # tokens left out because a model's vocabulary lacks them
    order: Int[np.ndarray, " tokens"] | None = None  # None for a matrix; see `tokens`
    pruned: bool = False
    # The counts before the words of single texts were set aside. Another model may know those.
    _whole: Corpus | None = None
    _keeps_all: bool = False  # whether such words were asked for

    @classmethod
    def from_texts(
        cls,
        texts: Iterable[str | None],
        *,
        stop_words: str | Iterable[str] | None = "auto",
        ignore: Iterable[str] = (),
        lowercase: bool = True,
        token_pattern: str = TOKEN_PATTERN,
        tokenizer: Callable[[str], Iterable[str]] | None = None,
        segmenter: str | None = "auto",
        phrases: bool = False,
        columns: Columns | None = None,
        **pruning: Unpack[Pruning],
    ) -> Self:
        """Tokenise strings: by the function `tokenizer` if there is one, or else by finding
        `token_pattern` in each piece between spaces.

        - `stop_words`: languages such as "english,german", a list of words, or None; "auto" is
          English and any other language that the texts plainly hold.
        - `ignore`: more words to drop.
        - `segmenter`: "jieba" for Chinese, "icu" for Japanese or Thai, or None; "auto" takes one
          if the texts need it.
        - `phrases`: join the pairs of words that belong together, as in "visual_studio".

        From 100 texts up, a word that only one text uses is left out, so that a model does not
        give that text away. `min_documents=1` keeps it.
        """
        ignored = resolve_stop_words([ignore] if isinstance(ignore, str) else ignore)
        usual = token_pattern == TOKEN_PATTERN
        start = Tokenizer(ignored, lowercase, token_pattern, tokenizer, drops_tags=usual)
        rows = filled(as_rows(texts), str)
        learned, tokens = start.learn(rows, stop_words, segmenter, phrases)
        keeps_all = pruning.get("min_documents") in (0, 1)
        corpus = replace(cls._counted(tokens.counted(), learned), _keeps_all=keeps_all)
        if keeps_all or len(corpus) < LEAST_TEXTS:
            return corpus._pruned(**pruning).with_columns(columns)
        return corpus._shareable(rows, **pruning).with_columns(columns)

    @classmethod
    def from_tokens(
        cls,
        documents: Iterable[Sequence[str] | None],
        *,
        columns: Columns | None = None,
        **pruning: Unpack[Pruning],
    ) -> Self:
        """Count lists of tokens, exactly as they are."""
        corpus = cls._counted(count_tokens(filled(as_rows(documents), list)))
        return corpus.with_columns(columns)._pruned(**pruning)

    @classmethod
    def from_counts(
        cls,
        counts: Any,
        vocabulary: Iterable[str] | None = None,
        *,
        columns: Columns | None = None,
        **pruning: Unpack[Pruning],
    ) -> Self:
        """Take a documents-by-words matrix, sparse or dense, and the word of each column.

        A DataFrame's own column names are its words.
        """
        vocabulary = getattr(counts, "columns", None) if vocabulary is None else vocabulary
        counts = checked_counts(counts)
        words = None if vocabulary is None else checked_words(vocabulary, counts.shape[1])
        if words is None and pruning:
            raise ValueError("pruning a matrix needs its vocabulary, to name the columns that stay")
        return cls(counts, words).with_columns(columns)._pruned(**pruning)

    @classmethod
    def of(cls, documents: Any, read_texts: Callable[[list[Any]], Self] | None = None) -> Self:
        """Any input that `fit` takes, as a corpus; strings go through `read_texts`."""
        if isinstance(documents, cls):
            return documents
        if is_matrix(documents):
            return cls.from_counts(documents)
        rows = as_rows(documents)
        if isinstance(next((row for row in rows if row is not None), []), list):
            return cls._counted(count_tokens(filled(rows, list)))
        return (read_texts or cls.from_texts)(filled(rows, str))

    @classmethod
    def aligned(
        cls,
        documents: Any,
        vocabulary: list[str] | None,
        n_words: int,
        tokenizer: Tokenizer | None,
        grow: bool = False,
        n_earlier: int = LEAST_TEXTS,
    ) -> Self:
        """Any input, counted over the columns of a fitted model.

        To `grow`, new words follow. As in `from_texts`, those that only one text uses are left
        out, if these texts and the model's `n_earlier` ones are enough.
        """

        def read_texts(texts: list[str]) -> Any:
            reader = tokenizer or _finder_of(vocabulary or [])
            return cls._counted(reader.tokens(texts).counted(), reader)

        corpus = cls.of(documents, read_texts).with_all_words()
        keeps_all = corpus._keeps_all
        if tokenizer and corpus.tokenizer != tokenizer and (texts := corpus.texts) is not None:
            # A file that was read on its own has other phrases and stop words than the model.
            columns, text_column = corpus.columns, corpus.text_column
            corpus = replace(read_texts(texts), columns=columns, text_column=text_column)
        if corpus.vocabulary is None:
            if corpus.n_words != n_words:
                raise ValueError(
                    f"the matrix has {corpus.n_words} columns, but the model has {n_words} words"
                )
            return replace(corpus, vocabulary=vocabulary)
        if vocabulary is None:
            raise ValueError(
                "the model was fitted to a matrix without words, so it takes only matrices; "
                "fit it to Corpus.from_counts(matrix, vocabulary)"
            )
        # Strings read without the tokeniser that made the words would bring in stop words.
        grow = grow and (tokenizer is not None or corpus.tokenizer is None)
        new = set(corpus.vocabulary).difference(vocabulary) if grow else set()
        if new and corpus.tokenizer and not keeps_all and n_earlier + len(corpus) >= LEAST_TEXTS:
            new &= corpus._shared_words()
        return corpus.over(vocabulary + sorted(new) if new else vocabulary)

    def __len__(self) -> int:
        return int(self.counts.shape[0])

    def __repr__(self) -> str:
        return f"Corpus({len(self):,} documents, {self.n_words:,} words, {self.n_tokens:,} tokens)"

    @property
    def texts(self) -> list[str] | None:
        """The documents as they were written, if they came from a file."""
        return None if self.text_column is None else self.columns.get(self.text_column)

    @property
    def n_words(self) -> int:
        return int(self.counts.shape[1])

    @property
    def n_tokens(self) -> int:
        return int(self.counts.sum())

    @property
    def lengths(self) -> Int[np.ndarray, " documents"]:
        return self.counts.sum(1)

    @property
    def tokens(self) -> Int[np.ndarray, " tokens"]:
        """Each token's column, document after document; a matrix's are in the order of columns."""
        if self.order is None:
            return np.repeat(self.counts.indices, self.counts.data)
        return self.order

    @property
    def empty(self) -> Bool[np.ndarray, " documents"]:
        """Which documents have no word of the vocabulary."""
        return np.diff(self.counts.indptr) == 0

    @property
    def document_frequency(self) -> Int[np.ndarray, " words"]:
        return np.bincount(self.counts.indices, minlength=self.n_words)

    def over(self, vocabulary: list[str]) -> Self:
        """The same documents with the columns of `vocabulary`, matched by word."""
        if vocabulary is self.vocabulary:
            return self
        column = dict(zip(vocabulary, range(len(vocabulary)), strict=True))
        targets = np.array([column.get(word, -1) for word in self.vocabulary or []], np.int32)
        known = np.flatnonzero(targets >= 0)
        kept = self.counts[:, known]
        shape = (len(self), len(vocabulary))
        counts = sparse.csr_array((kept.data, targets[known][kept.indices], kept.indptr), shape)
        counts.sort_indices()
        unseen = self.n_unseen + self.n_tokens - int(counts.sum())
        order = None if self.order is None else (moved := targets[self.order])[moved >= 0]
        return replace(
            self, counts=counts, vocabulary=vocabulary, n_unseen=unseen, order=order, _whole=None
        )

    def with_all_words(self) -> Self:
        """The same documents, with the words that `from_texts` left out as only one text's."""
        if (whole := self._whole) is None:
            return self
        return replace(
            self, counts=whole.counts, vocabulary=whole.vocabulary, order=whole.order, _whole=None
        )

    def with_words(self, words: Iterable[str]) -> Self:
        """The same documents with columns for these words too, even if only one text uses them."""
        known = self.vocabulary or []
        vocabulary = list(dict.fromkeys([*known, *words]))
        if len(vocabulary) == len(known):
            return self
        wider = self.with_all_words().over(vocabulary)
        return replace(wider, n_unseen=self.n_unseen, _whole=self._whole)

    def select(self, rows: Any) -> Self:
        """Some of the documents, by their numbers, a mask or a slice, over the same words."""
        rows, order = np.arange(len(self))[rows], self.order
        if order is not None:
            order = order[runs(np.append(0, self.lengths.cumsum()), rows)[0]]
        columns = {name: [cells[row] for row in rows] for name, cells in self.columns.items()}
        whole = None if self._whole is None else self._whole.select(rows)
        return replace(
            self, counts=self.counts[rows], columns=columns, order=order, n_unseen=0, _whole=whole
        )

    def with_columns(self, columns: Columns | None) -> Self:
        """The same documents with these columns too. A cell may be a vector."""
        lists = {} if columns is None else {name: list(cells) for name, cells in columns.items()}
        for name, cells in lists.items():
            if len(cells) != len(self):
                raise ValueError(f"column {name!r} has {len(cells)} rows, not {len(self)}")
        return replace(self, columns=self.columns | lists)

    @classmethod
    def _counted(cls, counted: Counted, tokenizer: Tokenizer | None = None) -> Self:
        counts, words, order = counted
        return cls(counts, words, tokenizer, order=order)

    def _shareable(self, texts: list[str], **pruning: Any) -> Self:
        """This corpus of `texts`, pruned, and without the words and phrases of single texts."""
        assert self.tokenizer is not None
        corpus, shared = self, self._shared_words()
        # A model holds its tokeniser's phrases too.
        safe = tuple(pair for pair in self.tokenizer.phrases if "_".join(pair) in shared)
        if safe != self.tokenizer.phrases:
            tokenizer = replace(self.tokenizer, phrases=safe)
            corpus = self._counted(tokenizer.tokens(texts).counted(), tokenizer)
            shared = corpus._shared_words()
        corpus = corpus._pruned(**pruning)
        words = [word for word in corpus.vocabulary or [] if word in shared]
        if len(words) == corpus.n_words:
            return corpus
        return replace(corpus.over(words), n_unseen=0, _whole=corpus)

    def _shared_words(self) -> set[str]:
        words = self.vocabulary or []
        return set(compress(words, usage(self.counts, words).shared))

    def _keeping(self, keep: Bool[np.ndarray, " words"]) -> Self:
        if keep.all():
            return self
        words = [word for word, kept in zip(self.vocabulary or [], keep, strict=True) if kept]
        return replace(self.over(words), n_unseen=self.n_unseen, pruned=True)

    def _pruned(
        self,
        min_documents: int = 0,
        max_share: float = 1.0,
        max_words: int | None = None,
        **unknown: Any,
    ) -> Self:
        if unknown:
            known = ", ".join(Pruning.__annotations__)
            raise TypeError(f"there is no option {min(unknown)!r}; prune by {known}")
        check_whole("min_documents", min_documents, 0)
        if not (isinstance(max_share, Real) and 0 < max_share <= 1):
            raise ValueError(f"max_share must be above 0 and at most 1, not {max_share!r}")
        frequency = self.document_frequency
        keep = (frequency >= min_documents) & (frequency / max(len(self), 1) <= max_share)
        if max_words is not None:
            check_whole("max_words", max_words, 1)
            keep[np.argsort(-frequency * keep, kind="stable")[max_words:]] = False
        if self.n_words and not keep.any():
            raise ValueError(
                f"min_documents={min_documents} and max_share={max_share} "
                f"remove all {self.n_words:,} words"
            )
        return self._keeping(keep)


def column_names(vocabulary: list[str] | None, n_words: int) -> list[str]:
    """The words, or the column numbers of a matrix that came without words."""
    return vocabulary or [str(number) for number in range(n_words)]


def _finder_of(vocabulary: list[str]) -> Tokenizer:
    """Reads strings for a model that was given ready-made tokens, which may have any form."""
    known, split = set(vocabulary), Tokenizer(frozenset(), lowercase=False).splitter()

    def find(text: str) -> Iterator[str]:
        for piece in text.split():
            for token in [piece] if piece in known else split(piece):
                yield token if token in known else token.lower()

    return Tokenizer(frozenset(), lowercase=False, function=find)
