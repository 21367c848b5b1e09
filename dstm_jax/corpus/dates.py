"""A column of dates, as periods."""

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Int

if TYPE_CHECKING:
    import pandas as pd  # slow to import, so only a column of dates loads it

MOST_PERIODS = 36
# The day that a cell starts with, as written: its time and its time zone are left aside.
DAY = re.compile(
    r"(?:[A-Za-z]{3,9},? )??([^\W_]{1,9})[-/. ]+([^\W_]{1,9})[-/., ]+(\d{1,4})(?![^\sT,])"
)
DAY_FORMATS = [
    "%Y %m %d",
    *(f"{day} {year}" for year in ("%Y", "%y") for day in ("%d %m", "%m %d", "%d %b", "%b %d")),
    *("%d %B %Y", "%B %d %Y"),
]
MONTH = re.compile(r"(19|20)\d\d-(0[1-9]|1[0-2])")
PERIODS = {"day": "D", "week": "W", "month": "M", "quarter": "Q", "year": "Y"}


class UnclearDates(ValueError):
    """The dates can be read in two ways."""


def numbered(cells: Iterable[str]) -> tuple[Int[np.ndarray, " cells"], np.ndarray]:
    """Each cell's number among the distinct values, and those values."""
    numbers: dict[str, int] = {}
    codes = np.array([numbers.setdefault(cell, len(numbers)) for cell in cells], int)
    return codes, np.array(list(numbers), object)


def holds_dates(cells: list[str]) -> bool:
    sample = list(filter(None, cells))
    sample = sample[:: max(len(sample) // 200, 1)]
    if sum(map(bool, map(DAY.match, sample))) <= 0.9 * len(sample):
        return False
    codes, readings = _readings(sample)
    return bool(next(iter(readings.values())).notna()[codes].mean() > 0.9)


def _readings(cells: list[str]) -> tuple[Int[np.ndarray, " cells"], dict[str, "pd.DatetimeIndex"]]:
    """Each cell's number among the distinct days, and those days in each format that fits best."""
    import pandas as pd

    found = (" ".join(day.groups()) if (day := DAY.match(cell)) else "" for cell in cells)
    codes, days = numbered(found)
    readings = {form: pd.to_datetime(days, format=form, errors="coerce") for form in DAY_FORMATS}
    most = max(reading.notna().sum() for reading in readings.values())
    return codes, {form: days for form, days in readings.items() if days.notna().sum() == most}


def day_format(cells: list[str]) -> str:
    return next(iter(_readings(cells)[1]))


def every_month(months: list[str]) -> list[str]:
    """From the first to the last of these, which are written as 2024-01."""
    first, last = np.datetime64(min(months)), np.datetime64(max(months))
    return np.arange(first, last + np.timedelta64(1, "M")).astype(str).tolist()


def by_period(cells: list[str], name: str) -> tuple[str, Int[np.ndarray, " documents"], list[str]]:
    """The shortest kind of period that gives few enough. A cell that is no date is in none."""
    import pandas as pd

    codes, days = _days(cells, name)
    for period, code in PERIODS.items():  # noqa: B007
        periods = days.to_period(code)
        every = pd.period_range(periods.min(), periods.max())
        if len(every) <= MOST_PERIODS:
            break
    else:
        every = periods.dropna().unique().sort_values()  # a stray year 9999 would fill the chart
    return period, every.get_indexer(periods)[codes], _names(every)


def period_names(cells: list[str], name: str, period: str, form: str) -> list[str]:
    """Each cell's period, named as `by_period` names it. The `day_format` settles any doubt."""
    codes, days = _days(cells, name, form)
    return np.array(_names(days.to_period(PERIODS[period])), object)[codes].tolist()


def _names(periods: "pd.PeriodIndex") -> list[str]:
    return [str(period).partition("/")[0] for period in periods]


def _days(
    cells: list[str], name: str, form: str = ""
) -> tuple[Int[np.ndarray, " cells"], "pd.DatetimeIndex"]:
    codes, readings = _readings(cells)
    days, *others = [readings[form]] if form in readings else readings.values()
    if not all(map(days.equals, others)):
        raise UnclearDates(
            f"Dates such as {next(filter(None, cells))[:20]!r} in the column {name!r} may have "
            "the day or the month first; write them as 2024-01-31 to see topics over time"
        )
    return codes, days
