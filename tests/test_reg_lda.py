from itertools import combinations

import jax
import numpy as np
import pytest
from examples import FRUIT
from numpyro.infer.util import log_density
from scipy import optimize, sparse, special

import dstm_jax as dstm
from dstm_jax.corpus.nearby import passages
from dstm_jax.models.priors import regularisers
from dstm_jax.models.priors.regularisers import Convolved, Quadratic, Relations

COUNTS = np.array([[9.0, 0, 4, 1, 6]])
RELATIONS = Relations(np.array([[1, 2, 0, 0, 3]]), np.array([[2.0, 0.5, 0, 0.3, 1]]))
C = np.array(
    [[1, 2, 0, 0.3, 0], [2, 1, 0.5, 0, 0], [0, 0.5, 1, 0, 0], [0.3, 0, 0, 1, 1], [0, 0, 0, 1, 1]]
)
OBJECTIVES = {
    "quadratic": (
        Quadratic(RELATIONS, 0.5, strength=0.25),
        lambda p: (COUNTS[0] + 0.5) @ np.log(p) + 5 * np.log(p @ C @ p),
    ),
    "convolved": (
        Convolved(RELATIONS, 0.5, normalise=False),
        lambda p: COUNTS[0] @ np.log(C @ p) + 0.5 * np.log(p).sum(),
    ),
    "normalised": (
        Convolved(RELATIONS, 0.5),
        lambda p: COUNTS[0] @ np.log(C / C.sum(0) @ p) + 0.5 * np.log(p).sum(),
    ),
}
WORDS = ["plum", "pear", "fig", "bolt", "nut", "gear"]


def steps(prior, n_steps):
    prior, learn = prior.for_corpus(dstm.Corpus.of(COUNTS), 1), jax.jit(type(prior).learn)
    for _ in range(n_steps):
        prior = learn(prior, COUNTS, None)
        yield np.asarray(prior.estimate[0], float) / np.sum(prior.estimate, dtype=np.float32).item()


@pytest.mark.parametrize("form", OBJECTIVES)
def test_steps_climb_to_the_optimum_of_a_generic_optimiser(form):
    prior, objective = OBJECTIVES[form]
    path = list(steps(prior, 150))
    assert np.diff([objective(row) for row in path]).min() > -1e-4
    best = optimize.minimize(lambda x: -objective(special.softmax(x)), np.zeros(5))
    np.testing.assert_allclose(path[-1], special.softmax(best.x), atol=1e-4)


def test_without_strength_or_relations_topics_are_smoothed_counts():
    unrelated = Relations(RELATIONS.neighbours, 0 * RELATIONS.strengths)
    for prior in Quadratic(RELATIONS, 0.5, strength=0.0), Convolved(unrelated, 0.5):
        np.testing.assert_allclose(list(steps(prior, 3))[-1], (COUNTS[0] + 0.5) / 22.5, rtol=1e-5)


@pytest.mark.parametrize("measure", ["pmi", "jaccard"])
def test_relations_are_each_words_nearest(measure, monkeypatch):
    monkeypatch.setattr(regularisers, "NEIGHBOURS", 2)
    monkeypatch.setattr(regularisers, "WORDS_AT_ONCE", 5)
    holds = np.random.default_rng(0).random((200, 12)) < np.linspace(0.01, 0.4, 12)
    sets, scores = [set(np.flatnonzero(column)) for column in holds.T], np.zeros((12, 12))
    for (i, a), (j, b) in combinations(enumerate(sets), 2):
        if len(a & b) >= 3:
            pmi = max(np.log(len(a & b) * 200 / (len(a) * len(b))), 0)
            scores[i, j] = scores[j, i] = pmi if measure == "pmi" else len(a & b) / len(a | b)
    nearest = np.argsort(-scores, kind="stable").argsort() < 2
    expected = np.eye(12) + scores * (nearest | nearest.T)
    relations = Relations.of(sparse.csr_array(holds.astype(int)), measure)
    np.testing.assert_allclose(relations.matrix().toarray(), expected, atol=1e-6)
    np.testing.assert_allclose(relations.times(np.eye(12)), expected, atol=1e-6)


