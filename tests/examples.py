"""Small corpora for the tests."""

import numpy as np
from scipy.optimize import linear_sum_assignment

FRUIT = ["plum pear fig"] * 20 + ["bolt nut gear"] * 20


def planted(n_topics, per_topic, length, n_words, seed=0, concentration=0.02):
    """Token lists of one topic each, and those topics."""
    rng = np.random.default_rng(seed)
    topics = rng.dirichlet(np.full(n_words, concentration), n_topics)
    labels = np.repeat(np.arange(n_topics), per_topic)
    documents = [[f"w{w}" for w in rng.choice(n_words, length, p=topics[k])] for k in labels]
    return documents, labels


def mixed(concentration, n_documents, length, n_words, seed=0, smoothing=0.05):
    """Counts of documents whose shares follow a Dirichlet, and the topics."""
    rng = np.random.default_rng(seed)
    rows = np.broadcast_to(concentration, (n_documents, np.shape(concentration)[-1]))
    topics = rng.dirichlet(np.full(n_words, smoothing), rows.shape[1])
    return rng.multinomial(length, np.array([rng.dirichlet(row) for row in rows]) @ topics), topics


def order_of(model, topics):
    """The model's topic for each of these."""
    return linear_sum_assignment(np.sqrt(topics) @ np.sqrt(model.topic_word_.T), maximize=True)[1]
