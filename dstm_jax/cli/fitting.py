"""The commands `fit`, `apply` and `demo`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import dstm_jax as dstm
from dstm_jax.cli.input_flags import File, FileFlags, WordFlags, read
from dstm_jax.cli.model_flags import ModelFlags, Seed
from dstm_jax.cli.output import check_out

Out = Annotated[Path | None, Option(help="A folder for model.dstm, topics.csv and documents.csv.")]


def fit(
    file: File,
    topics: Annotated[int, Option(min=1, help="The number of topics.")],
    model_flags: ModelFlags,
    file_flags: FileFlags,
    word_flags: WordFlags,
    out: Out = None,
) -> None:
    """Fit a model to a file and print its topics."""
    from dstm_jax.cli import jobs

    check_out(out, jobs.FIT_FILES, file)
    jobs.fit(model_flags.estimator(topics), read(file, file_flags, word_flags), out)


def apply(
    model: Annotated[Path, Argument(exists=True, dir_okay=False, help="A model.dstm file.")],
    file: File,
    out: Annotated[Path, Option(help="A folder for documents.csv.")],
    file_flags: FileFlags,
) -> None:
    """Give new texts their topics under a saved model."""
    from dstm_jax.cli import jobs
    from dstm_jax.corpus.reading import read_columns

    dstm.configure()
    check_out(out, ("documents.csv",), file, model)
    options = file_flags.options()
    text_column = options.pop("text_column")
    jobs.apply(model, read_columns(file, **options), text_column, out)


def demo(out: Out = None, seed: Seed = 0) -> None:
    """Fit the one-line summaries of SciPy's functions, which are already on this machine."""
    from dstm_jax.cli import jobs
    from dstm_jax.cli.demo import scipy_summaries

    dstm.configure()
    check_out(out, jobs.FIT_FILES)
    columns = scipy_summaries()
    corpus = dstm.Corpus.from_texts(columns["text"], columns=columns)
    jobs.fit(dstm.DualSparse(10, random_state=seed), corpus, out)
