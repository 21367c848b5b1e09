"""The interface through which engines know a prior."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple, Self, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PyTree

from dstm_jax.corpus.corpus import Corpus, column_names
from dstm_jax.models.tree import Tree
from dstm_jax.models.urns import ByTopic, Urn

SHORT_TEXT = 25  # tokens; capping the topics of longer documents costs coherence

Table = Float[Array, "*rows size"]
Summary: TypeAlias = PyTree
Parameters = dict[str, Any]
ByDocument = dict[str, Any]  # arrays with a row for each document


class Hints(NamedTuple):
    """What a prior knows that can guide the start of a fit."""

    document_vectors: Float[np.ndarray, "documents dimensions"] | None = None
    word_vectors: Float[np.ndarray, "words size"] | None = None
    names: tuple[str, ...] = ()  # of the first topics
    seeds: Bool[np.ndarray, "named words"] | None = None
    topics: Callable[[], Float[ArrayLike, "topics words"]] | None = None  # of an earlier fit


class Prior(Tree):
    """A distribution over the rows of a table, each row a probability vector.

    As a document prior, a row is a document and its cells are topics. As a word prior, a row is
    a topic and its cells are words. A plain Dirichlet needs only `concentration`.
    """

    short_text = SHORT_TEXT  # engines update documents of up to this many tokens apart

    def concentration(self) -> Float[ArrayLike, "#rows #size"]:
        raise NotImplementedError(f"{type(self).__name__} must define concentration()")

    def declare(
        self, rows: int, size: int, lengths: Int[ArrayLike, " rows"] | None = None
    ) -> Float[Array, "rows size"]:
        """NumPyro sample sites that end in each row's Dirichlet concentration.

        `lengths` holds the documents' numbers of tokens, and is None on the word side.
        """
        return jnp.broadcast_to(self.concentration(), (rows, size))

    def summarise(self, counts: Table, occupied: Table) -> Summary:
        """What `pseudo_counts` must know of whole rows, as arrays that broadcast to the table.

        `occupied` is the chance that a cell holds at least one token.
        """
        return self.concentration()

    def pseudo_counts(
        self, summary: Summary, counts: Table, occupied: Table
    ) -> Float[Array, "..."]:
        """What to add to `counts` so that they are proportional to a next token's chances.

        This works cell by cell: engines pass any cells, in any layout, with `summary` to match.
        """
        return jnp.asarray(summary)

    def smooth(self, counts: Table, occupied: Table) -> Table:
        """Whole rows of counts, plus their pseudo-counts."""
        return counts + self.pseudo_counts(self.summarise(counts, occupied), counts, occupied)

    def selectors(self, counts: Table, occupied: Table) -> Table | None:
        """The chance that each cell is selected, for a prior that selects."""
        return None

    def sparsity(self, selectors: Float[np.ndarray, "rows size"]) -> Float[np.ndarray, " rows"]:
        """One minus each row's expected rate of selection."""
        return 1 - selectors.mean(1)

    def learn(self, counts: Table, occupied: Table) -> Self:
        """The prior for the next sweep. A document prior learns only if it is a `LearnedPrior`."""
        return self

    def check(self, side: str, size: int) -> None:
        """Raise a ValueError for a bad setting. `side` is "doc" or "word"."""

    # Getting ready for a fit.

    def for_words(self, vocabulary: list[str]) -> Self:
        """This prior, ready to serve as the word prior."""
        return self

    def for_columns(self, corpus: Corpus) -> Self:
        """This document prior, as far as it can be prepared without the number of topics."""
        return self

    def for_corpus(self, corpus: Corpus, n_topics: int) -> Self:
        """This prior, on either side, ready for a fit. It follows the two above."""
        return self

    def hints(self, corpus: Corpus) -> Hints:
        """It is asked both before and after `for_corpus`."""
        return Hints()

    # As a document prior.

    def by_document(self, corpus: Corpus) -> ByDocument:
        """The fields that differ from one document to another, for any corpus.

        Engines set them to the rows of the documents at hand. A fitted prior has them as None.
        """
        return {}

    def given(self, arrays: ByDocument) -> Self:
        """The prior of the documents that these rows of `by_document` belong to."""
        return dataclasses.replace(self, **arrays) if arrays else self

    def has_one_topic(self) -> bool:
        """Whether all of a document's tokens share a topic; if so, define `topic_weights`."""
        return False

    def topic_weights(self, sizes: Float[Array, "*rows topics"]) -> Float[Array, "*rows topics"]:
        """In proportion to the chance of each topic, given how many other documents have it."""
        return jnp.ones_like(sizes)

    def rule_name(self, short: bool) -> str:
        """The name, in `cvb0.rules.RULES`, of the update for short or for long documents."""
        return "mixture" if self.has_one_topic() else "tokens"

    def over_topics(self, n_topics: int, n_padded: int, short: bool) -> Self | None:
        """For a prior that treats all topics alike: its form for short or for long documents,
        whose rows may lack empty topics or hold padding. With None, engines pass whole rows.
        """
        return None

    # As a word prior.

    def over_words(self, n_words: int, n_padded: int) -> Self | None:
        """Its form for tables with further empty rows and cells, if it has one."""
        return None

    def extended(
        self, frequencies: Float[np.ndarray, " words"], batch: Corpus, n_topics: int
    ) -> Self | None:
        """This prior once a further batch has come, or None if it cannot take new words."""
        by_word = any(np.ndim(leaf) for leaf in jax.tree.leaves(self))
        return self if self.is_dirichlet and not (by_word or self._defines("learn")) else None

    def urn(self, counts: Table, drawn: ByTopic, key: Array) -> tuple[Urn, ByTopic] | None:
        """For fast Gibbs sampling: draw the latent variables, and give the urn under them.

        `drawn` is a number for each topic, which one sweep hands to the next.
        """
        return None

    # What follows from the methods that a class defines.

    @property
    def learns(self) -> bool:
        """Whether a fit moves its parameters with an optimiser."""
        return False

    @property
    def changes(self) -> bool:
        """Whether, as a word prior, it may differ from one sweep to the next."""
        return self.learns or self._defines("learn")

    @property
    def varies(self) -> bool:
        """Whether, as a document prior, it may differ from one document to another."""
        return self._defines("by_document")

    @property
    def selects(self) -> bool:
        return self._defines("selectors")

    @property
    def is_dirichlet(self) -> bool:
        """Whether its pseudo-counts are just its concentration."""
        return not (self._defines("summarise") or self._defines("pseudo_counts"))

    def _defines(self, method: str) -> bool:
        return getattr(type(self), method) is not getattr(Prior, method)


