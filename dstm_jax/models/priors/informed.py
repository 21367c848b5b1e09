"""What the word priors that draw on a source of knowledge about words have in common."""

import dataclasses
from dataclasses import KW_ONLY, field
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from dstm_jax.checks import check_positive, check_whole
from dstm_jax.corpus.corpus import Corpus
from dstm_jax.models.priors.learned import LearnedPrior, Parameters
from dstm_jax.models.priors.prior import Hints
from dstm_jax.resources.matching import is_named

LEAST = 1e-12  # no pseudo-count underflows to zero


class InformedPrior(LearnedPrior):
    """A learned word prior with sources, which a fit replaces by arrays over its `vocabulary`."""

    _: KW_ONLY
    vocabulary: tuple[str, ...] | None = field(default=None, repr=False, metadata={"static": True})
    known: Any = field(default=None, repr=False)

    def looked_up(self, vocabulary: list[str]) -> dict[str, Any]:
        """The fields that hold the sources' entries for these words, `known` among them."""
        raise NotImplementedError

    def starting_parameters(self, n_topics: int) -> Parameters:
        raise NotImplementedError

    def log_factors(self) -> Float[ArrayLike, "topics words"]:
        """The log of the factor by which each topic has moved each word's pseudo-count."""
        raise NotImplementedError

    def hints(self, corpus: Corpus) -> Hints:
        taught = any(np.any(value) for value in self.parameters.values() if value is not None)
        topics = self.concentration if taught else None
        return Hints(word_vectors=getattr(self, "vectors", None), topics=topics)

    @property
    def missing_words(self) -> list[str]:
        """The words of the vocabulary that the source lacks."""
        return self._words()[~self.known].tolist()

    def weighted_up(self, n: int = 10) -> list[list[str]]:
        """For each topic, up to `n` words whose prior it raised, the most raised first."""
        words = self._words()
        return [words[columns].tolist() for columns in ranked(self.log_factors(), n)]

    def weighted_down(self, n: int = 10) -> list[list[str]]:
        """For each topic, up to `n` words whose prior it lowered, the most lowered first."""
        words = self._words()
        return [words[columns].tolist() for columns in ranked(-np.asarray(self.log_factors()), n)]

    def unlearned(self) -> Self:
        """This prior as it was before learning, for the same words and any number of topics."""
        return self.at(dict.fromkeys([*self.parameters, "report"]))

    def for_words(self, vocabulary: list[str]) -> Self:
        if self.vocabulary == tuple(vocabulary):
            return self
        if self.vocabulary is not None:
            raise ValueError(
                f"this {type(self).__name__} was fitted to another vocabulary; build a new one, or "
                "fit to model.align(documents)"
            )
        unnamed = all(word == str(column) for column, word in enumerate(vocabulary))
        if unnamed and any(map(is_named, vars(self).values())):
            raise ValueError(
                f"{type(self).__name__} must know the words; "
                "fit to Corpus.from_counts(matrix, vocabulary)"
            )
        return dataclasses.replace(self, vocabulary=tuple(vocabulary), **self.looked_up(vocabulary))

    def for_corpus(self, corpus: Corpus, n_topics: int) -> Self:
        start = self.starting_parameters(n_topics)
        for name, given in self.parameters.items():
            if given is not None and np.shape(given) != start[name].shape:
                raise ValueError(
                    f"the {name} of this {type(self).__name__} have the shape {np.shape(given)}, "
                    f"but {n_topics} topics need {start[name].shape}; pass prior.unlearned()"
                )
        given = {name: np.float32(v) for name, v in self.parameters.items() if v is not None}
        return self.at(start | given | {"report": None})  # that of an earlier fit

    def check(self, side: str, size: int) -> None:
        if side != "word":
            raise ValueError(f"{type(self).__name__} is a word prior, not a document prior")
        super().check(side, size)

    def _words(self) -> np.ndarray:
        if self.vocabulary is None:
            raise ValueError("this prior is not fitted; the fitted one is model.word_prior_")
        return np.array(self.vocabulary, object)


def ranked(scores: Float[ArrayLike, "topics size"] | list[np.ndarray], n: int) -> list[np.ndarray]:
    """The columns of each row's `n` highest scores above zero."""
    check_whole("n", n, 1)
    scores = np.asarray(scores)
    best = np.argsort(-scores, axis=1, kind="stable")[:, :n]
    return [columns[row[columns] > 0] for row, columns in zip(scores, best, strict=True)]


def tempered(weights: Float[ArrayLike, " words"], power: float) -> Float[Array, " words"]:
    """Shares in proportion to `weights` raised to the `power`."""
    return jax.nn.softmax(power * jnp.log(weights))


def check_from_zero(**settings: Any) -> None:
    for name, value in settings.items():
        if np.ndim(value) or value != 0:
            check_positive(f"{name}, unless 0,", value)
