"""The flags that say how a file becomes a corpus."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument

import dstm_jax as dstm
from dstm_jax.cli.flags import flag, given

if TYPE_CHECKING:
    from dstm_jax.corpus.corpus import Corpus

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

    def options(self) -> dict[str, Any]:
        delimiter = "\t" if self.delimiter in ("tab", r"\t") else self.delimiter
        return vars(self) | {"delimiter": delimiter}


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
    return dstm.read_corpus(file, **file_flags.options(), **word_flags.options())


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
