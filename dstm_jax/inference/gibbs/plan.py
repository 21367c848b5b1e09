"""Which tokens move together. It is worked out once, and every sweep follows it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Array, Int

from dstm_jax.corpus.corpus import Corpus
from dstm_jax.inference.gibbs import lanes
from dstm_jax.inference.gibbs.documents import Lengths
from dstm_jax.inference.gibbs.moves import PIECE, Step, Texts
from dstm_jax.inference.runtime.stacks import Rows, by_length
from dstm_jax.models.priors.prior import ByDocument, Prior
from dstm_jax.models.tree import Tree, static
from dstm_jax.models.urns import Words

# A mixture's steps have 8, 32, 128... lanes. Each width compiles a loop, so they are far apart.
LEAST_WIDTH, WIDTH_RATIO = 8, 4


class Run(Tree):
    """Steps of one shape."""

    steps: Step
    lengths: Lengths | None = None  # where the document prior has a form by length
    short: bool = static(False)  # which form that is


class Plan(NamedTuple):
    runs: list[Run]
    arrays: ByDocument
    words: Words
    starts: Int[Array, " documents"]  # the first token of each, or -1 if it is empty
    sources: Int[Array, " tokens"]  # where each token's topic lies among the draws of all runs


def plan_for(corpus: Corpus, prior: Prior, max_lanes: int) -> Plan:
    lengths = corpus.lengths
    starts = np.where(lengths > 0, lengths.cumsum() - lengths, -1)
    if prior.has_one_topic():
        runs = list(_mixture_runs(corpus, starts, max_lanes))
        drawn_as = np.repeat(starts, lengths)
    else:
        runs = list(_token_runs(corpus, prior, max_lanes))
        drawn_as = np.arange(corpus.n_tokens)
    drawn = np.concatenate([run.steps.tokens.ravel() for run in runs])
    places = np.zeros(corpus.n_tokens, int)
    places[drawn[drawn >= 0]] = np.flatnonzero(drawn >= 0)
    return Plan._make((runs, {}, corpus.tokens, starts, places[drawn_as]))


def _token_runs(corpus: Corpus, prior: Prior, max_lanes: int) -> Iterator[Run]:
    if not prior.defines("over_topics"):
        yield Run(_token_steps(corpus, np.arange(len(corpus)), max_lanes))
        return
    for short, rows in by_length(corpus.counts, prior.short_text):
        if corpus.lengths[rows].any():
            yield Run(_token_steps(corpus, rows, max_lanes), Lengths.of(corpus, rows), short)


def _token_steps(corpus: Corpus, rows: Rows, max_lanes: int) -> Step:
    """Each lane goes through its own stretch of these documents, token by token."""
    documents = np.repeat(np.arange(len(corpus)), corpus.lengths)
    tokens = np.flatnonzero(np.isin(documents, rows))
    # No two lanes are in one document at once, since none is longer than a lane.
    n_lanes = min(max_lanes, len(tokens) // corpus.lengths[rows].max())
    padded = np.pad(tokens, (0, -len(tokens) % n_lanes), constant_values=-1)
    tokens = np.ascontiguousarray(padded.reshape(n_lanes, -1).T)
    words = corpus.tokens[tokens]
    same_word = lanes.earlier_alike(words) if n_lanes > 1 else None
    return Step._make((tokens, documents[tokens], words, same_word, None))


def _mixture_runs(
    corpus: Corpus, starts: Int[np.ndarray, " documents"], max_lanes: int
) -> Iterator[Run]:
    """Documents share a step as far as `max_lanes` allows. A longer one has a step to itself."""
    lengths, repeats = corpus.lengths, _repeats(corpus)
    # Neighbours are the likeliest to share rare words, for which a step is refused.
    order = np.random.default_rng(0).permutation(len(corpus))
    low, width = 0, max(max_lanes, LEAST_WIDTH)
    while low < lengths.max():
        if len(rows := order[(low < lengths[order]) & (lengths[order] <= width)]):
            groups = _grouped(rows, _padded(lengths[rows]), max_lanes)
            yield Run(_document_steps(corpus, starts, repeats, groups, width))
        low, width = width, width * WIDTH_RATIO


def _grouped(rows: Rows, sizes: Int[np.ndarray, " rows"], room: int) -> list[list[int]]:
    """The rows in order, with a new group whenever the next row would not fit."""
    groups: list[list[int]] = []
    free = 0
    for row, size in zip(rows.tolist(), sizes.tolist(), strict=True):
        if size > free:
            groups.append([])
            free = room
        groups[-1].append(row)
        free -= size
    return groups


def _document_steps(
    corpus: Corpus,
    starts: Int[np.ndarray, " documents"],
    repeats: Int[np.ndarray, " tokens"],
    groups: list[list[int]],
    width: int,
) -> Step:
    """A step for each group of documents, which lie one after another in its lanes."""
    documents = np.full((len(groups), max(map(len, groups))), -1)
    for row, group in zip(documents, groups, strict=True):
        row[: len(group)] = group
    lengths = np.where(documents >= 0, corpus.lengths[documents], 0)
    first_lanes = _padded(lengths).cumsum(1) - _padded(lengths)

    # For each token: its step, its document's number in that step, and its place in the document.
    step, owner = np.divmod(np.repeat(np.arange(lengths.size), lengths.ravel()), lengths.shape[1])
    place = _ranks(lengths.ravel())
    token = starts[documents[step, owner]] + place

    def in_lanes(values: Int[np.ndarray, " tokens"], padding: int) -> Int[np.ndarray, "steps _"]:
        table = np.full((len(groups), width), padding)
        table[step, first_lanes[step, owner] + place] = values
        return table

    words = in_lanes(corpus.tokens[token], 0)
    texts = Texts._make((in_lanes(owner, -1), in_lanes(place, 0), in_lanes(repeats[token], 0)))
    same_word = lanes.earlier_alike(words) if documents.shape[1] > 1 else None
    firsts = np.where(documents >= 0, starts[documents], -1)
    return Step._make((firsts, np.maximum(documents, 0), words, same_word, texts))


def _repeats(corpus: Corpus) -> Int[np.ndarray, " tokens"]:
    """For each token, its document's earlier tokens of the same word."""
    documents = np.repeat(np.arange(len(corpus)), corpus.lengths)
    repeats = np.empty(corpus.n_tokens, int)
    repeats[np.lexsort((corpus.tokens, documents))] = _ranks(corpus.counts.data)
    return repeats


def _padded(lengths: Int[np.ndarray, "..."]) -> Int[np.ndarray, "..."]:
    """Rounded up to whole pieces."""
    return lengths + -lengths % PIECE


def _ranks(sizes: Int[np.ndarray, " groups"]) -> Int[np.ndarray, " members"]:
    """0, 1, 2... within each of these consecutive groups."""
    return np.arange(sizes.sum()) - np.repeat(sizes.cumsum() - sizes, sizes)
