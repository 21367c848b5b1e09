"""A plain NumPyro function as a prior."""

import copy
import pickle
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from examples import FRUIT, mixed, order_of
from numpyro.contrib.control_flow import scan
from own_priors import asymmetric, drifting, one_scale
from sklearn.base import clone

import dstm_jax as dstm
from dstm_jax.models.priors.prior import arrays_of, prepared

TESTS, SIGN = Path(__file__).parent, 1
MONTHS = ["2024-01", "2024-02"]
DATED = dstm.Corpus.from_texts(FRUIT, columns={"month": np.repeat(MONTHS, 20), "x": range(40)})


def ready(function, corpus=DATED, side="doc"):
    prior = prepared(function, side, corpus, 2)
    return prior.given(arrays_of(prior, corpus)) if side == "doc" else prior


def with_column(cells):
    return dstm.Corpus.from_tokens([["word"]] * len(cells), columns={"c": cells})


def by_level(data):
    return (1.0 + jnp.arange(len(data.levels["c"])))[data.columns["c"], None]


@pytest.mark.parametrize(
    ("cells", "levels", "codes"),
    [
        (["week 10", " week 2", "week 10"], ("week 2", "week 10"), [1, 0, 1]),
        ([12, 3, -1.5], ("-1.5", "3", "12"), [2, 1, 0]),
        ([2, 2.0, "1.0"], ("1", "2"), [1, 1, 0]),
        (["2024-02", "2023-12"], ("2023-12", "2024-01", "2024-02"), [2, 0]),
        (
            ["2024-01-31", "2024-11-02", "2024-02-01"],
            tuple(f"2024-{m:02}" for m in range(1, 12)),
            [0, 10, 1],
        ),
    ],
)
def test_levels_come_in_their_own_order(cells, levels, codes):
    prior = ready(by_level, with_column(cells))
    assert prior.levels == {"c": levels}
    assert (prior.concentration()[:, 0] - 1).tolist() == codes


def test_a_new_or_blank_level_gets_the_average_prior():
    prior = ready(by_level, with_column(["a", "a", "a", "b"]))
    with pytest.warns(UserWarning, match="1 documents have a level that the fit never saw.*'z'"):
        arrays = arrays_of(prior, with_column(["b", "z", None]))
    assert prior.given(arrays).concentration()[:, 0].tolist() == [2, 1.25, 1.25]


def test_the_average_prior_is_over_pairs_of_levels_that_occur():
    def crossed(data):
        return 1.0 + 9 * (data.columns["c"] == data.columns["d"])[:, None]

    prior = ready(crossed, with_column([*"xyxy"]).with_columns({"d": [*"qpqp"]}))
    blank = with_column([None]).with_columns({"d": ["p"]})
    assert prior.given(arrays_of(prior, blank)).concentration()[0, 0] == 1


def test_new_dates_are_read_as_those_of_the_fit():
    prior = ready(by_level, with_column(["25/03/2024", "03/04/2024"]))
    for day in "03/04/2024", "2024-04-03":
        assert prior.levels["c"][arrays_of(prior, with_column([day]))["c"][0]] == "2024-04-03"


def test_whole_numbers_may_be_read_before_their_levels():
    def codes_first(data):
        codes = data.columns["c"]
        return (1.0 + jnp.arange(len(data.levels["c"])))[codes, None]

    assert ready(codes_first, with_column([7, 3])).concentration()[:, 0].tolist() == [2, 1]


def test_numbers_and_vectors_come_as_floats():
    numbers = ready(lambda data: data.columns["c"][:, None], with_column(["1", 2.5, "n/a"]))
    assert numbers.concentration()[:, 0].tolist() == [1, 2.5, 1.75]
    vectors = ready(lambda data: data.columns["c"], with_column(np.array([[1, 2], [3, 4]])))
    assert vectors.concentration().tolist() == [[1, 2], [3, 4]]


def discrete(data):
    return 0.1 + numpyro.sample("on", dist.Bernoulli(0.5))


def by_document(data):
    return jnp.exp(numpyro.sample("own", dist.Normal().expand([len(data.columns["x"]), 2])))


def centred(data):
    x = data.columns["x"]
    return jnp.exp((x - x.mean())[:, None] * numpyro.sample("slope", dist.Normal(0, 0.1)))


def standardised(data):
    x = data.columns["x"]
    return jnp.exp((x - x.mean())[:, None] / x.std())


def scanned(data):
    def step(last, _):
        return numpyro.sample("walk", dist.Normal(last)), None

    return jnp.exp(scan(step, 0.0, None, length=3)[0])


def sloped(data):
    slopes = numpyro.sample("slopes", dist.Normal().expand([data.n_topics]).to_event(1))
    return 0.1 * jnp.exp(SIGN * data.columns["x"][:, None] * slopes)


