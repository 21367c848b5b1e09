"""What the commands do, once their flags are parsed."""

import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from dstm_jax.corpus.corpus import Corpus
from dstm_jax.corpus.reading import find_text_column
from dstm_jax.files import replacing
from dstm_jax.report.tables import topic_lines, write_documents, write_topics
from dstm_jax.zoo.estimator import Estimator
from dstm_jax.zoo.fitted import main_topics
from dstm_jax.zoo.loading import load
from dstm_jax.zoo.models import MODELS

FIT_FILES = ("model.dstm", "topics.csv", "documents.csv")


def make_model(kind: str, settings: dict[str, Any]) -> Estimator:
    if foreign := sorted(settings.keys() - MODELS[kind]().get_params()):
        raise ValueError(f"--{foreign[0].replace('_', '-')} does not apply to --model {kind}")
    return MODELS[kind](**settings)


def check_out(out: Path | None, names: tuple[str, ...], *inputs: Path) -> None:
    """Refuse, before any work is done, an output that cannot or must not be written."""
    if out is None:
        return
    for folder in (out, *out.parents):
        if folder.exists() and not folder.is_dir():
            raise ValueError(f"--out names a folder, but {folder} is a file")
    for target in (out / name for name in names):
        if target.exists() and any(map(target.samefile, inputs)):
            raise ValueError(f"writing {target} would overwrite the input; choose another --out")


def fit(model: Estimator, corpus: Corpus, out: Path | None) -> None:
    started = time.perf_counter()
    model.fit(corpus)
    seconds = time.perf_counter() - started
    _note(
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
        _write_all(out, dict(zip(FIT_FILES, writers, strict=True)))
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
    _note(
        f"Read {len(corpus):,} documents from the column {text_column!r}; the model has not seen "
        f"{corpus.n_unseen:,} of their {corpus.n_unseen + corpus.n_tokens:,} tokens."
    )
    _note_empty(corpus)
    labels = main_topics(shares, corpus.counts)
    _write_all(out, {"documents.csv": lambda path: write_documents(path, columns, labels, shares)})


def _write_all(out: Path, writers: dict[str, Callable[[Path], None]]) -> None:
    """No file is replaced until all are written."""
    out.mkdir(parents=True, exist_ok=True)
    with ExitStack() as drafts:
        for name, write in writers.items():
            write(drafts.enter_context(replacing(out / name)))
    _note(f"Wrote {', '.join(writers)} to {out}.")


def _note_empty(corpus: Corpus) -> None:
    if n_empty := corpus.empty.sum():
        _note(f"Documents with no known word get topic -1: {n_empty:,} of them.")


def _note(message: str) -> None:
    print(message, file=sys.stderr)
