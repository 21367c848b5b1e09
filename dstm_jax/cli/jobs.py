"""What the commands do, once their flags are parsed."""

import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from jaxtyping import Float

from dstm_jax import report
from dstm_jax.cli.output import note, write_all
from dstm_jax.corpus.corpus import Corpus
from dstm_jax.corpus.pooling import pool
from dstm_jax.corpus.reading import find_text_column, read_columns
from dstm_jax.report.tables import document_columns, topic_columns, topic_lines, write_table
from dstm_jax.zoo.estimator import Estimator
from dstm_jax.zoo.fitted import main_topics

FIT_FILES = ("model.dstm", "topics.csv", "documents.csv", "report.html")


def fit(
    model: Estimator,
    corpus: Corpus,
    out: Path | None,
    title: str,
    by: list[str] | None = None,
    pool_by: str | None = None,
) -> None:
    by = _columns_named(corpus, by)
    fitted = corpus if pool_by is None else pool(corpus, pool_by)
    if model.n_topics == "auto":
        note("Trying several numbers of topics; --topics sets one, and is quicker.")
    started = time.perf_counter()
    model.fit(fitted)
    seconds = time.perf_counter() - started
    pooled = "" if pool_by is None else f", pooled into {len(fitted):,}"
    note(
        f"Fitted {len(corpus):,} documents from the column {corpus.text_column!r}{pooled}: "
        f"{len(model.topic_sizes_):,} topics, {corpus.n_words:,} words, {model.n_sweeps_} sweeps, "
        f"{seconds:.1f} s."
    )
    _note_empty(corpus)
    shares = model.doc_topic_ if pool_by is None else model.transform(corpus)
    if out is not None:
        write_all(out, _writers(FIT_FILES, model, corpus, shares, title, by))
    print(*topic_lines(model, main_topics(shares, corpus.counts)), sep="\n")


def apply(
    model: Estimator,
    corpus: Corpus,
    out: Path,
    files: tuple[str, ...],
    title: str,
    by: list[str] | None,
) -> None:
    by = _columns_named(corpus, by)
    shares = model.transform(corpus)
    note(
        f"Read {len(corpus):,} documents from the column {corpus.text_column!r}; the model has not "
        f"seen {corpus.n_unseen:,} of their {corpus.n_unseen + corpus.n_tokens:,} tokens."
    )
    _note_empty(corpus)
    write_all(out, _writers(files, model, corpus, shares, title, by))


def read_names(path: Path) -> dict[int, str]:
    """The names that someone has typed into a topics.csv."""
    columns = read_columns(path, header=True)
    topics, names = (columns[find_text_column(columns, name)] for name in ("topic", "name"))
    if wrong := [topic for topic in topics if not topic.strip().isdecimal()]:
        raise ValueError(f"{path.name}: {wrong[0]!r} is not a topic's number")
    return {int(k): name.strip() for k, name in zip(topics, names, strict=True) if name.strip()}


def _writers(
    files: tuple[str, ...],
    model: Estimator,
    corpus: Corpus,
    shares: Float[np.ndarray, "documents topics"],
    title: str,
    by: list[str] | None,
) -> dict[str, Callable[[Path], None]]:
    labels = main_topics(shares, corpus.counts)
    documents = document_columns(corpus.columns, labels, shares, model.topic_names_)
    writers: dict[str, Callable[[Path], None]] = {
        "model.dstm": model.save,
        "topics.csv": lambda path: write_table(path, topic_columns(model, labels, n_words=20)),
        "documents.csv": lambda path: write_table(path, documents),
        "report.html": lambda path: report.page(
            model, corpus, by=by, title=title, shares=shares
        ).save(path),
    }
    return {name: writers[name] for name in files}


def _columns_named(corpus: Corpus, names: list[str] | None) -> list[str] | None:
    """A misspelt column is refused before the work is done."""
    return [find_text_column(corpus.columns, name) for name in names] if names else None


def _note_empty(corpus: Corpus) -> None:
    if n_empty := corpus.empty.sum():
        note(f"Documents with no known word get topic -1: {n_empty:,} of them.")
