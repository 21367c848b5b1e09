"""With fixed topics, documents that nothing ties are enumerated one by one."""

from itertools import product

import numpy as np
import pytest
from oracles import document_posterior, urn_probability

import dstm_jax as dstm

TOPICS = np.random.default_rng(0).dirichlet(np.ones(5), 3)


def as_corpus(documents):
    lengths, words = [len(words) for words in documents], np.concatenate(documents).astype(int)
    return dstm.LDA(3).program(list("abcde")).corpus(words, lengths)


@pytest.mark.slow
def test_five_texts_of_six_tokens_and_an_empty_one_match_the_oracle():
    documents = np.random.default_rng(1).integers(5, size=(5, 6)).tolist()
    documents.insert(2, [])
    found = dstm.exact_posterior(dstm.DualSparse(3), as_corpus(documents), TOPICS)
    oracle = [document_posterior(words, TOPICS, 1.0, cap=3) for words in documents]
    evidence, assignments, selectors, shares = zip(*oracle, strict=True)
    assert found.log_evidence == pytest.approx(np.log(evidence).sum(), abs=1e-4)
    np.testing.assert_allclose(found.assignments, [r for a in assignments for r in a], atol=1e-5)
    np.testing.assert_allclose(found.topic_selectors, selectors, atol=1e-5)
    np.testing.assert_allclose(found.next_word, shares @ TOPICS, atol=1e-5)


@pytest.mark.parametrize("model", [dstm.LDA, dstm.MixtureOfUnigrams])
@pytest.mark.slow
def test_pairs_within_and_across_documents_match_the_whole_joint(model):
    words, evidence, together = [0, 3, 1, 3, 4], 0, np.zeros((5, 5))
    for z in product(range(3), repeat=5):
        if model is dstm.LDA:
            chance = urn_probability([0.1] * 3, z[:2]) * urn_probability([0.1] * 3, z[2:])
        else:
            whole = len(set(z[:2])) == len(set(z[2:])) == 1
            chance = whole * urn_probability([0.1] * 3, [z[0], z[2]])
        chance *= TOPICS[z, words].prod()
        evidence, together = evidence + chance, together + chance * np.equal.outer(z, z)
    found = dstm.exact_posterior(model(3), as_corpus([words[:2], words[2:]]), TOPICS)
    assert found.log_evidence == pytest.approx(np.log(evidence))
    np.testing.assert_allclose(found.same_topic, together / evidence, atol=1e-7)


def test_one_long_text_is_still_refused():
    with pytest.raises(ValueError, match="assignments of topics"):
        dstm.exact_posterior(dstm.LDA(3), as_corpus([[0, 1], [2] * 30]), TOPICS)
