"""Fitted topics moved by a further batch of documents."""

import numpy as np
from jax.sharding import Mesh

from dstm_jax.corpus.corpus import Corpus
from dstm_jax.inference.cvb0.engine import CVB0
from dstm_jax.inference.learning.learner import between
from dstm_jax.inference.runtime.devices import in_float32
from dstm_jax.inference.runtime.job import Fit, Sweep, has_settled
from dstm_jax.inference.runtime.padding import padded


@in_float32
def absorb(
    fit: Fit, batch: Corpus, mesh: Mesh, list_length: int | None, max_sweeps: int, tolerance: float
) -> Fit:
    """Sweep the batch as a fit would, on top of the earlier counts. Its words begin with theirs."""
    n_topics, n_tokens = len(fit.sizes), batch.n_tokens
    frequencies = padded(fit.counts.sum(0), batch.n_words) + batch.counts.sum(0)
    extended = fit.word_prior.extended(frequencies, batch, n_topics)
    # Learning would compile anew whenever the vocabulary grew.
    word_prior = fit.word_prior if extended is None else extended.held()

    engine = CVB0.on(mesh, batch, fit.doc_prior, n_topics, list_length)
    state = engine.init(word_prior, np.zeros((0, n_topics)), earlier=fit)
    scores: list[float] = []
    while len(scores) < max_sweeps:
        state, log_likelihood = engine.step(state)
        scores.append(float(log_likelihood) / n_tokens)
        if has_settled(scores, tolerance) and state.has_learned(tolerance):
            break

    history = [*fit.history, Sweep("batch", scores[-1])]
    new = engine.finish(state, word_prior, history, fit.converged)
    # A document prior learns from this batch alone, which weighs as its share of the documents.
    doc_prior = between(fit.doc_prior, new.doc_prior, 1 - fit.sizes.sum() / new.sizes.sum())
    return fit._replace(
        counts=new.counts,
        weights=new.weights,
        sizes=new.sizes,
        doc_prior=doc_prior,
        word_prior=extended or new.word_prior,
        history=history,
    )
