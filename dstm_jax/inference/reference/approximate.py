"""What CVB0, run to convergence, takes the posterior of a small corpus to be."""

import jax
import jax.numpy as jnp
import numpy as np

from dstm_jax.inference.cvb0.engine import CVB0, SHORT_LIST, State
from dstm_jax.inference.cvb0.fitting import settled
from dstm_jax.inference.cvb0.lists import Lists
from dstm_jax.inference.cvb0.rules.base import Memory, Posterior, Rule, log_vacancy
from dstm_jax.inference.cvb0.sweep import update_block
from dstm_jax.inference.cvb0.topics import FixedTopics, Topics
from dstm_jax.inference.learning.learner import held
from dstm_jax.inference.reference.marginals import Marginals
from dstm_jax.inference.runtime.blocks import Block
from dstm_jax.inference.runtime.devices import in_float32, make_mesh
from dstm_jax.inference.runtime.job import History, Job
from dstm_jax.inference.runtime.passes import run_pass
from dstm_jax.inference.runtime.stacks import Stack
from dstm_jax.inference.start.finding import find_start
from dstm_jax.inference.start.guides import matched
from dstm_jax.inference.start.sample import Sample
from dstm_jax.models.collapsed import Collapsed

MAX_SWEEPS, TOLERANCE, ROUNDS = 500, 1e-6, 100


@in_float32
def approximate_posterior(model: Collapsed, seed: int) -> Marginals:
    """Two tokens are taken as independent, unless their document has one topic.

    Lists hold all the topics.
    """
    corpus, n_topics, documents = model.corpus, model.n_topics, model.documents
    mesh, length = make_mesh(jax.local_devices()[:1]), max(n_topics, SHORT_LIST)
    engine = CVB0.on(mesh, corpus, held(model.doc_prior), n_topics, length)
    by_entry = np.zeros((*corpus.counts.shape, n_topics))
    shares, selectors = np.zeros((2, len(corpus), n_topics))

    def collect(stack: Stack, found: Posterior) -> None:
        stack.collect(found.shares, shares)
        if found.selectors is not None:
            stack.collect(found.selectors, selectors)
        words, counts, owners, _ = jax.device_get(stack.blocks)
        rows = np.take_along_axis(stack.documents, owners, -1)[:, :, None]
        rows, real = np.broadcast_to(rows, words.shape), counts > 0
        by_entry[rows[real], words[real]] = np.asarray(found.responsibilities)[real][:, :n_topics]

    fit, topic_word = None, model.topics
    if topic_word is not None:
        fixed = FixedTopics.of(topic_word, np.ones(n_topics), engine.shape[1])
        for group in engine.groups:
            run_pass(_fixed_step, mesh, (group.rule, fixed), group.stacks, collect=collect)
    else:
        state = _converged(engine, model, seed)
        for group, rule, kept in zip(engine.groups, state.rules, state.memories, strict=True):
            run_pass(_free_step, mesh, (rule, state.topics), group.stacks, None, kept, collect)
        fit = engine.finish(state, held(model.word_prior), [], True)
        topic_word = fit.weights
    topic_word = topic_word / topic_word.sum(1, keepdims=True)

    assignments = by_entry[documents, corpus.tokens]
    units = documents if model.doc_prior.has_one_topic() else np.arange(len(documents))
    terms = None
    if fit is not None and fit.word_prior.selects:
        vacancy = np.zeros((corpus.n_words, n_topics))
        np.add.at(vacancy, corpus.tokens, np.asarray(log_vacancy(assignments)))
        terms = np.asarray(fit.word_prior.selectors(jnp.array(fit.counts), -jnp.expm1(vacancy.T)))
    return Marginals(
        np.where(units[:, None] == units, 1, assignments @ assignments.T),
        assignments,
        shares,
        topic_word,
        shares @ topic_word,
        selectors if model.doc_prior.selects else None,
        terms,
    )


def _converged(engine: CVB0, model: Collapsed, seed: int) -> State:
    rng, counts, n_topics = np.random.default_rng(seed), model.corpus.counts, model.n_topics
    start = find_start(counts, Sample.of(counts, n_topics, rng), n_topics, n_topics, rng)
    start = matched(start, counts, model.word_prior.hints(model.corpus))
    job = Job(model.corpus, start, MAX_SWEEPS, TOLERANCE, rng, engine.mesh, lambda _: None)
    return settled(engine, History(job), held(model.word_prior))[0]


def _fixed_step(
    shared: tuple[Rule, FixedTopics], _sums: None, block: Block, _kept: None
) -> tuple[None, None, Posterior]:
    rule, topics = shared
    return None, None, rule.update(block, topics.evidence(block), None, ROUNDS)


def _free_step(
    shared: tuple[Rule, Topics], _: None, block: Block, memory: Memory
) -> tuple[None, Memory, Posterior]:
    """One more update, with its results in the order of the topics."""
    rule, topics = shared
    memory, (responsibilities, shares, selectors, score) = update_block(rule, topics, block, memory)
    lists, size = Lists(memory.topics, topics.n_topics), len(topics.sizes)
    if selectors is not None and not rule.keeps_selectors:
        selectors = lists.expand(selectors, size)
    by_entry = lists.by_row(block).expand(responsibilities, size)
    return None, memory, Posterior(by_entry, lists.expand(shares, size), selectors, score)
