"""What CVB0, run to convergence, takes the posterior of a small corpus to be."""

import jax
import jax.numpy as jnp
import numpy as np

from dstm_jax.inference.cvb0.engine import Sweeper
from dstm_jax.inference.cvb0.fitting import started
from dstm_jax.inference.cvb0.rules.base import log_vacancy, normalised
from dstm_jax.inference.cvb0.sweep import STORED_ROUNDS, update_block
from dstm_jax.inference.cvb0.topics import Topics
from dstm_jax.inference.reference.marginals import Marginals
from dstm_jax.inference.runtime.devices import in_float32, jit, make_mesh
from dstm_jax.inference.runtime.job import History, Job
from dstm_jax.inference.start.finding import find_start
from dstm_jax.inference.start.guides import matched
from dstm_jax.inference.start.sample import Sample
from dstm_jax.models.collapsed import Collapsed
from dstm_jax.models.priors.spike_slab import SpikeSlabPrior

MAX_SWEEPS, TOLERANCE, ROUNDS = 500, 1e-6, 100

_update = jit(update_block, static_argnums=4)


@in_float32
def approximate_posterior(model: Collapsed, seed: int) -> Marginals:
    """Two tokens are taken as independent, unless their document has one topic."""
    corpus, n_topics, documents = model.corpus, model.n_topics, model.documents
    sweeper, rounds = _converged(model, seed), ROUNDS if model.topics is not None else STORED_ROUNDS
    by_entry = np.zeros((*corpus.counts.shape, n_topics))
    shares, selectors = np.zeros((2, len(corpus), n_topics))
    for work in sweeper.works:
        blocks, memories = jax.device_get((work.stack.blocks, work.memory))
        for index, rows in enumerate(work.stack.documents[0, : work.stack.filled[0]]):
            block, memory = jax.tree.map(lambda leaf, i=index: leaf[0, i], (blocks, memories))
            found = jax.device_get(_update(work.rule, sweeper.topics, block, memory, rounds))
            owners, real = np.broadcast_to(rows[block.owners], block.words.shape), block.counts > 0
            by_entry[owners[real], block.words[real]] = found.responsibilities[real]
            shares[rows[rows >= 0]] = found.shares[rows >= 0]
            if found.selectors is not None:
                selectors[rows[rows >= 0]] = found.selectors[rows >= 0]

    assignments = by_entry[documents, corpus.tokens]
    units = documents if model.doc_prior.has_one_topic() else np.arange(len(documents))
    same_topic = np.where(units[:, None] == units, 1, assignments @ assignments.T)
    topic_word = np.asarray(normalised(sweeper.topics.weights[: corpus.n_words].T))
    terms = None
    if sweeper.topics.prior is not None:
        vacancy = np.zeros((corpus.n_words, n_topics))
        np.add.at(vacancy, corpus.tokens, np.asarray(log_vacancy(assignments)))
        terms = sweeper.topics.prior.selectors(jnp.array(sweeper.counts.T), -jnp.expm1(vacancy.T))
    return Marginals(
        same_topic,
        assignments,
        shares,
        topic_word,
        shares @ topic_word,
        selectors if isinstance(model.doc_prior, SpikeSlabPrior) else None,
        None if terms is None else np.asarray(terms),
    )


def _converged(model: Collapsed, seed: int) -> Sweeper:
    mesh = make_mesh(jax.local_devices()[:1])
    if model.topics is not None:
        sweeper = Sweeper(model.corpus.counts, model.doc_prior, model.n_topics, True, mesh)
        sweeper.topics = Topics.fixed(model.topics, np.ones(model.n_topics))
        return sweeper
    rng = np.random.default_rng(seed)
    counts, n_topics = model.corpus.counts, model.n_topics
    start = find_start(counts, Sample.of(counts, n_topics, rng), n_topics, n_topics, rng)
    start = matched(start, counts, model.word_prior)
    job = Job(model.corpus, start, MAX_SWEEPS, TOLERANCE, rng, mesh, lambda _: None)
    history = History(job)
    sweeper = started(job, history, model.doc_prior, store=True)
    sweeper.smooth(model.word_prior)
    history.run("model", lambda: sweeper.sweep(warm_up=False), MAX_SWEEPS, TOLERANCE)
    return sweeper
