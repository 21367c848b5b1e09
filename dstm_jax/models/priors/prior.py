"""The interface through which engines know a prior."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PyTree

from dstm_jax.corpus.corpus import Corpus, column_names
from dstm_jax.models.row_counts import RowCounts
from dstm_jax.models.tree import Tree
from dstm_jax.models.urns import ByTopic, Urn

SHORT_TEXT = 25  # tokens; capping the topics of longer documents costs coherence

Table = Float[Array, "*rows size"]
type Summary = PyTree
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
    row_field: ClassVar[str | None] = None  # a field that may hold a row for each document
    pools: ClassVar[bool] = True  # whether `log_prob` takes documents that are added up
    has_hyperprior: ClassVar[bool] = False  # whether `declare` draws what it learns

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

    def log_prob(self, rows: RowCounts) -> Float[Array, ""]:
        """The log chance of the rows' tokens, from which its numbers are learned."""
        return rows.log_dirichlet(self.concentration()).sum()

    def draw_selected(self, counts: Table, drawn: ByTopic, key: Array) -> Table | None:
        """A Gibbs step on its selectors, of which `drawn` were on in each row."""
        return None

    def concentration_given(self, selected: Float[ArrayLike, "..."]) -> Float[ArrayLike, "..."]:
        return self.concentration()

    def learn(self, counts: Table, occupied: Table) -> Self:
        """The prior for the next sweep. A document prior learns only if it is a `LearnedPrior`."""
        return self

    def check(self, side: str, size: int) -> None:
        """Raise a ValueError for a bad setting. `side` is "doc" or "word"."""

    # Priors that are made from others.

    def effective(self) -> Prior:
        """The plain prior that engines run in its place, at its present parameters."""
        return self

    def outline(self) -> Prior:
        """The same with shapes in place of numbers, which is enough to ask what kind it is."""
        return jax.eval_shape(_effective, self) if self.is_derived else self

    @property
    def parts(self) -> tuple[Prior, ...]:
        """The priors in it that learn apart."""
        return (self,)

    def with_parts(self, parts: Sequence[Prior]) -> Prior:
        return parts[0]

    def __add__(self, other: Any) -> Prior:
        """The word prior whose pseudo-counts are those of both."""
        from dstm_jax.models.priors.sums import SumPrior

        if not (isinstance(other, Prior) or callable(other)):
            return NotImplemented
        return SumPrior((*self.parts, *as_prior(other, "word").parts))

    def __radd__(self, other: Any) -> Prior:
        return as_prior(other, "word") + self if callable(other) else NotImplemented

    def smoothed_by(self, pseudo_counts: Float[ArrayLike, "#topics #words"]) -> Prior:
        """This word prior, with these added to every draw of its concentration."""
        from dstm_jax.models.priors.dirichlet import DirichletPrior

        if not self.is_dirichlet:
            raise ValueError(f"nothing can be added to the pseudo-counts of {type(self).__name__}")
        return DirichletPrior(jnp.add(self.concentration(), pseudo_counts))

    def realised(self) -> Prior:
        """NumPyro sample sites for its hyperprior, which end in a plain prior."""
        return self

    # What a sampler moves.

    @property
    def values(self) -> Parameters:
        """What it has learned, by name."""
        return {}

    @property
    def position(self) -> Parameters:
        """Its latent variables, on the whole real line."""
        return {}

    def at_position(self, position: Parameters) -> Self:
        return self

    def draw_position(self, key: Array) -> Parameters:
        """From its hyperprior."""
        return {}

    def with_values(self, values: Parameters) -> Self:
        """Held at a draw of its `values`."""
        return self

    def held(self) -> Self:
        """With parameters that stay as they are."""
        return self

    def whole_penalty(self) -> Float[ArrayLike, ""]:
        """Minus the log prior density of its position, up to a constant."""
        return 0.0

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
        return self.own_rows

    @property
    def own_rows(self) -> ByDocument:
        """Its `row_field`, if that holds a table."""
        table = getattr(self, self.row_field or "", 0.0)
        return {str(self.row_field): table} if np.ndim(table) == 2 else {}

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

    def of_length(self, n_topics: int, short: bool) -> Self:
        """Its form for the whole rows of short or of long documents."""
        return self.over_topics(n_topics, n_topics, short) or self

    def summaries(
        self, n_topics: int, lengths: Float[ArrayLike, " lengths"]
    ) -> Float[Array, "lengths used"] | None:
        """For fast Gibbs sampling: `summarise` as a table, if it depends only on a document's
        length, the next token included, and on how many topics it uses, from 1.
        """
        return None

    # As a word prior.

    @property
    def named_words(self) -> list[str]:
        """Words that its user chose, which stay in the vocabulary even if one text has them."""
        return []

    def over_words(self, n_words: int, n_padded: int) -> Self | None:
        """Its form for tables with further empty rows and cells, if it has one."""
        return None

    def extended(
        self, frequencies: Float[np.ndarray, " words"], batch: Corpus, n_topics: int
    ) -> Self | None:
        """This prior once a further batch has come, or None if it cannot take new words."""
        by_word = any(np.ndim(leaf) for leaf in jax.tree.leaves(self))
        return self if self.is_dirichlet and not (by_word or self.defines("learn")) else None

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
        return self.learns or self.defines("learn")

    @property
    def varies(self) -> bool:
        """Whether, as a document prior, it may differ from one document to another."""
        lacks_rows = self.row_field is not None and getattr(self, self.row_field) is None
        return self.defines("by_document") or lacks_rows or bool(self.own_rows)

    @property
    def is_derived(self) -> bool:
        """Whether engines run another prior in its place."""
        return self.defines("effective")

    @property
    def has_log_prob(self) -> bool:
        return self.defines("log_prob") or (self.is_dirichlet and self.defines("concentration"))

    @property
    def selects(self) -> bool:
        return self.outline().defines("selectors")

    @property
    def is_dirichlet(self) -> bool:
        """Whether its pseudo-counts are just its concentration."""
        plain = self.outline()
        return not (plain.defines("summarise") or plain.defines("pseudo_counts"))

    def defines(self, method: str) -> bool:
        return getattr(type(self), method) is not getattr(Prior, method)


