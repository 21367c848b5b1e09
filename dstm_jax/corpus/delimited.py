"""CSV and TSV: which character splits the fields, and whether quotation marks enclose them."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from dstm_jax.corpus.layout import SAMPLE_ROWS, Row
from dstm_jax.corpus.source import Source

ONE_COLUMN = "\N{INFORMATION SEPARATOR ONE}"  # a delimiter that texts do not hold
LONGEST_FIELD = 2**31 - 1


def delimited_rows(source: Source, delimiter: str, quoted: bool | None) -> Iterator[Row]:
    if len(delimiter) != 1:
        raise ValueError(f"the delimiter must be one character, not {delimiter!r}")
    if quoted is None:
        quoted = _is_quoted(source, delimiter)
    first = next((line for line in islice(source.lines(), SAMPLE_ROWS) if delimiter in line), "")
    padded = delimiter in ",;" and 0 < first.count(delimiter + " ") == first.count(delimiter)
    reader = _reader(
        source.lines(),
        delimiter,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=padded,
        strict=True,
    )
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error:
        raise ValueError(
            f"{source.name}, line {line}: a field opens with a quotation mark and does not end "
            "with one; if such marks are plain text, pass quoted=False (--no-quoted)"
        ) from None


def find_delimiter(source: Source, candidates: str, least_share: float) -> str | None:
    """The candidate that splits the first rows most evenly, if it splits that share of them."""
    lines = list(islice(filter(str.strip, source.lines()), SAMPLE_ROWS))

    def score(delimiter: str) -> tuple[float, int]:
        if delimiter == "\t" and all(line[0] == "\t" for line in lines if "\t" in line):
            return 0, 0  # the lines are only indented
        # A stray quotation mark upsets one reading, and quoted line breaks the other.
        readings = _reader(lines, delimiter), (line.split(delimiter) for line in lines)
        enclosed = any(line[0] == '"' or f'{delimiter}"' in line for line in lines)
        tried = readings if delimiter == "\t" or not enclosed else readings[:1]
        return max(_evenness(list(rows), least_share) for rows in tried)

    scores = {delimiter: score(delimiter) for delimiter in candidates}
    best = max(scores, key=scores.__getitem__)
    return best if scores[best][0] else None


def _evenness(rows: list[list[str]], least_share: float) -> tuple[float, int]:
    """How well the rows make a table, or 0 if they do not; then its width."""
    split = [row for row in rows if len(row) > 1]
    if not split:
        return 0, 0
    [(width, n_even)] = Counter(map(len, split)).most_common(1)
    if len(rows[0]) > 1 and all(cell.startswith(" ") for cell in rows[0][1:]):  # perhaps a sentence
        share = sum(len(row) == len(rows[0]) for row in rows) / len(rows)
        return share * (share >= max(least_share, 0.75)), width
    if len(rows[0]) > 1:  # rows may leave out their last fields
        share = max(n_even, sum(len(row) <= len(rows[0]) for row in split)) / len(rows)
        return (share + 0.25) * (share >= least_share), width
    # Either a title above a table, or one column of texts in which a space follows each comma.
    below = len(rows) - rows.index(split[0])
    is_table = n_even >= max(0.75 * below, 2) and not split[0][1].startswith(" ")
    return n_even / len(rows) * (is_table and n_even >= least_share * len(rows)), width


def _is_quoted(source: Source, delimiter: str) -> bool:
    """Spreadsheets quote fields; to many other writers a quotation mark is plain text.

    Only the records in which a field opens with one are parsed, up to the first that decides.
    """
    doubtful, lines = False, source.lines()
    for line in lines:
        if not (line.startswith('"') or f'{delimiter}"' in line):
            continue
        try:
            cells = next(_reader(chain([line], lines), delimiter, strict=True))
        except csv.Error:
            return delimiter != "\t" and not _splits_evenly(source, delimiter)
        parts = delimiter.join(cells).replace("\r", "\n").split("\n")
        widths = {part.count(delimiter) + 1 for part in parts if part}
        if delimiter == "\t" and len(parts) > 1 and widths == {len(cells)}:
            doubtful = True  # the lines would make whole rows of their own
        elif len(parts) > 1 or (delimiter != "\t" and widths != {len(cells)}):
            return True
    if doubtful:
        raise ValueError(
            f"{source.name} has fewer rows if quotation marks enclose fields than if they are "
            "plain text; pass quoted=True or False (--quoted or --no-quoted)"
        )
    return True


def _splits_evenly(source: Source, delimiter: str) -> bool:
    lines = filter(str.strip, source.lines())
    first = next(lines)
    return '"' not in first and all(
        line.count(delimiter) == first.count(delimiter) for line in lines
    )


def _reader(lines: Iterable[str], delimiter: str, **dialect: Any) -> Any:
    csv.field_size_limit(LONGEST_FIELD)  # readers share it, and one may be paused between batches
    return csv.reader(lines, delimiter=delimiter, **dialect)
