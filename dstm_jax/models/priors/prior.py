"""The interface through which engines know a prior."""

import dataclasses
from typing import Any, Self, TypeAlias, dataclass_transform

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, PyTree

from dstm_jax.corpus.corpus import Corpus, column_names

Table = Float[Array, "*rows size"]
Summary: TypeAlias = PyTree


def static(default: Any) -> Any:
    """A field that shapes the computation, so that a new value compiles anew."""
    return dataclasses.field(default=default, metadata={"static": True})


@dataclass_transform(frozen_default=True)
class Tree:
    """A subclass is a frozen dataclass and a JAX pytree; its fields are leaves unless `static`."""

    def __init_subclass__(cls) -> None:
        jax.tree_util.register_dataclass(dataclasses.dataclass(frozen=True)(cls))


class Prior(Tree):
    """A distribution over the rows of a table, each row a probability vector.

    As a document prior, a row is a document and its cells are topics. As a word prior, a row is
    a topic and its cells are words. A plain Dirichlet needs only `concentration`.
    """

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

    def has_one_topic(self) -> bool:
        """Whether all of a document's tokens share a topic; if so, define `topic_weights`."""
        return False

    def topic_weights(self, sizes: Float[Array, "*rows topics"]) -> Float[Array, "*rows topics"]:
        """In proportion to the chance of each topic, given how many other documents have it."""
        return jnp.ones_like(sizes)

    def learn(self, counts: Table, occupied: Table) -> Self:
        """The prior for the next sweep. A document prior learns only if it is a `LearnedPrior`."""
        return self

    def for_documents(self, n_topics: int) -> Self:
        """This prior, ready to serve as the document prior."""
        return self

    def for_length(self, short: bool, n_topics: int) -> Self:
        """As `for_documents`, for a prior that treats short and long documents apart."""
        return self.for_documents(n_topics)

    def for_words(self, vocabulary: list[str]) -> Self:
        """This prior, ready to serve as the word prior."""
        return self

    def for_corpus(self, corpus: Corpus, n_topics: int) -> Self:
        """This prior, on either side, ready for a fit. On the word side it follows `for_words`."""
        return self

    def for_rows(self, documents: Int[Array, " rows"]) -> Self:
        """The document prior of these documents, where it differs from one to another."""
        return self

    def check(self, side: str, size: int) -> None:
        """Raise a ValueError for a bad setting. `side` is "doc" or "word"."""


def prepared(prior: Prior, side: str, corpus: Corpus, n_topics: int) -> Prior:
    """A user's prior, checked and ready for this corpus."""
    ready = for_vocabulary(prior, corpus) if side == "word" else _checked(prior, side, n_topics)
    return ready.for_corpus(corpus, n_topics)


def for_vocabulary(prior: Prior, corpus: Corpus) -> Prior:
    """A user's word prior, as far as it can be prepared without the number of topics."""
    words = column_names(corpus.vocabulary, corpus.n_words)
    return _checked(prior, "word", corpus.n_words).for_words(words)


def _checked(prior: Prior, side: str, size: int) -> Prior:
    if not isinstance(prior, Prior):
        raise TypeError(f"{side}_prior must be a Prior, such as DirichletPrior(), not {prior!r}")
    prior.check(side, size)
    return prior
