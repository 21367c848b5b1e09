"""A file of seed words, as typed or as saved from a spreadsheet."""

import re
from collections.abc import Iterator
from pathlib import Path

from dstm_jax.corpus.reading import SUFFIXES, UNNAMED, read_columns
from dstm_jax.corpus.source import read_text

NAME = re.compile(r"(topic|theme|category|label|name)([ _]?name)?", re.I)
WORDS = re.compile(r"(seed[ _]?)?(seed|word|keyword|term)s?[ _]?\d*", re.I)
FORMS = "write lines of 'name: word, word', or a table with the header 'topic,words'"


def read_seeds(path: Path) -> dict[str, list[str]]:
    """Each topic's words. A name may come more than once."""
    workbook = path.suffix.lower() in SUFFIXES["excel"]
    lines = [] if workbook else [*filter(str.strip, read_text(path).splitlines())]
    typed = any(":" in line for line in lines[:1])
    seeds: dict[str, list[str]] = {}
    for name, text in _typed(path, lines) if typed else _tabled(path, workbook):
        words = [word for part in re.split("[,;\t\n]", text) if (word := part.strip(' "'))]
        name = name.strip(' "\t')
        if words and not name:
            raise ValueError(f"{path.name}: {words[0]!r} has no topic's name in its row")
        if name and not (NAME.fullmatch(name) and WORDS.fullmatch(text.strip())):
            seeds.setdefault(name, []).extend(words)
    return seeds


def _typed(path: Path, lines: list[str]) -> Iterator[tuple[str, str]]:
    for line in lines:
        name, colon, words = line.partition(":")
        if not colon or re.search(r":(\s|$)|[{}]", name + words):
            raise ValueError(f"{path.name}: {line[:60]!r} is not one name and its words; {FORMS}")
        yield name, words


def _tabled(path: Path, workbook: bool) -> Iterator[tuple[str, str]]:
    columns = read_columns(path, header=True, skip_rows=0, format="excel" if workbook else "csv")
    others = [c for c in columns if not (WORDS.fullmatch(c.strip()) or UNNAMED.fullmatch(c))]
    if len(others) != 1 or len(columns) < 2 or not NAME.fullmatch(others[0].strip()):
        # Without a known header, a topic may as well be a column as a row.
        raise ValueError(
            f"{path.name} starts with {', '.join(columns)[:60]!r}, which does not say where the "
            f"topics' names and their words are; {FORMS}"
        )
    for name, *cells in zip(columns.pop(others[0]), *columns.values(), strict=True):
        yield name, ",".join(cells)
