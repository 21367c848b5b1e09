"""Results as text and as CSV files."""

import csv
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from dstm_jax.corpus.covariates import holds_vectors
from dstm_jax.corpus.layout import unused_name
from dstm_jax.inference.start.sample import members
from dstm_jax.report.topics import greatest
from dstm_jax.zoo.estimator import Estimator

FORMULA_START = re.compile(r"\s*[=+\-@]|[\t\r]")
NUMBER = re.compile(r"\s*[+-]?[\d.,]+(?:[eE][+-]?\d+)?%?\s*")
ROWS_AT_ONCE = 4096
THEME_WORDS = 5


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


def write_table(path: Path, columns: Mapping[str, list[str] | np.ndarray]) -> None:
    """A CSV file from lists of text, and arrays of whole numbers or of shares."""
    texts = [list(columns), *(cells for cells in columns.values() if isinstance(cells, list))]
    write_batches(path, [columns], all(all(map(str.isascii, cells)) for cells in texts))


def write_batches(
    path: Path, batches: Iterable[Mapping[str, list[str] | np.ndarray]], is_ascii: bool
) -> None:
    # Without a byte-order mark, Excel garbles every letter that is not ASCII.
    encoding = "utf-8" if is_ascii else "utf-8-sig"
    decimal = cache(lambda millionths: f"{millionths / 1e6:.6f}".rstrip("0").rstrip("."))

    def written(cells: list[str] | np.ndarray) -> Iterator[Any]:
        if isinstance(cells, list):
            return map(as_text, cells)
        if cells.dtype.kind == "f":
            return map(decimal, np.rint(cells.astype(float) * 1e6).astype(int).tolist())
        return iter(cells.tolist())

    with path.open("w", encoding=encoding, errors="replace", newline="") as file:
        writer = csv.writer(file)
        for index, columns in enumerate(batches):
            if index == 0:
                writer.writerow(map(as_text, columns))
            for start in range(0, max(map(len, columns.values())), ROWS_AT_ONCE):
                part = (written(cells[start : start + ROWS_AT_ONCE]) for cells in columns.values())
                writer.writerows(zip(*part, strict=True))


def as_text(cell: str) -> str:
    """Put an apostrophe before what a spreadsheet would run as a formula."""
    return f"'{cell}" if FORMULA_START.match(cell) and not NUMBER.fullmatch(cell) else cell
