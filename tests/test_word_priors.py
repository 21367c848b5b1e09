"""The learned word priors and their loop, against urns, enumeration and SciPy."""

import dataclasses
import itertools
import math
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from examples import FRUIT
from hypothesis import given
from hypothesis import strategies as st
from numpyro.infer.util import log_density
from oracles import urn_probability
from scipy import optimize, special
from sklearn.base import clone

import dstm_jax as dstm
from dstm_jax.inference.learning.learner import Learner
from dstm_jax.models import proximal
from dstm_jax.models.priors import word_features
from dstm_jax.models.row_counts import RowCounts
from dstm_jax.resources import words

WORDS = ["plum", "pear", "fig", "bolt", "nut", "gear"]
PROBABILITIES = dict(zip(WORDS, [3, 1, 2, 1, 2, 3], strict=True))
VECTORS = dict(zip(WORDS, [[3, 1], [4, 0], [3, -1], [-3, 1], [-4, 0], [-3, -1]], strict=True))
GROUPS = {"fruit": WORDS[:3], "parts": WORDS[3:]}
PRIORS = {
    "sparse": dstm.SparsePrior(PROBABILITIES, l1=0.3),
    "group": dstm.GroupPrior.paper(PROBABILITIES, GROUPS),
    "embedding": dstm.EmbeddingPrior(VECTORS),
    "features": dstm.WordFeaturesPrior(VECTORS, neighbours=2),
}

# Three topics over twelve words, of which the last topic is empty.
COUNTS = np.float32(
    [[40, 25, 9, 0, 1, 0, 0, 0, 2, 1, 0, 0], [0, 0, 1, 30, 14, 6, 1, 0, 0, 0, 1, 0], [0] * 12]
)
BASE = np.linspace(1, 3, 12)


def prepared(prior, shape):
    vocabulary = [f"w{n}" for n in range(shape[1])]
    corpus = dstm.Corpus.from_counts(np.zeros((0, shape[1])), vocabulary)
    prior.check("word", shape[1])
    return prior.for_words(vocabulary).for_corpus(corpus, shape[0])


@jax.jit
def learn(learner, counts):
    return learner.step(counts, jnp.sign(counts))


def learned_on(counts, prior):
    learner = learn(Learner.of(prepared(prior, counts.shape)), counts)
    return learner.finished(counts, np.sign(counts))


def count_loss(concentration, counts, occupied):
    rows = RowCounts.of(jnp.atleast_2d(counts), jnp.atleast_2d(occupied), of_documents=False)
    return -rows.log_dirichlet(concentration).sum()


def exact_loss(concentration, counts):
    concentration, counts = np.float64(concentration), np.float64(counts)
    totals = concentration.sum(-1)
    rows = special.gammaln(totals + counts.sum(-1)) - special.gammaln(totals)
    return (
        rows.sum()
        - (special.gammaln(concentration + counts) - special.gammaln(concentration)).sum()
    )


@given(st.lists(st.integers(0, 3), max_size=12), st.floats(-9, 5))
def test_the_loss_is_minus_the_log_of_an_urn_product(draws, power):
    concentration = np.float32([1, 2, 0.5, 3]) * 10**power
    counts = np.bincount(draws, minlength=4).astype(np.float32)
    expected = -math.log(urn_probability(concentration, draws))
    assert count_loss(concentration, counts, np.sign(counts)) == pytest.approx(expected, abs=2e-4)


@pytest.mark.parametrize("scale", [1e-8, 0.5, 1e4])
@pytest.mark.parametrize("counts", [[5, 1, 0], [3e6, 1, 2e4]])
def test_the_gradient_keeps_its_digits_in_float32(scale, counts):
    beta, n = np.full(3, scale), np.array(counts, float)
    total = special.digamma(3 * scale + n.sum()) - special.digamma(3 * scale)
    expected = beta * (total - special.digamma(beta + n) + special.digamma(beta))
    table = jnp.float32(n)
    found = jax.grad(lambda x: count_loss(jnp.exp(x), table, jnp.sign(table)))(jnp.log(beta))
    np.testing.assert_allclose(found, expected, atol=1e-4 * max(scale, 1), rtol=1e-4)


