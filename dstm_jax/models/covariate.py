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
from dstm_jax.models.learned import LearnedPrior, learned
from dstm_jax.models.one_topic import declare_one_topic
from dstm_jax.models.prior import Prior, static
from dstm_jax.models.spike_slab import SHORT_TEXT

MAX_CELLS = 2**28  # documents times (features + topics)


class CovariatePrior(LearnedPrior):
    """A document's weight on a topic is `smoothing` times exp(its features @ `weights`).

    - `columns`: names of the corpus's columns. One of numbers is standardised, unless it is named
      in `categorical`; one of vectors, such as sentence embeddings, also guides the start.
    - `scale`: the prior standard deviation of the weights.
    - `vector_weight`: the most that a vector may add to a log weight. Vectors made from the text
      predict its words too well, and left free they would overrule them.
    - `one_topic`: give each document one topic, in proportion to the weights, rather than shares
      from their Dirichlet. "auto" does so for vectors of mostly short documents.
    """

    columns: Sequence[str] = static(())
    _: KW_ONLY
    categorical: Sequence[str] = static(())
    smoothing: float = 0.1
    scale: float = 1.0
    vector_weight: float = 15.0
    one_topic: bool | Literal["auto"] = static("auto")
    weights: Any = learned(None)  # a row for the intercept, then one for each feature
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
        logits = jnp.matmul(self.features, self._coefficients(), precision="highest")
        return self.smoothing * jnp.exp(jnp.clip(logits, -20, 20))

    def penalty(self) -> Float[Array, ""]:
        return jnp.square(self.weights).sum() / (2 * self.scale**2)

    def declare(
        self, rows: int, size: int, lengths: Int[ArrayLike, " rows"] | None = None
    ) -> Float[Array, "rows size"]:
        concentration = super().declare(rows, size)
        if self.has_one_topic():
            return declare_one_topic(concentration / concentration.sum(1, keepdims=True), rows)
        return concentration

    def has_one_topic(self) -> bool:
        return self.one_topic is True

    def topic_weights(self, sizes: Float[Array, "*rows topics"]) -> Float[Array, "*rows topics"]:
        return self.concentration()

    @property
    def effects(self) -> dict[str, Float[np.ndarray, " topics"]]:
        """What each level, or a number's standard deviation, adds to each topic's log weight."""
        if not self.kinds:
            raise ValueError("this prior is not fitted; the fitted one is model.doc_prior_")
        effects: dict[str, np.ndarray] = {}
        for name, coding, rows in self._parts():
            labels = [name] if coding.kind == "number" else [f"{name}={v}" for v in coding.levels]
            effects |= dict(zip(labels, np.asarray(self.weights)[rows], strict=False))
        return effects

    def document_vectors(self) -> Float[np.ndarray, "documents dimensions"] | None:
        found = [self.features[:, rows] for _, c, rows in self._parts() if c.kind == "vector"]
        return np.hstack(found) if found else None

    def for_corpus(self, corpus: Corpus, n_topics: int) -> Self:
        """A prior that is already fitted keeps its coding of the columns."""
        prior = self if self.kinds else self._coded(corpus)
        parts = prior._parts()
        if len(corpus) * ((width := parts[-1][2].stop) + n_topics) > MAX_CELLS:
            raise ValueError(
                f"{len(corpus):,} documents times {width:,} features and {n_topics:,} topics is "
                f"past the limit of {MAX_CELLS:,}"
            )
        blocks = [encoded(name, column(corpus, name), coding) for name, coding, _ in parts]
        features = np.hstack([np.ones((len(corpus), 1)), *blocks], dtype=np.float32)
        weights = np.zeros((width, n_topics), np.float32) if self.weights is None else self.weights
        if np.shape(weights) != (width, n_topics):
            raise ValueError(
                f"weights must have shape {(width, n_topics)}, not {np.shape(weights)}"
            )
        return replace(prior, features=features, weights=weights)

    def for_rows(self, documents: Int[Array, " rows"]) -> Self:
        return replace(self, features=jnp.asarray(self.features)[documents])

    def check(self, side: str, size: int) -> None:
        if side != "doc":
            raise ValueError("CovariatePrior is a document prior, and cannot be a word prior")
        if not self.columns or set(self.categorical) - set(self.columns):
            raise ValueError("columns must name at least one column, and all categorical ones")
        for name in ("smoothing", "scale", "vector_weight"):
            check_positive(name, getattr(self, name))
        check_choice("one_topic", self.one_topic, (True, False, "auto"))
        super().check(side, size)

    def _coded(self, corpus: Corpus) -> Self:
        codings = [coding_of(n, column(corpus, n), n in self.categorical) for n in self.columns]
        one_topic = self.one_topic
        if one_topic == "auto":
            short = corpus.lengths[corpus.lengths <= SHORT_TEXT].sum() >= corpus.n_tokens / 2
            one_topic = short and any(coding.kind == "vector" for coding in codings)
        kinds, maps = zip(*((coding[:2], coding[2:]) for coding in codings), strict=True)
        return replace(self, kinds=kinds, maps=maps, one_topic=bool(one_topic))

    def _parts(self) -> list[tuple[str, Coding, slice]]:
        """Each column's name, coding and rows of the weights."""
        parts, start = [], 1
        for name, kind, arrays in zip(self.columns, self.kinds, self.maps, strict=True):
            coding = Coding(*kind, *arrays)
            parts.append((name, coding, slice(start, start := start + coding.width)))
        return parts

    def _coefficients(self) -> Float[Array, "features topics"]:
        weights = jnp.asarray(self.weights)
        for _, coding, rows in self._parts():
            if coding.kind == "vector":
                lengths = jnp.sqrt(jnp.maximum(jnp.square(weights[rows]).sum(0), 1))
                weights = weights.at[rows].set(weights[rows] * self.vector_weight / lengths)
        return weights


def features_of(prior: Prior) -> Float[np.ndarray, "documents features"] | None:
    return prior.features if isinstance(prior, CovariatePrior) else None


def without_documents(prior: Prior) -> Prior:
    """A fitted prior holds nothing of any one document."""
    return replace(prior, features=None) if isinstance(prior, CovariatePrior) else prior