def test_long_documents_are_cut_into_equal_passages():
    corpus = dstm.Corpus.from_tokens([list("aab"), [], list("abcde")])
    expected = [[1, 1, 0, 0, 0], [1, 1, 1, 0, 0], [0, 0, 0, 1, 1]]
    assert passages(corpus, 4).toarray().tolist() == expected


@pytest.mark.parametrize("form", ["quadratic", "convolved"])
def test_the_reference_lifts_a_related_word(form):
    texts = [*FRUIT, "plum quince", "plum lathe"]
    reference = ["Quince, plum, pear and fig"] * 5 + ["bolt zorp"] * 50
    model = dstm.RegLDA(2, reference, form, random_state=0).fit(texts)
    fruit = dict(zip(model.vocabulary_, model.topic_word_[model.labels_[0]], strict=True))
    assert fruit["quince"] > 1.3 * fruit["lathe"]


def test_the_reference_stays_out_of_the_file(tmp_path):
    reference = [f"{text} secret" for text in FRUIT]
    model = dstm.RegLDA(2, reference, random_state=0).fit(FRUIT)
    model.save(tmp_path / "model.dstm")
    assert b"secret" not in (tmp_path / "model.dstm").read_bytes()
    loaded = dstm.load(tmp_path / "model.dstm")
    assert np.array_equal(loaded.transform(["plum nut"]), model.transform(["plum nut"]))
    with pytest.raises(ValueError, match="set reference again"):
        loaded.fit(FRUIT)
    loaded.set_params(reference=reference).fit(FRUIT)
    assert np.array_equal(loaded.topic_word_, model.topic_word_)


@pytest.mark.parametrize(
    ("reference", "message"), [(["zorp blick"] * 9, "relates none"), ("wiki.txt", "read_corpus")]
)
def test_a_useless_reference_is_refused(reference, message):
    with pytest.raises(ValueError, match=message):
        dstm.RegLDA(2, reference).fit(FRUIT)


def test_the_quadratic_program_is_lda_times_its_factor():
    program, lengths = dstm.RegLDA(2, FRUIT, strength=0.5, word_smoothing=1).program(WORDS), [5, 7]
    lda = dstm.LDA(2, word_smoothing=1).program(WORDS)
    draw = program.simulate(lengths, seed=0)
    ours, plain = (log_density(each, (lengths,), {}, draw)[0] for each in (program, lda))
    related = np.eye(6) + np.log(2) * (np.kron(np.eye(2), np.ones((3, 3))) - np.eye(6))
    factor = sum(3 * np.log(topic @ related @ topic) for topic in draw["topic_word"])
    assert ours - plain == pytest.approx(factor, abs=1e-3)


def test_simulated_topics_feel_the_factor():
    program = dstm.RegLDA(400, FRUIT, strength=400, word_smoothing=1).program(WORDS)
    related = program.word_prior.relations.matrix().toarray()
    simulated = program.simulate([8], seed=0)["topic_word"]
    plain = np.random.default_rng(0).dirichlet(np.ones(6), 10**5)
    ours, plain = (((rows @ related) * rows).sum(1) for rows in (simulated, plain))
    assert ours.mean() == pytest.approx(np.average(plain, weights=plain**8), abs=0.02)
    assert ours.mean() > plain.mean() + 0.1


@pytest.mark.slow
def test_the_convolved_program_spreads_its_topics():
    program = dstm.RegLDA(2, FRUIT, "convolved").program(WORDS)
    draw = program.simulate([60], seed=0)
    expected = np.repeat(draw["unspread"].reshape(2, 2, 3).mean(2), 3, axis=1)
    np.testing.assert_allclose(draw["topic_word"], expected, atol=1e-6)
    assert len(set(draw["words"])) >= 3
    with pytest.raises(ValueError, match="cannot be integrated out"):
        program.collapsed(["plum nut"])


def test_a_program_takes_its_relations_from_the_reference_or_a_corpus():
    relations = dstm.RegLDA(2).program(dstm.Corpus.of(FRUIT)).word_prior.relations
    assert np.count_nonzero(relations.matrix().toarray()) == 18
    with pytest.raises(ValueError, match="set reference"):
        dstm.RegLDA(2).program(WORDS)
