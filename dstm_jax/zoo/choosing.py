"""The number of topics, chosen by how well topics hold on other documents.

Held-out likelihood goes on rising with the number of topics, so it cannot choose. Here each
candidate is fitted to two halves of the corpus. With too many topics, the two fits split subjects
in different ways, and disagree. Too few may agree well, but their top words do not occur together.
"""

import warnings
from collections.abc import Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import cycle
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import joblib
import numpy as np
from jaxtyping import Float, Int
from sklearn.base import clone
from sklearn.metrics import adjusted_mutual_info_score
from tqdm import tqdm

from dstm_jax.checks import check_whole
from dstm_jax.corpus.corpus import Corpus, column_names
from dstm_jax.evaluation import coherence_details, diversity, stability
from dstm_jax.inference.devices import make_mesh
from dstm_jax.zoo.estimator import Estimator, check_size

if TYPE_CHECKING:
    import pandas as pd

LADDER = (2, 3, 4, 6, 8, 12, 16, 20, 30, 40, 60, 80, 120, 160, 200)
DOCUMENTS_PER_TOPIC = 10  # the fewest that the ladder allows
PATIENCE = 4  # rungs climbed past the best one
SAMPLE_DOCUMENTS, SAMPLE_TOKENS = (2**10, 2**14), 2**19
TOP_WORDS, TOP_MASS = 10, 0.9
ROUNDING = 1e-6
MAX_THREADS = 4  # each holds a fit's tables

Split = list[tuple[Corpus, int]]  # two halves, each with the seed of its fit


class Trial(NamedTuple):
    """What two fits to different halves give."""

    score: float  # agreement plus NPMI
    agreement: float  # adjusted mutual information between their groupings of the documents
    npmi: float  # of each fit's top words, in the other half
    diversity: float
    stability: float


