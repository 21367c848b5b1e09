"""The commands `evaluate` and `choose-k`."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import dstm_jax as dstm
from dstm_jax.cli.flags import flag
from dstm_jax.cli.input_flags import File, FileFlags, WordFlags, read, read_for
from dstm_jax.cli.model_flags import ModelFlags
from dstm_jax.cli.output import check_out, note, write_all
from dstm_jax.cli.ownership import SCORE_FILES

CHOICE_FILES = "choice.csv", "choice.png"


@dataclass
class CoherenceFlags:
    measure: Annotated[str, flag("Coherence", "npmi, uci, pmi, umass or c_v.")] = "npmi"
    window: Annotated[str, flag("Coherence", "A number of tokens, document or auto.")] = "auto"
    zero_pairs: Annotated[float | None, flag("Coherence", "An unseen pair's score.")] = None
    top_words: Annotated[int, flag("Coherence", "The words scored in a topic.", min=2)] = 10

    def options(self) -> dict[str, Any]:
        named = {"auto": "auto", "document": None, "none": None}
        if not (self.window.lower() in named or self.window.isdecimal()):
            raise ValueError(f"--window takes a number, document or auto, not {self.window!r}")
        window = int(self.window) if self.window.isdecimal() else named[self.window.lower()]
        options = vars(self) | {"window": window}
        options["n_words"] = options.pop("top_words")
        return options


def evaluate(
    model: Annotated[Path, Argument(exists=True, dir_okay=False, help="A model.dstm file.")],
    file: File,
    file_flags: FileFlags,
    coherence_flags: CoherenceFlags,
    label_column: Annotated[str | None, Option(help="Compare topics with this column.")] = None,
    reference: Annotated[
        Path | None, Option(exists=True, help="Other texts in which to count coherence.")
    ] = None,
    reference_column: Annotated[str | None, Option(help="The reference's text column.")] = None,
    refits: Annotated[int, Option(min=0, help="Fit FILE this many times, for stability.")] = 0,
    out: Annotated[Path | None, Option(help="A folder for the scores as CSV files.")] = None,
) -> None:
    """Score a saved model on the texts of a file."""
    import numpy as np

    from dstm_jax.corpus.reading import find_text_column
    from dstm_jax.report.scores import scorecard_lines
    from dstm_jax.report.tables import write_table
    from dstm_jax.zoo import scoring

    if reference_column and not reference:
        raise ValueError("--reference-column needs --reference")
    check_out(out, SCORE_FILES, file, model, *filter(None, [reference]))
    options = coherence_flags.options()
    dstm.configure()
    loaded = dstm.load(model)
    corpus = read_for(loaded, file, file_flags)
    if label_column:
        options["labels"] = corpus.columns[find_text_column(corpus.columns, label_column)]
    if reference:
        options["reference"] = read_for(loaded, reference, FileFlags(reference_column))
    card = scoring.evaluate(loaded, corpus, refits=refits, **options)
    if absent := card.absent_words:
        note(f"The reference lacks {len(absent):,} top words, whose pairs score 0: {absent[:10]}")
    if out is not None:
        values = np.array(list(card.overall.values()))
        overall: dict[str, Any] = {"score": list(card.overall), "value": values}
        writers = (partial(write_table, columns=table) for table in (overall, card.topics))
        write_all(out, dict(zip(SCORE_FILES, writers, strict=True)))
    print(*scorecard_lines(card), sep="\n")


def choose_k(
    file: File,
    model_flags: ModelFlags,
    file_flags: FileFlags,
    word_flags: WordFlags,
    candidates: Annotated[
        str | None, Option(help="Numbers of topics, such as 5,10,20. Chosen for you if unset.")
    ] = None,
    seeds: Annotated[int, Option(min=2, help="How many runs to score.")] = 3,
    out: Annotated[Path | None, Option(help="A folder for choice.csv and choice.png.")] = None,
) -> None:
    """Compare numbers of topics, and pick one."""
    numbers = (candidates or "").replace(",", " ").split()
    if candidates is not None and not (numbers and all(map(str.isdecimal, numbers))):
        raise ValueError(f"--candidates takes whole numbers such as 5,10,20, not {candidates!r}")
    check_out(out, CHOICE_FILES, file)
    from dstm_jax.report.scores import choice_lines, plot_choice

    model = model_flags.estimator(2, file_flags.document_vectors is not None)
    corpus = read(file, file_flags, word_flags)
    choice = dstm.choose_k(model, corpus, list(map(int, numbers)) or None, seeds=seeds)
    if out is not None:
        from matplotlib import pyplot as plt

        plt.switch_backend("agg")  # which needs no screen
        writers = choice.table.round(6).to_csv, plot_choice(choice).savefig
        write_all(out, dict(zip(CHOICE_FILES, writers, strict=True)))
        plt.close()
    print(*choice_lines(choice), sep="\n")
