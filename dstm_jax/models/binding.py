"""A function's first run: what it reads, which sites it has, and whether it can be a prior."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np

from dstm_jax.corpus.corpus import Corpus, column_names
from dstm_jax.corpus.covariates import column
from dstm_jax.corpus.levels import Column, with_typical
from dstm_jax.models.priors.prior import Prior
from dstm_jax.models.sites import Start, run_at, start_of
from dstm_jax.models.traced import Columns, Function, Traced

N_TRIED = 11  # documents


class _OnDemand(Mapping[str, Any]):
    """Only the columns that a function asks for are read, and new documents need only those."""

    def __init__(self, names: Any, read: Callable[[str], Any]) -> None:
        self.names, self.read = names, read

    def __getitem__(self, name: str) -> Any:
        return self.read(name)

    def __contains__(self, name: object) -> bool:
        return name in self.names

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)


def bound(
    function: Function, side: str, corpus: Corpus, n_topics: int, proximal: bool
) -> tuple[Traced, Start]:
    vocabulary = column_names(corpus.vocabulary, corpus.n_words)
    frequencies = corpus.counts.sum(0).astype(np.float32)
    traced = Traced(function, side, n_topics, vocabulary, frequencies, {}, {})
    with jax.enable_x64(False):
        columns = _columns_read(traced, corpus, proximal)
        values = {name: coding.read(name, column(corpus, name)) for name, coding in columns.items()}
        traced = replace(traced, columns=with_typical(columns, values))
        start = start_of(lambda: traced.story(traced.typical(1)), proximal)
        point = start.locations | start.points
        shapes = {name: np.shape(value) for name, value in point.items()}
        traced = replace(traced, shapes=shapes, lassos=start.lassos)
        if traced.columns:
            _check_documents_apart(traced, _varied(traced, values), point)
        _check_result(traced, point)
    return traced, jax.device_get(start)


def _columns_read(traced: Traced, corpus: Corpus, proximal: bool) -> dict[str, Column]:
    """A column of numbers whose levels are asked for is one of categories."""
    found: dict[str, Column] = {}

    def coding(name: str, categorical: bool) -> Column:
        if traced.side == "word":
            raise ValueError("a word prior cannot read the documents' columns")
        if name not in found or (categorical and found[name].kind == "number"):
            found[name] = Column.of(name, column(corpus, name), categorical)
        if categorical and not found[name].levels:
            raise ValueError(f"the column {name!r} holds vectors, which have no levels")
        return found[name]

    def cells(name: str) -> Any:
        return jax.numpy.asarray(coding(name, False).typical[:1])

    columns = _OnDemand(corpus.columns, cells)
    levels = _OnDemand(corpus.columns, lambda name: coding(name, True).levels)
    story = partial(traced.function, traced.data(columns, levels))
    try:
        start_of(story, proximal)
    except TypeError:  # it may have read a column as floats, and then asked for its levels
        start_of(story, proximal)
    return found


@partial(jax.jit, static_argnums=0)
def _at(traced: Traced, point: dict[str, Any], columns: Columns) -> tuple[Prior, Any]:
    values, penalty = traced.values(point)
    return traced.prior(values, columns), penalty


def _check_result(traced: Traced, point: dict[str, Any]) -> None:
    prior, penalty = jax.device_get(_at(traced, point, traced.typical(1)))
    if prior.learns or prior.is_derived or not prior.has_log_prob:
        raise ValueError(f"a function cannot return a {type(prior).__name__}")
    if not all((np.isfinite(leaf) & (leaf > 0)).all() for leaf in jax.tree.leaves(prior)):
        raise ValueError(
            "with its sites in the middle of their priors, the function gives a concentration "
            "that is not positive and finite"
        )
    if not np.isfinite(penalty):
        raise ValueError(
            "the function's sites have no finite density in the middle of their priors"
        )
    if not prior.is_dirichlet:
        size = traced.n_topics if traced.side == "doc" else len(traced.vocabulary)
        rows = prior.own_rows.items() if traced.side == "doc" else ()
        prior.given({name: table[0] for name, table in rows}).check(traced.side, size)
        jax.eval_shape(type(prior).smooth, prior, *np.zeros((2, 1, size), np.float32))


def _varied(traced: Traced, values: Columns) -> Columns:
    """A few documents, among them those with each column's least and greatest value."""
    tables = [table.reshape(len(table), -1) for table in values.values()]
    ends = [end // t.shape[1] for t in tables for end in (t.argmin(), t.argmax())]
    rows = np.r_[ends, np.linspace(0, len(tables[0]) - 1, N_TRIED).astype(int)]
    return {
        name: np.maximum(table[rows], 0) if name in traced.levels else table[rows]
        for name, table in values.items()
    }


def _check_documents_apart(traced: Traced, columns: Columns, point: dict[str, Any]) -> None:
    """Engines run the function on one document at a time."""
    for name, value in start_of(lambda: traced.story(columns), False).locations.items():
        if np.shape(value) != traced.shapes.get(name):
            raise ValueError(
                f"the site {name!r} has a value for each document, which new documents would "
                "lack; give it one for each level of a column, such as an author or an id"
            )
    # Starting values, often zeros, can hide a mistake.
    rng = np.random.default_rng(0)
    point = {name: np.float32(x + rng.normal(0, 0.3, np.shape(x))) for name, x in point.items()}
    together = run_at(lambda: traced.story(columns), point, traced.lassos).result
    pairs = zip(*map(jax.tree.leaves, (together, _at(traced, point, columns)[0])), strict=True)
    if not all(np.allclose(a, b, rtol=1e-2, equal_nan=True) for a, b in pairs):
        raise ValueError(
            "a document's prior must be a row of the result, and depend on its own columns "
            "alone; centre or scale a column before the fit, or with fixed numbers"
        )
