"""CSV, TSV and one-text-a-line files."""

import csv
import dataclasses
import io
from collections.abc import Container
from pathlib import Path
from typing import Any

from dstm_jax.corpus.corpus import Corpus
from dstm_jax.files import FilePath

DELIMITERS = {".csv": ",;\t", ".tsv": "\t", ".tab": "\t"}
LINE_SUFFIXES = (".txt", ".text", "")
LONGEST_FIELD = 2**31 - 1


Records = list[tuple[int, list[str]]]  # each row, after the line that it starts on


def read_corpus(
    path: FilePath,
    text_column: str | None = None,
    *,
    encoding: str = "utf-8",
    delimiter: str | None = None,
    header: bool = True,
    quoted: bool | None = None,
    **options: Any,
) -> Corpus:
    """Read a .csv or .tsv table, or a .txt file with one text on each line.

    Each record gives one document, and a line with no value in any column is no record. Without
    a `header`, columns are named "1", "2" and so on. `quoted` says whether quotation marks
    enclose fields: by default they do, unless a TSV file shows otherwise. `options` go to
    `Corpus.from_texts`.
    """
    columns = read_columns(path, encoding, delimiter, header, quoted)
    text_column = find_text_column(columns, None if text_column is None else str(text_column))
    corpus = Corpus.from_texts(columns[text_column], columns=columns, **options)
    return dataclasses.replace(corpus, text_column=text_column)


def read_columns(
    path: FilePath, encoding: str, delimiter: str | None, header: bool, quoted: bool | None
) -> dict[str, list[str]]:
    """Every column of the file, as typed."""
    path = Path(path)
    suffix = path.suffix.lower()
    if delimiter is None and suffix not in (*DELIMITERS, *LINE_SUFFIXES):
        raise ValueError(
            f"{path.name}: cannot read {suffix} files; save it as .csv, .tsv or .txt, "
            "or give its delimiter"
        )
    text = decode(path, encoding)
    if delimiter is None and suffix in LINE_SUFFIXES:
        names = ["text"]
        rows = [[line.rstrip("\n")] for line in io.StringIO(text, newline=None) if line.strip()]
    else:
        first_line = text.lstrip().partition("\n")[0]
        unquoted = "".join(first_line.split('"')[::2])
        delimiter = delimiter or max(DELIMITERS[suffix], key=unquoted.count)
        if len(delimiter) != 1:
            raise ValueError(f"the delimiter must be one character, not {delimiter!r}")
        if quoted is None:
            quoted = delimiter != "\t" or _tsv_is_quoted(text, path.name)
        names, rows = _table(_records(text, delimiter, quoted, path.name), header, path.name)
    if not rows:
        raise ValueError(f"{path.name} holds no records")

    columns: dict[str, list[str]] = {}
    for index, name in enumerate(names):
        columns[unused_name(name, columns)] = [
            row[index] if index < len(row) else "" for row in rows
        ]
    return columns


def find_text_column(columns: dict[str, list[str]], wanted: str | None) -> str:
    """The column called `wanted` in any letter case, or the one that plainly holds the texts."""
    if wanted in columns:
        return str(wanted)
    named = [name for name in columns if _folded(name) == _folded(wanted or "text")]
    prose = [name for name, cells in columns.items() if _is_prose(cells)]
    for found in [named] if wanted else [named, list(columns), prose]:
        if len(found) == 1:
            return found[0]
    problem = f"there is no column {wanted!r}" if wanted else "name the text column"
    listed = ", ".join(repr(name[:40]) for name in columns)
    raise ValueError(f"{problem}; the first row names the columns {listed}")


def unused_name(name: str, taken: Container[str]) -> str:
    candidate, number = name, 1
    while candidate in taken:
        number += 1
        candidate = f"{name}.{number}"
    return candidate


def decode(path: Path, encoding: str) -> str:
    try:
        text = path.read_bytes().decode(encoding).removeprefix("\N{ZERO WIDTH NO-BREAK SPACE}")
    except LookupError:
        raise ValueError(f"there is no encoding called {encoding!r}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(
            f"{path.name}, line {line}: not {encoding} text; "
            "give its encoding, such as cp1252 or utf-16"
        ) from None
    if "\0" in text:
        raise ValueError(f"{path.name} holds zero bytes; give its encoding, such as utf-16-le")
    return text


def _table(records: Records, header: bool, name: str) -> tuple[list[str], list[list[str]]]:
    """The names of the columns, and the rows."""
    if not records:
        return [], []
    first, *rest = (row for _, row in records)
    for line, row in records:
        if any(row[len(first) :]):
            raise ValueError(
                f"{name}, line {line}: {len(row)} fields, but the first row has {len(first)}; "
                "quote texts that hold the delimiter, and remove any title above the header"
            )
    if not header:
        return [str(n + 1) for n in range(len(first))], [first, *rest]
    if not any(first[1:]) and any(any(row[1:]) for row in rest):
        raise ValueError(
            f"{name}: the first row names one column; remove any title above the header"
        )
    return first, rest


def _tsv_is_quoted(text: str, name: str) -> bool:
    """Spreadsheets quote the fields of a TSV file; to most other writers a quote is plain text."""
    if '"' not in text:
        return False
    try:
        records = _records(text, "\t", True, name)
    except ValueError:
        return False
    lines = _records(text, "\t", False, name)
    if len(lines) != len(records) and len({len(row) for _, row in lines}) == 1:
        raise ValueError(
            f"{name} has {len(records)} rows if quotation marks enclose fields, and {len(lines)} "
            "if they are plain text; pass quoted=True or False (--quoted or --no-quoted)"
        )
    return True


def _records(text: str, delimiter: str, quoted: bool, name: str) -> Records:
    """The rows that hold a value."""
    reader = csv.reader(
        io.StringIO(text, newline=""),
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        strict=True,
    )
    records, line, limit = [], 1, csv.field_size_limit(LONGEST_FIELD)
    try:
        for row in reader:
            if any(map(str.strip, row)):
                records.append((line, row))
            line = reader.line_num + 1
    except csv.Error:
        raise ValueError(
            f"{name}, line {line}: a field opens with a quotation mark and does not end with one; "
            "if such marks are plain text, pass quoted=False (--no-quoted)"
        ) from None
    finally:
        csv.field_size_limit(limit)
    return records


def _folded(name: str) -> str:
    return name.strip().casefold()


def _is_prose(cells: list[str]) -> bool:
    """Whether most filled cells hold several words, and not just a date or a number."""
    sample = [cell for cell in cells[:: max(len(cells) // 200, 1)] if cell.strip()]
    wordy = [cell for cell in sample if sum(piece[:2].isalpha() for piece in cell.split()) > 1]
    return len(wordy) > len(sample) / 2