def test_expected_counts_with_their_occupancy_are_near_the_expected_loss():
    chances, beta = np.array([0.3, 0.1, 0.6, 0.2]), np.float32([0.1, 0.1])

    def slope(counts, occupied):
        """The pull of the first cell, less that of the row's total."""
        tables = jnp.float32([counts, 9 - counts]), jnp.float32([occupied, 1])
        return float(np.diff(jax.grad(count_loss)(beta, *tables))[0]) * 0.1

    expected = sum(
        np.where(taken, chances, 1 - chances).prod() * slope(sum(taken), any(taken))
        for taken in itertools.product((0, 1), repeat=4)
    )
    found = slope(chances.sum(), 1 - (1 - chances).prod())
    assert found == pytest.approx(expected, abs=0.01)
    assert slope(chances.sum(), 1) != pytest.approx(expected, abs=0.1)


def test_a_worked_toy():
    prior = dstm.SparsePrior(np.ones(3), smoothing=0.5, l1=0.5, steps=500)
    fitted = learned_on(np.float32([[5, 1, 0]]), prior)
    np.testing.assert_allclose(fitted.weights, [[1.024935, 0, -0.394964]], atol=1e-4)
    assert fitted.report.objective == pytest.approx(4.690589, abs=1e-4)
    assert fitted.report.nonzero_share == pytest.approx(2 / 3)
    assert (fitted.weighted_up(), fitted.weighted_down()) == ([["w0"]], [["w2"]])


@pytest.mark.parametrize("group", [0, 0.6])
@pytest.mark.parametrize("method", ["newton", "fista"])
def test_proximal_solutions_match_scipy_and_meet_the_kkt_conditions(method, group):
    labels, base = np.arange(12) // 3, 6 * BASE / BASE.sum()
    settings = {"l1": 0.5, "power": 1.0, "total": 6.0, "method": method, "steps": 2000}
    prior = dstm.GroupPrior(BASE, labels, group_penalty=group, **settings)
    fitted = learned_on(COUNTS, prior if group else dstm.SparsePrior(BASE, **settings))

    def objective(parts):
        weights = (parts[:36] - parts[36:]).reshape(3, 12)
        norms = np.sqrt((weights.reshape(3, 4, 3) ** 2).sum(-1) + 1e-12)
        return exact_loss(base * np.exp(weights), COUNTS) + 0.5 * parts.sum() + group * norms.sum()

    options = {"maxfun": 10**5, "ftol": 1e-14}
    best = optimize.minimize(objective, np.zeros(72), bounds=[(0, None)] * 72, options=options)
    np.testing.assert_allclose(fitted.weights.ravel(), best.x[:36] - best.x[36:], atol=0.01)
    assert fitted.report.objective == pytest.approx(best.fun, abs=2e-3)
    assert fitted.report.kkt_residual < 1e-3
    assert 0.1 < fitted.report.nonzero_share < 0.6
    if group:
        used = np.asarray(fitted.weights).reshape(3, 4, 3).any(-1)
        assert 0 < used[:2].sum() < 8