def test_centring_a_rare_flag_is_refused():
    flags = with_column([0] * 200).with_columns({"x": np.eye(200)[7]})
    with pytest.raises(ValueError, match="its own columns alone"):
        ready(centred, flags)


@pytest.mark.parametrize(
    ("function", "side", "message"),
    [
        (standardised, "doc", "its own columns alone"),
        (scanned, "doc", "'walk' is inside NumPyro's scan"),
        (discrete, "doc", "'on' is discrete.*subclass of dstm.Prior"),
        (by_document, "doc", "'own' has a value for each document"),
        (centred, "doc", "its own columns alone"),
        (lambda data: 1 + data.columns["x"], "doc", "shape"),
        (lambda data: jnp.ones(3), "doc", r"\(3,\).*\(documents, topics\)"),
        (lambda data: jnp.ones((6, 2)), "word", r"\(6, 2\).*\(topics, words\)"),
        (lambda data: -1.0, "word", "not positive"),
        (lambda data: None, "doc", "must return"),
        (lambda data: data.columns["age"], "doc", "no column 'age'"),
        (drifting, "word", "cannot read the documents' columns"),
        (lambda data: dstm.OneTopicPrior(), "doc", "cannot return a OneTopicPrior"),
        (lambda data: dstm.FocusedPrior(), "word", "needs its weak_smoothing"),
    ],
)
def test_a_function_that_cannot_be_a_prior_says_why(function, side, message):
    with pytest.raises(ValueError, match=message):
        ready(function, side=side)


def test_a_prior_keeps_the_numbers_that_its_function_had():
    """In a notebook, a variable that a function reads is often set anew."""
    table = np.ones(2)
    first = ready(function := lambda data: jnp.asarray(table) * one_scale(data))
    table = np.full(2, 3.0)
    second = ready(function)
    np.testing.assert_allclose(second.concentration(), 3 * first.concentration(), rtol=1e-6)
    assert first.traced != second.traced == ready(function).traced


def test_values_are_means_and_not_medians():
    prior = ready(one_scale)
    wide = replace(prior, locations={"scale": np.float32(0)}, log_scales={"scale": np.float32(0)})
    assert wide.values["scale"] == pytest.approx(np.exp(0.5), rel=0.01)


def test_a_deterministic_site_is_averaged_too():
    def squared(data):
        return 1 + numpyro.deterministic("square", numpyro.sample("x", dist.Normal()) ** 2)

    wide = replace(ready(squared), log_scales={"x": np.float32(0)})
    assert wide.values["square"] == pytest.approx(1, abs=0.3)


@pytest.mark.slow
def test_a_function_that_has_changed_changes_no_copy_of_the_model(monkeypatch, tmp_path):
    corpus = DATED.with_columns({"x": np.repeat([1.0, -1.0], 20)})
    model = dstm.TopicModel(2, sloped, random_state=0).fit(corpus)
    shares, pickled = model.transform(corpus), pickle.dumps(model)
    model.save(path := tmp_path / "model.dstm")
    code = "import pickle, sys; pickle.load(sys.stdin.buffer)"
    subprocess.run([sys.executable, "-c", code], input=pickled, cwd=TESTS, check=True)

    monkeypatch.setitem(globals(), "SIGN", -1)
    assert np.array_equal(copy.deepcopy(model).transform(corpus), shares)
    for reopen in lambda: pickle.loads(pickled), lambda: dstm.load(path, doc_prior=sloped):
        with pytest.raises(ValueError, match="does not compute what"):
            reopen()


@pytest.fixture(scope="module")
def fitted():
    return dstm.TopicModel(2, drifting, random_state=0).fit(DATED)


@pytest.mark.slow
def test_what_a_function_learned_is_used_saved_and_pickled(fitted, tmp_path):
    empty = dstm.Corpus.from_texts(["", ""], columns={"month": MONTHS})
    shares = fitted.transform(empty)
    assert shares[[0, 1], fitted.labels_[[0, -1]]].min() > 0.8
    assert fitted.doc_prior_.values["steps"].shape == (2, 2)

    fitted.save(path := tmp_path / "model.dstm")
    dstm.load(path, doc_prior=drifting).save(path)
    for other in dstm.load(path, doc_prior=drifting), pickle.loads(pickle.dumps(fitted)):
        assert np.array_equal(other.transform(empty), shares)
    assert clone(fitted).doc_prior is drifting
    with pytest.raises(ValueError, match="doc_prior=drifting"):
        dstm.load(path)
    for wrong in asymmetric, lambda data: 2 * drifting(data), dstm.DirichletPrior():
        with pytest.raises(ValueError, match="does not compute what drifting did"):
            dstm.load(path, doc_prior=wrong)


