"""A document prior from the documents' other columns: Dirichlet-multinomial regression."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, field, replace
from typing import Any, Literal, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from dstm_jax.checks import check_choice, check_positive
from dstm_jax.corpus.corpus import Corpus
from dstm_jax.corpus.covariates import Coding, coding_of, column, encoded
from dstm_jax.models.priors.learned import LearnedPrior, learned
from dstm_jax.models.priors.one_topic import declare_one_topic
from dstm_jax.models.priors.prior import SHORT_TEXT, ByDocument, Hints, Prior, Table
from dstm_jax.models.priors.spike_slab import SpikeSlabPrior
from dstm_jax.models.priors.topic_rates import TopicRatesPrior
from dstm_jax.models.special import matmul
from dstm_jax.models.tree import static

MAX_CELLS = 2**28  # documents times (features + topics)


class CovariatePrior(LearnedPrior):
    """A document's weight on a topic is `smoothing` times exp(its features @ `weights`).

    - `columns`: names of the corpus's columns. One of numbers is standardised, unless it is named
      in `categorical`; one of vectors, such as sentence embeddings, also guides the start.
    - `scale`: the prior standard deviation of the weights.
    - `vector_weight`: vectors made from the text predict its words so well that a regression on
      them would overrule the words. They add to a topic's log weight this share of their log
      density in a Gaussian at the topic's mean vector.
    - `one_topic`: give each document one topic, in proportion to the weights, rather than shares
      from their Dirichlet. "auto" does so for vectors of mostly short documents.
    - `selection`: a `SpikeSlabPrior`, whose documents then select topics by these weights, as under
      a `TopicRatesPrior`.
    """

    columns: Sequence[str] = static(())
    _: KW_ONLY
    categorical: Sequence[str] = static(())
    smoothing: float = 0.1
    scale: float = 1.0
    vector_weight: float = 0.5
    one_topic: bool | Literal["auto"] = static("auto")
    selection: SpikeSlabPrior | None = None
    weights: Any = learned(None)  # a row for the intercept, then for each number or level
    centres: Any = field(default=None, repr=False)  # each topic's mean vector
    # What a fit finds of the columns: the parts of each one's `Coding`.
    kinds: tuple[tuple[str, tuple[str, ...]], ...] = field(
        default=(), repr=False, metadata={"static": True}
    )
    maps: tuple[tuple[Any, Any], ...] = field(default=(), repr=False)
    features: Any = field(default=None, repr=False)

    def __post_init__(self) -> None:
        for name in ("columns", "categorical"):
            names = getattr(self, name)
            if not (isinstance(names, str) or all(isinstance(each, str) for each in names)):
                raise ValueError(
                    f"{name} must name columns; attach an array with corpus.with_columns"
                )
            object.__setattr__(self, name, (names,) if isinstance(names, str) else tuple(names))

    def concentration(self) -> Float[Array, "documents topics"]:
        if self.features is None:
            raise ValueError("this prior has no documents; use model.program(corpus)")
        plain, vectors = self._split(self.features)
        closeness = matmul(vectors, self.centres) - jnp.square(self.centres).sum(0) / 2
        # A unit vector's variance along one axis is about one over the number of axes.
        precision = len(self.centres) / max([kind for kind, _ in self.kinds].count("vector"), 1)
        logits = matmul(plain, self.weights) + self.vector_weight * precision * closeness
        return self.smoothing * jnp.exp(jnp.clip(logits, -20, 20))

    def effective(self) -> Prior:
        if self.selection is None or self.has_one_topic():
            return self
        width = len(self.weights) + len(self.centres)
        given = replace(self, features=np.zeros((0, width))) if self.features is None else self
        rates = given.concentration() / self.selection.smoothing
        return TopicRatesPrior(**vars(self.selection), rates=rates)

    @property
    def is_derived(self) -> bool:
        return self.selection is not None and not self.has_one_topic()

    def penalty(self) -> Float[Array, ""]:
        return jnp.square(self.weights).sum() / (2 * self.scale**2)

    def declare(
        self, rows: int, size: int, lengths: Int[ArrayLike, " rows"] | None = None
    ) -> Float[Array, "rows size"]:
        concentration = super().declare(rows, size, lengths)
        if self.has_one_topic():
            return declare_one_topic(concentration / concentration.sum(1, keepdims=True), rows)
        return concentration

    def learn(self, counts: Table, occupied: Table) -> Self:
        shares = counts / jnp.maximum(counts.sum(1, keepdims=True), 1e-10)
        sums = matmul(self._split(self.features)[1].T, shares)
        return replace(self, centres=sums / (shares.sum(0) + 1))

    def has_one_topic(self) -> bool:
        return self.one_topic is True

    def topic_weights(self, sizes: Float[Array, "*rows topics"]) -> Float[Array, "*rows topics"]:
        return self.concentration()

    @property
    def effects(self) -> dict[str, Float[np.ndarray, " topics"]]:
        """What each level adds to each topic's log weight, against the mean of its column's levels;
        or what a number's standard deviation adds.
        """
        if not self.kinds:
            raise ValueError("this prior is not fitted; the fitted one is model.doc_prior_")
        effects, rows = {}, iter(np.asarray(self.weights)[1:])
        for name, (kind, levels) in zip(self.columns, self.kinds, strict=True):
            if kind == "number":
                effects[name] = next(rows)
            elif levels:
                # Only differences count: the intercept could take any part that levels share.
                weights = np.array([next(rows) for _ in levels])
                labels = [f"{name}={level}" for level in levels]
                effects |= zip(labels, weights - weights.mean(0), strict=True)
        return effects

    def hints(self, corpus: Corpus) -> Hints:
        codings = zip(self.columns, self._codings(), strict=True)
        blocks = [encoded(n, column(corpus, n), c) for n, c in codings if c.kind == "vector"]
        return Hints(document_vectors=np.hstack(blocks) if blocks else None)

    def by_document(self, corpus: Corpus) -> ByDocument:
        self._check_size(corpus, np.shape(self.weights)[1])
        named = zip(self.columns, self._codings(), strict=True)
        vectors_last = sorted(named, key=lambda pair: pair[1].kind == "vector")
        blocks = [encoded(name, column(corpus, name), coding) for name, coding in vectors_last]
        return {"features": np.hstack([np.ones((len(corpus), 1)), *blocks], dtype=np.float32)}

    def for_corpus(self, corpus: Corpus, n_topics: int) -> Self:
        self._check_size(corpus, n_topics)
        codings = self._codings()
        width = 1 + sum(coding.width for coding in codings)
        dimensions = sum(coding.width for coding in codings if coding.kind == "vector")
        tables = {}
        for name, rows in {"weights": width - dimensions, "centres": dimensions}.items():
            given, shape = getattr(self, name), (rows, n_topics)
            tables[name] = np.zeros(shape, np.float32) if given is None else np.asarray(given)
            if tables[name].shape != shape:
                raise ValueError(f"{name} must have the shape {shape}, not {np.shape(given)}")
        return self.at(tables)

    def check(self, side: str, size: int) -> None:
        if side != "doc":
            raise ValueError("CovariatePrior is a document prior, and cannot be a word prior")
        if not self.columns or set(self.categorical) - set(self.columns):
            raise ValueError("columns must name at least one column, and all categorical ones")
        for name in ("smoothing", "scale", "vector_weight"):
            check_positive(name, getattr(self, name))
        check_choice("one_topic", self.one_topic, (True, False, "auto"))
        if self.selection is not None:
            if type(self.selection) is not SpikeSlabPrior:
                raise ValueError(f"selection must be a SpikeSlabPrior, not {self.selection!r}")
            TopicRatesPrior(**vars(self.selection)).check(side, size)
        super().check(side, size)

    def for_columns(self, corpus: Corpus) -> Self:
        """With a coding of each column. A prior that is already fitted keeps its own."""
        if self.kinds:
            return self
        self.check("doc", 1)
        codings = [coding_of(n, column(corpus, n), n in self.categorical) for n in self.columns]
        one_topic = self.one_topic
        if one_topic == "auto":
            short = corpus.lengths[corpus.lengths <= SHORT_TEXT].sum() >= corpus.n_tokens / 2
            one_topic = short and any(coding.kind == "vector" for coding in codings)
        kinds, maps = zip(*((coding[:2], coding[2:]) for coding in codings), strict=True)
        return replace(self, kinds=kinds, maps=maps, one_topic=bool(one_topic))

    def _check_size(self, corpus: Corpus, n_topics: int) -> None:
        width = 1 + sum(coding.width for coding in self._codings())
        if len(corpus) * (width + n_topics) > MAX_CELLS:
            raise ValueError(
                f"{len(corpus):,} documents times {width:,} features and {n_topics:,} topics is "
                f"past the limit of {MAX_CELLS:,}"
            )

    def _codings(self) -> list[Coding]:
        return [Coding(*kind, *maps) for kind, maps in zip(self.kinds, self.maps, strict=True)]

    def _split(self, features: Any) -> tuple[Any, Any]:
        """The features that have weights, and the vectors."""
        return features[..., : len(self.weights)], features[..., len(self.weights) :]
