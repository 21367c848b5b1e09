"""Enumeration against a brute force, and both samplers against enumeration."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpyro.infer.util import log_density
from oracles import corpus_posterior, document_posterior, selector_posterior, urn_probability

import dstm_jax as dstm
from dstm_jax.inference.gibbs import chain

WEAK = 1e-7
UNEVEN = np.array([0.5, 0.1, 0.5, 0.25])
REPEATS = [[0, 1, 0], [2, 1], [], [3]]
ONE_WORD = [[0, 0, 0], [0, 0]]  # where "nothing is selected" carries much of the evidence
TOY = [[0, 1, 0], [2, 3], [0, 3, 4], [1, 1]]


def corpus(documents, n_words=None):
    words = [f"w{w}" for w in range(n_words or 1 + max(map(max, filter(None, documents))))]
    return dstm.Corpus.from_tokens([[words[w] for w in tokens] for tokens in documents]).over(words)


def spike(size, smoothing, selection=(1, 1), cap=None, weak=WEAK):
    return lambda draws: selector_posterior(draws, size, smoothing, selection, cap, weak)[0]


def urn(concentration):
    return lambda draws: urn_probability(concentration, draws)


def each(chance):
    return lambda rows: math.prod(map(chance, rows))


def one_topic_each(rows):
    same = all(len(set(row)) <= 1 for row in rows)
    return same * urn_probability([0.7] * 3, [row[0] for row in rows if row])


CASES = {
    "paper": (dstm.DualSparse(3, 1, 1, WEAK, max_topics=None), each(spike(3, 1)), spike(4, 1)),
    "printed": (dstm.DualSparse(2, rule="paper"), each(spike(2, 1)), spike(4, 1)),
    "capped": (
        dstm.DualSparse(3, 0.3, 0.1, WEAK, (2, 5), (0.5, 3), max_topics=2),
        each(spike(3, 0.3, (2, 5), 2)),
        spike(4, 0.1, (0.5, 3)),
    ),
    "single": (dstm.DualSparse(2, 1, 1, WEAK, max_topics=1), each(spike(2, 1, cap=1)), spike(4, 1)),
    "focused": (
        dstm.TopicModel(2, word_prior=dstm.FocusedPrior(3, UNEVEN, (2, 5))),
        each(urn([0.1] * 2)),
        spike(4, 3, (2, 5), weak=UNEVEN),
    ),
    "lda": (dstm.LDA(3, [0.1, 0.5, 2], 0.05), each(urn([0.1, 0.5, 2])), urn([0.05] * 4)),
    "mixture": (dstm.MixtureOfUnigrams(3, 0.7, 0.2), one_topic_each, urn([0.2] * 4)),
}


@pytest.mark.parametrize("documents", [REPEATS, ONE_WORD])
@pytest.mark.parametrize("name", CASES)
def test_enumeration_equals_a_brute_force(name, documents):
    model, *chances = CASES[name]
    evidence, same_topic = corpus_posterior(documents, model.n_topics, *chances)
    found = dstm.exact_posterior(model, corpus(documents, 4))
    assert found.log_evidence == pytest.approx(math.log(evidence), abs=1e-10)
    np.testing.assert_allclose(found.same_topic, same_topic, atol=1e-10)

    longer = [[*documents[0], 2], *documents[1:]]
    following = corpus_posterior(longer, model.n_topics, *chances)[0] / evidence
    assert found.next_word[0, 2] == pytest.approx(following, abs=1e-10)


@settings(max_examples=10)
@given(st.lists(st.integers(0, 3), min_size=1, max_size=4), st.sampled_from([None, 2]))
def test_fixed_topics_give_the_marginals_of_a_brute_force(words, cap):
    topics = np.random.default_rng(0).dirichlet(np.ones(4), 3)
    found = dstm.exact_posterior(
        dstm.DualSparse(3, 0.5, 1, 1e-12, max_topics=cap), corpus([words], 4), topics
    )
    ours = math.exp(found.log_evidence), found.assignments, *found.topic_selectors, *found.doc_topic
    theirs = document_posterior(words, topics, 0.5, cap=cap, weak=1e-12)
    for value, expected in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(value, expected, atol=1e-10)
    assert found.tokens == [f"w{w}" for w in words]


def test_term_selectors_of_one_topic():
    found = dstm.exact_posterior(dstm.DualSparse(1, 1, 0.3, WEAK), corpus([[2, 0, 2]], 5))
    expected = selector_posterior([2, 0, 2], 5, 0.3, weak=WEAK)[1]
    np.testing.assert_allclose(found.term_selectors[0], expected, atol=1e-10)


def test_a_million_assignments():
    """With topics that are all alike, only the words' own chances are left."""
    docs = corpus([[0, 1, 2, 3, 0]] * 4)
    found = dstm.exact_posterior(dstm.DualSparse(2), docs, np.full((2, 4), 0.25))
    assert found.log_evidence == pytest.approx(20 * math.log(0.25), abs=1e-9)
    assert found.same_topic[0, 5] == pytest.approx(0.5)


