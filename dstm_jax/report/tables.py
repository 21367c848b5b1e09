"""Results as text and as CSV files."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from dstm_jax.corpus.covariates import holds_vectors
from dstm_jax.corpus.layout import unused_name
from dstm_jax.inference.start.sample import members
from dstm_jax.zoo.estimator import Estimator
from dstm_jax.zoo.ranking import greatest

Cells = list[str] | np.ndarray

FORMULA_START = re.compile(r"\s*[=+\-@]|[\t\r]")
NUMBER = re.compile(r"\s*[+-]?[\d.,]+(?:[eE][+-]?\d+)?%?\s*")
NEEDS_QUOTES = re.compile(r'[,"\r\n]')
ROWS_AT_ONCE = 4096
# A share's first three decimals, and its next three.
HEADS = np.array([f",{n / 1000:.3f}" for n in range(1001)], bytes)
TAILS = np.array([f"{n:03}" for n in range(1000)], bytes)
THEME_WORDS = 5
# The columns of topics.csv that are not for a person to fill in or change.
MEASURED = "topic", "share", "documents", "top_words", "theme_words", "stability"


def topic_lines(model: Estimator, documents: Int[np.ndarray, " topics"]) -> Iterator[str]:
    """The topics for a terminal, under their themes, largest first."""
    table, themes = topic_columns(model, documents, n_words=10), model.themes_
    shares = table["share"]
    order = np.argsort(-shares, kind="stable")

    def line_of(k: int) -> str:
        name, words = table["name"][k], table["top_words"][k]
        return _line(k, shares[k], documents[k], f"{name}: {words}" if name else words)

    yield "topic  share  documents  top words"
    if themes.max() + 1 == len(themes):  # no two topics share a theme
        yield from map(line_of, order)
        return
    for theme in range(themes.max() + 1):
        topics = order[themes[order] == theme]
        heading = f"Theme {theme}: {table['theme_words'][topics[0]]}"
        yield ""
        yield _line("", shares[topics].sum(), documents[topics].sum(), heading)
        yield from map(line_of, topics)


def _line(topic: int | str, share: float, count: int, words: str) -> str:
    listed = " ".join(word if word.isprintable() else ascii(word) for word in words.split(" "))
    return f"{topic:5}  {share:5.1%}  {count:9,}  {listed}"


def _theme_words(model: Estimator) -> list[str]:
    """For each theme, a few words that are common in it and rare elsewhere."""
    themes = model.themes_
    masses = (members(themes, themes.max() + 1) * model.topic_sizes_) @ model.topic_word_
    telling = masses**2 / np.maximum(masses.sum(0), 1e-30)
    vocabulary = model.vocabulary_
    return [", ".join(vocabulary[greatest(row, THEME_WORDS)]) for row in telling]


def topic_columns(
    model: Estimator, documents: Int[np.ndarray, " topics"], n_words: int
) -> dict[str, Any]:
    sizes = model.topic_sizes_
    return {
        "topic": np.arange(len(sizes)),
        "share": sizes,
        "documents": documents,
        "top_words": [" ".join(words) for words in model.top_words(n_words)],
        "name": model.topic_names_,
        "theme": model.themes_,
        "theme_words": np.array(_theme_words(model), object)[model.themes_].tolist(),
        "stability": model.topic_stability_,
    }


def document_columns(
    model: Estimator,
    columns: Mapping[str, Any],
    labels: Int[np.ndarray, " documents"],
    shares: Float[np.ndarray, "documents topics"],
) -> dict[str, Any]:
    """The input's own columns, the main topic, the shares, its name if any has one, its theme."""
    ours: dict[str, Any] = {"topic": labels, **{f"topic_{k}": s for k, s in enumerate(shares.T)}}
    if any(names := model.topic_names_):
        ours["topic_name"] = np.array([*names, ""], object)[labels].tolist()
    ours["theme"] = np.append(model.themes_, -1)[labels]
    columns = {name: cells for name, cells in columns.items() if not holds_vectors(cells)}
    taken = {*ours, *columns}
    theirs = [unused_name(f"input_{name}", taken) if name in ours else name for name in columns]
    return dict(zip(theirs, columns.values(), strict=True)) | ours


def write_table(path: Path, columns: Mapping[str, Cells]) -> None:
    """A CSV file from lists of text, and arrays of numbers, which get up to six decimals."""
    texts = [list(columns), *(cells for cells in columns.values() if isinstance(cells, list))]
    write_batches(path, [columns], all(all(map(str.isascii, cells)) for cells in texts))


def write_batches(path: Path, batches: Iterable[Mapping[str, Cells]], is_ascii: bool) -> None:
    # Without a byte-order mark, Excel garbles every letter that is not ASCII.
    encoding = "utf-8" if is_ascii else "utf-8-sig"
    with path.open("w", encoding=encoding, errors="replace", newline="") as file:
        for index, columns in enumerate(batches):
            if index == 0:
                file.write(",".join(map(_field, columns)) + "\r\n")
            for start in range(0, max(map(len, columns.values())), ROWS_AT_ONCE):
                part = (cells[start : start + ROWS_AT_ONCE] for cells in columns.values())
                rows = map(",".join, zip(*_written(part), strict=True))
                file.write("\r\n".join(rows) + "\r\n")


def _written(columns: Iterable[Cells]) -> Iterator[Iterable[str]]:
    """Each column as fields. A run of columns of shares comes as one."""
    for are_shares, run in groupby(columns, _holds_shares):
        if are_shares:
            yield _shares(np.column_stack(list(run)))
        else:
            yield from map(_fields, run)


def _holds_shares(cells: Cells) -> bool:
    if isinstance(cells, list) or cells.dtype.kind != "f":
        return False
    return bool(cells.min() >= 0 and cells.max() < 1.0001)


def _shares(table: Float[np.ndarray, "rows columns"]) -> list[str]:
    """Each row as text. NumPy spells the shares, since there may be millions."""
    heads, tails = np.divmod(np.rint(table.astype(float) * 1e6).astype(np.int32), 1000)
    cells = np.strings.rstrip(np.strings.rstrip(HEADS[heads] + TAILS[tails], b"0"), b".")
    lines = np.column_stack([cells, np.full(len(cells), b"\n")])
    # NumPy pads each cell with zero bytes.
    return [line[1:] for line in lines.tobytes().translate(None, b"\0").decode().splitlines()]


def _fields(cells: Cells) -> Iterable[str]:
    if isinstance(cells, list):
        return map(_field, cells)
    return map(_decimal if cells.dtype.kind == "f" else str, cells.tolist())


def _decimal(number: float) -> str:
    return f"{number:z.6f}".rstrip("0").rstrip(".")


def guarded(cell: str) -> str:
    """An apostrophe goes before what a spreadsheet would run as a formula."""
    return f"'{cell}" if FORMULA_START.match(cell) and not NUMBER.fullmatch(cell) else cell


def _field(cell: str) -> str:
    cell = guarded(cell)
    return '"' + cell.replace('"', '""') + '"' if NEEDS_QUOTES.search(cell) else cell
