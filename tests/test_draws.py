"""Posterior draws and the evidence, against quadrature, enumeration and simulation."""

import warnings
from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from examples import FRUIT, mixed, order_of
from numpyro import handlers
from numpyro.infer import MCMC, NUTS, DiscreteHMCGibbs
from oracles import corpus_posterior, selector_posterior, urn_probability
from own_priors import asymmetric, one_scale
from scipy import stats

import dstm_jax as dstm

pytestmark = pytest.mark.slow

WORDS = [[0, 0, 1], [2, 2], [1, 2]]
TOY = [["abc"[word] for word in words] for words in WORDS]


class Hyperprior(dstm.Prior):
    """The hyperprior of `one_scale`, declared by a class."""

    def concentration(self):
        return 5.0

    def declare(self, rows, size, lengths=None):
        return jnp.broadcast_to(one_scale(None), (rows, size))


def slab(data):
    return dstm.SpikeSlabPrior(one_scale(data))


def focused(data):
    return dstm.FocusedPrior(one_scale(data), 0.2)


def dirichlet_rows(scale, size):
    return lambda draws: urn_probability([scale] * size, draws)


def spike_rows(scale, size, cap, weak=1e-9):
    return cache(lambda draws: selector_posterior(draws, size, scale, cap=cap, weak=weak)[0])


# For each case: the model's priors, and the chances of a document's and a topic's draws at a scale.
PLAIN = dstm.DirichletPrior(0.3)
CASES = {
    "documents": ((one_scale, PLAIN), lambda x: (dirichlet_rows(x, 2), dirichlet_rows(0.3, 3))),
    "words": ((PLAIN, one_scale), lambda x: (dirichlet_rows(0.3, 2), dirichlet_rows(x, 3))),
    "class": ((PLAIN, Hyperprior()), lambda x: (dirichlet_rows(0.3, 2), dirichlet_rows(x, 3))),
    "slab": ((slab, PLAIN), lambda x: (spike_rows(x, 2, 2), dirichlet_rows(0.3, 3))),
    "focused": ((PLAIN, focused), lambda x: (dirichlet_rows(0.3, 2), spike_rows(x, 3, None, 0.2))),
}


