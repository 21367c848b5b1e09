"""Short lists of topics: how they are chosen, and what a sweep on them computes."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from examples import planted
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import dstm_jax as dstm
from dstm_jax.evaluation import nmi
from dstm_jax.inference.cvb0 import engine, sweep, warm_up
from dstm_jax.inference.cvb0.lists import Lists, carried, choose
from dstm_jax.inference.cvb0.rules.base import INERTIA, Evidence, Memory
from dstm_jax.inference.runtime.blocks import BlockShape, pack
from dstm_jax.inference.runtime.devices import make_mesh
from dstm_jax.models.priors.prior import prepared


@jax.jit
def chosen(block, scores, old, n_topics, responsibilities):
    old = Lists(old, n_topics)
    new = choose(block, scores, jnp.ones((1, 1)), old, block.sum_tokens(responsibilities))
    return new.topics, carried(block, responsibilities, old, new)


@given(st.integers(0, 2**31), st.integers(1, 128))
def test_a_list_keeps_what_is_held_and_takes_the_best_of_the_rest(seed, n_topics):
    rng = np.random.default_rng(seed)
    counts = sparse.csr_array(np.eye(6, dtype=int) + np.eye(6, k=1, dtype=int) * 2)
    block = jax.tree.map(lambda leaf: leaf[0], pack(counts, BlockShape(2, 6))[0])
    scores = rng.integers(30, size=(6, 128)).astype(np.float32)
    old = np.array([rng.permutation(max(n_topics, 8))[:8] for _ in range(6)], np.int32)
    responsibilities = rng.dirichlet([0.2] * 8, (2, 6)).astype(np.float32) * (old < n_topics)
    lists, moved = map(np.asarray, chosen(block, scores, old, n_topics, responsibilities))

    for row, (before, after) in enumerate(zip(old, lists, strict=True)):
        held, fits = block.counts[:, row] @ responsibilities[:, row], (counts @ scores)[row]
        assert len(set(after)) == 8
        assert (after < n_topics).sum() == min(n_topics, 8)
        assert set(before[held > 1.001 * held.mean()]) <= set(after)
        assert fits[after[after < n_topics]].max() == fits[:n_topics].max()
        by_topic = np.zeros((2, 128))
        by_topic[:, before] = responsibilities[:, row]
        np.testing.assert_array_equal(moved[:, row], by_topic[:, after])


def swept(model, corpus, start, n_sweeps):
    doc_prior, word_prior = model.priors()
    word_prior = prepared(word_prior, "word", corpus, model.n_topics)
    cvb0 = engine.CVB0.on(make_mesh(jax.devices()[:1]), corpus, doc_prior, model.n_topics, None)
    state = cvb0.init(word_prior, start)
    for _ in range(n_sweeps):
        state, _ = cvb0.step(state)
    return cvb0, state


def toy(n_topics):
    rng = np.random.default_rng(0)
    corpus = dstm.Corpus.from_counts(rng.poisson(0.07, (40, 80)) + np.eye(40, 80, dtype=int))
    return corpus, rng.dirichlet([0.3] * n_topics, 80) * corpus.counts.sum(0)[:, None]


def test_on_lists_of_all_topics_lda_is_cvb0_in_plain_loops():
    corpus, start = toy(5)
    cvb0, state = swept(dstm.LDA(5, 0.3, 0.2), corpus, start, 3)

    entries, table, stored = corpus.counts.tocoo(), start, np.zeros((corpus.counts.nnz, 5))
    for first in (True, False, False):
        chances = (table[entries.col] - stored + 0.2) / (table.sum(0) - stored + 0.2 * 80)
        new = chances / chances.sum(1, keepdims=True) if first else stored
        for _ in range(sweep.ROUNDS):
            weighted = new * entries.data[:, None]
            in_document = np.array([weighted[entries.row == row].sum(0) for row in entries.row])
            new = (in_document - new + 0.3) * chances
            new /= new.sum(1, keepdims=True)
        stored = new if first else INERTIA * stored + (1 - INERTIA) * new
        weighted = stored * entries.data[:, None]
        table = np.array([weighted[entries.col == word].sum(0) for word in range(80)])
    np.testing.assert_allclose(cvb0.table(state.topics.counts).T, table, atol=1e-4)


@pytest.mark.parametrize(
    "model",
    [
        dstm.DualSparse(7),
        dstm.DualSparse(7, rule="tokens", max_topics=None),
        dstm.DualSparse(7, rule="paper"),
        dstm.MixtureOfUnigrams(7),
    ],
    ids=["sets", "tokens", "paper", "mixture"],
)
def test_on_lists_of_all_topics_each_rule_is_its_dense_form(model):
    cvb0, state = swept(model, *toy(7), 2)
    first = cvb0.groups[0].stacks[0].blocks, state.memories[0][0]
    block, memory = jax.tree.map(lambda leaf: np.asarray(leaf)[0, 0], first)

    @jax.jit
    def both(rule, topics, block, memory):
        memory, listed = sweep.update_block(rule, topics, block, memory)
        by_row = Lists(memory.topics, topics.n_topics).by_row(block)
        own = by_row.expand(memory.responsibilities, 32)
        in_order = Lists(jnp.tile(jnp.arange(32), (len(block.owners), 1)), topics.n_topics)
        gathered = topics.evidence(block, in_order, own, rule.whole_documents)
        evidence = Evidence(Lists.of_all(32, topics.n_topics), *gathered[1:4])
        dense = rule.update(block, evidence, Memory(None, own, memory.selectors), sweep.ROUNDS)
        return listed, by_row.expand(listed.responsibilities, 32), dense

    listed, found, dense = both(*jax.device_get((cvb0.groups[0].rule, state.topics)), block, memory)
    real = block.counts > 0
    np.testing.assert_allclose(found[real], dense.responsibilities[real], atol=1e-5)
    np.testing.assert_allclose(listed.log_likelihood[:40], dense.log_likelihood[:40], rtol=1e-5)


def test_topics_off_the_list_still_compete_for_tokens():
    """Under a flat prior, a document's tokens spread over far more topics than a list holds."""
    corpus, start = toy(30)
    cvb0, state = swept(dstm.LDA(30, 5.0, 50.0), corpus, start, 8)
    words, (memory,) = cvb0.groups[0].stacks[0].blocks.counts > 0, state.memories[0]
    np.testing.assert_allclose(memory.responsibilities.sum(-1)[words], 8 / 30, atol=0.05)
    sizes = cvb0.table(state.topics.counts).sum(1)
    assert sizes.sum() == pytest.approx(corpus.n_tokens)
    assert sizes.min() > 0.5 * sizes.mean()


