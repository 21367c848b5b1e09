"""The commands `fit`, `apply` and `demo`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import dstm_jax as dstm
from dstm_jax.cli.input_flags import File, FileFlags, WordFlags, read, read_for
from dstm_jax.cli.model_flags import ModelFlags, Seed
from dstm_jax.cli.output import check_out
from dstm_jax.cli.ownership import DOCUMENTS, REPORT

Out = Annotated[
    Path | None, Option(help="A folder for report.html, topics.csv, documents.csv and model.dstm.")
]
By = Annotated[
    list[str] | None,
    Option(help="A column of groups or dates for the report; repeat it for more. Found if unset."),
]


def fit(
    file: File,
    model_flags: ModelFlags,
    file_flags: FileFlags,
    word_flags: WordFlags,
    topics: Annotated[str, Option(help="The number of topics, or auto to find it.")] = "auto",
    themes: Annotated[str, Option(help="The number of groups of topics, or auto.")] = "auto",
    out: Out = None,
    by: By = None,
    pool_by: Annotated[
        str | None, Option(help="Fit to one document for each value of this column.")
    ] = None,
    stream: Annotated[
        bool | None, Option(help="Hold only a part of the file in memory; by default, a large one.")
    ] = None,
    checkpoint: Annotated[
        Path | None, Option(help="A file to keep the running fit in, and to go on from.")
    ] = None,
) -> None:
    """Fit a model to a file and print its topics."""
    from dstm_jax.cli import jobs, streaming

    n_topics, n_themes = _number("--topics", topics), _number("--themes", themes)
    vectors = file_flags.document_vectors is not None
    model = replace(model_flags.estimator(n_topics, vectors), n_themes=n_themes)
    if pool_by and (vectors or model_flags.covariate or model_flags.categorical):
        raise ValueError("pooled documents have no covariates or vectors; leave out --pool-by")
    destination = jobs.Destination(out, _title(file), by, checkpoint)
    can_stream = model._can_stream() and not (pool_by or vectors or str(file) == "-")
    if stream and not can_stream:
        raise ValueError(
            "--stream needs a file, and a model fitted by cvb0 without --pool-by or "
            "--document-vectors"
        )
    sources = model_flags.seed_words, model_flags.reference
    destination.check(file, *filter(None, sources))
    if can_stream and (streaming.is_large(file) if stream is None else stream):
        streaming.fit(model, file, file_flags, word_flags, destination)
    else:
        jobs.fit(model, read(file, file_flags, word_flags), destination, pool_by)


def apply(
    model: Annotated[Path, Argument(exists=True, dir_okay=False, help="A model.dstm file.")],
    file: File,
    out: Annotated[Path, Option(help="A folder for documents.csv.")],
    file_flags: FileFlags,
    names: Annotated[
        Path | None, Option(exists=True, help="A topics.csv with its column `name` filled in.")
    ] = None,
    report: Annotated[bool, Option(help="Write report.html too.")] = False,
    by: By = None,
) -> None:
    """Give new texts their topics under a saved model."""
    from dstm_jax.cli import jobs
    from dstm_jax.zoo.loading import MODELS, read_model

    dstm.configure()
    files = (DOCUMENTS, REPORT) if report or by else (DOCUMENTS,)
    check_out(out, files, file, model, *filter(None, [names]))
    loaded = read_model(model, MODELS).name_topics(jobs.read_names(names) if names else {})
    jobs.apply(
        loaded, read_for(loaded, file, file_flags), jobs.Destination(out, _title(file), by), files
    )


def demo(out: Out = None, seed: Seed = 0) -> None:
    """Fit the one-line summaries of SciPy's functions, which are already on this machine."""
    from dstm_jax.cli import jobs
    from dstm_jax.cli.demo import scipy_summaries
    from dstm_jax.zoo.models import DualSparse

    dstm.configure()
    destination = jobs.Destination(out, "Topics in SciPy's docstrings")
    destination.check()
    columns = scipy_summaries()
    corpus = replace(dstm.Corpus.from_texts(columns["text"], columns=columns), text_column="text")
    jobs.fit(DualSparse(10, random_state=seed), corpus, destination, None)


def _number(flag: str, value: str) -> int | Literal["auto"]:
    if value == "auto":
        return "auto"
    if not (value.isdecimal() and int(value)):
        raise ValueError(f"{flag} must be auto or a whole number of at least 1, not {value!r}")
    return int(value)


def _title(file: Path) -> str:
    return "Topics" if str(file) == "-" else f"Topics in {file.absolute().name}"
