"""Where a sheet's table is: its title, its header, its records and its totals."""

import re
import warnings
from collections.abc import Container, Iterable, Iterator
from itertools import chain, dropwhile, islice

from dstm_jax.corpus.segmenting import UNSPACED

Row = tuple[int, list[str]]  # the line that it starts on, and its cells
Table = tuple[list[str], Iterator[list[str]]]  # the names, and rows of as many cells

SAMPLE_ROWS = 200
MOST_TITLE_ROWS = 20
TEXT_NAME = re.compile(
    r"(?i)\b(text|comment|feedback|subject|description|review|answer|response|title|message|body"
    r"|tweet|question|summary|content|note|abstract|headline|sentence|document)s?\b"
)
NUMERIC = re.compile(r"\W*\d(?:[\W\d]|T(?=\d)|[eE](?=[-+\d]))*Z?")  # a number, sum or date
TOTAL = re.compile(
    r"(?i)\W*((grand )?totals?|totale|totaal|sum|summe|gesamt\w*|итого|合计|合計)\W*"
)


def find_table(
    rows: Iterable[Row],
    name: str,
    header: bool | None,
    skip_rows: int | None,
    text_column: str | None,
) -> Table:
    """`header` and `skip_rows` are found from the first rows, unless they are given."""
    rows = dropwhile(lambda row: row[0] <= (skip_rows or 0), rows)
    rows = (row for row in rows if "".join(row[1]).strip())
    head = list(islice(rows, SAMPLE_ROWS))
    if not head:
        return [], iter([])
    if skip_rows is None and header is not False and (n := _count_titles([c for _, c in head])):
        head = head[n:]
        _warn(f"{name}: the table starts on line {head[0][0]}; skip_rows (--skip-rows) overrules")
    first, *others = (cells for _, cells in head)
    named = (
        text_column and not text_column.isdecimal() and folded(text_column) in map(folded, first)
    )
    if header is None and not (header := bool(named) or _is_header(first, others, name)):
        _warn(f"{name} seems to have no header, so its columns are named 1, 2...")
    if not header:
        return [str(n + 1) for n in range(len(first))], _records(chain(head, rows), first, name)

    names: list[str] = []
    for cell in first:
        names.append(unused_name(cell.strip(), names))
    return names, _records(chain(head[1:], rows), first, name, has_header=True)


def unused_name(name: str, taken: Container[str]) -> str:
    candidate, number = name, 1
    while candidate in taken:
        number += 1
        candidate = f"{name}.{number}"
    return candidate


def folded(name: str) -> str:
    return str(name).strip().casefold()


def is_prose(cells: list[str]) -> bool:
    """Whether most filled cells hold several words, and not just a date or a number."""
    sample = _sample(cells)
    return sum(count_words(cell) > 1 for cell in sample) > len(sample) / 2


def is_label(name: str, cells: list[str]) -> bool:
    """Whether a column holds only the short names of people, teams or states."""
    return not TEXT_NAME.search(name) and all(count_words(cell) <= 3 for cell in _sample(cells))


def _sample(cells: list[str]) -> list[str]:
    return [cell for cell in cells[:: max(len(cells) // SAMPLE_ROWS, 1)] if cell.strip()]


def count_words(cell: str) -> int:
    cell = cell[:500]
    return max(sum(piece[:2].isalpha() for piece in cell.split()), len(UNSPACED.findall(cell)) // 3)


def _records(
    rows: Iterable[Row], first: list[str], name: str, has_header: bool = False
) -> Iterator[list[str]]:
    width, n_headers, last = len(first), 0, None
    for line, cells in rows:
        if len(cells) != width:
            if any(map(str.strip, cells[width:])):
                raise ValueError(
                    f"{name}, line {line}: {len(cells)} fields, but the first row has {width}; "
                    "quote texts that hold the delimiter, or give the delimiter, or the number "
                    "of lines above the header as skip_rows (--skip-rows)"
                )
            cells = (cells + [""] * width)[:width]
        # Files that were joined end to end repeat their header, and its byte-order mark.
        if has_header and width > 1 and cells[-1] == first[-1] and _repeats(cells, first):
            n_headers += 1
            continue
        if last is not None:
            yield last
        last = cells
    if n_headers:
        _warn(f"{name}: rows that repeat the header are not records; there are {n_headers:,}")
    if has_header and last is not None and _is_footer(last):
        _warn(f"{name}: the last row, {' '.join(filter(None, last))[:40]!r}, is not a record")
    elif last is not None:
        yield last


def _repeats(cells: list[str], header: list[str]) -> bool:
    return cells[1:] == header[1:] and cells[0].strip('\ufeff"') == header[0]


def _is_footer(cells: list[str]) -> bool:
    """A row of totals, or the fence that ends a table copied from Markdown."""
    label, *others = (cell.strip() for cell in cells if cell.strip())
    if not others:
        return label == "```"
    return bool(TOTAL.fullmatch(label)) and all(map(NUMERIC.fullmatch, others))


def _count_titles(rows: list[list[str]]) -> int:
    """The rows above the first that has a name for every column in use."""
    filled = [{index for index, cell in enumerate(row) if cell.strip()} for row in rows]
    columns = range(1, max(map(len, rows)))  # the first is often an index without a name
    used = {c for c in columns if sum(c in row for row in filled) >= len(rows) / 3}
    for index, row in enumerate(rows[:MOST_TITLE_ROWS]):
        if used <= filled[index] and not (len(row) == 2 and row[0].rstrip().endswith(":")):
            below = rows[index + 1 :]
            if index == 0 or _evidence(row, below) > 0 or _names_texts(row):
                return index
            terse = all(count_words(cell) <= 2 for cell in row)
            if below and terse and _evidence(row, below) == 0 and len(filled[index - 1]) == 1:
                return index
            # This is a record, so the header is the fullest row above, with a name missing.
            return max(range(index), key=lambda above: len(filled[above]))
    return 0


def _names_texts(cells: list[str]) -> bool:
    return any(TEXT_NAME.fullmatch(cell.strip()) for cell in cells)


def _evidence(first: list[str], others: list[list[str]]) -> int:
    """1 if a name stands above numbers, -1 if a value is like those below, and otherwise 0."""
    alike = False
    for index, cell in enumerate(map(str.strip, first)):
        below = [
            row[index].strip() for row in others if index < len(row) and not _repeats(row, first)
        ]
        below = list(filter(None, below))
        if sum(map(bool, map(NUMERIC.fullmatch, below))) > len(below) / 2:
            if not NUMERIC.fullmatch(cell) and (cell or index == 0):
                return 1
            alike |= bool(cell)
        alike |= cell in below
    return -alike


def _is_header(first: list[str], others: list[list[str]], name: str) -> bool:
    if evidence := _evidence(first, others):
        return evidence > 0 or _names_texts(first)
    longest = max(first, key=count_words)
    n_words = count_words(longest)
    if any(count_words(cell) <= 3 and TEXT_NAME.search(cell) for cell in first):
        return True
    if len(first) > 1 and n_words <= 1:
        return True
    n_asking = sum(any(map(_asks, row)) for row in others)
    is_survey = _asks(longest) and n_asking + 1 <= len(others) / 10
    if is_survey or n_words <= (3 if len(first) > 1 else 1):
        _warn(f"{name}: the first row, with {longest[:60]!r}, is taken for the header")
        return True
    raise ValueError(
        f"{name}: is {longest[:60]!r} the name of a column, or the first text? "
        "Pass header=True or False (--header or --no-header)"
    )


def _asks(cell: str) -> bool:
    return cell.rstrip().endswith("?")


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=2)
