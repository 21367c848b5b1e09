"""Topics by a column of groups or of dates."""

import re
import unicodedata
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from dstm_jax.corpus.covariates import texts_of
from dstm_jax.corpus.dates import by_period, holds_dates, numbered
from dstm_jax.corpus.layout import count_words
from dstm_jax.corpus.reading import find_text_column
from dstm_jax.report.documents import Documents
from dstm_jax.report.personal import is_address, names_people

MOST_GROUPS = 24
NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)


class Breakdown(NamedTuple):
    column: str
    period: str | None  # "day", "week"... for dates, and None for groups
    groups: list[str]
    counts: Int[np.ndarray, "groups topics"]  # documents, by main topic


def break_down(documents: Documents, column: str, least: int = 1) -> Breakdown:
    """A group of fewer than `least` documents is not named."""
    columns = documents.corpus.columns
    name = column if column in columns else find_text_column(columns, column)
    cells = texts_of(columns[name])
    period, codes, groups = by_period(cells, name) if holds_dates(cells) else _groups(cells, least)

    n_topics, counted = len(documents.counts), (codes >= 0) & (documents.labels >= 0)
    pairs = codes[counted] * n_topics + documents.labels[counted]
    counts = np.bincount(pairs, minlength=len(groups) * n_topics).reshape(-1, n_topics)
    return Breakdown(str(name), period, groups, counts)


def useful_columns(documents: Documents) -> list[str]:
    """The columns of dates, then those of a few short values that recur, unless about people."""
    corpus, dates, groups = documents.corpus, [], []
    rows = np.random.default_rng(0).permutation(len(corpus))[:1000]
    for name, cells in corpus.columns.items():
        if name == corpus.text_column or any(
            isinstance(cells[row], list | np.ndarray) for row in rows
        ):
            continue
        sample = list(filter(None, texts_of([cells[row] for row in rows])))
        values = set(sample)
        few = len(values) <= min(2 * MOST_GROUPS, len(sample) / 3)
        if len(values) < 2 or names_people(str(name)):
            continue
        if holds_dates(sample):
            dates.append(name)
        elif few and all(count_words(value) <= 5 for value in values):
            every = set(texts_of(cells))  # one that the sample lacks may still be shown
            if not any(map(is_address, every)):
                groups.append(name)
    return dates[:2] + groups[:6]


def _groups(cells: list[str], least: int) -> tuple[None, Int[np.ndarray, " documents"], list[str]]:
    """The largest groups, in their own order if they are numbered, and one for all the rest."""
    codes, values = numbered(cells)
    merged, names = numbered(unicodedata.normalize("NFC", value) for value in values)
    codes = merged[codes]
    sizes = np.bincount(codes)
    order = np.argsort(-sizes, kind="stable")
    kept = order if len(order) <= MOST_GROUPS else order[: MOST_GROUPS - 1]
    kept = kept[sizes[kept] >= least]
    numbers = np.array([_number(name) for name in names[kept]])
    if np.isfinite(numbers[names[kept] != ""]).all():
        kept = kept[np.argsort(numbers)]
    elif all(name[:1] in "0123456789" for name in names[kept]):  # 2024-01, or 1-High
        kept = kept[np.argsort(names[kept])]
    place = np.full(len(names), len(kept))
    place[kept] = np.arange(len(kept))
    n_rest = len(order) - len(kept)
    rest = [f"({n_rest:,} others)" if n_rest > 1 else "(1 other)"] * (n_rest > 0)
    return None, place[codes], [name or "(blank)" for name in names[kept]] + rest


def _number(name: str) -> float:
    return float(name) if NUMBER.fullmatch(name) else np.nan
