"""Results as DataFrames, and as the arrays that pyLDAvis takes."""

from typing import Any

import numpy as np
import pandas as pd

from dstm_jax.checks import check_whole
from dstm_jax.corpus.corpus import Columns
from dstm_jax.report.documents import Documents, count_labels
from dstm_jax.report.groups import break_down
from dstm_jax.report.tables import document_columns, topic_columns
from dstm_jax.report.topics import Topics
from dstm_jax.zoo.estimator import Estimator


def topics_table(model: Estimator, n_words: int = 10) -> pd.DataFrame:
    """A row for each topic, by number, with the columns of topics.csv."""
    documents = count_labels(model.labels_, model.n_topics_)
    return pd.DataFrame(topic_columns(model, documents, n_words)).set_index("topic")


def words_table(model: Estimator, n_words: int = 10) -> pd.DataFrame:
    """A row for each top word of each topic: its chance there, and the topic's share of it."""
    check_whole("n_words", n_words, 1)
    topics = Topics(model)
    top = topics.top(n_words)
    topic, word = np.arange(len(top)).repeat(top.shape[1]), top.ravel()
    columns = {
        "topic": topic,
        "name": np.array(model.topic_names_, object)[topic],
        "word": topics.vocabulary[word],
        "word_given_topic": topics.word_given_topic[topic, word],
        "topic_given_word": topics.topic_given_word[topic, word],
    }
    return pd.DataFrame(columns)


def documents_table(
    model: Estimator, documents: Any = None, columns: Columns | None = None
) -> pd.DataFrame:
    """The columns of documents.csv, for these documents or else for the training ones."""
    if documents is None:
        own = {} if columns is None else {name: list(cells) for name, cells in columns.items()}
        labels, shares = model.labels_, model.doc_topic_
    else:
        shown = Documents.of(model, documents, columns)
        own, labels, shares = shown.corpus.columns, shown.labels, shown.shares
        own = own or ({} if shown.texts is None else {"text": shown.texts})
    index = documents.index if isinstance(documents, pd.Series) else None
    return pd.DataFrame(document_columns(model, own, labels, shares), index)


def topics_by(
    model: Estimator, documents: Any, column: str, columns: Columns | None = None
) -> pd.DataFrame:
    """Counts of documents: a row for each group or period, and a column for each main topic."""
    found = break_down(Documents.of(model, documents, columns), column)
    table = pd.DataFrame(found.counts, pd.Index(found.groups, name=found.column))
    return table.rename_axis(columns="topic")


def ldavis_arrays(model: Estimator, documents: Any) -> dict[str, Any]:
    """Arguments for `pyLDAvis.prepare(**arrays)`, set to keep the model's topic numbers."""
    shown = Documents.of(model, documents)
    return {
        "topic_term_dists": model.topic_word_,
        "doc_topic_dists": shown.shares,
        "doc_lengths": shown.corpus.lengths,
        "vocab": model.vocabulary_,
        "term_frequency": shown.corpus.counts.sum(0),
        "sort_topics": False,
        "start_index": 0,
    }