@pytest.mark.slow
def test_a_fitted_models_program_and_posterior_use_what_it_learned(fitted):
    toy = dstm.Corpus.from_texts(["plum", "plum"], columns={"month": MONTHS})
    learned = np.asarray(fitted.program(toy).doc_prior.concentration())
    flat = np.full((2, 6), 1 / 6)
    expected = learned / learned.sum(1, keepdims=True)
    np.testing.assert_allclose(dstm.exact_posterior(fitted, toy, flat).assignments, expected, 1e-4)
    assert abs(expected[0, 0] - expected[1, 0]) > 0.6


@pytest.mark.slow
def test_a_held_prior_stays_held_in_a_file(fitted, tmp_path):
    dstm.TopicModel(2, fitted.doc_prior_.held()).fit(DATED).save(path := tmp_path / "model.dstm")
    loaded, swapped = dstm.load(path, doc_prior=drifting), DATED.select(np.arange(40)[::-1])
    swapped = swapped.with_columns({"month": DATED.columns["month"]})
    for learn in loaded.partial_fit, loaded.fit:
        steps = learn(swapped).doc_prior_.values["steps"]
        assert np.array_equal(steps, fitted.doc_prior_.values["steps"])


class Scaled(dstm.LearnedPrior):
    log_scale: float = dstm.learned(0.0)

    def concentration(self):
        return jnp.exp(self.log_scale)


@pytest.mark.slow
def test_the_posterior_of_a_fitted_model_uses_its_word_prior():
    model = dstm.TopicModel(2, word_prior=Scaled(), random_state=0).fit(FRUIT)
    toy, scale = ["plum pear", "nut plum"], float(model.word_prior_.concentration())
    same = dstm.LDA(2, word_smoothing=scale)
    expected = dstm.exact_posterior(same, model.align(toy)).log_evidence
    assert scale < 0.8
    assert dstm.exact_posterior(model, toy).log_evidence == pytest.approx(expected, abs=1e-4)
    with pytest.raises(ValueError, match=r"model\.align"):
        model.program(["other", "words"])


@pytest.mark.slow
def test_partial_fit_goes_on_learning():
    first, topics = mixed([0.1, 0.1], 300, 10, 40)
    model = dstm.TopicModel(2, asymmetric, random_state=0).fit(first)
    later = np.random.default_rng(1).multinomial(10, np.tile(topics.mean(0), (900, 1)))
    before = model.doc_prior_.values["smoothing"]
    assert (model.partial_fit(later).doc_prior_.values["smoothing"] > 3 * before).all()


@pytest.mark.slow
def test_a_laplace_site_takes_proximal_steps():
    def effects(data):
        slopes = numpyro.sample("slopes", dist.Laplace(0, 0.03).expand([2, 2]).to_event(2))
        return numpyro.param("level", 1.0, constraint=dist.constraints.positive) * jnp.exp(
            data.columns["x"] @ slopes
        )

    x = np.random.default_rng(0).normal(size=(600, 2))
    counts, topics = mixed(0.3 * np.exp(np.c_[x[:, 0], 0 * x[:, 0]]), 600, 12, 60)
    corpus = dstm.Corpus.from_counts(counts, columns={"x": x})
    model = dstm.TopicModel(2, dstm.FunctionPrior(effects, method="map"), random_state=0)
    values = model.fit(corpus).doc_prior_.values
    slopes = np.asarray(values["slopes"])[:, order_of(model, topics)]
    assert slopes[0, 0] > 0.4
    assert slopes[1].tolist() == [0, 0]
    assert values["level"] == pytest.approx(0.3, rel=0.3)


@pytest.mark.slow
def test_a_learned_scale_does_not_collapse():
    """The joint density of a scale and its centred deviations has no top."""

    def by_group(data):
        shape = len(data.levels["group"]), data.n_topics
        scale = numpyro.sample("scale", dist.HalfNormal(1.0))
        logs = numpyro.sample("logs", dist.Normal(-1, scale).expand(shape).to_event(2))
        return jnp.exp(logs)[data.columns["group"]]

    groups, logs = np.arange(400) // 4, np.random.default_rng(0).normal(-1, 0.8, (100, 3))
    counts, _ = mixed(np.exp(logs)[groups], 400, 15, 90)
    corpus = dstm.Corpus.from_counts(counts, columns={"group": groups})
    model = dstm.TopicModel(3, by_group, random_state=0).fit(corpus)
    assert model.doc_prior_.values["scale"] == pytest.approx(0.8, rel=0.3)


