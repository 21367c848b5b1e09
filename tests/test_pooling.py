import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dstm_jax as dstm


def texts_of(corpus):
    letters = np.array(corpus.vocabulary, str)[corpus.tokens]
    return ["".join(part) for part in np.split(letters, corpus.lengths.cumsum()[:-1])]


@given(st.lists(st.tuples(st.sampled_from("xyz"), st.text("abcd")), min_size=1))
def test_pooling_joins_each_authors_texts_in_order(rows):
    joined = {}
    for author, text in rows:
        joined[author] = joined.get(author, "") + text
    authors, texts = zip(*rows, strict=True)
    pooled = dstm.pool(dstm.Corpus.from_tokens(map(list, texts), columns={"by": authors}), "by")
    assert pooled.columns == {"by": list(joined)}
    assert texts_of(pooled) == list(joined.values())
    expected = [[text.count(word) for word in pooled.vocabulary] for text in joined.values()]
    assert pooled.counts.toarray().tolist() == expected


def test_documents_without_a_value_stay_apart():
    authors = ["ann", "", None, " ann ", " ", np.nan, 0, 0]
    corpus = dstm.Corpus.from_tokens(map(list, "abcdefgh"), columns={"Author": authors})
    assert texts_of(dstm.pool(corpus, "author")) == ["ad", "b", "c", "e", "f", "gh"]
    with pytest.raises(ValueError, match=r"no column 'user'.*Author"):
        dstm.pool(corpus, "user")
    with pytest.raises(ValueError, match="with columns"):
        dstm.pool(["plum"], "author")


def test_a_pooled_matrix_has_no_order():
    corpus = dstm.Corpus.from_counts([[1, 0], [2, 1]], columns={"by": [7, 7]})
    pooled = dstm.pool(corpus, "by")
    assert (pooled.counts.toarray().tolist(), pooled.order) == ([[3, 1]], None)
