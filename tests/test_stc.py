import jax
import numpy as np
import pytest
from examples import FRUIT, planted
from scipy import optimize, sparse

import dstm_jax as dstm
from dstm_jax.inference.baselines.stc import CodeRule, best_topics
from dstm_jax.inference.runtime.blocks import BlockShape, pack

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def optimal_codes(counts, topics, doc_penalty, coupling, sparsity):
    """One document's objective as the paper states it, given to a generic optimiser."""

    def objective(flat):
        doc, *words = flat.reshape(-1, len(topics))
        total = doc_penalty * doc @ doc
        for count, code, column in zip(counts, words, topics.T, strict=True):
            rate = code @ column + 1e-3
            total += rate - count * np.log(rate)
            total += coupling * (code - doc) @ (code - doc) + sparsity * code.sum()
        return total

    start = np.ones((len(counts) + 1) * len(topics))
    options = {"ftol": 1e-14, "maxfun": 10**5}
    best = optimize.minimize(
        objective, start, method="L-BFGS-B", bounds=optimize.Bounds(0), options=options
    )
    return best.x.reshape(-1, len(topics)), best.fun


def solved(counts, topics, *weights):
    blocks, _ = pack(sparse.csr_array([counts]), BlockShape(len(counts), 1))
    block, rule = jax.tree.map(lambda leaf: leaf[0], blocks), CodeRule(*weights)
    entries = topics.T[block.words]
    doc, words = rule.solve(block, entries, rule.guess(block, entries), 200)
    return np.vstack([doc, words[:, 0]]), rule.objective(block, entries, doc, words)[0]


@pytest.mark.parametrize("weights", [(1.0, 1.0, 0.01), (0.3, 2.0, 0.5), (2.0, 0.2, 1.5)])
def test_codes_match_a_generic_optimiser(weights):
    counts = [1, 4, 1, 2, 1]
    topics = np.random.default_rng(0).dirichlet(np.full(9, 0.3), 4)[:, :5]
    (codes, objective), (best, least) = (
        each(counts, topics, *weights) for each in (solved, optimal_codes)
    )
    np.testing.assert_allclose(codes, best, atol=2e-3)
    assert objective == pytest.approx(least, rel=1e-5)
    assert np.array_equal(codes == 0, best < 1e-6)


def test_transform_gives_the_optimal_code():
    documents, _ = planted(3, 30, length=8, n_words=30, concentration=0.2)
    model = dstm.STC(3, random_state=0).fit(documents)
    counts = model.align([documents[0] + documents[-1]]).counts
    best, _ = optimal_codes(counts.data, model.topic_word_[:, counts.indices], 1, 1, 0.01)
    np.testing.assert_allclose(model.transform(counts)[0], best[0] / best[0].sum(), atol=0.01)


def test_the_topics_step_matches_a_generic_optimiser():
    counts, usage = np.array([[3, 0, 1, 0.2, 0], [9, 0.5, 2, 0, 0]])  # the last word is padding
    best = optimize.minimize(
        lambda p: usage[:4] @ p - (counts[:4] + 0.1) @ np.log(p),
        np.full(4, 0.25),
        bounds=optimize.Bounds(1e-9),
        constraints=optimize.LinearConstraint(np.ones(4), 1, 1),
        tol=1e-12,
    )
    topics, _ = best_topics(counts[:, None], usage[:, None], 0.1, 4)
    np.testing.assert_allclose(topics[:, 0], [*best.x, 0], atol=1e-4)


def test_no_sweep_raises_the_objective():
    documents, _ = planted(3, 30, length=12, n_words=60, concentration=0.5)
    model = dstm.STC(3, max_sweeps=25, tolerance=0, random_state=0).fit(documents)
    gains = np.diff([sweep.log_likelihood for sweep in model.history_])
    assert gains.min() > -1e-5
    assert gains.sum() > 0.05
    assert (model.doc_topic_ == 0).any()


def test_a_large_sparsity_zeroes_every_code():
    assert not solved([1, 2], np.array([[0.6, 0.4], [0.1, 0.9]]), 1.0, 1.0, 1e4)[0].any()
    with pytest.raises(ValueError, match="lower sparsity"):
        dstm.STC(2, sparsity=1e4).fit(FRUIT)


def test_a_text_whose_code_is_zero_still_gets_its_topic():
    model = dstm.STC(2, random_state=0).fit(FRUIT).set_params(sparsity=1e4)
    assert not solved([1], model.topic_word_[:, :1], 1.0, 1.0, 1e4)[0].any()
    names = [model.top_words(3)[topic] for topic in model.predict(["fig", "nut"])]
    assert ("fig" in names[0], "nut" in names[1]) == (True, True)
