"""Results as text and as CSV files."""

import csv
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from dstm_jax.corpus.reading import unused_name
from dstm_jax.zoo.estimator import Estimator

FORMULA_START = re.compile(r"\s*[=+\-@]|[\t\r]")
NUMBER = re.compile(r"\s*[+-]?[\d.,]+(?:[eE][+-]?\d+)?%?\s*")
ROWS_AT_ONCE = 4096


def topic_lines(model: Estimator, n_words: int = 10) -> Iterator[str]:
    """The topics for a terminal, largest first."""
    words, sizes, documents = model.top_words(n_words), model.topic_sizes_, _documents(model)
    yield "topic  share  documents  top words"
    for topic in np.argsort(-sizes, kind="stable"):
        listed = " ".join(word if word.isprintable() else ascii(word) for word in words[topic])
        yield f"{topic:5}  {sizes[topic]:5.1%}  {documents[topic]:9,}  {listed}"


def write_topics(path: Path, model: Estimator, n_words: int = 20) -> None:
    words = [as_text(" ".join(listed)) for listed in model.top_words(n_words)]
    columns = range(len(words)), model.topic_sizes_.round(6), _documents(model), words
    _write(path, ["topic", "share", "documents", "top_words"], zip(*columns, strict=True))


def write_documents(
    path: Path,
    columns: dict[str, list[str]],
    labels: Int[np.ndarray, " documents"],
    shares: Float[np.ndarray, "documents topics"],
) -> None:
    """One row for each record: its own columns, its main topic and its shares."""
    ours = ["topic", *(f"topic_{k}" for k in range(shares.shape[1]))]
    taken = {*ours, *columns}
    theirs = [unused_name(f"input_{name}", taken) if name in ours else name for name in columns]

    def rows() -> Iterator[list[Any]]:
        for start in range(0, len(labels), ROWS_AT_ONCE):
            part = slice(start, start + ROWS_AT_ONCE)
            records = zip(*(map(as_text, cells[part]) for cells in columns.values()), strict=True)
            rounded = shares[part].astype(float).round(6).tolist()
            for record, label, row in zip(records, labels[part].tolist(), rounded, strict=True):
                yield [*record, label, *row]

    _write(path, [*map(as_text, theirs), *ours], rows())


def as_text(cell: str) -> str:
    """Put an apostrophe before what a spreadsheet would run as a formula."""
    return f"'{cell}" if FORMULA_START.match(cell) and not NUMBER.fullmatch(cell) else cell


def _documents(model: Estimator) -> Int[np.ndarray, " topics"]:
    return np.bincount(model.labels_ + 1, minlength=len(model.topic_sizes_) + 1)[1:]


def _write(path: Path, header: list[str], rows: Iterable[Iterable[Any]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(header)
        writer.writerows(rows)
