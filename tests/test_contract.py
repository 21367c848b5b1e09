"""Every prior keeps the contract, and each kind of mistake breaks it."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import optax
import pytest
from examples import planted

import dstm_jax as dstm


class Scaled(dstm.LearnedPrior):
    log_mass: float = dstm.learned(0.0)

    def concentration(self):
        return jnp.exp(self.log_mass)


BOTH_SIDES = [dstm.DirichletPrior(), dstm.SpikeSlabPrior(0.3, selection=(2, 5)), Scaled()]
WORDS = ["plum", "pear", "fig", "bolt", "nut", "gear"]
VECTORS = dict(zip(WORDS, np.random.default_rng(0).normal(size=(6, 4)), strict=True))
FREQUENCIES = dict(zip(WORDS, range(1, 7), strict=True))
GROUPS = [WORDS[:3], WORDS[3:]]
INFORMED = [
    dstm.EmbeddingPrior(VECTORS),
    dstm.WordFeaturesPrior(VECTORS, neighbours=2),
    dstm.SparsePrior(FREQUENCIES),
    dstm.GroupPrior(FREQUENCIES, GROUPS),
    dstm.SparsePrior.paper(FREQUENCIES),
    dstm.GroupPrior.paper(FREQUENCIES, GROUPS),
]
PRIORS = [
    *((prior, None) for prior in INFORMED),
    *((prior, side) for prior in BOTH_SIDES for side in ("doc", "word")),
    (dstm.SpikeSlabPrior(max_topics=None), "doc"),
    (dstm.SpikeSlabPrior(max_topics=2), None),
    (dstm.OneTopicPrior(0.5), None),
    (dstm.SeedWordsPrior({"fruit": ["plum", "fig"]}), None),
]


@pytest.mark.parametrize(("prior", "side"), PRIORS, ids=lambda value: type(value).__name__)
@pytest.mark.slow
def test_a_prior_keeps_the_contract(prior, side):
    assert dstm.check_prior(prior, side, n_topics=4) is None


class Negative(dstm.Prior):
    def concentration(self):
        return -0.1


class Unnormalised(dstm.DirichletPrior):
    def declare(self, rows, size, lengths=None):
        with numpyro.plate("rows", rows):
            numpyro.factor("extra", jnp.ones(rows))
        return super().declare(rows, size)


class Doubled(dstm.DirichletPrior):
    def pseudo_counts(self, summary, counts, occupied):
        return 2 * summary


class Certain(dstm.SpikeSlabPrior):
    def selectors(self, counts, occupied):
        return occupied


class ByRow(dstm.DirichletPrior):
    def pseudo_counts(self, summary, counts, occupied):
        return summary * counts.shape[-1] / 6


class Branching(dstm.DirichletPrior):
    def concentration(self):
        return self.smoothing if self.smoothing > 0 else 1.0


class RightAtFirst(Scaled):
    def pseudo_counts(self, summary, counts, occupied):
        return jnp.exp(-self.log_mass)


class Kinked(Scaled):
    def penalty(self):
        return jnp.sqrt(self.log_mass**2)


@pytest.mark.parametrize(
    ("prior", "statement"),
    [
        (Negative(), "a positive concentration"),
        (Unnormalised(), "its collapsed score"),
        (Doubled(), "next token's chances"),
        (Certain(), "selectors are"),
        (ByRow(), "cell by cell"),
        (Branching(), "under jit"),
        (RightAtFirst(), "next token's chances"),
        (Kinked(), "parameters finite"),
    ],
)
def test_a_mistake_is_named(prior, statement):
    with pytest.raises(AssertionError, match=statement):
        dstm.check_prior(prior)


@pytest.mark.parametrize(
    ("engine", "optimizer"), [("cvb0", None), ("cvb0", optax.lbfgs()), ("gibbs", optax.adam(0.05))]
)
@pytest.mark.slow
def test_a_planted_concentration_is_learned(engine, optimizer):
    documents, _ = planted(4, 100, length=10, n_words=400, concentration=0.05)
    corpus = dstm.Corpus.from_tokens(documents).over([f"w{w}" for w in range(400)])
    prior = Scaled(optimizer=optimizer)
    model = dstm.TopicModel(4, word_prior=prior, engine=engine, tolerance=1e-3, random_state=0)
    assert np.exp(model.fit(corpus).word_prior_.log_mass) == pytest.approx(0.05, rel=0.25)
    frozen = model.set_params(word_prior=dataclasses.replace(prior, steps=0)).fit(corpus)
    assert jax.tree.leaves(frozen.word_prior_) == [0]
