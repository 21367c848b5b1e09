"""The number of topics that a fit would find, beside scores of other cuts of the same tree."""

import warnings
from collections.abc import Iterable
from copy import copy, deepcopy
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from jaxtyping import Float

from dstm_jax.checks import check_whole
from dstm_jax.corpus.corpus import Corpus, column_names
from dstm_jax.evaluation import coherence_details, diversity, stability
from dstm_jax.inference.start.consensus import recurrence
from dstm_jax.inference.start.descent import levels
from dstm_jax.inference.start.finding import side_by_side
from dstm_jax.inference.start.sample import Labels, Sample, members
from dstm_jax.inference.start.tree import Affinity, merges
from dstm_jax.zoo.estimator import Estimator, check_size, seed_from

if TYPE_CHECKING:
    import pandas as pd

LADDER = (2, 3, 4, 6, 8, 12, 16, 20, 30, 40, 60, 80, 120, 160, 200, 300)
TOP_WORDS = 10


class Level(NamedTuple):
    """The scores of one run at one number of topics."""

    likeness: float  # of the two topics that would merge next; above 0.4 they share a subject
    agreement: float  # how well its groups of documents recur in the other runs
    npmi: float
    diversity: float
    stability: float  # of its top words, against the next run


@dataclass(frozen=True)
class Choice:
    """The pick, and each candidate's `scores` under each seed, by the names of `Level`."""

    best: int
    candidates: list[int]
    scores: dict[str, Float[np.ndarray, "candidates seeds"]]

    @property
    def table(self) -> "pd.DataFrame":
        """A row for each candidate: each score's mean and its standard deviation over seeds."""
        import pandas as pd

        columns: dict[str, np.ndarray] = {}
        for name, values in self.scores.items():
            columns |= {name: values.mean(1), f"{name}_sd": values.std(1, ddof=1)}
        return pd.DataFrame(columns, pd.Index(self.candidates, name="n_topics"))

    def __repr__(self) -> str:
        return f"{self.table.round(3).to_string()}\nbest: {self.best}"


def choose_k(
    model: Estimator, docs: Any, candidates: Iterable[int] | None = None, *, seeds: int = 3
) -> Choice:
    """Find the number of topics that `n_topics="auto"` gives `model`, and score others beside it.

    Nothing is fitted: each of `seeds` runs merges clusters of the documents down through all
    `candidates`. If those are given, the pick is the nearest, with a warning if it lies outside.
    """
    check_whole("seeds", seeds, 2)
    corpus, model = model._corpus_of(docs), copy(model)
    model.n_topics, model.random_state = "auto", deepcopy(model.random_state)
    n_documents, n_words = int(np.sum(~corpus.empty)), int(np.sum(corpus.document_frequency > 0))
    if min(n_documents, n_words) < 2:
        raise ValueError(
            "choosing the number of topics needs at least two documents with words, and two "
            f"different words; there are {n_documents} and {n_words}"
        )
    wanted = [] if candidates is None else _checked(candidates, corpus.n_words)
    model._check_settings()
    (guides, _), rng = model._plan(corpus), np.random.default_rng(seed_from(model.random_state))
    if wanted and wanted[0] < guides.n_seeded:
        raise ValueError(
            f"there are {guides.n_seeded} seeded topics, but a candidate is {wanted[0]}"
        )

    found = len(model._start(corpus, guides, rng).stability)
    wanted = wanted or sorted({found, *(k for k in LADDER if guides.n_seeded <= k <= 2 * found)})
    best = min(wanted, key=lambda k: abs(np.log(k / found)))
    if not wanted[0] <= found <= wanted[-1] and len(wanted) > 1:
        warnings.warn(
            f"the best number of topics, {best}, is at the edge of those tried; try "
            f"{'larger' if found > best else 'smaller'} candidates too, such as {found}",
            stacklevel=2,
        )
    sample = guides.sample(corpus.counts, wanted[-1], rng)
    runs = side_by_side(partial(levels, sample, wanted), rng.spawn(seeds))
    named = replace(corpus, vocabulary=column_names(corpus.vocabulary, corpus.n_words))
    documents = named.select(sample.rows)
    scores = np.array([_scores(documents, sample, [run[k] for run in runs]) for k in wanted])
    return Choice(best, wanted, dict(zip(Level._fields, np.moveaxis(scores, 2, 0), strict=True)))


def _checked(candidates: Iterable[int], n_words: int) -> list[int]:
    listed = list(candidates) if isinstance(candidates, Iterable) else []
    if not listed:
        raise ValueError(f"candidates must list some numbers of topics, not {candidates!r}")
    for k in listed:
        check_size(k, n_words)
    return sorted(set(map(int, listed)))


def _scores(documents: Corpus, sample: Sample, runs: list[Labels]) -> list[Level]:
    words, found = [_top_words(documents, labels) for labels in runs], []
    for index, labels in enumerate(runs):
        merge = next(merges(Affinity.of_clusters(sample, labels)), None)
        recurring = recurrence(labels, runs[:index] + runs[index + 1 :])
        level = Level(
            likeness=merge.likeness if merge else 0.0,
            agreement=np.average(recurring, weights=np.bincount(labels)),
            npmi=coherence_details(words[index], documents, "npmi", None, -1).scores.mean(),
            diversity=diversity(words[index]),
            stability=stability([words[index], words[index - 1]]),
        )
        found.append(level)
    return found


def _top_words(documents: Corpus, labels: Labels) -> list[list[str]]:
    """A cluster with few words lists only those, though never fewer than two."""
    counts = (members(labels, labels.max() + 1) @ documents.counts).toarray()
    order = np.argsort(-counts, axis=1, kind="stable")[:, :TOP_WORDS]
    lengths, words = np.maximum(np.count_nonzero(counts, axis=1), 2), np.array(documents.vocabulary)
    return [words[columns[:n]].tolist() for columns, n in zip(order, lengths, strict=True)]