@cache
def by_quadrature(case):
    """The evidence, the mean of the scale's log, and the chances that tokens share a topic."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(20)
    logs, found = nodes - 0.5, []
    for scale in np.exp(logs):
        document, topic = CASES[case][1](scale)
        found.append(
            corpus_posterior(
                WORDS,
                2,
                lambda lists, document=document: np.prod([document(tuple(z)) for z in lists]),
                lambda words, topic=topic: topic(tuple(words)),
            )
        )
    joint = weights / weights.sum() * [evidence for evidence, _ in found]
    same_topic = np.average([together for _, together in found], 0, joint)
    return np.log(joint.sum()), np.average(logs, weights=joint), same_topic


@pytest.mark.parametrize("sampler", ["gibbs", "numpyro"])
@pytest.mark.parametrize("case", CASES)
def test_both_samplers_agree_with_quadrature_under_a_hyperprior(case, sampler):
    _, log_scale, same_topic = by_quadrature(case)
    model = dstm.TopicModel(2, *CASES[case][0], random_state=0)
    found = dstm.sample_posterior(model, TOY, sampler=sampler, n_draws=3000)
    [scales] = [draws for name, draws in found.draws.items() if name.endswith(".scale")]
    assert scales.shape == (4, 3000)
    assert np.log(scales).mean() == pytest.approx(log_scale, abs=0.06)
    np.testing.assert_allclose(found.same_topic, same_topic, atol=0.03)


@pytest.mark.parametrize("case", ["documents", "words", "focused"])
def test_the_evidence_integrates_over_a_hyperprior(case):
    found = dstm.log_evidence(dstm.TopicModel(2, *CASES[case][0], random_state=0), TOY)
    assert abs(found.estimate - by_quadrature(case)[0]) < 3 * found.standard_error < 0.3


@pytest.mark.parametrize(
    "model",
    [
        dstm.LDA(3),
        dstm.DualSparse(2),
        dstm.DualSparse(2, weak_smoothing=1e-7, max_topics=None),
        dstm.MixtureOfUnigrams(3),
        dstm.TopicModel(3, dstm.TopicRatesPrior(rates=np.array([3, 1, 0.2]), max_topics=2)),
    ],
    ids=["lda", "default", "paper", "mixture", "rates"],
)
def test_the_evidence_is_that_of_enumeration(model):
    toy = ["plum pear plum", "bolt nut nut", "pear fig", "gear bolt", ""]
    found = dstm.log_evidence(model.set_params(random_state=0), toy)
    exact = dstm.exact_posterior(model, toy).log_evidence
    assert abs(found.estimate - exact) < 3 * found.standard_error < 0.5


def test_the_evidence_picks_the_planted_number_of_topics():
    counts, _ = mixed([0.1] * 3, 40, 6, 20)
    found = [dstm.log_evidence(dstm.LDA(k, random_state=0), counts) for k in (1, 3, 9)]
    alone = urn_probability([0.05] * 20, np.repeat(np.arange(20), counts.sum(0)))
    assert found[0].estimate == pytest.approx(np.log(alone), abs=0.01)
    for other in found[0], found[2]:
        assert found[1].estimate - other.estimate > 3 * (
            found[1].standard_error + other.standard_error
        )


def test_an_evidence_that_cannot_be_trusted_says_so():
    counts, _ = mixed([0.1] * 3, 100, 6, 20)
    with pytest.warns(UserWarning, match="likely too low"):
        assert dstm.log_evidence(dstm.LDA(3, random_state=0), counts, n_steps=5).standard_error > 3
    corpus = dstm.Corpus.from_counts(counts, columns={"x": range(100)})
    with pytest.raises(ValueError, match="has a penalty"):
        dstm.log_evidence(dstm.TopicModel(3, dstm.CovariatePrior("x")), corpus)


def invariants(doc_topic, topic_word):
    """Numbers that relabelling the topics leaves alone, for one draw or for many."""
    chances = doc_topic @ topic_word
    return [
        chances[..., 0, 0],
        (doc_topic[..., 0, :] * doc_topic[..., 1, :]).sum(-1),
        (topic_word**2).sum((-1, -2)),
    ]


@pytest.mark.parametrize(
    ("model", "site"),
    [
        (
            dstm.DualSparse(3, weak_smoothing=1e-7, learn=["doc_smoothing", "word_smoothing"]),
            "word_prior.smoothing",
        ),
        (dstm.TopicModel(3, dstm.SpikeSlabPrior(), dstm.FocusedPrior(3.0, 0.3)), None),
        (dstm.TopicModel(3, asymmetric, dstm.DirichletPrior(0.3)), "doc_prior.smoothing"),
    ],
    ids=["dual-sparse", "focused", "function"],
)
def test_simulation_based_calibration(model, site):
    """Over simulations, the truth's rank among the posterior's draws is uniform."""
    program, lengths, ranks = model.program(list("abcdef")), np.full(6, 5), []
    simulate = jax.jit(
        lambda key: _values(handlers.trace(handlers.seed(program, key)).get_trace(lengths))
    )
    rng = np.random.default_rng(0)
    for seed in range(120):
        truth = jax.device_get(simulate(jax.random.key(seed)))
        corpus = program.corpus(truth["words"], lengths)
        posterior = _posterior(model, program, corpus, seed)
        drawn = invariants(posterior.doc_topic(), posterior.topic_word())
        true = invariants(truth["doc_topic"], truth["topic_word"])
        if site:
            drawn.append(posterior.draws[site].reshape(1, 19, -1).sum(-1))
            true.append(truth[site].sum())
        # Shares of exactly 0 or 1 tie, and the truth takes any place among its equals.
        below = [
            (x < t - 1e-5).sum() + rng.integers((abs(x - t) <= 1e-5).sum() + 1)
            for x, t in zip(drawn, true, strict=True)
        ]
        ranks.append(below)
    for column in np.transpose(ranks):
        assert stats.chisquare(np.bincount(column // 4, minlength=5)).pvalue > 0.002


def _values(trace):
    return {name: site["value"] for name, site in trace.items() if site["type"] == "sample"}


def _posterior(model, program, corpus, seed):
    """What `model.sample` runs, without the fit that gives it a start."""
    from dstm_jax.inference.posterior.sampler import Schedule, draws_from
    from dstm_jax.zoo.draws import Posterior

    priors, guide = (program.doc_prior, program.word_prior), np.zeros((6, 3), np.float32)
    schedule = Schedule(n_chains=1, n_draws=19, n_warmup=100, thin=15)
    return Posterior(
        corpus, priors, {}, draws_from(corpus, priors, {}, guide, schedule, seed), seed
    )


@pytest.fixture(scope="module")
def sampled():
    counts, topics = mixed([0.6, 0.3, 0.15], 400, 10, 60)
    model = dstm.TopicModel(3, asymmetric, random_state=0).fit(counts)
    return model, model.sample(n_draws=200, n_chains=2), counts, topics


def test_intervals_hold_what_was_planted(sampled):
    model, posterior, _, topics = sampled
    order = order_of(model, topics)
    assert posterior.draws["doc_prior.smoothing"].shape == (2, 200, 3)
    low, high = posterior.interval("doc_prior.smoothing", 0.99)[:, order]
    assert ((low < [0.6, 0.3, 0.15]) & (high > [0.6, 0.3, 0.15]) & (high < 2 * low)).all()
    low, high = posterior.interval(posterior.topic_word())[:, order]
    assert 0.8 < ((low < topics) & (topics < high))[topics > 1e-3].mean() < 0.98
    assert np.abs(posterior.doc_topic([7, 2]).mean((0, 1)) - model.doc_topic_[[7, 2]]).max() < 0.1
    assert max(posterior.r_hat.values()) < 1.2


def test_some_words_have_the_draws_that_they_have_among_all(sampled):
    model, posterior, counts, _ = sampled
    words = np.argsort(-counts.sum(0))[[0, 2, 0]]
    found = posterior.topic_word([str(word) for word in words])
    np.testing.assert_allclose(found.mean((0, 1)), model.topic_word_[:, words], atol=0.02)
    np.testing.assert_allclose(
        found.std((0, 1)), posterior.topic_word()[..., words].std((0, 1)), atol=0.003
    )


def test_predictive_corpora_are_like_the_documents(sampled):
    _, posterior, counts, _ = sampled
    corpora = posterior.predictive(20)
    assert all((corpus.lengths == 10).all() for corpus in corpora)
    entries = [corpus.counts.nnz for corpus in corpora]
    assert 0 < np.std(entries) < 50
    assert abs(np.mean(entries) - np.count_nonzero(counts)) < 3 * np.std(entries)


def test_draws_go_to_arviz(sampled):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # it announces its next version
        import arviz

        assert len(arviz.summary(sampled[1].to_arviz())) == 6


def test_chains_are_aligned_with_the_fit_and_their_sites_with_them():
    """With so few tokens, topics swap their numbers many times in a chain."""
    docs = [["a"] * 3] * 5 + [["b"] * 3]
    model = dstm.TopicModel(2, asymmetric, dstm.DirichletPrior(1.0), random_state=0).fit(docs)
    posterior, common = model.sample(n_draws=1000), model.labels_[0]
    shares = posterior.draws["topic_shares"].mean(1)
    smoothing = posterior.draws["doc_prior.smoothing"].mean(1)
    assert (shares[:, common] > 0.65).all()
    assert (smoothing[:, common] > 1.5 * smoothing[:, 1 - common]).all()


def test_topics_that_the_hyperprior_tells_apart_keep_their_numbers():
    def unequal(data):
        return numpyro.sample("a", dist.Uniform(np.array([0.6, 0.1]), np.array([1.0, 0.5])))

    model = dstm.TopicModel(2, unequal, dstm.DirichletPrior(0.3), random_state=0)
    draws = model.fit([["a", "b", "a"], ["c", "d", "c"]] * 2).sample(200, 2).draws["doc_prior.a"]
    assert draws[..., 0].min() >= 0.6


def test_an_axis_of_levels_is_not_taken_for_one_of_topics():
    def by_group(data):
        masses = numpyro.sample("masses", dist.LogNormal(np.array([2.0, -2.0]), 0.3))
        shares = numpyro.sample("shares", dist.LogNormal(0, 0.3).expand([2, 2]))
        weights = masses[:, None] * shares
        numpyro.deterministic("totals", weights.sum(1))
        return weights[data.columns["group"]]

    docs = [["a", "b", "a"], ["c", "d", "c"]] * 3
    corpus = dstm.Corpus.from_tokens(docs, columns={"group": [*"xxxyyy"]})
    model = dstm.TopicModel(2, by_group, dstm.DirichletPrior(0.3), random_state=0).fit(corpus)
    posterior = model.sample(500, 2)
    masses, shares, totals = (
        posterior.draws[f"doc_prior.{name}"] for name in ("masses", "shares", "totals")
    )
    np.testing.assert_allclose(totals, masses * shares.sum(-1), rtol=1e-4)
    chances = posterior.topic_word("a").mean((0, 1, 3))
    assert chances[model.labels_[0]] > 4 * chances[1 - model.labels_[0]]


def test_an_empty_document_follows_the_whole_mixture_whichever_are_asked_for():
    model = dstm.MixtureOfUnigrams(2, random_state=0).fit([*FRUIT[:24], ""])
    shares = model.sample(200, 2, n_warmup=10).doc_topic([23, 24]).mean((0, 1))
    assert shares[1, model.labels_[0]] == pytest.approx(20 / 24, abs=0.08)


def test_a_loaded_model_samples_given_its_documents(tmp_path):
    model = dstm.DualSparse(2, learn="doc_smoothing", random_state=0).fit(FRUIT)
    model.save(path := tmp_path / "model.dstm")
    with pytest.raises(ValueError, match="needs docs="):
        dstm.load(path).sample()
    found, expected = dstm.load(path).sample(20, 2, docs=FRUIT), model.sample(20, 2, docs=FRUIT)
    assert np.array_equal(found.draws["doc_prior.smoothing"], expected.draws["doc_prior.smoothing"])
    assert (found.doc_topic(0)[..., model.labels_[0]] == 1).mean() > 0.5
    with pytest.raises(ValueError, match="raise thin"):
        model.sample(10**8)


@pytest.mark.parametrize("model", [dstm.DualSparse(2), dstm.MixtureOfUnigrams(2)], ids=repr)
def test_numpyro_is_pointed_to_the_collapsed_model_whose_draws_arviz_takes(model):
    program = model.program(list("abc"))
    given = handlers.condition(program, {"words": np.array([0, 1, 0, 2])})
    settings = {"num_warmup": 5, "num_samples": 5, "progress_bar": False}
    for kernel in NUTS(given), DiscreteHMCGibbs(NUTS(given)):
        with pytest.raises(ValueError, match=r"program\.collapsed"):
            MCMC(kernel, **settings).run(jax.random.key(0), np.array([2, 2]))
    with jax.enable_x64(True), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        import arviz

        sampler = MCMC(DiscreteHMCGibbs(NUTS(program.collapsed(TOY)), modified=True), **settings)
        sampler.run(jax.random.key(0))
        names = arviz.from_numpyro(sampler, log_likelihood=False).posterior.data_vars
    assert any(name.startswith("doc_prior.") for name in names)
