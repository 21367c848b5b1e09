"""The block updates, against enumeration and plain loops."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from oracles import document_posterior, urn_probability
from scipy import sparse

import dstm_jax as dstm
from dstm_jax.inference.cvb0.lists import Lists
from dstm_jax.inference.cvb0.rules import rule_for
from dstm_jax.inference.cvb0.rules.base import Memory
from dstm_jax.inference.cvb0.topics import FixedTopics, Topics, WordSide
from dstm_jax.inference.runtime.blocks import BlockShape, pack
from dstm_jax.inference.runtime.padding import padded
from dstm_jax.models.priors.printed import PrintedPrior


@jax.jit
def fold_in(rule, topics, block):
    return rule.update(block, topics.evidence(block), None, 100)


def one_block(documents, n_words):
    """A block of width 1, whose rows are the documents' distinct words in order."""
    counts = sparse.csr_array([np.bincount(words, minlength=n_words) for words in documents])
    return jax.tree.map(lambda leaf: jnp.array(leaf[0]), pack(counts, BlockShape(1, 16))[0])


def infer(prior, words, topics):
    size = len(topics)
    fixed = FixedTopics.of(topics, np.ones(size), 8)
    posterior = fold_in(rule_for(prior, size, 8, True), fixed, one_block([words], 6))
    entries = np.unique(words, return_inverse=True)[1]
    return (
        np.exp(posterior.log_likelihood[0]),
        np.asarray(posterior.responsibilities)[0, entries, :size],
        np.asarray(posterior.selectors[0, :size]),
        np.asarray(posterior.shares[0, :size]),
    )


@pytest.mark.parametrize(
    ("size", "cap", "smoothing", "selection"),
    [(4, 3, 1.0, (1, 1)), (6, 2, 0.1, (1, 8)), (4, 4, 0.5, (2, 1)), (3, 1, 1.0, (1, 1))],
)
@pytest.mark.parametrize("words", [[1], [0, 3, 3, 5], [4, 1, 2, 0, 2]])
def test_the_set_rule_equals_enumeration(words, size, cap, smoothing, selection):
    topics = np.random.default_rng(size).dirichlet(np.full(6, 0.5), size)
    prior = dstm.SpikeSlabPrior(
        smoothing, selection=selection, max_topics=cap, rule="sets", candidates=size, quadrature=6
    )
    exact = document_posterior(words, topics, smoothing, selection, cap)
    for found, expected in zip(infer(prior, words, topics), exact, strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-7)


def test_both_derived_rules_are_nearer_the_posterior_than_the_printed_one():
    rng, errors = np.random.default_rng(0), {"sets": [], "tokens": [], "paper": []}
    priors = {
        "sets": (dstm.SpikeSlabPrior(), 3),
        "tokens": (dstm.SpikeSlabPrior(max_topics=None), None),
        "paper": (PrintedPrior(), None),
    }
    for _ in range(25):
        topics = rng.dirichlet(np.full(6, 0.3), 4)
        words = rng.choice(6, 4, p=rng.dirichlet(np.full(4, 0.3)) @ topics).tolist()
        for name, (prior, cap) in priors.items():
            found = infer(prior, words, topics)
            exact = document_posterior(words, topics, 1.0, cap=cap)
            errors[name].append([np.abs(found[i] - exact[i]).mean() for i in (1, 2)])
    sets, tokens, paper = (np.mean(rows, 0) for rows in errors.values())
    assert (sets < 0.1 * paper).all()
    assert (tokens < 0.7 * paper).all()


DOCUMENTS = [[0, 0, 1], [1, 2, 3, 3, 3], [0, 2], [3]]


def one_round(prior, topic_of_entry):
    """From one-hot responsibilities and their counts, on lists of all topics in any order."""
    block, rng = one_block(DOCUMENTS, 4), np.random.default_rng(0)
    responsibilities = np.eye(8, dtype=np.float32)[np.resize(topic_of_entry, 16)][None]
    counts = np.zeros((1024, 32), np.float32)
    np.add.at(
        counts[:, :8], block.words[0], responsibilities[0] * np.asarray(block.counts[0])[:, None]
    )
    sizes = padded(
        np.asarray(block.sum_tokens(responsibilities)[:4] / block.lengths[:4, None]).sum(0), 32
    )
    order = rng.permuted(np.tile(np.arange(8), (16, 1)), axis=1)
    own = np.take_along_axis(responsibilities, order[block.owners][None], -1)

    @jax.jit
    def update(rule, words):
        topics = Topics.smoothed(words, jnp.array(counts), jnp.array(sizes), jnp.ones((1024, 1)))
        lists = Lists(jnp.array(order), topics.n_topics)
        evidence = topics.evidence(block, lists, own, rule.whole_documents)
        found = rule.update(block, evidence, Memory(lists.topics, own), 1)
        return lists.by_row(block).expand(found.responsibilities, 3)[0], lists.expand(
            found.shares, 3
        )

    return update(rule_for(prior, 3, 32, True), WordSide.of(dstm.DirichletPrior(0.3), 4, 3))


def words_probability(words, topics):
    pairs = list(zip(words, topics, strict=True))
    return np.prod([urn_probability([0.3] * 4, [w for w, z in pairs if z == k]) for k in range(3)])


def test_on_hard_assignments_the_mixture_rule_is_the_exact_conditional():
    labels = [0, 1, 0, 2]
    _, shares = one_round(dstm.OneTopicPrior(0.7), [0, 0, 1, 1, 1, 0, 0, 2])
    for document in range(4):
        joint = []
        for k in range(3):
            z = [*labels[:document], k, *labels[document + 1 :]]
            by_token = np.repeat(z, [len(words) for words in DOCUMENTS])
            words = np.concatenate(DOCUMENTS)
            joint.append(urn_probability([0.7] * 3, z) * words_probability(words, by_token))
        np.testing.assert_allclose(shares[document], joint / np.sum(joint), atol=1e-4)


def test_on_hard_assignments_lda_is_the_exact_conditional():
    topic_of_entry = [0, 1, 1, 2, 0, 0, 2, 1]
    entry_of_token = [0, 0, 1, 2, 3, 4, 4, 4, 5, 6, 7]
    responsibilities, _ = one_round(dstm.DirichletPrior(0.7), topic_of_entry)
    for token, entry in enumerate(entry_of_token):
        joint = []
        for k in range(3):
            z = np.array(topic_of_entry)[entry_of_token]
            z[token] = k
            documents = [urn_probability([0.7] * 3, part) for part in np.split(z, [3, 8, 10])]
            joint.append(np.prod(documents) * words_probability(np.concatenate(DOCUMENTS), z))
        found = responsibilities[entry]
        np.testing.assert_allclose(found, joint / np.sum(joint), atol=1e-5)