def test_the_newton_step_never_raises_the_objective():
    prior = dstm.GroupPrior.paper(BASE, np.arange(12) // 3, total=0.01, method="newton", steps=1)
    learner, objectives = Learner.of(prepared(prior, COUNTS.shape)), []
    for _ in range(30):
        objectives.append(learner.finished(COUNTS, np.sign(COUNTS)).report.objective)
        learner = learn(learner, COUNTS)
    assert np.diff(objectives).max() < 1e-3
    assert objectives[-1] < objectives[0] - 10


@pytest.mark.slow
def test_a_large_penalty_or_a_small_scale_gives_lda():
    vocabulary = dstm.Corpus.of(FRUIT).vocabulary
    smoothing = np.array([PROBABILITIES[word] for word in vocabulary]) / 12
    lda = dstm.LDA(2, word_smoothing=smoothing, random_state=0).fit(FRUIT)
    prior = dstm.SparsePrior(PROBABILITIES, l1=100.0, power=1.0, total=1.0)
    model = dstm.TopicModel(2, word_prior=prior, random_state=0).fit(FRUIT)
    np.testing.assert_allclose(model.topic_word_, lda.topic_word_, atol=1e-5)
    assert model.word_prior_.report.nonzero_share == 0

    table = np.random.default_rng(0).normal(size=(12, 4))
    flat = learned_on(COUNTS, dstm.EmbeddingPrior(table, scale=1e-3, smoothing=0.05, steps=300))
    np.testing.assert_allclose(flat.concentration(), 0.05, rtol=1e-3)


@pytest.mark.slow
def test_planted_directions_are_recovered_however_the_vectors_are_turned():
    rng = np.random.default_rng(0)
    table, directions = rng.normal(size=(600, 4)), rng.normal(0, 2, (3, 4))
    logits = directions @ words.reduced(table).T
    topics = [rng.dirichlet(600 * special.softmax(row)) for row in logits]
    counts = np.float32([rng.multinomial(5000, topic) for topic in topics])
    turned = table @ np.linalg.qr(rng.normal(size=(4, 4)))[0]
    settings = {"smoothing": 1.0, "scale": 2.0, "steps": 30, "optimizer": optax.lbfgs()}
    first, second = (
        learned_on(counts, dstm.EmbeddingPrior(t, **settings)) for t in (table, turned)
    )
    np.testing.assert_allclose(first.directions, directions, atol=0.35)
    np.testing.assert_allclose(first.log_factors(), second.log_factors(), atol=0.02)
    expected = exact_loss(first.concentration(), counts) + (first.directions**2).sum() / 8
    assert first.report.objective == pytest.approx(float(expected), rel=1e-5)


def test_the_graph_penalty_is_the_laplacian_form_of_each_words_neighbours():
    rng = np.random.default_rng(0)
    table = rng.normal(size=(12, 5)) * (np.arange(12) != 4)[:, None]
    prior = prepared(dstm.WordFeaturesPrior(table, neighbours=2, scale=0.5), (3, 12))
    points, links = words.reduced(table), np.zeros((12, 12))
    known = [word for word in range(12) if word != 4]
    for word in known:
        nearest = sorted(known, key=lambda other: -points[word] @ points[other])[1:3]
        links[word, nearest] = links[nearest, word] = 1
    precision = np.diag(links.sum(1) + word_features.RIDGE) - links
    weights, shared = rng.normal(size=(3, 12)), rng.normal(size=12)
    expected = np.trace(weights @ precision @ weights.T) * 2 + shared @ shared / 2
    found = prior.at({"weights": weights, "shared_weights": shared}).penalty()
    assert found == pytest.approx(expected, rel=1e-5)
    assert prior.missing_words == ["w4"]


def test_the_declaration_holds_the_lassos():
    prior = prepared(
        dstm.GroupPrior(np.ones(3), np.array([0, 0, 1]), l1=1, group_penalty=2), (1, 3)
    )
    score, _ = log_density(prior.declare, (1, 3), {}, {"weights": jnp.array([[3.0, -4, 1]])})
    assert score == pytest.approx(-(8 + 2 * (5 + 1)))


def test_a_users_lasso_is_solved_and_never_dropped():
    class Lifted(dstm.LearnedPrior):
        lifts: float = dstm.learned(None)
        level: float = dstm.learned(0.0)

        def concentration(self):
            return jnp.exp(self.level + self.lifts)

        def lassos(self):
            return {"lifts": proximal.Lasso(1.0)}

    fitted = learned_on(COUNTS, Lifted(np.zeros((3, 12)), steps=500))
    assert fitted.report.kkt_residual < 1e-2
    assert 0 < fitted.report.nonzero_share < 0.5
    with pytest.raises(ValueError, match="would ignore the lasso"):
        learned_on(COUNTS, Lifted(np.zeros((3, 12)), optimizer=optax.adam(0.1)))
    with pytest.raises(ValueError, match="needs a curvature"):
        learned_on(COUNTS, Lifted(np.zeros((3, 12)), optimizer=proximal.diagonal_newton()))


@pytest.fixture(params=PRIORS, scope="module")
def model(request):
    return dstm.TopicModel(2, word_prior=PRIORS[request.param], random_state=0).fit(FRUIT)


def test_a_fit_weights_up_each_topics_own_words(model):
    prior = model.word_prior_
    assert sorted(map(sorted, model.top_words(3))) == sorted(map(sorted, GROUPS.values()))
    for top, up, down in zip(
        model.top_words(3), prior.weighted_up(), prior.weighted_down(), strict=True
    ):
        assert up or down
        assert set(up) <= set(top)
        assert not set(down) & set(top)
    weights = model._fitted.fit.weights - model._fitted.fit.counts
    np.testing.assert_allclose(prior.concentration(), weights, rtol=1e-3, atol=1e-5)
    if isinstance(prior, dstm.GroupPrior):
        assert [[set(g) for g in up] for up in prior.groups_up()] == [
            [set(t)] for t in model.top_words(3)
        ]
        lowered = prior.at({"weights": -prior.weights})
        assert (lowered.groups_down(), lowered.groups_up()) == (prior.groups_up(), [[], []])


def test_a_saved_prior_comes_back_whole_and_fits_again(model, tmp_path):
    model.save(tmp_path / "model.dstm")
    dstm.load(tmp_path / "model.dstm").save(tmp_path / "model.dstm")
    for loaded in (dstm.load(tmp_path / "model.dstm"), pickle.loads(pickle.dumps(model))):
        assert type(loaded.word_prior_) is type(model.word_prior_)
        for name, value in vars(model.word_prior_).items():
            assert np.array_equal(getattr(loaded.word_prior_, name), value), name
        assert np.array_equal(loaded.transform(["fig nut"]), model.transform(["fig nut"]))
        assert np.array_equal(clone(loaded).fit(FRUIT).topic_word_, model.topic_word_)


def test_a_fitted_prior_serves_its_own_words_and_topics_only(model):
    prior = model.word_prior_
    frozen = dstm.TopicModel(2, word_prior=dataclasses.replace(prior, steps=0), random_state=0)
    assert np.array_equal(frozen.fit(FRUIT).word_prior_.concentration(), prior.concentration())
    assert frozen.word_prior_.report is None
    with pytest.raises(ValueError, match="another vocabulary"):
        dstm.TopicModel(2, word_prior=prior).fit([*FRUIT, "kiwi"])
    with pytest.raises(ValueError, match="unlearned"):
        dstm.TopicModel(3, word_prior=prior).fit(FRUIT)
    program = dstm.TopicModel(3, word_prior=prior.unlearned()).program(model.vocabulary_)
    assert program.word_prior.concentration().shape == (3, 6)


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        (dstm.SparsePrior(l1=-1), "l1"),
        (dstm.SparsePrior(method="owl"), "method"),
        (dstm.SparsePrior(optimizer=optax.adam(0.1)), "would ignore the lasso"),
        (dstm.GroupPrior(group_penalty=float("nan")), "group_penalty"),
        (dstm.EmbeddingPrior(scale=0), "scale"),
        (dstm.EmbeddingPrior(optimizer=optax.adam), "optimizer must be"),
        (dstm.WordFeaturesPrior(neighbours=0), "neighbours"),
    ],
)
def test_bad_settings_are_refused(prior, message):
    with pytest.raises(ValueError, match=message):
        dstm.TopicModel(2, word_prior=prior).fit(FRUIT)


