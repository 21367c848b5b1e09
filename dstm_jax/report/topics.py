"""What there is to say about a model's topics, without its documents."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Float, Int

from dstm_jax.report.mapping import arranged
from dstm_jax.zoo.estimator import Estimator
from dstm_jax.zoo.ranking import greatest

FILLED = 0.36  # the share of the map that its circles cover


@dataclass(eq=False)
class Topics:
    model: Estimator

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def sizes(self) -> Float[np.ndarray, " topics"]:
        return self.model.topic_sizes_

    @cached_property
    def vocabulary(self) -> np.ndarray:
        return self.model.vocabulary_

    @cached_property
    def word_given_topic(self) -> Float[np.ndarray, "topics words"]:
        return self.model.topic_word_.astype(np.float32)

    @cached_property
    def word_shares(self) -> Float[np.ndarray, " words"]:
        return np.maximum(self.sizes.astype(np.float32) @ self.word_given_topic, 1e-30)

    @cached_property
    def topic_given_word(self) -> Float[np.ndarray, "topics words"]:
        return self.word_given_topic * self.sizes.astype(np.float32)[:, None] / self.word_shares

    @cached_property
    def selectors(self) -> Float[np.ndarray, "topics words"] | None:
        return getattr(self.model, "term_selectors_", None)

    @cached_property
    def titles(self) -> list[str]:
        """Each topic's name, or else three of its words that set it apart."""
        words = self.vocabulary[self.telling(3, power=1)]
        return [name or ", ".join(words[k]) for k, name in enumerate(self.model.topic_names_)]

    def top(self, n: int) -> Int[np.ndarray, "topics n"]:
        return np.array([greatest(row, n) for row in self.word_given_topic])

    def focused(self, n: int) -> list[Int[np.ndarray, " n"]]:
        """The most probable of the words that each topic selects, if the model has selectors."""
        if self.selectors is None:
            return [np.zeros(0, int)] * len(self)
        rows = zip(self.word_given_topic, self.selectors > 0.5, strict=True)
        return [np.flatnonzero(kept)[greatest(row[kept], n)] for row, kept in rows]

    def telling(self, n: int, power: int = 4) -> Int[np.ndarray, "topics n"]:
        """Words common here and rare elsewhere: relevance, with lambda = 1 / (1 + power)."""
        rows = zip(self.word_given_topic, self.topic_given_word, strict=True)
        return np.array([greatest(chance * own**power, n) for chance, own in rows])

    @cached_property
    def overlap(self) -> Float[np.ndarray, "topics topics"]:
        """The cosine of two topics' word chances, or 0 for a topic with itself."""
        unit = self.word_given_topic / np.linalg.norm(self.word_given_topic, axis=1, keepdims=True)
        return np.clip(unit @ unit.T, 0, 1) * (1 - np.eye(len(self)))

    @cached_property
    def distances(self) -> Float[np.ndarray, "topics topics"]:
        """Hellinger's distance, in which a few very common words count for less."""
        roots = np.sqrt(self.word_given_topic)
        return np.sqrt(np.maximum(1 - roots @ roots.T, 0)) * (1 - np.eye(len(self)))

    def nearest(self, topic: int, n: int) -> list[int]:
        """The nearest others, of those that share some of their likely words."""
        near = greatest(-self.distances[topic], n + 1)
        return near[self.overlap[topic, near] > 0.01][:n].tolist()

    def circles(self, sizes: Float[np.ndarray, " topics"]) -> Float[np.ndarray, "topics 3"]:
        """A map, as x, y and radius: like topics lie near, and areas follow `sizes`."""
        sizes = np.maximum(sizes / max(sizes.sum(), 1e-9), 0.15 / len(self))
        radii = np.sqrt(FILLED * sizes / sizes.sum() / np.pi)
        return np.column_stack([arranged(self.distances, radii), radii])