class Switched(dstm.Prior):
    """Each row is smooth or peaked, by the toss of a coin."""

    def declare(self, rows, size, lengths=None):
        with numpyro.plate("rows", rows):
            smooth = numpyro.sample("smooth", dist.Bernoulli(0.3))
        return jnp.where(smooth[:, None], 2.0, 0.1) * jnp.ones(size)

    def summarise(self, counts, occupied):
        smooth, peaked = (
            dist.DirichletMultinomial(jnp.full(counts.shape, a), counts.sum(-1)).log_prob(counts)
            for a in (2.0, 0.1)
        )
        tokens, size = counts.sum(-1), counts.shape[-1]
        odds = 3 / 7 * jnp.exp(smooth - peaked) * (tokens + 0.1 * size) / (tokens + 2 * size)
        return ((2 * odds + 0.1) / (odds + 1))[..., None]


def test_a_users_latent_sites_are_enumerated():
    def chance(draws):
        return 0.3 * urn([2] * 4)(draws) + 0.7 * urn([0.1] * 4)(draws)

    evidence, _ = corpus_posterior(REPEATS, 2, each(urn([0.1] * 2)), chance)
    found = dstm.exact_posterior(dstm.TopicModel(2, word_prior=Switched()), corpus(REPEATS))
    assert found.log_evidence == pytest.approx(math.log(evidence), abs=1e-10)
    dstm.check_prior(Switched())


class Continuous(dstm.Prior):
    def declare(self, rows, size, lengths=None):
        with numpyro.plate("rows", rows):
            return numpyro.sample("mass", dist.Exponential())[:, None] * jnp.ones(size)


@pytest.mark.parametrize(
    ("model", "docs", "topics", "message"),
    [
        (dstm.LDA(3), [["plum"] * 20], None, "3,486,784,401 assignments.*sample_posterior"),
        (dstm.LDA(20), [["plum"] * 9] * 10**4, None, r"about 10\^117093 assignments"),
        (dstm.TopicModel(2, word_prior=Continuous()), ["plum"], None, "'mass'.*not discrete"),
        (dstm.LDA(2), ["the a"], None, "no words"),
        (dstm.LDA(2), ["plum fig"], np.eye(3), r"shape.*\(2, 2\)"),
        (dstm.LDA(2), ["plum fig"], np.ones((2, 2)), "sum to 1"),
        (dstm.LDA(2), ["plum fig"], [[1, 0], [1, 0]], "probability 0"),
        (dstm.MixtureOfUnigrams(2), ["plum fig"], np.eye(2), "probability 0"),
    ],
)
def test_refusals_name_their_cause(model, docs, topics, message):
    with pytest.raises(ValueError, match=message):
        dstm.exact_posterior(model, docs, topics)


