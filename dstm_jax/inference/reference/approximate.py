"""What a fit by CVB0 takes the posterior of a small corpus to be."""

from typing import NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Float

from dstm_jax.inference.cvb0.fold_in import ROUNDS, FoldIn
from dstm_jax.inference.cvb0.rules.base import TINY, Posterior, Rule
from dstm_jax.inference.cvb0.rules.sets import SetRule, Sets
from dstm_jax.inference.cvb0.terms import term_selectors
from dstm_jax.inference.cvb0.topics import FixedTopics
from dstm_jax.inference.reference.marginals import Marginals
from dstm_jax.inference.runtime.blocks import Block
from dstm_jax.inference.runtime.devices import in_float32, make_mesh
from dstm_jax.inference.runtime.job import Fit, Job
from dstm_jax.inference.runtime.padding import padded
from dstm_jax.inference.runtime.passes import run_pass
from dstm_jax.inference.runtime.stacks import Stack
from dstm_jax.inference.start.finding import find_start
from dstm_jax.inference.start.guides import Guides, matched
from dstm_jax.inference.stochastic_em import fit_with_cvb0
from dstm_jax.models.collapsed import Collapsed
from dstm_jax.models.priors.prior import arrays_of


class FitSettings(NamedTuple):
    seed: int
    max_sweeps: int
    tolerance: float
    list_length: int | None


@in_float32
def approximate_posterior(model: Collapsed, settings: FitSettings) -> Marginals:
    """Fit the topics, unless they are fixed, and fold the documents in, as an estimator does.

    Tokens are independent, except in a document that has one topic or that the set rule updates.
    """
    corpus, n_topics, documents = model.corpus, model.n_topics, model.documents
    mesh = make_mesh(jax.local_devices()[:1])
    fit = _fit(model, settings, mesh)
    fold_in, arrays = FoldIn.of(fit, mesh), arrays_of(fit.doc_prior, corpus)
    topic_word = fit.weights / fit.weights.sum(1, keepdims=True, dtype=float)

    plain = fit.doc_prior.outline()
    by_entry = np.zeros((*corpus.counts.shape, n_topics))
    shares, selectors = np.zeros((2, len(corpus), n_topics))
    sets_by_document: dict[int, Sets] = {}

    def collect(stack: Stack, found: tuple[Posterior, Sets | None]) -> None:
        posterior, sets = jax.device_get(found)
        stack.collect(found[0].shares, shares)
        if found[0].selectors is not None:
            stack.collect(found[0].selectors, selectors)
        words, counts, owners, _ = jax.device_get(stack.blocks)
        rows = np.take_along_axis(stack.documents, owners, -1)[:, :, None]
        rows, real = np.broadcast_to(rows, words.shape), counts > 0
        by_entry[rows[real], words[real]] = posterior.responsibilities[real][:, :n_topics]
        if sets is not None:
            for slot in zip(*np.nonzero(stack.documents >= 0), strict=True):
                sets_by_document[stack.documents[slot]] = Sets._make(part[slot] for part in sets)

    for short, stacks in fold_in.stacks(corpus, arrays):
        run_pass(_step, mesh, (fold_in.rule(short), fold_in.topics), stacks, collect=collect)

    assignments = by_entry[documents, corpus.tokens]
    same_topic = assignments @ assignments.T
    for document, sets in sets_by_document.items():
        own, rule = (
            documents == document,
            fold_in.rule(corpus.lengths[document] <= plain.short_text),
        )
        assert isinstance(rule, SetRule)
        chances = topic_word.T[corpus.tokens[own]]
        same_topic[np.ix_(own, own)] = _same_topic(sets, np.asarray(rule.nodes), chances)
    units = documents if plain.has_one_topic() else np.arange(len(documents))
    has_terms = model.topics is None and fit.word_prior.selects
    return Marginals(
        np.where(units[:, None] == units, 1, same_topic),
        assignments,
        shares,
        topic_word,
        shares @ topic_word,
        selectors if model.doc_prior.selects else None,
        term_selectors(fit, fold_in, corpus, arrays) if has_terms else None,
    )


def _fit(model: Collapsed, settings: FitSettings, mesh: Mesh) -> Fit:
    corpus, n_topics = model.corpus, model.n_topics
    priors = model.doc_prior, model.word_prior
    if model.topics is not None:
        return Fit(model.topics, model.topics, np.ones(n_topics), *priors, [], True)
    rng = np.random.default_rng(settings.seed)
    sample = Guides.of(corpus, model.doc_prior, model.word_prior).sample(
        corpus.counts, n_topics, rng
    )
    start = find_start(corpus.counts, sample, n_topics, n_topics, rng)
    start = matched(start, corpus.counts, model.word_prior.hints(corpus))
    job = Job(corpus, start, settings.max_sweeps, settings.tolerance, rng, mesh, lambda _: None)
    return fit_with_cvb0(job, *priors, settings.list_length)


def _step(
    shared: tuple[Rule, FixedTopics], _sums: None, block: Block, _kept: None
) -> tuple[None, None, tuple[Posterior, Sets | None]]:
    rule, topics = shared
    if isinstance(rule, SetRule):
        return None, None, rule.solve(block, topics.evidence(block))
    return None, None, (rule.update(block, topics.evidence(block), None, ROUNDS), None)


def _same_topic(
    sets: Sets,
    nodes: Float[np.ndarray, "nodes candidates"],
    chances: Float[np.ndarray, "tokens topics"],
) -> Float[np.ndarray, "tokens tokens"]:
    """For one document, whose tokens are independent only given a node."""
    picked = padded(chances, len(chances), len(sets.singles))[:, sets.candidates]
    given_node = nodes * np.maximum(picked, TINY, dtype=float)[:, None]
    given_node /= given_node.sum(2, keepdims=True)
    joint = given_node * np.asarray(sets.mixtures)[:, None]
    return float(sets.singles.sum()) + np.tensordot(joint, given_node, ((1, 2), (1, 2)))
