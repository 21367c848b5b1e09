"""What the commands do, once their flags are parsed."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int

from dstm_jax import report
from dstm_jax.cli.output import Writer, check_out, note, write_all, write_rescued
from dstm_jax.cli.ownership import DOCUMENTS, FIT_FILES, MODEL, REPORT, SCORE_FILES, TOPICS
from dstm_jax.corpus.corpus import Corpus
from dstm_jax.corpus.pooling import pool
from dstm_jax.corpus.reading import find_text_column, read_columns
from dstm_jax.inference.cvb0.fold_in import MAX_SHARES
from dstm_jax.inference.runtime.checkpoint import discard
from dstm_jax.inference.runtime.devices import agreed
from dstm_jax.report.advice import on_stability
from dstm_jax.report.documents import count_labels
from dstm_jax.report.tables import document_columns, topic_columns, topic_lines, write_table
from dstm_jax.zoo.estimator import Estimator
from dstm_jax.zoo.fitted import main_topics


class Destination(NamedTuple):
    """Where results go, and how the report shows them."""

    out: Path | None
    title: str
    by: list[str] | None = None
    checkpoint: Path | None = None

    def check(self, *inputs: Path) -> None:
        """For a fit. Only one process writes, and the others must not be left waiting for it."""
        if (out := self.out) is None:
            return
        if self.checkpoint and self.checkpoint.resolve() in [
            (out / n).resolve() for n in FIT_FILES
        ]:
            raise ValueError(f"--checkpoint {self.checkpoint} is one of the files of --out")
        failed = True
        try:
            if jax.process_index() == 0:
                check_out(out, FIT_FILES, *inputs)
                if self.checkpoint and self.checkpoint.parent.resolve() == out.resolve():
                    out.mkdir(parents=True, exist_ok=True)
            failed = False
        finally:
            failed = bool(agreed(failed))
        if failed:
            raise ValueError("process 0 cannot write to --out")

    def for_columns(self, corpus: Corpus) -> Destination:
        """A misspelt column is refused before the work is done. Only one process writes."""
        by = [find_text_column(corpus.columns, name) for name in self.by or []] or None
        return self._replace(by=by, out=self.out if jax.process_index() == 0 else None)


def fit(model: Estimator, corpus: Corpus, destination: Destination, pool_by: str | None) -> None:
    destination = destination.for_columns(corpus)
    fitted = corpus if pool_by is None else pool(corpus, pool_by)
    if model.n_topics != "auto":
        _check_shares(len(corpus), model.n_topics, "use --stream, or fewer --topics")
    started = time.perf_counter()
    with rescuing(model, destination):
        model._fit(fitted, destination.checkpoint)
        seconds = time.perf_counter() - started
        pooled = "" if pool_by is None else f", pooled into {len(fitted):,}"
        note(
            f"Fitted {len(corpus):,} documents from the column {corpus.text_column!r}{pooled}: "
            f"{model.n_topics_:,} topics, {model.n_features_in_:,} words, "
            f"{model.n_sweeps_} sweeps, {seconds:.1f} s."
        )
        if destination.out is not None:
            model._make_results(model._result_names())  # in one pass, with those that saving needs
        shares = model.doc_topic_ if pool_by is None else model.transform(corpus)
        documents = _write(FIT_FILES, model, corpus, shares, destination)
    finish(model, documents, destination)


def finish(
    model: Estimator, documents: Int[np.ndarray, " topics"], destination: Destination
) -> None:
    """The checkpoint goes last, since without a folder the printed topics are the results."""
    if (out := destination.out) and (stale := [n for n in SCORE_FILES if (out / n).exists()]):
        note(f"{' and '.join(stale)} in {out} are of an earlier model; run dstm evaluate again.")
    show(model, documents)
    discard(destination.checkpoint)


def show(model: Estimator, documents: Int[np.ndarray, " topics"]) -> None:
    print(*topic_lines(model, documents), sep="\n", flush=True)
    for advice in on_stability(model):
        note(f"{advice.sign} {advice.remedy}")


@contextmanager
def rescuing(model: Estimator, destination: Destination) -> Iterator[None]:
    """Whatever stops the block, the model so far is saved; the earlier results stay as they are."""
    try:
        yield
    except BaseException as error:
        if not model.__sklearn_is_fitted__():
            raise
        stopped = isinstance(error, KeyboardInterrupt)
        if stopped:
            note(f"Stopped after {model.n_sweeps_} sweeps.")
        if destination.out is not None:
            elsewhere = [Path(), Path(tempfile.gettempdir())]
            _rescue(model, [destination.out, *elsewhere] if stopped else elsewhere)
        if stopped:
            show(model, count_labels(model.labels_, model.n_topics_))
        raise


def _rescue(model: Estimator, folders: list[Path]) -> None:
    for folder in folders:
        with suppress(OSError):
            return write_rescued(folder, model.save)
    note(f"The model could not be saved in {' or '.join(str(f.absolute()) for f in folders)}.")


def _check_shares(n_documents: int, n_topics: int, remedy: str) -> None:
    if n_documents * n_topics > MAX_SHARES:
        raise ValueError(
            f"{n_documents:,} documents times {n_topics:,} topics is past the limit of "
            f"{MAX_SHARES:,} shares; {remedy}"
        )


def apply(
    model: Estimator, corpus: Corpus, destination: Destination, files: tuple[str, ...]
) -> None:
    destination = destination.for_columns(corpus)
    _check_shares(len(corpus), model.n_topics_, "apply the model to parts of the file")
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
) -> dict[str, Writer]:
    """The writers of the files that sum the documents up."""
    return {
        TOPICS: lambda path: write_table(path, topic_columns(model, documents, n_words=20)),
        REPORT: lambda path: report.page(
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
        writers |= {MODEL: model.save, DOCUMENTS: lambda path: write_table(path, rows)}
        write_all(destination.out, {name: writers[name] for name in files})
    return documents
