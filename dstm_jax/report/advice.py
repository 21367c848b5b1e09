"""Signs that a fit should not be trusted as it is, and what to try."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from dstm_jax.report.documents import Documents
from dstm_jax.report.topics import Topics
from dstm_jax.zoo.estimator import Estimator

LEAST_DOCUMENTS = 5  # for one topic
LEAST_MEAN_DOCUMENTS = 20
MOST_OVERLAP = 0.8
LEAST_COHERENCE = -0.3
ENOUGH = 200  # in fewer short documents, even a good topic's words seldom meet
STABLE = 0.7
MOST_UNSTABLE = 0.1  # of the tokens


class Advice(NamedTuple):
    sign: str
    remedy: str = ""
    topics: Iterable[int] = ()


def on_topics(
    topics: Topics,
    counts: Int[np.ndarray, " topics"],
    coherence: Float[np.ndarray, " topics"] | None,
) -> Iterator[Advice]:
    if not topics.model.converged_:
        sign = f"The fit had not settled after {topics.model.n_sweeps_} sweeps."
        yield Advice(sign, "Raise --max-sweeps.")
    n_fitted = np.count_nonzero(topics.model.labels_ >= 0)
    whole = topics.model.history_[-1].phase != "batch"  # or else only the last batch has labels
    if whole and n_fitted < LEAST_MEAN_DOCUMENTS * len(topics):
        sign = f"{n_fitted:,} documents are few for {len(topics):,} topics."
        yield Advice(sign, "Another seed may give other topics; fit fewer, or add documents.")
    yield from on_stability(topics.model)
    if (small := np.flatnonzero(counts < LEAST_DOCUMENTS)).size:
        sign = f"Some topics have fewer than {LEAST_DOCUMENTS} documents."
        yield Advice(sign, "Fewer topics may do as well.", small.tolist())
    if len(topics) > 3 and counts.max() > counts.sum() / 2:
        sign = "One topic holds over half of the documents."
        yield Advice(
            sign, "It may be a catch-all; more topics may split it.", [int(counts.argmax())]
        )
    if (alike := np.flatnonzero(topics.overlap.max(1) > MOST_OVERLAP)).size:
        sign = "Some topics have nearly the same words as another."
        yield Advice(sign, "Read them as one, or fit fewer topics.", alike.tolist())
    if (
        coherence is not None
        and (loose := np.flatnonzero((coherence < LEAST_COHERENCE) & (counts >= ENOUGH))).size
    ):
        sign = "The top words of some topics seldom occur together."
        yield Advice(sign, "They may mix several subjects.", loose.tolist())
    spread = np.bincount(topics.top(10).ravel())
    common = np.flatnonzero(spread >= max(4, len(topics) / 2))
    if common.size and len(topics.vocabulary) > 100:
        words = ",".join(topics.vocabulary[common[np.argsort(-spread[common])][:8]])
        yield Advice("Some words rank high in most topics.", f"To drop them: --ignore {words}")


def on_stability(model: Estimator) -> Iterator[Advice]:
    unstable = np.flatnonzero(model.topic_stability_ < STABLE)
    if (share := model.topic_sizes_[unstable].sum()) > MOST_UNSTABLE:
        sign = (
            f"{len(unstable):,} of {model.n_topics_:,} topics, with {share:.0%} of the text, "
            "may not come back under another seed."
        )
        remedy = f"Rely on those with a stability of {STABLE} or more, or fit fewer."
        yield Advice(sign, remedy, unstable.tolist())


def on_documents(documents: Documents, are_fitted: bool) -> Iterator[Advice]:
    corpus = documents.corpus
    if (n_empty := corpus.empty.sum()) > 0.05 * len(corpus):
        sign = f"{n_empty:,} of {len(corpus):,} documents have no word that the model knows."
        yield Advice(sign, "They have no topic, and the percentages leave them out.")
    n_tokens = corpus.n_unseen + corpus.n_tokens
    if corpus.n_unseen > 0.25 * n_tokens and not are_fitted:  # whose rare words were left out
        sign = f"The model does not know {corpus.n_unseen / n_tokens:.0%} of these texts' words."
        yield Advice(sign, "A new fit would describe them better.")
    # Documents with the same words have the same sum of random numbers.
    sums = (corpus.counts @ np.random.default_rng(0).random(corpus.n_words))[~corpus.empty]
    if (n_copies := len(sums) - len(np.unique(sums))) > 0.3 * len(sums):
        sign = f"{n_copies / len(sums):.0%} of the documents repeat the words of another."
        yield Advice(sign, "Templates and copies can make topics of their own.")