@dataclass(frozen=True)
class Choice:
    """The pick, and each candidate's `scores` under each seed, by the names of `Trial`."""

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
    """Find the number of topics that are coherent and come out again from other documents.

    Clones of `model` are fitted to a sample, halved anew for each of `seeds`, which follow from
    the model's `random_state`. Without `candidates`, the search climbs from 2 as far as the corpus
    allows and the score still gains. A pick at the edge of the range gets a warning.
    """
    check_whole("seeds", seeds, 2)
    corpus = Corpus.of(docs)
    n_documents, n_words = int(np.sum(~corpus.empty)), int(np.sum(corpus.document_frequency > 0))
    if min(n_documents, n_words) < 2:
        raise ValueError(
            "choosing the number of topics needs at least two documents with words, and two "
            f"different words; there are {n_documents} and {n_words}"
        )
    splits = _splits(corpus, seeds, np.random.default_rng(model.random_state))
    if candidates is None:
        most = min(2 * len(splits[0][0][0]) // DOCUMENTS_PER_TOPIC, n_words)
        wanted = [k for k in LADDER if k <= max(most, 2)]
    else:
        wanted = _checked(candidates, corpus.n_words)

    rows: dict[int, list[Trial]] = {}
    refusals = []
    with warnings.catch_warnings(), closing(_outcomes(model, splits, wanted)) as outcomes:
        warnings.simplefilter("ignore")  # of fits to halves, which the user never sees
        for k, outcome in outcomes:
            if isinstance(outcome, ValueError):
                # A model may rule out some rungs, as seed words do the lowest.
                refusals.append(outcome)
                if candidates is not None:
                    break
                continue
            rows[k] = outcome
            if candidates is None and sum(other > _best(rows) for other in rows) >= PATIENCE:
                break
    if refusals and (candidates is not None or not rows):
        raise refusals[0]

    best = _best(rows)
    edges = [max(rows)] if candidates is None or min(rows) == 1 else [min(rows), max(rows)]
    if best in edges and len(rows) > 1:
        warnings.warn(
            f"the best number of topics, {best}, is at the edge of those tried; "
            f"try {'larger' if best == max(rows) else 'smaller'} candidates too",
            stacklevel=2,
        )
    scores = np.moveaxis(np.array(list(rows.values())), 2, 0)
    return Choice(best, list(rows), dict(zip(Trial._fields, scores, strict=True)))


def _checked(candidates: Iterable[int], n_words: int) -> list[int]:
    listed = list(candidates) if isinstance(candidates, Iterable) else []
    if not listed:
        raise ValueError(f"candidates must list some numbers of topics, not {candidates!r}")
    for k in listed:
        check_size(k, n_words)
    return sorted(set(map(int, listed)))


def _splits(corpus: Corpus, seeds: int, rng: np.random.Generator) -> list[Split]:
    rows = np.flatnonzero(~corpus.empty)
    size = np.clip(SAMPLE_TOKENS * len(rows) // corpus.n_tokens, *SAMPLE_DOCUMENTS)
    samples = [rng.permutation(rows)[:size] for _ in range(seeds)]
    return [
        [(corpus.select(sample[side::2]), int(rng.integers(2**32))) for side in (0, 1)]
        for sample in samples
    ]


def _outcomes(
    model: Estimator, splits: list[Split], candidates: list[int]
) -> Generator[tuple[int, list[Trial] | ValueError], None, None]:
    """Each candidate's trials, or why the model refuses it, in order.

    Compiling for a new number of topics takes longer than its fits, and threads overlap that.
    """

    def run(n_topics: int, device: jax.Device) -> list[Trial] | ValueError:
        trial = clone(model).set_params(n_topics=n_topics, devices=[device], progress=False)
        try:
            return [_trial(trial, split) for split in splits]
        except ValueError as refusal:
            return refusal

    devices = cycle(make_mesh(model.devices).local_devices)
    hidden = None if model.progress is None else not model.progress
    threads = ThreadPoolExecutor(min(joblib.cpu_count(), MAX_THREADS))
    try:
        outcomes = zip(candidates, threads.map(run, candidates, devices), strict=True)
        yield from tqdm(outcomes, "choosing K", len(candidates), leave=False, disable=hidden)
    finally:
        threads.shutdown(cancel_futures=True)


def _trial(model: Estimator, split: Split) -> Trial:
    fits = [clone(model).set_params(random_state=seed).fit(half) for half, seed in split]
    halves = [half for half, _ in split]
    groups = [np.concatenate([_groups(fit, half) for half in halves]) for fit in fits]
    # Two fits that each put everything in one group have found nothing to agree on.
    agreement = adjusted_mutual_info_score(*groups) if np.ptp(groups, axis=1).all() else 0.0

    words = [_top_words(fit) for fit in fits]
    names = column_names(halves[0].vocabulary, halves[0].n_words)
    coherences = [
        coherence_details(listed, replace(other, vocabulary=names), "npmi", None, -1).scores
        for listed, other in zip(words, halves[::-1], strict=True)
    ]
    npmi, distinct = float(np.mean(coherences)), float(np.mean(list(map(diversity, words))))
    return Trial(agreement + npmi, agreement, npmi, distinct, stability(words))


def _groups(fit: Estimator, corpus: Corpus) -> Int[np.ndarray, " documents"]:
    """The one topic that best explains each document; unlike `predict`, this compiles nothing."""
    word_topic, sizes = (np.log(p + 1e-30) for p in (fit.topic_word_.T, fit.topic_sizes_))
    return (corpus.counts @ word_topic + sizes).argmax(1)


def _top_words(fit: Estimator) -> list[list[str]]:
    """Where a few words make up a topic, the next ones are noise, and are left out."""
    masses = np.sort(fit.topic_word_)[:, : -TOP_WORDS - 1 : -1].cumsum(1)
    lengths = np.maximum(1 + (masses < TOP_MASS).sum(1), 2)
    return [words[:n] for words, n in zip(fit.top_words(TOP_WORDS), lengths, strict=True)]


def _best(rows: dict[int, list[Trial]]) -> int:
    """The smallest candidate within one standard error of the highest score."""
    scores = {k: np.array([trial.score for trial in trials]) for k, trials in rows.items()}
    top = max(scores.values(), key=np.mean)
    bar = top.mean() - top.std(ddof=1) / np.sqrt(len(top)) - ROUNDING
    return min(k for k, values in scores.items() if values.mean() >= bar)
