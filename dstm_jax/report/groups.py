"""Topics by a column of groups or of dates."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from jaxtyping import Int

from dstm_jax.corpus.counting import is_missing
from dstm_jax.corpus.layout import count_words
from dstm_jax.corpus.reading import find_text_column
from dstm_jax.report.documents import Documents

if TYPE_CHECKING:
    import pandas as pd  # slow to import, so only a column of dates loads it

MOST_GROUPS = 24
MOST_PERIODS = 36
NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
# The day that a cell starts with, as written: its time and its time zone are left aside.
DAY = re.compile(
    r"(?:[A-Za-z]{3,9},? )??([^\W_]{1,9})[-/. ]+([^\W_]{1,9})[-/., ]+(\d{1,4})(?![^\sT,])"
)
DAY_FORMATS = [
    "%Y %m %d",
    *(f"{day} {year}" for year in ("%Y", "%y") for day in ("%d %m", "%m %d", "%d %b", "%b %d")),
    *("%d %B %Y", "%B %d %Y"),
]
PERIODS = {"day": "D", "week": "W", "month": "M", "quarter": "Q", "year": "Y"}


class UnclearDates(ValueError):
    """The dates can be read in two ways."""


class Breakdown(NamedTuple):
    column: str
    period: str | None  # "day", "week"... for dates, and None for groups
    groups: list[str]
    counts: Int[np.ndarray, "groups topics"]  # documents, by main topic


def break_down(documents: Documents, column: str) -> Breakdown:
    columns = documents.corpus.columns
    name = column if column in columns else find_text_column(columns, column)
    cells = _as_strings(columns[name])
    period, codes, groups = _periods(cells, name) if _holds_dates(cells) else _groups(cells)

    n_topics, counted = len(documents.counts), (codes >= 0) & (documents.labels >= 0)
    pairs = codes[counted] * n_topics + documents.labels[counted]
    counts = np.bincount(pairs, minlength=len(groups) * n_topics).reshape(-1, n_topics)
    return Breakdown(str(name), period, groups, counts)


def useful_columns(documents: Documents) -> list[str]:
    """The columns of dates, then those of a few short values that recur."""
    corpus, dates, groups = documents.corpus, [], []
    rows = np.random.default_rng(0).permutation(len(corpus))[:1000]
    for name, cells in corpus.columns.items():
        if name == corpus.text_column or any(
            isinstance(cells[row], list | np.ndarray) for row in rows
        ):
            continue
        sample = list(filter(None, _as_strings([cells[row] for row in rows])))
        values = set(sample)
        few = len(values) <= min(2 * MOST_GROUPS, len(sample) / 3)
        if len(values) > 1 and _holds_dates(sample):
            dates.append(name)
        elif len(values) > 1 and few and all(count_words(value) <= 5 for value in values):
            groups.append(name)
    return dates[:2] + groups[:6]


def _as_strings(cells: Sequence[Any]) -> list[str]:
    return [c.strip() if isinstance(c, str) else "" if is_missing(c) else str(c) for c in cells]


def _groups(cells: list[str]) -> tuple[None, Int[np.ndarray, " documents"], list[str]]:
    """The largest groups, in their own order if they are numbered, and one for all the rest."""
    codes, values = _numbered(cells)
    merged, names = _numbered(unicodedata.normalize("NFC", value) for value in values)
    codes = merged[codes]
    order = np.argsort(-np.bincount(codes), kind="stable")
    kept = order if len(order) <= MOST_GROUPS else order[: MOST_GROUPS - 1]
    numbers = np.array([_number(name) for name in names[kept]])
    if np.isfinite(numbers[names[kept] != ""]).all():
        kept = kept[np.argsort(numbers)]
    elif all(name[:1] in "0123456789" for name in names[kept]):  # 2024-01, or 1-High
        kept = kept[np.argsort(names[kept])]
    place = np.full(len(names), len(kept))
    place[kept] = np.arange(len(kept))
    rest = [f"({len(order) - len(kept):,} others)"] * (len(kept) < len(order))
    return None, place[codes], [name or "(blank)" for name in names[kept]] + rest


def _numbered(cells: Iterable[str]) -> tuple[Int[np.ndarray, " cells"], np.ndarray]:
    """Each cell's number among the distinct values, and those values."""
    numbers: dict[str, int] = {}
    codes = np.array([numbers.setdefault(cell, len(numbers)) for cell in cells], int)
    return codes, np.array(list(numbers), object)


def _number(name: str) -> float:
    return float(name) if NUMBER.fullmatch(name) else np.nan


def _holds_dates(cells: list[str]) -> bool:
    sample = list(filter(None, cells))
    sample = sample[:: max(len(sample) // 200, 1)]
    if sum(map(bool, map(DAY.match, sample))) <= 0.9 * len(sample):
        return False
    codes, readings = _readings(sample)
    return bool(readings[0].notna()[codes].mean() > 0.9)


def _readings(cells: list[str]) -> tuple[Int[np.ndarray, " cells"], list["pd.DatetimeIndex"]]:
    """Each cell's number among the distinct days, and those days in each format that fits best."""
    import pandas as pd

    found = (" ".join(day.groups()) if (day := DAY.match(cell)) else "" for cell in cells)
    codes, days = _numbered(found)
    readings = [pd.to_datetime(days, format=form, errors="coerce") for form in DAY_FORMATS]
    most = max(reading.notna().sum() for reading in readings)
    return codes, [reading for reading in readings if reading.notna().sum() == most]


def _periods(cells: list[str], name: str) -> tuple[str, Int[np.ndarray, " documents"], list[str]]:
    """The shortest kind of period that gives few enough. A cell that is no date is in none."""
    import pandas as pd

    codes, (days, *others) = _readings(cells)
    if not all(map(days.equals, others)):
        raise UnclearDates(
            f"Dates such as {next(filter(None, cells))[:20]!r} in the column {name!r} may have "
            "the day or the month first; write them as 2024-01-31 to see topics over time"
        )
    for period, code in PERIODS.items():  # noqa: B007
        periods = days.to_period(code)
        every = pd.period_range(periods.min(), periods.max())
        if len(every) <= MOST_PERIODS:
            break
    else:
        every = periods.dropna().unique().sort_values()  # a stray year 9999 would fill the chart
    return period, every.get_indexer(periods)[codes], [str(p).partition("/")[0] for p in every]
