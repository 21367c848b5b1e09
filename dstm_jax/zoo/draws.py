"""Posterior draws, as users get them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from dstm_jax.checks import check_choice, check_whole, require
from dstm_jax.corpus.corpus import Corpus, column_names
from dstm_jax.inference.gibbs.diagnostics import mixing
from dstm_jax.inference.posterior.rows import draw_shares, draw_words
from dstm_jax.inference.posterior.sampler import Draws, Priors
from dstm_jax.inference.runtime.devices import in_float32
from dstm_jax.models.priors.prior import ByDocument

MAX_NUMBERS = 2**28  # in one result

Index = tuple[int, ...]  # a chain and a draw


@dataclass(frozen=True, eq=False, repr=False)
class Posterior:
    """Draws from a model's posterior. Every array begins with the axes (chains, draws)."""

    corpus: Corpus
    _priors: Priors
    _arrays: ByDocument
    _draws: Draws
    _seed: int
    _topics: Float[np.ndarray, "topics words"] | None = None  # if they were held fixed

    @cached_property
    def draws(self) -> dict[str, np.ndarray]:
        """Each site of the priors, as "doc_prior.NAME" or "word_prior.NAME"; "topic_shares" of the
        tokens; and "assignments", the topic of each token in `corpus.tokens`.
        """
        assignments, values, n_selected = self._draws
        shares = np.apply_along_axis(np.bincount, 2, assignments, minlength=n_selected.shape[-1])
        sides = zip(("doc_prior", "word_prior"), values, strict=True)
        sites = {f"{side}.{name}": array for side, found in sides for name, array in found.items()}
        return sites | {"topic_shares": shares / self.corpus.n_tokens, "assignments": assignments}

    @property
    def r_hat(self) -> dict[str, float]:
        """The worst split R-hat of each of `draws`. Above about 1.1, the chains disagree."""
        return {name: mixing(array)[0] for name, array in self._continuous().items()}

    @property
    def effective_samples(self) -> dict[str, float]:
        """The least number of independent draws that each of `draws` is worth."""
        return {name: mixing(array)[1] for name, array in self._continuous().items()}

    def interval(self, draws: str | np.ndarray, level: float = 0.9) -> Float[np.ndarray, "2 ..."]:
        """The low and the high ends of central intervals, for a name in `draws` or an array."""
        if not 0 < level < 1:
            raise ValueError(f"level must lie between 0 and 1, not {level!r}")
        if isinstance(draws, str):
            check_choice("the name", draws, tuple(self.draws))
            draws = self.draws[draws]
        return np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=(0, 1))

    def doc_topic(self, documents: Any = None) -> Float[np.ndarray, "chains draws some topics"]:
        """The topic shares of these documents, by number; by default, of all."""
        rows = np.atleast_1d(
            np.arange(len(self.corpus))[slice(None) if documents is None else documents]
        )
        return self._gathered(self._shares(rows, self._every_draw()), len(rows), "documents")

    def topic_word(
        self, words: str | Sequence[str] | None = None
    ) -> Float[np.ndarray, "chains draws topics some"]:
        """Each topic's chances of these words; by default, of the whole vocabulary."""
        vocabulary = column_names(self.corpus.vocabulary, self.corpus.n_words)
        wanted = vocabulary if words is None else [words] if isinstance(words, str) else list(words)
        index = {word: column for column, word in enumerate(vocabulary)}
        if unknown := [word for word in wanted if word not in index]:
            raise ValueError(f"{unknown[0]!r} is not in the vocabulary")
        columns, places = np.unique([index[word] for word in wanted], return_inverse=True)
        tables = (table[:, places] for table in self._words(columns, self._every_draw()))
        return self._gathered(tables, len(wanted), "words")

    def predictive(self, n_draws: int = 1) -> list[Corpus]:
        """Corpora like the documents, with new words for each from one draw of the shares and
        topics.
        """
        every, corpus = self._every_draw(), self.corpus
        check_whole("n_draws", n_draws, 1, len(every))
        rng = np.random.default_rng(self._seed)
        chosen = [every[place] for place in rng.permutation(len(every))[:n_draws]]
        shares = self._shares(np.arange(len(corpus)), chosen)
        topics = self._words(np.arange(corpus.n_words), chosen)
        return [_simulated(corpus, *tables, rng) for tables in zip(shares, topics, strict=True)]

    def to_arviz(self) -> Any:
        """`draws` without the assignments, for ArviZ. It needs the `arviz` extra."""
        arviz, draws = require("arviz", "arviz"), self._continuous()
        return arviz.from_dict({"posterior": draws}, dims={"topic_shares": ["topic"]})

    def __repr__(self) -> str:
        n_chains, n_draws = self._draws.assignments.shape[:2]
        sites = ", ".join(f"{name} (R-hat {r_hat:.2f})" for name, r_hat in self.r_hat.items())
        return f"Posterior({n_chains} chains of {n_draws:,} draws: {sites})"

    def _continuous(self) -> dict[str, np.ndarray]:
        return {name: array for name, array in self.draws.items() if name != "assignments"}

    def _every_draw(self) -> list[Index]:
        return list(np.ndindex(self._draws.assignments.shape[:2]))

    def _gathered(self, tables: Iterable[np.ndarray], size: int, what: str) -> np.ndarray:
        n_chains, n_draws, _ = self._draws.n_selected.shape
        if (numbers := self._draws.n_selected.size * size) > MAX_NUMBERS:
            raise ValueError(
                f"that would be {numbers:,} numbers, and the limit is {MAX_NUMBERS:,}; "
                f"ask for fewer {what}"
            )
        stacked = np.stack(list(tables))
        return stacked.reshape(n_chains, n_draws, *stacked.shape[1:])

    def _shares(self, rows: Int[np.ndarray, " some"], draws: list[Index]) -> Iterator[np.ndarray]:
        lengths, n_topics = self.corpus.lengths, self._draws.n_selected.shape[-1]
        owners = np.repeat(np.arange(len(rows)), lengths[rows])
        tokens = (lengths.cumsum()[rows] - lengths[rows].cumsum())[owners] + np.arange(len(owners))
        arrays = {name: array[rows] for name, array in self._arrays.items()}
        lasts = lengths.cumsum()[lengths > 0] - 1
        for draw in draws:
            topics = self._draws.assignments[draw]
            counts = _counted(owners, topics[tokens], len(rows), n_topics)
            sizes = np.bincount(topics[lasts], minlength=n_topics).astype(np.float32)
            given = self._priors[0], self._values(0, draw), arrays, counts, sizes
            yield np.asarray(in_float32(draw_shares)(*given, self._seed_of(0, draw)))

    def _words(self, columns: Int[np.ndarray, " some"], draws: list[Index]) -> Iterator[np.ndarray]:
        (assignments, _, n_selected), tokens = self._draws, self.corpus.tokens
        for draw in draws:
            if self._topics is not None:
                yield self._topics[:, columns]
                continue
            counts = _counted(assignments[draw], tokens, n_selected.shape[-1], self.corpus.n_words)
            given = self._priors[1], self._values(1, draw), counts, n_selected[draw], columns
            yield np.asarray(in_float32(draw_words)(*given, self._seed_of(1, draw)))

    def _values(self, side: int, draw: Index) -> dict[str, np.ndarray]:
        return jax.tree.map(lambda array: array[draw], self._draws.values[side])

    def _seed_of(self, side: int, draw: Index) -> int:
        return int(np.random.SeedSequence([self._seed, side, *draw]).generate_state(1)[0] >> 1)


def _counted(
    rows: Int[np.ndarray, " tokens"], columns: Int[np.ndarray, " tokens"], *shape: int
) -> Float[np.ndarray, "rows columns"]:
    cells = np.ravel_multi_index((rows, columns), shape)
    return np.bincount(cells, minlength=np.prod(shape)).reshape(shape).astype(np.float32)


def _simulated(
    corpus: Corpus,
    shares: Float[np.ndarray, "documents topics"],
    topics: Float[np.ndarray, "topics words"],
    rng: np.random.Generator,
) -> Corpus:
    shares, topics = (
        t / t.sum(1, keepdims=True) for t in (shares.astype(float), topics.astype(float))
    )
    counts = rng.multinomial(corpus.lengths, shares)
    documents = np.concatenate([np.repeat(np.arange(len(corpus)), column) for column in counts.T])
    pairs = zip(counts.sum(0), topics, strict=True)
    words = np.concatenate([rng.choice(corpus.n_words, n, p=topic) for n, topic in pairs])
    matrix = sparse.coo_array((np.ones(len(words)), (documents, words)), corpus.counts.shape)
    return Corpus.from_counts(matrix, corpus.vocabulary)
