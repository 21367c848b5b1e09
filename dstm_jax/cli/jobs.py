"""What the commands do, once their flags are parsed."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int

from dstm_jax import report
from dstm_jax.cli.output import note, write_all
from dstm_jax.corpus.corpus import Corpus
from dstm_jax.corpus.pooling import pool
from dstm_jax.corpus.reading import find_text_column, read_columns
from dstm_jax.report.advice import on_stability
from dstm_jax.report.documents import count_labels
from dstm_jax.report.tables import document_columns, topic_columns, topic_lines, write_table
from dstm_jax.zoo.estimator import Estimator
from dstm_jax.zoo.fitted import main_topics

FIT_FILES = ("model.dstm", "topics.csv", "documents.csv", "report.html")


class Destination(NamedTuple):
    """Where results go, and how the report shows them."""

    out: Path | None
    title: str
    by: list[str] | None = None
    checkpoint: Path | None = None

    def for_columns(self, corpus: Corpus) -> "Destination":
        """A misspelt column is refused before the work is done. Only one process writes."""
        by = [find_text_column(corpus.columns, name) for name in self.by or []] or None
        return self._replace(by=by, out=self.out if jax.process_index() == 0 else None)


def fit(model: Estimator, corpus: Corpus, destination: Destination, pool_by: str | None) -> None:
    destination = destination.for_columns(corpus)
    fitted = corpus if pool_by is None else pool(corpus, pool_by)
    started = time.perf_counter()
    with rescuing(model, destination):
        model.fit(fitted, checkpoint=destination.checkpoint)
    seconds = time.perf_counter() - started
    pooled = "" if pool_by is None else f", pooled into {len(fitted):,}"
    note(
        f"Fitted {len(corpus):,} documents from the column {corpus.text_column!r}{pooled}: "
        f"{model.n_topics_:,} topics, {corpus.n_words:,} words, {model.n_sweeps_} sweeps, "
        f"{seconds:.1f} s."
    )
    if destination.out is not None:
        model._make_results(model._result_names())  # in one pass, with those that saving needs
    shares = model.doc_topic_ if pool_by is None else model.transform(corpus)
    show(model, _write(FIT_FILES, model, corpus, shares, destination))


def show(model: Estimator, documents: Int[np.ndarray, " topics"]) -> None:
    print(*topic_lines(model, documents), sep="\n", flush=True)
    for advice in on_stability(model):
        note(f"{advice.sign} {advice.remedy}")


@contextmanager
def rescuing(model: Estimator, destination: Destination) -> Iterator[None]:
    """After Ctrl-C the model so far is saved, beside the results of any earlier run."""
    try:
        yield
    except KeyboardInterrupt:
        if model.__sklearn_is_fitted__():
            note(f"Stopped after {model.n_sweeps_} sweeps.")
            if destination.out is not None:
                write_all(destination.out, {"interrupted.dstm": model.save})
            show(model, count_labels(model.labels_, model.n_topics_))
        raise


def apply(
    model: Estimator, corpus: Corpus, destination: Destination, files: tuple[str, ...]
) -> None:
    destination = destination.for_columns(corpus)
    shares = model.transform(corpus)
    note(
        f"Read {len(corpus):,} documents from the column {corpus.text_column!r}; the model has not "
        f"seen {corpus.n_unseen:,} of their {corpus.n_unseen + corpus.n_tokens:,} tokens."
    )
    _write(files, model, corpus, shares, destination)


def read_names(path: Path) -> dict[int, str]:
    """The names that someone has typed into a topics.csv."""
    columns = read_columns(path, header=True)
    topics, names = (columns[find_text_column(columns, name)] for name in ("topic", "name"))
    if wrong := [topic for topic in topics if not topic.strip().isdecimal()]:
        raise ValueError(f"{path.name}: {wrong[0]!r} is not a topic's number")
    return {int(k): name.strip() for k, name in zip(topics, names, strict=True) if name.strip()}


def summaries(
    model: Estimator,
    corpus: Corpus,
    shares: Float[np.ndarray, "documents topics"] | None,
    documents: Int[np.ndarray, " topics"],
    destination: Destination,
) -> dict[str, Callable[[Path], None]]:
    """The writers of every file but documents.csv."""
    return {
        "model.dstm": model.save,
        "topics.csv": lambda path: write_table(path, topic_columns(model, documents, n_words=20)),
        "report.html": lambda path: report.page(
            model, corpus, by=destination.by, title=destination.title, shares=shares
        ).save(path),
    }


def note_empty(n_empty: int) -> None:
    if n_empty:
        note(f"Documents with no known word get topic -1: {n_empty:,} of them.")


def _write(
    files: tuple[str, ...],
    model: Estimator,
    corpus: Corpus,
    shares: Float[np.ndarray, "documents topics"],
    destination: Destination,
) -> Int[np.ndarray, " topics"]:
    """Write these files, if there is a folder, and give each topic's number of documents."""
    note_empty(int(corpus.empty.sum()))
    labels = main_topics(shares, corpus.counts)
    documents = count_labels(labels, model.n_topics_)
    if destination.out is not None:
        rows = document_columns(model, corpus.columns, labels, shares)
        writers = summaries(model, corpus, shares, documents, destination)
        writers["documents.csv"] = lambda path: write_table(path, rows)
        write_all(destination.out, {name: writers[name] for name in files})
    return documents