def test_an_annealed_fit_ends_at_the_model_that_was_asked_for(monkeypatch):
    documents, labels = planted(4, 100, length=8, n_words=200)
    plain = dstm.LDA(4, 0.3, tolerance=1e-5, random_state=0).fit(documents)
    monkeypatch.setattr(warm_up, "MAX_ENTRIES", 0)
    annealed = dstm.LDA(4, 0.3, tolerance=1e-5, random_state=0).fit(documents)
    assert [m.history_[0].phase for m in (plain, annealed)] == ["model", "warm-up"]
    assert annealed.history_[-1].log_likelihood == pytest.approx(
        plain.history_[-1].log_likelihood, abs=1e-3
    )
    np.testing.assert_allclose(annealed.topic_word_, plain.topic_word_, atol=1e-3)
    assert nmi(annealed.doc_topic_, labels) > 0.9


def test_batches_fit_the_model_of_a_whole_fit():
    documents, _ = planted(3, 300, length=8, n_words=60, concentration=0.3)
    documents = [documents[row] for row in np.random.default_rng(0).permutation(900)]
    settings = {"doc_smoothing": 1.0, "tolerance": 1e-4, "random_state": 0}
    whole = dstm.LDA(3, **settings).fit(documents)
    batches = dstm.LDA(3, **settings).fit(documents[:600]).partial_fit(documents[600:])
    columns = [batches.vocabulary_.tolist().index(word) for word in whole.vocabulary_]
    gaps = np.abs(whole.topic_word_[:, None] - batches.topic_word_[:, columns]).sum(-1) / 2
    assert gaps.min(1).max() < 0.04


def test_lists_make_room_for_the_candidates_of_the_set_rule():
    documents, labels = planted(12, 30, length=8, n_words=300)
    prior = dstm.SpikeSlabPrior(max_topics=2, candidates=10)
    assert nmi(dstm.TopicModel(12, prior, random_state=0).fit_transform(documents), labels) > 0.9