def test_a_fitted_models_topics_are_matched_by_word():
    model = dstm.DualSparse(2, random_state=0).fit(["plum pear fig", "bolt nut gear"] * 9)
    found = dstm.exact_posterior(model, ["Plum nut nut"], model.topic_word_)
    np.testing.assert_allclose(found.doc_topic, model.transform(["plum nut nut"]), atol=1e-3)
    with pytest.raises(ValueError, match="1 tokens are not in"):
        dstm.exact_posterior(model, ["plum zorp"], model.topic_word_)


def assert_within_error(sampled, exact):
    assert sampled.r_hat < 1.05
    for name in ("same_topic", "next_word", "doc_topic", "topic_selectors", "term_selectors"):
        if getattr(exact, name) is not None:
            errors = sampled.standard_errors[name]
            # The others depend on how topics are numbered, which changes slowly.
            assert errors.max() < (0.02 if name in ("same_topic", "next_word") else 0.08), name
            gaps = np.abs(getattr(sampled, name) - getattr(exact, name))
            assert (gaps <= 4.5 * errors + 1e-4).all(), name


@pytest.mark.parametrize(
    ("name", "sampler"),
    [(name, "gibbs") for name in ("paper", "capped", "single", "focused", "lda", "mixture")]
    + [("mixture", "numpyro")]
    + [
        pytest.param(name, "numpyro", marks=pytest.mark.slow)
        for name in ("paper", "capped", "single", "focused", "lda")
    ],
)
@pytest.mark.slow
def test_mcmc_agrees_with_enumeration(name, sampler):
    model, docs = CASES[name][0].set_params(random_state=0), corpus(TOY)
    if name == "focused":
        model = dstm.DualSparse(2, random_state=0)  # whose weak prior fits any vocabulary
    sampled = dstm.sample_posterior(model, docs, sampler=sampler, n_draws=12_000)
    assert_within_error(sampled, dstm.exact_posterior(model, docs))


@pytest.mark.parametrize("name", ["paper", "lda"])
def test_tokens_that_move_together_still_sample_the_posterior(name, monkeypatch):
    """Here they collide at every step, which the Metropolis-Hastings test must make up for."""
    monkeypatch.setattr(chain, "TOKENS_PER_LANE", 0.1)
    model, docs = CASES[name][0].set_params(random_state=0), corpus([[0, 1]] * 3 + [[2, 1], [0]])
    assert chain.begin(docs, *model.priors(), np.zeros((3, 3)))[1].runs[0].steps.tokens.shape == (
        3,
        4,
    )
    sampled = dstm.sample_posterior(model, docs, n_draws=20_000)
    assert_within_error(sampled, dstm.exact_posterior(model, docs))


@pytest.mark.slow
def test_gibbs_follows_a_users_prior_and_fixed_topics():
    model, docs = dstm.TopicModel(2, Switched(), Switched(), random_state=0), corpus(TOY)
    for topics in None, np.random.default_rng(0).dirichlet(np.ones(5), 2):
        sampled = dstm.sample_posterior(model, docs, topics)
        assert_within_error(sampled, dstm.exact_posterior(model, docs, topics))


def test_the_collapsed_form_is_a_numpyro_model():
    collapsed = dstm.LDA(2, 0.3, 0.5).program("abc").collapsed([["a", "c"], ["c"]])
    with jax.enable_x64(True):
        score = float(log_density(collapsed, (), {}, {"assignments": np.array([0, 1, 1])})[0])
    documents, topics = each(urn([0.3] * 2)), each(urn([0.5] * 3))
    assert math.exp(score) == pytest.approx(documents([[0, 1], [1]]) * topics([[0], [2, 2]]))


@pytest.mark.slow
def test_a_draw_becomes_a_corpus_and_the_program_a_graph():
    program = dstm.DualSparse(2).program("abcdefgh")
    words = program.simulate([3, 0, 2], seed=0)["words"]
    docs = program.corpus(words, [3, 0, 2])
    assert (docs.n_words, docs.lengths.tolist()) == (8, [3, 0, 2])
    assert docs.tokens.tolist() == words.tolist()
    assert "assignments -> words" in program.render().source
