"""The command `compare`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import dstm_jax as dstm
from dstm_jax.cli.flags import given
from dstm_jax.cli.input_flags import FileFlags, WordFlags, read
from dstm_jax.cli.model_flags import ModelFlags
from dstm_jax.cli.output import check_out, note, write_all

TOY = ["plum pear plum", "bolt nut gear", "pear fig", "plum nut"]
FILES = "comparison.csv", "comparison.png"


def compare(
    model_flags: ModelFlags,
    file_flags: FileFlags,
    word_flags: WordFlags,
    file: Annotated[
        Path | None, Argument(exists=True, dir_okay=False, help="A few texts; by default a toy.")
    ] = None,
    topics: Annotated[int, Option(min=1, help="The number of topics.")] = 2,
    method: Annotated[list[str] | None, Option(help="A row to show; repeat it for more.")] = None,
    draws: Annotated[int | None, Option(help="Of each chain of a sampler.")] = None,
    out: Annotated[Path | None, Option(help=f"A folder for {' and '.join(FILES)}.")] = None,
) -> None:
    """Compare exact inference, MCMC, each CVB0 rule and a constant answer on a few texts."""
    from dstm_jax.report.comparison import plot_comparison

    check_out(out, FILES, *filter(None, [file]))
    model = model_flags.estimator(topics, file_flags.document_vectors is not None)
    corpus = dstm.Corpus.from_texts(TOY) if file is None else read(file, file_flags, word_flags)
    note(f"Comparing on {corpus}" + ("." if file else f": {' / '.join(TOY)}."))
    options = given(methods=method, n_draws=draws, n_chains=model_flags.n_chains)
    comparison = dstm.compare(model, corpus, **options)
    if out is not None:
        writers = comparison.table.to_csv, plot_comparison(comparison).savefig
        write_all(out, dict(zip(FILES, writers, strict=True)))
    print(comparison)
