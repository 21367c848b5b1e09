"""`dstm fit` on a file that memory cannot hold: it is read up to three times, a batch at a time."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Int

from dstm_jax.cli import jobs
from dstm_jax.cli.input_flags import FileFlags, WordFlags, aligned
from dstm_jax.cli.output import note, write_all
from dstm_jax.corpus.corpus import Corpus
from dstm_jax.corpus.reading import find_text_column, read_batches
from dstm_jax.corpus.survey import Survey, survey
from dstm_jax.report.documents import count_labels
from dstm_jax.report.tables import document_columns, write_batches
from dstm_jax.zoo.estimator import Estimator
from dstm_jax.zoo.fitted import main_topics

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
    """Fit a sample, which also settles the vocabulary; add the other records; write all rows."""
    found = survey(read_batches(file, ROWS_AT_ONCE, **file_flags.options()))
    name = find_text_column(found.sample, file_flags.text_column)
    sample = Corpus.from_texts(found.sample[name], columns=found.sample, **word_flags.options())
    sample = replace(sample, text_column=name)
    destination = destination.for_columns(sample)
    note(f"Streaming {found.n_records:,} records; the first fit takes {len(sample):,} of them.")

    def batches() -> Iterator[Corpus]:
        for batch in read_batches(file, ROWS_AT_ONCE, **file_flags.options()):
            yield aligned(model, {column: batch[column] for column in found.sample}, name)

    with jobs.rescuing(model, destination):
        model.fit(sample, checkpoint=destination.checkpoint)
        start = n_unseen = 0
        for batch in batches() if found.share < 1 else ():
            model.partial_fit(batch.select(~found.sampled(start, len(batch))))
            start, n_unseen = start + len(batch), n_unseen + batch.n_unseen
        if n_unseen:
            note(f"{n_unseen:,} tokens are of words that the sample's vocabulary lacks.")
        documents = _write(model, batches(), found, sample, destination)
    jobs.note_empty(found.n_records - documents.sum())
    jobs.show(model, documents)


def _write(
    model: Estimator,
    batches: Iterator[Corpus],
    found: Survey,
    sample: Corpus,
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

    shown = sample.select(slice(None, None, -(-len(sample) // REPORTED_ROWS)))
    if len(shown) < found.n_records:
        title = f"{destination.title} ({len(shown):,} of {found.n_records:,} records)"
        destination = destination._replace(title=title)
    is_ascii = found.is_ascii and all(map(str.isascii, model.topic_names_))
    # The rows come first, since the other files need their counts.
    writers: dict[str, Any] = {"documents.csv": lambda path: write_batches(path, rows(), is_ascii)}
    write_all(out, writers | jobs.summaries(model, shown, None, documents, destination))
    return documents
