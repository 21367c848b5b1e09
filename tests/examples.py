"""Small corpora for the tests."""

import numpy as np

FRUIT = ["plum pear fig"] * 20 + ["bolt nut gear"] * 20


def planted(n_topics, per_topic, length, n_words, seed=0, concentration=0.02):
    """Token lists of one topic each, and those topics."""
    rng = np.random.default_rng(seed)
    topics = rng.dirichlet(np.full(n_words, concentration), n_topics)
    labels = np.repeat(np.arange(n_topics), per_topic)
    documents = [[f"w{w}" for w in rng.choice(n_words, length, p=topics[k])] for k in labels]
    return documents, labels
