"""What the commands do, once their flags are parsed."""

import time
from pathlib import Path

from dstm_jax.cli.output import note, write_all
from dstm_jax.corpus.corpus import Corpus
from dstm_jax.corpus.reading import find_text_column
from dstm_jax.report.tables import topic_lines, write_documents, write_topics
from dstm_jax.zoo.estimator import Estimator
from dstm_jax.zoo.fitted import main_topics
from dstm_jax.zoo.loading import load

FIT_FILES = ("model.dstm", "topics.csv", "documents.csv")


def fit(model: Estimator, corpus: Corpus, out: Path | None) -> None:
    started = time.perf_counter()
    model.fit(corpus)
    seconds = time.perf_counter() - started
    note(
        f"Fitted {len(corpus):,} documents from the column {corpus.text_column or 'text'!r}: "
        f"{corpus.n_words:,} words, {model.n_sweeps_} sweeps, {seconds:.1f} s."
    )
    _note_empty(corpus)
    if out is not None:
        writers = (
            model.save,
            lambda path: write_topics(path, model),
            lambda path: write_documents(path, corpus.columns, model.labels_, model.doc_topic_),
        )
        write_all(out, dict(zip(FIT_FILES, writers, strict=True)))
    print(*topic_lines(model), sep="\n")


def apply(
    model_file: Path, columns: dict[str, list[str]], text_column: str | None, out: Path
) -> None:
    model = load(model_file)
    if text_column is None and model.text_column_ in columns:
        text_column = model.text_column_
    text_column = find_text_column(columns, text_column)
    corpus = model.align(columns[text_column])
    shares = model.transform(corpus)
    note(
        f"Read {len(corpus):,} documents from the column {text_column!r}; the model has not seen "
        f"{corpus.n_unseen:,} of their {corpus.n_unseen + corpus.n_tokens:,} tokens."
    )
    _note_empty(corpus)
    labels = main_topics(shares, corpus.counts)
    write_all(out, {"documents.csv": lambda path: write_documents(path, columns, labels, shares)})


def _note_empty(corpus: Corpus) -> None:
    if n_empty := corpus.empty.sum():
        note(f"Documents with no known word get topic -1: {n_empty:,} of them.")
