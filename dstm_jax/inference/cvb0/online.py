"""Fitted topics moved by a further batch of documents."""

import jax
import numpy as np
from jax.sharding import Mesh

from dstm_jax.corpus.corpus import Corpus
from dstm_jax.inference.cvb0.engine import Sweeper
from dstm_jax.inference.cvb0.sweep import blend
from dstm_jax.inference.cvb0.topics import padded
from dstm_jax.inference.runtime.devices import in_float32, jit, total
from dstm_jax.inference.runtime.job import Fit, Sweep
from dstm_jax.models.priors.focused import FocusedPrior
from dstm_jax.models.priors.prior import Prior

FORGETTING = 0.4  # earlier counts came from worse topics; 0 would weigh all tokens alike
LARGE_SHARE, LARGE_SWEEPS = 0.1, 3  # a batch that will move the topics far is swept again

_blend = jit(blend)


@in_float32
def absorb(fit: Fit, batch: Corpus, doc_prior: Prior, mesh: Mesh) -> Fit:
    """The batch's words begin with the fit's. The priors learn nothing more."""
    n_topics, n_words = len(fit.sizes), batch.n_words
    old = padded(np.pad(fit.counts.T, ((0, n_words - fit.counts.shape[1]), (0, 0))))
    word_totals = old.sum(1, keepdims=True) + padded(batch.counts.sum(0)[:, None])
    share = batch.n_tokens / float(word_totals.sum(dtype=float))
    if isinstance(fit.word_prior, FocusedPrior):
        grown = fit.word_prior.following(word_totals[:n_words, 0], batch, n_topics)
        fit = fit._replace(word_prior=grown)

    sweeper, history = Sweeper(batch.counts, doc_prior, n_topics, False, mesh), list(fit.history)
    sweeper.restart(old, fit.sizes)
    for _ in range(LARGE_SWEEPS if share > LARGE_SHARE else 1):
        sweeper.smooth(fit.word_prior)
        tallies = (total(sweeper.add_up(p, sweeper.empty_tally(), False)) for p in sweeper.parts)
        tally = jax.device_get(next(tallies))
        for more in tallies:
            tally = jax.tree.map(np.add, tally, jax.device_get(more))
        history.append(Sweep("batch", float(tally.log_likelihood) / batch.n_tokens))
        counts = np.asarray(_blend(old, share**FORGETTING, tally.counts, word_totals))
        sweeper.restart(counts, fit.sizes + tally.sizes)

    sweeper.smooth(fit.word_prior)
    weights, prior = jax.device_get((sweeper.topics.weights, sweeper.topics.prior))
    tables = {"counts": counts[:n_words].T.copy(), "weights": weights[:n_words].T.copy()}
    return fit._replace(**tables, sizes=fit.sizes + tally.sizes, word_prior=prior, history=history)
