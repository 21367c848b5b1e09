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
    Path, Argument(exists=True, dir_okay=False, help="A .csv, .tsv or one-text-a-line .txt file.")
]


@dataclass
class FileFlags:
    text_column: Annotated[str | None, flag("File", "The column that holds the texts.")] = None
    encoding: Annotated[str, flag("File", "Of the input, such as cp1252 or utf-16.")] = "utf-8"
    delimiter: Annotated[str | None, flag("File", "The character between fields, or 'tab'.")] = None
    header: Annotated[bool, flag("File", "Without a header, columns are named 1, 2...")] = True
    quoted: Annotated[bool | None, flag("File", "Whether quotation marks enclose fields.")] = None

    def options(self) -> dict[str, Any]:
        delimiter = "\t" if self.delimiter in ("tab", r"\t") else self.delimiter
        return vars(self) | {"delimiter": delimiter}


@dataclass
class WordFlags:
    stop_words: Annotated[str, flag("Words", "'english', 'none' or a file of words.")] = "english"
    lowercase: Annotated[bool, flag("Words", "Fold letter case.")] = True
    token_pattern: Annotated[str | None, flag("Words", "A regular expression for tokens.")] = None
    min_documents: Annotated[int | None, flag("Words", "Drop words in fewer documents.")] = None
    max_share: Annotated[float | None, flag("Words", "Drop words in a greater share.")] = None
    max_words: Annotated[int | None, flag("Words", "Keep this many, the commonest.")] = None


def read(file: Path, file_flags: FileFlags, word_flags: WordFlags) -> "Corpus":
    words = given(**vars(word_flags))
    words["stop_words"] = _stop_words(word_flags.stop_words, file_flags.encoding)
    return dstm.read_corpus(file, **file_flags.options(), **words)


def _stop_words(choice: str, encoding: str) -> str | list[str]:
    from dstm_jax.corpus.reading import decode

    if choice.lower() in ("english", "none"):
        return "english" if choice.lower() == "english" else []
    if not Path(choice).is_file():
        raise ValueError(f"--stop-words takes 'english', 'none' or a file, not {choice!r}")
    return decode(Path(choice), encoding).replace(",", " ").split()
