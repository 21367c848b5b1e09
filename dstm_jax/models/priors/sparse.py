"""The sparse and group-sparse word priors of Pölitz."""

from dataclasses import KW_ONLY, field
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float

from dstm_jax.checks import check_choice, check_positive, check_whole
from dstm_jax.models import proximal
from dstm_jax.models.priors.informed import LEAST, InformedPrior, check_from_zero, ranked, tempered
from dstm_jax.models.priors.learned import Parameters, learned
from dstm_jax.models.priors.prior import Table
from dstm_jax.models.tree import static
from dstm_jax.resources import words
from dstm_jax.resources.grouping import groups_and_vectors

METHODS = {"newton": proximal.diagonal_newton, "fista": proximal.fista}
PAPER: dict[str, Any] = {"power": 1.0, "total": 1.0, "l1": 0.1, "method": "fista"}


class SparsePrior(InformedPrior):
    """Each topic multiplies outside word probabilities by exp(`weights`), most of which are zero.

    - `word_probabilities`: any source that `words.probabilities` takes.
    - `l1`: the penalty on the weights' absolute values.
    - `power`: the probabilities are raised to it; 0 is flat.
    - `smoothing`: the mean pseudo-count of a word before weighting, unless their `total` is given.
    - `method`: the solver, "newton" or "fista", unless an `optimizer` is given.
    """

    word_probabilities: Any = "wordfreq"
    _: KW_ONLY
    l1: float = 1.0
    power: float = 0.5
    smoothing: float = 0.05
    total: float | None = None
    method: str = static("newton")
    weights: Any = learned(None)

    @classmethod
    def paper(cls, *sources: Any, **settings: Any) -> Self:
        """With the paper's settings: the probabilities as they are, and penalties of 0.1."""
        return cls(*sources, **PAPER | settings)

    def concentration(self) -> Float[Array, "topics words"]:
        size = len(self.word_probabilities)
        total = self.smoothing * size if self.total is None else self.total
        base = total * tempered(self.word_probabilities, self.power)
        return jnp.maximum(base * jnp.exp(self.weights), LEAST)

    def lassos(self) -> dict[str, proximal.Lasso]:
        return {"weights": proximal.Lasso(self.l1)}

    def curvature(self, cells: Table) -> Parameters:
        return {"weights": cells}

    def default_optimizer(self) -> optax.GradientTransformation:
        return METHODS[self.method]()

    def log_factors(self) -> Float[np.ndarray, "topics words"]:
        return np.asarray(self.weights)

    def looked_up(self, vocabulary: list[str]) -> dict[str, Any]:
        values, known = words.probabilities(self.word_probabilities, vocabulary)
        return {"word_probabilities": np.maximum(values, 1e-30).astype(np.float32), "known": known}

    def starting_parameters(self, n_topics: int) -> Parameters:
        return {"weights": np.zeros((n_topics, len(self.word_probabilities)), np.float32)}

    def check(self, side: str, size: int) -> None:
        check_choice("method", self.method, tuple(METHODS))
        check_from_zero(l1=self.l1, power=self.power)
        check_positive("smoothing", self.smoothing)
        if self.total is not None:
            check_positive("total", self.total)
        super().check(side, size)


class GroupPrior(SparsePrior):
    """A `SparsePrior` in which a topic leaves most groups of words wholly unweighted.

    - `groups`: any source that `words.groups` takes; clusters have about `group_size` words.
    - `group_penalty`: the penalty on the length of a topic's weights for one group.
    """

    groups: Any = "wordnet"
    _: KW_ONLY
    l1: float = 0.5
    group_penalty: float = 1.0
    group_size: int = static(20)
    grouped: Bool[np.ndarray, " words"] | None = field(default=None, repr=False)
    vectors: Float[np.ndarray, "words dimensions"] | None = field(default=None, repr=False)

    @classmethod
    def paper(cls, *sources: Any, **settings: Any) -> Self:
        """With the paper's settings: the probabilities as they are, and penalties of 0.1."""
        return super().paper(*sources, **{"group_penalty": 0.1} | settings)

    @property
    def ungrouped_words(self) -> list[str]:
        """The words that the source of groups lacks. Each is a group of its own."""
        return self._words()[~np.asarray(self.grouped)].tolist()

    def groups_up(self, n: int = 3) -> list[list[list[str]]]:
        """For each topic, up to `n` groups whose weights have the highest sums above zero.

        A group is the list of its words, the most raised first.
        """
        return self._leading_groups(1, n)

    def groups_down(self, n: int = 3) -> list[list[list[str]]]:
        """As `groups_up`, for sums below zero."""
        return self._leading_groups(-1, n)

    def lassos(self) -> dict[str, proximal.Lasso]:
        return {"weights": proximal.Lasso(self.l1, self.group_penalty, self.groups)}

    def looked_up(self, vocabulary: list[str]) -> dict[str, Any]:
        fields = super().looked_up(vocabulary)
        (labels, grouped), vectors = groups_and_vectors(self.groups, vocabulary, self.group_size)
        return fields | {"groups": labels, "grouped": grouped, "vectors": vectors}

    def check(self, side: str, size: int) -> None:
        check_from_zero(group_penalty=self.group_penalty)
        check_whole("group_size", self.group_size, 1)
        if self.vocabulary is None and self.vectors is not None:
            raise ValueError("pass a source of vectors as groups, not as vectors")
        super().check(side, size)

    def _leading_groups(self, sign: int, n: int) -> list[list[list[str]]]:
        vocabulary, weights = self._words(), sign * self.log_factors()
        leading = ranked([np.bincount(self.groups, row) for row in weights], n)
        orders = np.argsort(-weights, axis=1, kind="stable")
        return [
            [vocabulary[order[self.groups[order] == label]].tolist() for label in labels]
            for labels, order in zip(leading, orders, strict=True)
        ]