def _effective(prior: Prior) -> Prior:
    return prior.effective()


def as_prior(prior: Any, side: str) -> Prior:
    """What a user gave as a prior."""
    if isinstance(prior, Prior):
        return prior
    if not callable(prior) or isinstance(prior, type):
        raise TypeError(
            f"{side}_prior must be a Prior, such as DirichletPrior(), or a function, not {prior!r}"
        )
    from dstm_jax.models.priors.function import FunctionPrior

    return FunctionPrior(prior)


def in_effect(prior: Prior, arrays: ByDocument) -> tuple[Prior, ByDocument]:
    """The document prior that engines run, and the arrays that it takes."""
    if not prior.is_derived:
        return prior, arrays
    plain = prior.given(arrays).effective()
    return plain.given(dict.fromkeys(plain.own_rows)), plain.own_rows


def prepared(prior: Prior, side: str, corpus: Corpus, n_topics: int) -> Prior:
    """A user's prior, checked and ready for this corpus."""
    if side == "word":
        return for_topics(for_vocabulary(prior, corpus), side, corpus, n_topics)
    return for_topics(checked(prior, side, n_topics).for_columns(corpus), side, corpus, n_topics)


def for_topics(prior: Prior, side: str, corpus: Corpus, n_topics: int) -> Prior:
    """The last step of preparing a prior."""
    from dstm_jax.models.priors.function import with_hyperprior

    return with_hyperprior(prior.for_corpus(corpus, n_topics), side, corpus, n_topics)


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
    prior = as_prior(prior, side)
    if size is not None:
        prior.check(side, size)
    return prior
