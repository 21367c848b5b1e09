"""The answer to beat: what can be said without telling topics or documents apart."""

import jax.numpy as jnp
import numpy as np

from dstm_jax.inference.reference.marginals import Marginals
from dstm_jax.inference.runtime.devices import in_float32
from dstm_jax.models.collapsed import Collapsed


@in_float32
def constant_posterior(model: Collapsed) -> Marginals:
    """Each token is in any topic alike, whatever the others are in, so free topics are identical.

    Documents select topics as they would with no word seen.
    """
    corpus, n_topics, prior = model.corpus, model.n_topics, model.doc_prior.effective()
    word_prior = model.word_prior.effective()
    shares = np.full((len(corpus), n_topics), 1 / n_topics)
    same_topic = np.where(np.eye(corpus.n_tokens), 1, 1 / n_topics)

    selectors, unseen = None, jnp.zeros(shares.shape)
    if prior.selects:
        short, long = (
            prior.of_length(n_topics, flag).selectors(unseen, unseen) for flag in (True, False)
        )
        is_short = corpus.lengths[:, None] <= prior.short_text
        selectors = np.where(is_short, np.asarray(short), np.asarray(long))

    topic_word, terms = model.topics, None
    if topic_word is None:
        totals = jnp.tile(corpus.counts.sum(0), (n_topics, 1))
        tables = totals / n_topics, 1 - (1 - 1 / n_topics) ** totals
        weights = np.asarray(word_prior.smooth(*tables), float)
        topic_word = weights / weights.sum(1, keepdims=True)
        if word_prior.selects:
            terms = np.asarray(word_prior.selectors(*tables))
    assignments = shares[model.documents]
    return Marginals(
        same_topic, assignments, shares, topic_word, shares @ topic_word, selectors, terms
    )
