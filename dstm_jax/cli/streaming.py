"""`dstm fit` on a file that memory cannot hold: it is read several times, a batch at a time."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any

import jax
import numpy as np
from jaxtyping import Int

import dstm_jax as dstm
from dstm_jax.cli import jobs
from dstm_jax.cli.input_flags import FileFlags, WordFlags, aligned
from dstm_jax.cli.output import note, write_all
from dstm_jax.cli.ownership import DOCUMENTS, MODEL
from dstm_jax.corpus.corpus import Corpus, Pruning
from dstm_jax.corpus.privacy import LEAST_TEXTS
from dstm_jax.corpus.reading import find_text_column, read_batches
from dstm_jax.corpus.survey import Columns, Survey, survey, with_frequent_words
from dstm_jax.report.documents import count_labels
from dstm_jax.report.tables import document_columns, write_batches
from dstm_jax.zoo.estimator import Estimator
from dstm_jax.zoo.fitted import main_topics
from dstm_jax.zoo.running import deferred_interrupt

ROWS_AT_ONCE = 2**16
REPORTED_ROWS = 2**16
LARGE_FILE = 2**29  # bytes of text, past which a fit streams unless told not to


def is_large(file: Path) -> bool:
    packing = 4 if file.suffix.lower() in (".gz", ".parquet", ".pq") else 1
    return file.is_file() and file.stat().st_size * packing > LARGE_FILE


def fit(
    model: Any,
    file: Path,
    file_flags: FileFlags,
    word_flags: WordFlags,
    destination: jobs.Destination,
) -> None:
    """Fit a sample; add the other records; write all rows."""
    read = partial(read_batches, file, ROWS_AT_ONCE, **file_flags.options())

    def batches(names: Collection[str]) -> Iterator[Columns]:
        return ({name: batch[name] for name in names} for batch in read())

    found = survey(read())
    name = find_text_column(found.sample, file_flags.text_column)
    needed = {name, *(find_text_column(found.sample, each) for each in _covariates(model))}
    # The report's sample has every column. The fit's has room for more records without them.
    fitted = survey(batches(needed)) if found.share < 1 and found.sample.keys() > needed else found
    sample = Corpus.from_texts(texts := fitted.sample[name], **(options := word_flags.options()))
    if len(sample) < LEAST_TEXTS <= found.n_records and not sample._keeps_all:  # the file is no toy
        limits = {key: options[key] for key in options.keys() & Pruning.__annotations__}
        sample = sample._shareable(texts, **limits)
    sample = replace(sample, columns=fitted.sample, text_column=name)
    destination = destination.for_columns(replace(sample, columns=found.sample))
    note(f"Streaming {found.n_records:,} records; the first fit takes {len(sample):,} of them.")
    if fitted.share < 1:
        pruning = word_flags.min_documents, word_flags.max_share, word_flags.max_words
        sample = with_frequent_words(sample, (batch[name] for batch in read()), *pruning)

    with jobs.rescuing(model, destination):
        model._fit(sample, destination.checkpoint)
        if fitted.share < 1:
            _add(model, fitted.others(batches(needed), ROWS_AT_ONCE), name)
        whole = (aligned(model, columns, name) for columns in batches(found.sample))
        documents = _write(model, whole, found, name, destination)
    jobs.note_empty(found.n_records - documents.sum())
    jobs.finish(model, documents, destination)


def _add(model: Any, batches: Iterator[Columns], text_column: str) -> None:
    n_unseen = 0
    # Several processes must stop after the same batch, or the others would wait for ever.
    with deferred_interrupt() if jax.process_count() > 1 else nullcontext(Event()) as stop:
        for columns in batches:
            model.partial_fit(batch := aligned(model, columns, text_column))
            n_unseen += batch.n_unseen
            if stop.is_set():
                raise KeyboardInterrupt
    if n_unseen:
        note(f"{n_unseen:,} tokens are of rare or pruned words that the vocabulary lacks.")


def _covariates(model: Any) -> Sequence[str]:
    prior = getattr(model, "doc_prior", None)
    return prior.columns if isinstance(prior, dstm.CovariatePrior) else ()


def _write(
    model: Estimator,
    batches: Iterator[Corpus],
    found: Survey,
    text_column: str,
    destination: jobs.Destination,
) -> Int[np.ndarray, " topics"]:
    """Write the files, if there is a folder, and give each topic's number of documents."""
    documents = np.zeros(model.n_topics_, int)

    def rows() -> Iterator[dict[str, Any]]:
        for batch in batches:
            shares = model.transform(batch)
            labels = main_topics(shares, batch.counts)
            documents[:] += count_labels(labels, len(documents))
            yield document_columns(model, batch.columns, labels, shares)

    if (out := destination.out) is None:
        for _ in rows():
            pass
        return documents

    step = -(-len(found.sample[text_column]) // REPORTED_ROWS)
    shown = aligned(model, {n: cells[::step] for n, cells in found.sample.items()}, text_column)
    if len(shown) < found.n_records:
        title = f"{destination.title} ({len(shown):,} of {found.n_records:,} records)"
        destination = destination._replace(title=title)
    is_ascii = found.is_ascii and all(map(str.isascii, model.topic_names_))
    # The rows come before the summaries, which need their counts.
    writers = {MODEL: model.save, DOCUMENTS: lambda path: write_batches(path, rows(), is_ascii)}
    write_all(out, writers | jobs.summaries(model, shown, None, documents, destination))
    return documents
