"""All the scores of one fitted model."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from dstm_jax import evaluation
from dstm_jax.checks import check_whole
from dstm_jax.corpus.corpus import Corpus
from dstm_jax.corpus.counting import is_missing
from dstm_jax.evaluation.coherence import Window, ZeroPairs
from dstm_jax.zoo.public import Transformer

LABELLED_SHARE = 0.01


class Scorecard(NamedTuple):
    overall: dict[str, float]
    topics: dict[str, Any]  # columns, with a row for each topic
    absent_words: list[str]  # top words that the reference lacks


def evaluate(
    model: Transformer,
    docs: Any,
    *,
    reference: Any = None,
    labels: Any = None,
    measure: str = "npmi",
    window: Window = "auto",
    zero_pairs: ZeroPairs = None,
    n_words: int = 10,
    refits: int = 0,
) -> Scorecard:
    """Score a model as a whole and topic by topic. A score that the data cannot give is left out.

    - `reference`: the documents for `coherence`, which takes the next three settings; by default,
      `docs`. They are read as the model reads, so words that it does not know are dropped.
    - `labels`: one for each of `docs`. Documents with no label or no known word are passed over.
    - `refits`: how many more times to fit the model to `docs`, under new seeds, for its stability.
    """
    check_whole("n_words", n_words, 2)
    check_whole("refits", refits, 0)
    corpus, words = model.align(docs), model.top_words(n_words)
    if corpus.empty.all():
        raise ValueError("the documents hold no word that the model knows")
    counted = corpus if reference is None else model.align(reference)
    counted = replace(counted, vocabulary=model.vocabulary_.tolist())
    found = evaluation.coherence_details(words, counted, measure, window, zero_pairs)
    scores = {
        measure.lower(): found.scores,
        "unseen_pairs": found.unseen_pairs,
        "exclusivity": evaluation.exclusivity(model.topic_word_, n_words),
    }
    overall = {name: float(values.mean()) for name, values in scores.items()}
    overall["diversity"] = evaluation.diversity(words)
    if corpus.lengths.max() > 1:
        overall["perplexity"] = evaluation.perplexity(model, corpus)
    overall["unknown_tokens"] = corpus.n_unseen / (corpus.n_unseen + corpus.n_tokens)
    if labels is not None:
        overall |= _against_labels(model, corpus, list(labels))
    if refits:
        same = clone(model).set_params(n_topics=model.n_topics_)
        others = (clone(same).set_params(random_state=model.seed_ + 1 + i) for i in range(refits))
        runs = [other.fit(corpus).top_words(n_words) for other in others]
        overall["stability"] = evaluation.stability([words, *runs])
    topics = {"topic": np.arange(len(words)), "share": model.topic_sizes_, **scores}
    return Scorecard(
        overall, topics | {"top_words": list(map(" ".join, words))}, found.absent_words
    )


def _against_labels(model: Transformer, corpus: Corpus, labels: list[Any]) -> dict[str, float]:
    if len(labels) != len(corpus):
        raise ValueError(f"there are {len(labels):,} labels for {len(corpus):,} documents")
    names = np.array(["" if is_missing(label) else str(label).strip() for label in labels], object)
    kept = (names != "") & ~corpus.empty
    if (n_labels := len(set(names[kept]))) < 2:
        raise ValueError(f"scoring needs at least two different labels, and there are {n_labels}")
    pair = model.transform(corpus)[kept], names[kept]
    measures = evaluation.nmi, evaluation.purity, evaluation.mutual_information
    scores = {measure.__name__: measure(*pair) for measure in measures}
    if LABELLED_SHARE * kept.sum() >= 2 * n_labels:
        scores["svm_accuracy"] = evaluation.svm_accuracy(*pair, LABELLED_SHARE)
    return scores
