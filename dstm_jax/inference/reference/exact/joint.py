"""The chance of every assignment of topics, as one array with a digit for each unit.

A unit is what gets a topic: a token or, in a mixture, a document. Given the assignments, the rows
of both tables are independent, so each row is scored once for each count vector that it can have.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.special import xlogy

from dstm_jax.inference.reference.exact.rows import (
    Declaration,
    Row,
    check_cells,
    distinct,
    row_posterior,
)
from dstm_jax.inference.reference.marginals import Marginals
from dstm_jax.models.collapsed import Collapsed
from dstm_jax.models.priors.dirichlet import DirichletPrior
from dstm_jax.models.priors.one_topic import OneTopicPrior

Joint = Float[np.ndarray, " assignments"]
Choices = Int[np.ndarray, "topics size"]  # what a unit adds to a row, under each topic


class Factor(NamedTuple):
    """A row that depends on a run of consecutive units."""

    before: int  # the number of assignments of the units before the run
    vectors: Int[np.ndarray, " assignments_of_run"]  # into `row`
    row: Row

    def view(self, joint: Joint) -> Float[np.ndarray, "before run after"]:
        return joint.reshape(self.before, len(self.vectors), -1)

    def chances(self, joint: Joint) -> Float[np.ndarray, " vectors"]:
        return np.bincount(self.vectors, self.view(joint).sum((0, 2)), len(self.row.log_probs))

    def mean(self, joint: Joint, topic: int) -> Float[np.ndarray, "before run after"]:
        """The joint, times the mean share of one topic."""
        return self.view(joint) * self.row.means[self.vectors, topic, None]


def enumerate_posterior(model: Collapsed) -> Marginals:
    """Fixed topics leave documents independent, unless they share the weights of a mixture."""
    corpus = model.corpus
    if model.topics is None or isinstance(model.doc_prior, OneTopicPrior):
        return _together(model, np.arange(len(corpus)))
    check_cells(
        model.n_topics ** int(corpus.lengths.max()), "assignments of topics", model.n_topics
    )
    check_cells(corpus.n_tokens**2, "pairs of tokens", 32)
    parts = [_together(model, np.array([row])) for row in range(len(corpus))]

    def stacked(name: str) -> np.ndarray:
        return np.concatenate([getattr(part, name) for part in parts])

    assignments = stacked("assignments")
    same_topic = assignments @ assignments.T
    for end, length, part in zip(corpus.lengths.cumsum(), corpus.lengths, parts, strict=True):
        same_topic[end - length : end, end - length : end] = part.same_topic
    return Marginals(
        same_topic,
        assignments,
        stacked("doc_topic"),
        model.topics,
        stacked("next_word"),
        None if parts[0].topic_selectors is None else stacked("topic_selectors"),
        log_evidence=sum(part.log_evidence or 0.0 for part in parts),
    )


def _together(model: Collapsed, rows: Int[np.ndarray, " chosen"]) -> Marginals:
    """The posterior of these documents, which nothing ties to the others."""
    corpus, n_topics = model.corpus, model.n_topics
    words = corpus.tokens[np.isin(model.documents, rows)]
    mixture = isinstance(model.doc_prior, OneTopicPrior)
    n_units = len(rows) if mixture else len(words)
    check_cells(n_topics**n_units, "assignments of topics", n_topics)
    check_cells(max(n_units, len(words)) ** 2, "pairs of tokens", 32)
    if model.topics is None:
        subsets = min(n_topics, 2) ** n_units
        check_cells(subsets, "ways to fill a topic", n_topics * corpus.n_words)
    unit_of_token = model.documents if mixture else np.arange(n_units)
    units = np.zeros((n_units, corpus.n_words), np.uint16)
    np.add.at(units, (unit_of_token, words), 1)

    documents, topics = _document_factors(model, rows), _topic_factors(model, units)
    joint = np.zeros(1) if topics else _fixed_log_likelihood(model, units)
    joint = np.broadcast_to(joint, n_topics**n_units).copy()
    for factor in documents + topics:
        factor.view(joint)[:] += factor.row.log_probs[factor.vectors, None]
    if (peak := joint.max()) == -np.inf:
        raise ValueError("the documents have probability 0 under these topics")
    np.exp(joint - peak, out=joint)
    total = joint.sum()
    joint /= total

    pairs = _pair_marginals(joint, n_units, n_topics)
    by_unit = np.einsum("uuk->uk", pairs)
    if mixture:
        shares = Row(np.zeros(n_topics), np.eye(n_topics), None)
        documents = [Factor(n_topics**d, np.arange(n_topics), shares) for d in range(n_units)]
    doc_topic, topic_selectors = _expectations(documents, joint)
    if model.topics is None:
        topic_word, term_selectors = _expectations(topics, joint)
        next_word = np.array([_next_word(document, topics, joint) for document in documents])
    else:
        topic_word, term_selectors, next_word = model.topics, None, doc_topic @ model.topics
    return Marginals(
        pairs.sum(2)[np.ix_(unit_of_token, unit_of_token)],
        by_unit[unit_of_token],
        doc_topic,
        topic_word,
        next_word,
        topic_selectors,
        term_selectors,
        log_evidence=float(peak + np.log(total)),
    )


def _document_factors(model: Collapsed, rows: Int[np.ndarray, " chosen"]) -> list[Factor]:
    prior, n_topics, lengths = model.doc_prior, model.n_topics, model.corpus.lengths
    if isinstance(prior, OneTopicPrior):
        # The documents are the tokens of one row: the corpus's weights of the topics.
        prior, lengths, rows = DirichletPrior(prior.smoothing), np.array([len(lengths)]), rows[:1]
    declared, factors = Declaration(prior, len(lengths), n_topics, lengths), []
    before = 1
    for row, length in zip(rows.tolist(), lengths[rows].tolist(), strict=True):
        counts, vectors = _sums([np.eye(n_topics, dtype=np.uint16)] * length, n_topics, merge=True)
        factors.append(Factor(before, vectors, row_posterior(declared, row, counts)))
        before *= n_topics**length
    return factors


def _topic_factors(model: Collapsed, units: Int[np.ndarray, "units words"]) -> list[Factor]:
    if model.topics is not None:
        return []
    declared, factors = Declaration(model.word_prior, model.n_topics, units.shape[1]), []
    for topic, chosen in enumerate(np.eye(model.n_topics, dtype=np.uint16)):
        counts, vectors = _sums((np.outer(chosen, unit) for unit in units), declared.size, False)
        factors.append(Factor(1, vectors, row_posterior(declared, topic, counts)))
    return factors


def _sums(
    units: Iterable[Choices], size: int, merge: bool
) -> tuple[Int[np.ndarray, "vectors size"], Int[np.ndarray, " assignments"]]:
    """The count vectors that the units can add up to, and which one each assignment gives."""
    counts, vectors = np.zeros((1, size), np.uint16), np.zeros(1, np.int32)
    for unit in units:
        choices, chosen = distinct(unit)
        counts = (counts[:, None] + choices).reshape(-1, size)
        following = np.arange(len(counts))
        if merge:
            counts, following = distinct(counts)
        vectors = following.astype(np.int32).reshape(-1, len(choices))[:, chosen][vectors].ravel()
    return counts, vectors


def _fixed_log_likelihood(model: Collapsed, units: Int[np.ndarray, "units words"]) -> Joint:
    assert model.topics is not None
    joint = np.zeros(1)
    for scores in xlogy(units[:, None], model.topics).sum(2):
        joint = np.add.outer(joint, scores).ravel()
    return joint


def _pair_marginals(
    joint: Joint, n_units: int, n_topics: int
) -> Float[np.ndarray, "units units topics"]:
    """The chance that two units both have a topic, from the joint as a matrix of two halves."""
    first, second = (
        np.arange(n_topics**n)[:, None] // n_topics ** np.arange(n)[::-1] % n_topics
        for n in (n_units // 2, n_units - n_units // 2)
    )
    matrix = joint.reshape(len(first), len(second))
    by_first, by_second = matrix.sum(1), matrix.sum(0)

    def both(topic: int) -> Float[np.ndarray, "units units"]:
        a, b = (first == topic).T.astype(float), (second == topic).T.astype(float)
        across = a @ matrix @ b.T
        return np.block([[a * by_first @ a.T, across], [across.T, b * by_second @ b.T]])

    return np.stack([both(topic) for topic in range(n_topics)], 2)


def _expectations(
    factors: list[Factor], joint: Joint
) -> tuple[Float[np.ndarray, "rows size"], Float[np.ndarray, "rows size"] | None]:
    """The rows' posterior means, and their selectors if they have any."""
    weighted = [(factor.chances(joint), factor.row) for factor in factors]
    selectors = [chances @ row.selectors for chances, row in weighted if row.selectors is not None]
    means = np.array([chances @ row.means for chances, row in weighted])
    return means, np.array(selectors) if selectors else None


def _next_word(document: Factor, topics: list[Factor], joint: Joint) -> Float[np.ndarray, " words"]:
    parts = [
        factor.chances(document.mean(joint, topic).ravel()) @ factor.row.means
        for topic, factor in enumerate(topics)
    ]
    return np.sum(parts, 0)
