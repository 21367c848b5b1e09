"""Documents beside their topics."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from jaxtyping import Float, Int

from dstm_jax.corpus.corpus import Columns, Corpus
from dstm_jax.corpus.counting import is_matrix
from dstm_jax.report.topics import Topics
from dstm_jax.zoo.estimator import Estimator
from dstm_jax.zoo.fitted import main_topics
from dstm_jax.zoo.ranking import greatest

CANDIDATES = 2000  # a topic's typical documents come from this many with the greatest share


@dataclass(eq=False)
class Documents:
    corpus: Corpus  # over the model's words
    shares: Float[np.ndarray, "documents topics"]
    texts: list[Any] | None

    @classmethod
    def of(
        cls,
        model: Estimator,
        documents: Any,
        columns: Columns | None = None,
        shares: Float[np.ndarray, "documents topics"] | None = None,
    ) -> Self:
        """Any input that `transform` takes. `shares` saves inferring them again."""
        if not (isinstance(documents, Corpus | str) or is_matrix(documents)):
            documents = documents if hasattr(documents, "__len__") else list(documents)
        corpus = model.align(documents).with_columns(columns)
        texts = corpus.texts
        if not (isinstance(documents, Corpus) or is_matrix(documents)):
            texts = list(documents) if any(isinstance(text, str) for text in documents) else None
        shares = np.asarray(model.transform(corpus) if shares is None else shares)
        if shares.shape != (expected := (len(corpus), model.n_topics_)):
            raise ValueError(f"shares must have the shape {expected}, not {shares.shape}")
        return cls(corpus, shares, texts)

    @cached_property
    def labels(self) -> Int[np.ndarray, " documents"]:
        return main_topics(self.shares, self.corpus.counts)

    @cached_property
    def counts(self) -> Int[np.ndarray, " topics"]:
        return count_labels(self.labels, self.shares.shape[1])

    def typical(self, topics: Topics, n: int) -> list[list[int]]:
        """For each topic, `n` documents that are full of its words and unlike one another."""
        groups = np.split(
            np.argsort(self.labels, kind="stable"),
            np.cumsum([(self.labels < 0).sum(), *self.counts[:-1]]),
        )
        return [self._typical(topics, k, rows, n) for k, rows in enumerate(groups[1:])]

    def shown(self, rows: list[int], vocabulary: np.ndarray) -> list[str]:
        """These documents' texts, or their words if the texts are not known."""
        if self.texts is not None:
            return [str(self.texts[row]) for row in rows]
        chosen = replace(self.corpus, columns={}).select(np.array(rows, int))
        parts = np.split(vocabulary[chosen.tokens], chosen.lengths.cumsum())
        return [" ".join(words) for words in parts[:-1]]

    def _typical(self, topics: Topics, k: int, rows: Int[np.ndarray, " rows"], n: int) -> list[int]:
        rows = rows[greatest(self.shares[rows, k], CANDIDATES)]
        held = self.corpus.counts[rows].sign()
        weight = np.sqrt(topics.word_given_topic[k] * topics.topic_given_word[k])
        # Neither one word alone nor a long text that holds everything says much of a topic.
        scores = self.shares[rows, k] * (held @ weight) / (np.diff(held.indptr) + 2) ** 0.6
        chosen: dict[int, set[int]] = {}
        for at in greatest(scores, 50 * n):
            words = set(held.indices[held.indptr[at] : held.indptr[at + 1]].tolist())
            if all(len(words & other) < 0.5 * len(words | other) for other in chosen.values()):
                chosen[int(rows[at])] = words
            if len(chosen) == n:
                break
        return list(chosen)


def count_labels(
    labels: Int[np.ndarray, " documents"], n_topics: int
) -> Int[np.ndarray, " topics"]:
    """How many documents have each topic as their main one."""
    return np.bincount(labels + 1, minlength=n_topics + 1)[1:]