def prepared(prior: Prior, side: str, corpus: Corpus, n_topics: int) -> Prior:
    """A user's prior, checked and ready for this corpus."""
    if side == "word":
        return for_vocabulary(prior, corpus).for_corpus(corpus, n_topics)
    return checked(prior, side, n_topics).for_columns(corpus).for_corpus(corpus, n_topics)


def for_vocabulary(prior: Prior, corpus: Corpus) -> Prior:
    """A user's word prior, as far as it can be prepared without the number of topics."""
    words = column_names(corpus.vocabulary, corpus.n_words)
    return checked(prior, "word", corpus.n_words).for_words(words)


def arrays_of(prior: Prior, corpus: Corpus) -> ByDocument:
    """A document prior's `by_document`, checked."""
    arrays = {name: np.asarray(array) for name, array in prior.by_document(corpus).items()}
    for name, array in arrays.items():
        if array.shape[:1] != (len(corpus),) or array.dtype.kind not in "biuf":
            raise ValueError(
                f"by_document must give numbers with a row for each of the {len(corpus):,} "
                f"documents, but {name!r} has the shape {array.shape} and the type {array.dtype}"
            )
    return arrays


def checked(prior: Prior, side: str, size: int | None) -> Prior:
    """`size` is None where the number of topics is still to be found."""
    if not isinstance(prior, Prior):
        raise TypeError(f"{side}_prior must be a Prior, such as DirichletPrior(), not {prior!r}")
    if size is not None:
        prior.check(side, size)
    return prior
