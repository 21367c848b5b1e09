"""The commands and their flags. JAX loads only once they are parsed, so mistakes show at once."""

import io
import sys
import warnings
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import dstm_jax as dstm

app = typer.Typer(
    help="Find topics in short texts.",
    add_completion=False,
    pretty_exceptions_enable=False,
)


class Model(StrEnum):
    DUAL_SPARSE = "dual-sparse"
    LDA = "lda"
    MIXTURE = "mixture"


def _flag(panel: str, text: str, *names: str, **more: Any) -> Any:
    return Option(*names, help=text, rich_help_panel=panel, **more)


File = Annotated[
    Path, Argument(exists=True, dir_okay=False, help="A .csv, .tsv or one-text-a-line .txt file.")
]
Out = Annotated[Path | None, Option(help="A folder for model.dstm, topics.csv and documents.csv.")]
Seed = Annotated[int, Option(min=0, help="One seed gives one result.")]
TextColumn = Annotated[str | None, _flag("File", "The column that holds the texts.")]
Encoding = Annotated[str, _flag("File", "Of the input files, such as cp1252 or utf-16.")]
Delimiter = Annotated[str | None, _flag("File", "The character between fields, or 'tab'.")]
Header = Annotated[bool, _flag("File", "Without a header, columns are named 1, 2 and so on.")]
Quoted = Annotated[bool | None, _flag("File", "Whether quotation marks enclose fields.")]
Pair = tuple[float, float]


@app.command()
def fit(
    file: File,
    topics: Annotated[int, Option(min=1, help="The number of topics.")],
    out: Out = None,
    model: Annotated[Model, Option(help="The model to fit.")] = Model.DUAL_SPARSE,
    seed: Seed = 0,
    text_column: TextColumn = None,
    encoding: Encoding = "utf-8",
    delimiter: Delimiter = None,
    header: Header = True,
    quoted: Quoted = None,
    stop_words: Annotated[str, _flag("Words", "'english', 'none' or a file of words.")] = "english",
    lowercase: Annotated[bool, _flag("Words", "Fold letter case.")] = True,
    token_pattern: Annotated[str | None, _flag("Words", "A regular expression for tokens.")] = None,
    min_documents: Annotated[int | None, _flag("Words", "Drop words in fewer documents.")] = None,
    max_share: Annotated[float | None, _flag("Words", "Drop words in a greater share.")] = None,
    max_words: Annotated[int | None, _flag("Words", "Keep this many, the commonest.")] = None,
    doc_smoothing: Annotated[float | None, _flag("Model", "The prior weight of a topic.")] = None,
    word_smoothing: Annotated[float | None, _flag("Model", "The prior weight of a word.")] = None,
    weak_smoothing: Annotated[float | None, _flag("Model", "The weight if not selected.")] = None,
    doc_selection: Annotated[Pair | None, _flag("Model", "Beta prior on selecting topics.")] = None,
    word_selection: Annotated[Pair | None, _flag("Model", "Beta prior on selecting words.")] = None,
    max_topics: Annotated[str | None, _flag("Model", "For a document: N, auto or none.")] = None,
    rule: Annotated[str | None, _flag("Model", "auto, sets, tokens or paper.")] = None,
    max_sweeps: Annotated[int | None, _flag("Fit", "The most passes over the texts.")] = None,
    tolerance: Annotated[float | None, _flag("Fit", "Lower values fit for longer.")] = None,
    store: Annotated[bool | None, _flag("Fit", "Keep responsibilities in memory.")] = None,
    cpu_devices: Annotated[int | None, _flag("Fit", "The number of cores to use.")] = None,
) -> None:
    """Fit a model to a file and print its topics."""
    from dstm_jax.cli import jobs

    dstm.configure(cpu_devices)
    jobs.check_out(out, jobs.FIT_FILES, file)
    settings = _given(
        n_topics=topics,
        random_state=seed,
        doc_smoothing=doc_smoothing,
        word_smoothing=word_smoothing,
        weak_smoothing=weak_smoothing,
        doc_selection=doc_selection,
        word_selection=word_selection,
        rule=rule,
        max_sweeps=max_sweeps,
        tolerance=tolerance,
        store_responsibilities=store,
    )
    if max_topics is not None:
        named = None if max_topics.lower() == "none" else max_topics
        settings["max_topics"] = int(max_topics) if max_topics.isdecimal() else named
    estimator = jobs.make_model(model, settings)
    corpus = dstm.read_corpus(
        file,
        text_column,
        encoding=encoding,
        delimiter=_character(delimiter),
        header=header,
        quoted=quoted,
        stop_words=_stop_words(stop_words, encoding),
        lowercase=lowercase,
        **_given(
            token_pattern=token_pattern,
            min_documents=min_documents,
            max_share=max_share,
            max_words=max_words,
        ),
    )
    jobs.fit(estimator, corpus, out)


@app.command()
def apply(
    model: Annotated[Path, Argument(exists=True, dir_okay=False, help="A model.dstm file.")],
    file: File,
    out: Annotated[Path, Option(help="A folder for documents.csv.")],
    text_column: TextColumn = None,
    encoding: Encoding = "utf-8",
    delimiter: Delimiter = None,
    header: Header = True,
    quoted: Quoted = None,
) -> None:
    """Give new texts their topics under a saved model."""
    from dstm_jax.cli import jobs
    from dstm_jax.corpus.reading import read_columns

    dstm.configure()
    jobs.check_out(out, ("documents.csv",), file, model)
    columns = read_columns(file, encoding, _character(delimiter), header, quoted)
    jobs.apply(model, columns, text_column, out)


@app.command()
def demo(out: Out = None, seed: Seed = 0) -> None:
    """Fit the one-line summaries of SciPy's functions, which are already on this machine."""
    from dstm_jax.cli import jobs
    from dstm_jax.cli.demo import scipy_summaries

    dstm.configure()
    jobs.check_out(out, jobs.FIT_FILES)
    columns = scipy_summaries()
    corpus = dstm.Corpus.from_texts(columns["text"], columns=columns)
    jobs.fit(dstm.DualSparse(10, random_state=seed), corpus, out)


def _given(**options: Any) -> dict[str, Any]:
    """Leave unset flags out, so that each default is stated once, in the library."""
    return {name: value for name, value in options.items() if value is not None}


def _character(delimiter: str | None) -> str | None:
    return "\t" if delimiter in ("tab", r"\t") else delimiter


def _stop_words(choice: str, encoding: str) -> str | list[str]:
    from dstm_jax.corpus.reading import decode

    if choice.lower() in ("english", "none"):
        return "english" if choice.lower() == "english" else []
    if not Path(choice).is_file():
        raise ValueError(f"--stop-words takes 'english', 'none' or a file, not {choice!r}")
    return decode(Path(choice), encoding).replace(",", " ").split()


def main(arguments: list[str] | None = None) -> int:
    """Run a command. A user's mistake gives one line and the exit status 2."""
    arguments = sys.argv[1:] if arguments is None else arguments
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a terminal may lack a word's letters
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: print(
            f"warning: {message}", file=sys.stderr
        )
        try:
            return app(arguments or ["--help"], "dstm", standalone_mode=False) or 0
        except typer.TyperException as error:
            message = error.format_message()
        except (ValueError, OSError, FloatingPointError) as error:
            message = str(error)
    print("error:", " ".join(message.split()), file=sys.stderr)
    return 2
