"""Files as columns of text, whole or in batches, and as a corpus."""

import dataclasses
import re
from collections.abc import Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import Any

from dstm_jax.checks import check_choice, check_whole
from dstm_jax.corpus import formats
from dstm_jax.corpus.corpus import Corpus
from dstm_jax.corpus.delimited import ONE_COLUMN, delimited_rows, find_delimiter
from dstm_jax.corpus.layout import Table, find_table, folded, is_label, is_prose
from dstm_jax.corpus.source import STANDARD_INPUT, Source, opened
from dstm_jax.files import FilePath

SUFFIXES = {
    "csv": (".csv",),
    "tsv": (".tsv", ".tab"),
    "excel": (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
    "json": (".jsonl", ".ndjson", ".json"),
    "parquet": (".parquet", ".pq"),
    "lines": formats.TEXT_SUFFIXES,
}
SIGNATURES = {b"PK\x03\x04": "excel", b"\xd0\xcf\x11\xe0": "excel", b"PAR1": "parquet"}
DELIMITERS = ",;\t|"
UNNAMED = re.compile(r"(\.\d+)?")


@dataclasses.dataclass(frozen=True)
class Reading:
    """How to read a file. Whatever is None is found from the file itself."""

    text_column: str | None = None  # a first row that holds this name is the header
    encoding: str | None = None
    delimiter: str | None = None
    header: bool | None = None  # without one, the columns are named "1", "2" and so on
    quoted: bool | None = None  # whether quotation marks enclose fields
    skip_rows: int | None = None  # the lines above the header
    sheet: str | None = None
    format: str | None = None  # a key of SUFFIXES


def read_corpus(path: FilePath, text_column: str | None = None, **options: Any) -> Corpus:
    """Read a table, a file with one text on each line, a folder of text files, or "-" for
    standard input. Each record gives one document.

    `options` are those of `Corpus.from_texts`, and these, which overrule what is found from the
    file: `encoding`, `delimiter`, `header`, `quoted`, `skip_rows`, `sheet` and `format`.
    """
    reading = {name: options.pop(name) for name in vars(Reading()) if name in options}
    wanted = None if text_column is None else str(text_column)
    columns = read_columns(path, text_column=wanted, **reading)
    text_column = find_text_column(columns, wanted)
    corpus = Corpus.from_texts(columns[text_column], columns=columns, **options)
    return dataclasses.replace(corpus, text_column=text_column)


def read_columns(
    path: FilePath, encoding: str | None = None, delimiter: str | None = None, **reading: Any
) -> dict[str, list[str]]:
    """Every column of the file, as typed, but for those with neither a name nor a value."""
    [columns] = read_batches(path, None, encoding=encoding, delimiter=delimiter, **reading)
    return {name: cells for name, cells in columns.items() if is_filled(name, cells)}


def is_filled(name: str, cells: list[str]) -> bool:
    """Whether a column has a name or a value."""
    return not UNNAMED.fullmatch(name) or any(cells)


def read_batches(
    path: FilePath, rows_at_once: int | None, **reading: Any
) -> Iterator[dict[str, list[str]]]:
    """The file's columns, a batch of rows at a time; every batch has the same columns.

    Memory holds only one batch, unless the file is a workbook or one JSON array.
    """
    how = Reading(**reading)
    for name, value, least in ("rows_at_once", rows_at_once, 1), ("skip_rows", how.skip_rows, 0):
        check_whole(name, least if value is None else value, least)
    with opened(path, how.encoding) as source:
        names, rows = _table(source, how, whole=rows_at_once is None)
        if not (columns := _columns(names, islice(rows, rows_at_once))):
            raise ValueError(f"{source.name} holds no records")
        while columns:
            yield columns
            columns = _columns(names, islice(rows, rows_at_once))


def find_text_column(columns: Mapping[str, list[Any]], wanted: str | None) -> str:
    """The column called `wanted` in any letter case, or the one that plainly holds the texts."""
    if wanted in columns:
        return str(wanted)
    found = [name for name in columns if folded(name) == folded(wanted or "text")]
    if not (wanted or found):
        found = [name for name, cells in columns.items() if len(columns) == 1 or is_prose(cells)]
        found = [name for name in found if not is_label(name, columns[name])] or found
    if len(found) == 1:
        return found[0]
    problem = f"there is no column {wanted!r}" if wanted else "name the text column"
    raise ValueError(
        f"{problem}; the columns are {', '.join(repr(str(n)[:40]) for n in columns) or 'none'}"
    )


def _table(source: Source, how: Reading, whole: bool) -> Table:
    if source.path.is_dir():
        return formats.folder_table(source.path, how.encoding)
    kind = how.format or _format_of(source, how)
    check_choice("format", kind, tuple(SUFFIXES))
    if how.sheet is not None and kind != "excel":
        raise ValueError(f"{source.name} is not a workbook, so it has no sheet {how.sheet!r}")
    if kind == "lines":
        return formats.line_table(source, how.skip_rows)
    if kind == "json":
        return formats.json_table(source, whole)
    if kind == "parquet":
        return formats.parquet_table(source)
    if kind == "excel":
        rows = formats.sheet_rows(source, how.sheet)
    else:
        delimiter = how.delimiter or _delimiter_of(source, kind)
        rows = delimited_rows(source, delimiter, how.quoted)
    return find_table(rows, source.name, how.header, how.skip_rows, how.text_column)


def _format_of(source: Source, how: Reading) -> str:
    with source.bytes() as file:
        if kind := SIGNATURES.get(file.read(4)):
            return kind
    if how.delimiter is not None:
        return "csv"
    if source.path.name == STANDARD_INPUT:
        if next(filter(str.strip, source.lines()), "").lstrip().startswith(('{"', "[{", "[\n")):
            return "json"
        return "csv" if find_delimiter(source, DELIMITERS, 0.9) else "lines"
    suffix = Path(source.path.name.lower().removesuffix(".gz")).suffix
    kind = next((kind for kind, suffixes in SUFFIXES.items() if suffix in suffixes), None)
    if kind is None:
        raise ValueError(
            f"{source.name}: cannot read {suffix} files; give its delimiter, or its format: "
            + ", ".join(SUFFIXES)
        )
    # Spreadsheets save tab-separated tables as .txt.
    return "tsv" if kind == "lines" and find_delimiter(source, "\t", 0.9) else kind


def _delimiter_of(source: Source, kind: str) -> str:
    if kind == "csv":
        return find_delimiter(source, DELIMITERS, 0.3) or ONE_COLUMN
    return find_delimiter(source, "\t", 0) or find_delimiter(source, DELIMITERS, 0.9) or "\t"


def _columns(names: list[str], rows: Iterator[list[str]]) -> dict[str, list[str]]:
    cells = list(chain.from_iterable(rows))  # one list, as many would keep the collector busy
    return {name: cells[n :: len(names)] for n, name in enumerate(names)} if cells else {}
