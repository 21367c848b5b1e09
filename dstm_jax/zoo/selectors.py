"""What a model whose priors select can say beyond shares."""

import numpy as np
from jaxtyping import Float

from dstm_jax.checks import check_whole
from dstm_jax.models.priors.prior import Prior
from dstm_jax.zoo.collapsed import CollapsedEstimator


class SelectingEstimator(CollapsedEstimator):
    @property
    def topic_selectors_(self) -> Float[np.ndarray, "documents topics"]:
        """The chance that a document selects a topic."""
        _selecting(self.doc_prior_)
        return self._result("topic_selectors")

    @property
    def term_selectors_(self) -> Float[np.ndarray, "topics words"]:
        """The chance that a topic selects a word."""
        _selecting(self.word_prior_)
        return self._result("term_selectors")

    @property
    def doc_sparsity_(self) -> Float[np.ndarray, " documents"]:
        """The paper's sparsity ratio: the expected share of topics that a document passes over."""
        return _selecting(self.doc_prior_).sparsity(self.topic_selectors_)

    @property
    def topic_sparsity_(self) -> Float[np.ndarray, " topics"]:
        """The expected share of words that a topic passes over."""
        return _selecting(self.word_prior_).sparsity(self.term_selectors_)

    def focused_topics(self) -> list[list[int]]:
        """The topics that each document more likely selects than not, greatest share first."""
        focused = _ranked(self.topic_selectors_, self.doc_topic_)
        return [
            topics.tolist() if label >= 0 else []
            for topics, label in zip(focused, self.labels_, strict=True)
        ]

    def focused_terms(self, n: int | None = None) -> list[list[str]]:
        """The words that each topic more likely selects than not, most probable first.

        `n` keeps the first few. Under the paper's weak prior, a topic selects all words it uses.
        """
        if n is not None:
            check_whole("n", n, 1)
        words = self.vocabulary_
        return [words[ids[:n]].tolist() for ids in _ranked(self.term_selectors_, self.topic_word_)]

    def _result_names(self) -> set[str]:
        priors = {"topic_selectors": self.doc_prior_, "term_selectors": self.word_prior_}
        selecting = {name for name, prior in priors.items() if prior.selects}
        return super()._result_names() | selecting


def _selecting(prior: Prior) -> Prior:
    if not prior.selects:
        raise AttributeError(f"{type(prior).__name__} has no selectors; SpikeSlabPrior does")
    return prior.effective()


def _ranked(
    selectors: Float[np.ndarray, "rows size"], weights: Float[np.ndarray, "rows size"]
) -> list[np.ndarray]:
    rows, cells = np.nonzero(selectors > 0.5)
    order = np.lexsort((-weights[rows, cells], rows))
    return np.split(cells[order], np.searchsorted(rows, np.arange(1, len(selectors))))