@pytest.mark.slow
def test_word_priors_add(tmp_path):
    seeds = dstm.SeedWordsPrior({"parts": ["nut"]})
    sparse = dstm.SparsePrior(["plum pear fig bolt nut gear secret"], l1=0.01)
    prior = seeds + sparse + one_scale
    model = dstm.TopicModel(2, word_prior=prior, random_state=0).fit(FRUIT)
    terms = model.word_prior_.terms
    expected = sum(term.concentration() for term in terms)
    np.testing.assert_allclose(model._fitted.fit.weights - model._fitted.fit.counts, expected, 1e-3)
    assert (model.topic_names_[0], model.labels_[-1]) == ("parts", 0)
    assert terms[1].weights.any()
    # Where the lasso holds those weights at zero, the scale must make the topics sparse.
    other = clone(model).set_params(word_prior=seeds + replace(sparse, l1=1.0) + one_scale)
    assert other.fit(FRUIT).word_prior_.values["2.scale"] < 0.3 < terms[2].values["scale"]

    model.save(path := tmp_path / "model.dstm")
    assert b"secret" not in path.read_bytes()
    assert np.array_equal(dstm.load(path).transform(FRUIT), model.transform(FRUIT))
    assert (
        dstm.load(path, word_prior=prior).word_prior_.values["2.scale"] == terms[2].values["scale"]
    )


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["cvb0", "gibbs"])
def test_what_is_added_to_focused_words_joins_their_weak_prior(engine, tmp_path):
    prior = dstm.FocusedPrior() + dstm.SeedWordsPrior({"parts": ["nut"]})
    dstm.check_prior(prior)
    model = dstm.TopicModel(2, dstm.SpikeSlabPrior(), prior, engine=engine, random_state=0)
    model.fit(FRUIT).save(path := tmp_path / "model.dstm")
    assert sorted(dstm.load(path).focused_terms()[0]) == ["bolt", "gear", "nut"]
    assert dstm.load(path).word_prior == prior


@pytest.mark.slow
def test_a_word_prior_that_is_loaded_without_its_function_loses_nothing(tmp_path):
    prior, path = dstm.FocusedPrior() + one_scale, tmp_path / "model.dstm"
    model = dstm.TopicModel(2, dstm.SpikeSlabPrior(), prior, random_state=0).fit(FRUIT)
    model.save(path)
    bare = dstm.load(path)
    assert bare.focused_terms() == model.focused_terms()
    assert np.array_equal(bare.topic_sparsity_, model.topic_sparsity_)
    for needs_function in lambda: bare.sample(docs=FRUIT), lambda: dstm.log_evidence(bare, FRUIT):
        with pytest.raises(ValueError, match="word_prior="):
            needs_function()
    bare.save(path)
    assert dstm.load(path, word_prior=prior).word_prior_.values == model.word_prior_.values


class Quartered(dstm.DirichletPrior):
    def learn(self, counts, occupied):
        return replace(self, smoothing=jnp.float32(0.25))


@pytest.mark.slow
def test_a_term_learns_in_closed_form_as_it_would_alone():
    model = dstm.TopicModel(2, word_prior=Quartered(1.0) + dstm.DirichletPrior(0.01)).fit(FRUIT)
    assert model.word_prior_.concentration() == pytest.approx(0.26)


def test_only_word_priors_add():
    with pytest.raises(ValueError, match="only word priors add"):
        dstm.TopicModel(2, dstm.DirichletPrior() + asymmetric).fit(FRUIT)
    with pytest.raises(ValueError, match="only one may select"):
        ready(dstm.FocusedPrior() + dstm.SpikeSlabPrior(), side="word").effective()


def signed(data):
    return 1 + numpyro.sample("shift", dist.Normal())


def rewarded(data):
    shift = numpyro.sample("shift", dist.Normal())
    numpyro.factor("smooth", shift**2)
    return 1 + jnp.tanh(shift) / 2


class Rewarded(Scaled):
    def penalty(self):
        return -(self.log_scale**2)


class Careless(dstm.SpikeSlabPrior):
    def log_prob(self, rows):
        return rows.log_dirichlet(self.smoothing).sum()


class Doubled(dstm.SpikeSlabPrior):
    def pseudo_counts(self, summary, counts, occupied):
        return 2 * super().pseudo_counts(summary, counts, occupied)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("prior", "statement"),
    [
        (signed, "negative concentration"),
        (rewarded, "check its sign"),
        (Rewarded(), "check its sign"),
        (lambda data: jnp.ones(data.n_topics + 1), "does not broadcast"),
        (lambda data: Careless(one_scale(data)), "log_prob is the log chance"),
        (lambda data: Doubled(one_scale(data)), "next token's chances"),
    ],
)
def test_a_wrong_sign_shape_or_fast_form_fails_the_check(prior, statement):
    with pytest.raises(AssertionError, match=statement):
        dstm.check_prior(prior, "doc")


@pytest.mark.slow
def test_values_that_overflow_are_named():
    def raw(data):
        return jnp.exp(1e3 * data.columns["x"][:, None] * numpyro.sample("b", dist.Normal()) / 40)

    with pytest.raises(FloatingPointError, match="scale its columns"):
        dstm.TopicModel(2, raw, random_state=0).fit(DATED)