def test_misuse_is_refused():
    with pytest.raises(ValueError, match="is a word prior"):
        dstm.TopicModel(2, doc_prior=dstm.SparsePrior()).fit(FRUIT)
    with pytest.raises(ValueError, match="must know the words"):
        dstm.TopicModel(2, word_prior=dstm.SparsePrior()).fit(dstm.Corpus.of(FRUIT).counts)
    with pytest.raises(ValueError, match="word_prior_"):
        dstm.SparsePrior().weighted_up()


def test_true_vectors_predict_held_out_words_and_random_ones_do_not():
    rng = np.random.default_rng(0)
    table = np.eye(4)[np.arange(400) // 100] + rng.normal(0, 0.1, (400, 4))
    topics = np.arange(400) % 4
    counts = np.array([rng.multinomial(8, (np.arange(400) // 100 == k) / 100) for k in topics])

    def perplexity(prior):
        model = dstm.TopicModel(4, word_prior=prior, random_state=0).fit(counts[:120])
        return dstm.perplexity(model, counts[120:])

    plain = perplexity(dstm.DirichletPrior(0.3))
    assert perplexity(dstm.EmbeddingPrior(table, power=0)) < 0.9 * plain
    assert perplexity(dstm.EmbeddingPrior(rng.permutation(table), power=0)) > 0.98 * plain


def test_a_fitted_prior_keeps_the_order_of_its_topics(model):
    for seed in range(1, 5):
        again = dstm.TopicModel(2, word_prior=model.word_prior_, random_state=seed).fit(FRUIT)
        assert np.array_equal(again.labels_, model.labels_)


def test_vectors_join_documents_that_share_no_word():
    documents = [[f"w{2 * n}", f"w{2 * n + 1}"] for n in range(30)]
    noise = np.random.default_rng(0).normal(0, 0.1, (60, 3))
    vectors = {f"w{n}": np.eye(3)[n // 20] + noise[n] for n in range(60)}
    model = dstm.TopicModel(3, word_prior=dstm.EmbeddingPrior(vectors), random_state=0)
    assert dstm.evaluation.nmi(model.fit_transform(documents), np.arange(30) // 10) > 0.99
