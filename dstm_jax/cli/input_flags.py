"""The flags that say how a file becomes a corpus."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument

import dstm_jax as dstm
from dstm_jax.cli.flags import flag, given

if TYPE_CHECKING:
    from dstm_jax.corpus.corpus import Corpus
    from dstm_jax.zoo.estimator import Estimator

VECTORS = "document_vectors"  # the column that --document-vectors becomes

File = Annotated[
    Path,
    Argument(
        exists=True,
        allow_dash=True,
        help="CSV, TSV, Excel, JSON Lines, Parquet or one text on each line, with or without gzip; "
        "a folder of text files; or - for standard input.",
    ),
]


@dataclass
class FileFlags:
    text_column: Annotated[str | None, flag("File", "The column that holds the texts.")] = None
    encoding: Annotated[str | None, flag("File", "Of the input, such as cp1252.")] = None
    delimiter: Annotated[str | None, flag("File", "The character between fields, or 'tab'.")] = None
    header: Annotated[bool | None, flag("File", "Without one, columns are named 1, 2...")] = None
    quoted: Annotated[bool | None, flag("File", "Whether quotation marks enclose fields.")] = None
    skip_rows: Annotated[int | None, flag("File", "The lines above the header.")] = None
    sheet: Annotated[str | None, flag("File", "The name of a workbook's sheet.")] = None
    format: Annotated[str | None, flag("File", "csv, tsv, excel, json, parquet or lines.")] = None
    document_vectors: Annotated[
        Path | None, flag("File", "A .npy file with a row for each record.", exists=True)
    ] = None

    def options(self) -> dict[str, Any]:
        delimiter = "\t" if self.delimiter in ("tab", r"\t") else self.delimiter
        return {k: v for k, v in vars(self).items() if k != VECTORS} | {"delimiter": delimiter}

    def with_vectors(self, corpus: "Corpus") -> "Corpus":
        import numpy as np

        if self.document_vectors is None:
            return corpus
        with self.document_vectors.open("rb") as file:
            try:
                vectors = np.lib.format.read_array(file)
            except ValueError:
                raise ValueError(f"{file.name} is not an array from numpy.save") from None
        if vectors.ndim != 2 or vectors.dtype.kind not in "iuf":
            raise ValueError(f"{file.name} must hold a row of numbers for each record")
        return corpus.with_columns({VECTORS: vectors})


@dataclass
class WordFlags:
    stop_words: Annotated[
        str, flag("Words", "auto, none, a file of words, or languages such as english,german.")
    ] = "auto"
    ignore: Annotated[str, flag("Words", "More words to drop, with commas between them.")] = ""
    phrases: Annotated[bool, flag("Words", "Join pairs of words such as visual_studio.")] = False
    segmenter: Annotated[str, flag("Words", "auto, jieba (Chinese), icu or none.")] = "auto"
    lowercase: Annotated[bool, flag("Words", "Fold letter case.")] = True
    token_pattern: Annotated[str | None, flag("Words", "A regular expression for tokens.")] = None
    min_documents: Annotated[int | None, flag("Words", "Drop words in fewer documents.")] = None
    max_share: Annotated[float | None, flag("Words", "Drop words in a greater share.")] = None
    max_words: Annotated[int | None, flag("Words", "Keep this many, the commonest.")] = None

    def options(self) -> dict[str, Any]:
        return given(**vars(self)) | {
            "stop_words": _stop_words(self.stop_words),
            "ignore": _listed(self.ignore),
            "segmenter": None if self.segmenter.lower() == "none" else self.segmenter.lower(),
        }


def read(file: Path, file_flags: FileFlags, word_flags: WordFlags) -> "Corpus":
    corpus = dstm.read_corpus(file, **file_flags.options(), **word_flags.options())
    return file_flags.with_vectors(corpus)


def read_for(model: "Estimator", file: Path, flags: FileFlags) -> "Corpus":
    """A file as a fitted model reads it: by default, from the column that it was fitted to."""
    from dstm_jax.corpus.reading import read_columns

    expected = {"text_column": flags.text_column or model.text_column_}
    columns = read_columns(file, **flags.options() | expected)
    return flags.with_vectors(aligned(model, columns, flags.text_column))


def aligned(model: "Estimator", columns: dict[str, list[str]], name: str | None) -> "Corpus":
    from dstm_jax.corpus.layout import folded
    from dstm_jax.corpus.reading import find_text_column

    if name is None and model.text_column_ and folded(model.text_column_) in map(folded, columns):
        name = model.text_column_
    name = find_text_column(columns, name)
    return replace(model.align(columns[name]), columns=columns, text_column=name)


def _stop_words(choice: str) -> str | list[str]:
    from dstm_jax.corpus.source import read_text
    from dstm_jax.corpus.stop_words import STOP_WORDS

    if choice.lower() == "none":
        return []
    if choice.lower() == "auto" or set(_listed(choice.lower())) <= STOP_WORDS.keys():
        return choice.lower()
    if not Path(choice).is_file():
        raise ValueError(
            f"--stop-words takes auto, none, a file or languages from {', '.join(STOP_WORDS)}; "
            f"not {choice!r}"
        )
    return _listed(read_text(choice))


def _listed(words: str) -> list[str]:
    return words.replace(",", " ").split()
