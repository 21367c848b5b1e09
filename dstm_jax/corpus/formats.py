"""Each kind of file, as the names of its columns and rows of text."""

import json
import warnings
from collections.abc import Iterator
from datetime import datetime, time
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any

from dstm_jax.checks import require
from dstm_jax.corpus.layout import Row, Table
from dstm_jax.corpus.source import Source

TEXT_SUFFIXES = (".txt", ".text", ".md", "")


def line_table(source: Source, skip_rows: int | None) -> Table:
    lines = enumerate(source.lines())
    return ["text"], ([x.rstrip("\r\n")] for n, x in lines if n >= (skip_rows or 0) and x.strip())


def folder_table(folder: Path, encoding: str | None) -> Table:
    """A row for each text file, in this folder or below it."""
    paths = sorted(path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    shown = [path for path in paths if not any(part.startswith(".") for part in path.parts)]
    texts = [path for path in shown if path.suffix.lower() in TEXT_SUFFIXES]
    if not texts:
        raise ValueError(f"the folder {folder} holds no .txt or .md file; name one file instead")
    if others := sorted(set(shown) - set(texts)):
        message = f"only text files are read, not {others[0]} and its like: {len(others):,} in all"
        warnings.warn(message, stacklevel=2)

    guessed: set[str] = set()

    def row(path: Path) -> list[str]:
        text = "".join(Source(folder / path, str(path), encoding, guessed).lines())
        return [path.as_posix(), "/".join(path.parts[:-1]), text]

    return ["file", "folder", "text"], map(row, texts)


def json_table(source: Source, whole: bool) -> Table:
    """Any record may bring a new key, so the records are gone through twice."""
    kept = list(_json_records(source)) if whole else []
    names = list({key: None for record in kept or _json_records(source) for key in record})
    records = kept or _json_records(source)
    return names, ([record.get(name, "") for name in names] for record in records)


def parquet_table(source: Source) -> Table:
    arrow, parquet = require("pyarrow", "parquet"), require("pyarrow.parquet", "parquet")

    def rows() -> Iterator[list[str]]:
        try:
            with source.bytes() as file, parquet.ParquetFile(file) as table:
                yield table.schema_arrow.names
                for batch in table.iter_batches(1024):
                    columns = (map(as_typed, column.to_pylist()) for column in batch.columns)
                    yield from map(list, zip(*columns, strict=True))
        except arrow.ArrowException as error:
            raise ValueError(f"{source.name} is not a sound Parquet file: {error}") from None

    return next(found := rows()), found


def sheet_rows(source: Source, sheet: str | None) -> Iterator[Row]:
    import python_calamine as calamine

    try:
        with source.bytes() as file:
            book = calamine.load_workbook(file)
            visible = calamine.SheetVisibleEnum.Visible
            names = [s.name for s in book.sheets_metadata if sheet or s.visible == visible]
            wanted = [n for n in names if sheet is None or n.casefold() == sheet.casefold()]
            if not wanted:
                raise ValueError(f"{source.name} has no sheet {sheet!r}, only {names}")
            chosen = _only_table(
                [book.get_sheet_by_name(n, load_merged_cells=False) for n in wanted], source.name
            )
            rows = chosen.to_python(preserve_errors=True)
    except calamine.CalamineError as error:
        raise ValueError(f"{source.name} cannot be read as a workbook: {error}") from None
    for line, row in enumerate(rows, 1 + (chosen.start or [0])[0]):
        yield line, [c.value if isinstance(c, calamine.CellError) else _shown(c) for c in row]


def as_typed(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, bytes):
        return value.decode("utf-8", "backslashreplace")
    if isinstance(value, list | dict | bool):
        return json.dumps(value, ensure_ascii=False, default=_plain)
    return "" if value is None or value != value else str(value)


def _plain(value: Any) -> float | str:
    return float(value) if isinstance(value, Decimal) else str(value)


def _shown(cell: Any) -> str:
    """A workbook stores every number as a float, and a day as its midnight."""
    if isinstance(cell, float):
        return f"{cell:.0f}" if cell.is_integer() else f"{cell:.15g}"
    if isinstance(cell, datetime) and cell.time() == time():
        return str(cell.date())
    return str(cell).upper() if isinstance(cell, bool) else as_typed(cell)


def _only_table(sheets: list[Any], name: str) -> Any:
    """The longest sheet, if the others are only notes."""
    longest, *others = sorted(sheets, key=lambda sheet: -sheet.height)
    if not (others := [sheet for sheet in others if sheet.height]):
        return longest
    if longest.width < 2 or any(sheet.width > 1 and sheet.height > 1 for sheet in others):
        listed = ", ".join(repr(sheet.name) for sheet in sheets)
        raise ValueError(f"{name} has the sheets {listed}; choose one with sheet (--sheet)")
    warnings.warn(f"{name}: only the sheet {longest.name!r} was read", stacklevel=2)
    return longest


def _json_records(source: Source) -> Iterator[dict[str, str]]:
    for value in _json_values(source):
        if isinstance(value, list):
            raise ValueError(f"{source.name}: a record must be an object or a string, not a list")
        yield dict(_flattened(value if isinstance(value, dict) else {"text": value}))


def _json_values(source: Source) -> Iterator[Any]:
    """One value on each line, or the items of one array, which an object may wrap."""
    parse = json.JSONDecoder(parse_float=Decimal, strict=False).decode  # 12.50 stays 12.50
    lines = ((number, line) for number, line in enumerate(source.lines(), 1) if line.strip())
    head = [line.strip() for _, line in islice(lines, 2)]
    number = 1
    try:
        if len(head) == 2 and head[0][0] != "[" and head[0][-1] not in "{[":
            for number, line in enumerate(source.lines(), 1):  # noqa: B007
                if line.strip():
                    yield parse(line.rstrip())
        elif head:
            yield from _unwrapped(parse("".join(source.lines())))
    except json.JSONDecodeError as error:
        place = f"line {number + error.lineno - 1}, column {error.colno}"
        raise ValueError(f"{source.name}, {place}: not JSON: {error.msg}") from None


def _unwrapped(value: Any) -> list[Any]:
    parts = value.values() if isinstance(value, dict) else []
    tables = [p for p in parts if isinstance(p, list) and p and isinstance(p[0], dict)]
    return tables[0] if len(tables) == 1 else value if isinstance(value, list) else [value]


def _flattened(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in record.items():
        if isinstance(value, dict) and value:
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, as_typed(value)
