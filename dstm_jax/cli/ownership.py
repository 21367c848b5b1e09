"""Whose the files in an output folder are. A command replaces only what the same command wrote."""

import mmap
import re
import warnings
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

MODEL, TOPICS, DOCUMENTS, REPORT = "model.dstm", "topics.csv", "documents.csv", "report.html"
FIT_FILES = MODEL, TOPICS, DOCUMENTS, REPORT
SCORE_FILES = "scores.csv", "topic_scores.csv"
# What each file holds as we write it. A column that someone has added spoils the first.
MARKS = {
    DOCUMENTS: rb",topic(,topic_\d+)+(,topic_name)?(,theme)?\r?\n",
    REPORT: rb"<footer>dstm-jax",
}


def check_owner(out: Path, names: Collection[str]) -> None:
    """Refuse to write these files over what a person typed, or another command wrote."""
    if DOCUMENTS not in names:
        return
    present = [name for name in FIT_FILES if (out / name).exists()]
    for name in MARKS:
        if name in present and name in names and not _is_ours(out / name):
            raise ValueError(
                f"{out / name} is not as dstm wrote it; move it away, or choose another --out"
            )
    is_fit = MODEL in present or TOPICS in present
    if is_fit and MODEL not in names:
        raise ValueError(f"{out} holds a fit, whose files must agree; choose another --out")
    if MODEL in names and not is_fit and present:
        raise ValueError(f"{out} holds the results of dstm apply; choose another --out")
    if TOPICS in present and (typed := _typed(out)):
        raise ValueError(
            f"a new fit would lose {typed} in {out / TOPICS}; move that file away, or choose "
            "another --out"
        )


def left_stale(out: Path, names: Collection[str]) -> list[str]:
    """Our other files that would disagree with these, and so go with the old ones."""
    return [REPORT] if DOCUMENTS in names and REPORT not in names and _is_ours(out / REPORT) else []


def _is_ours(path: Path) -> bool:
    with (
        suppress(OSError, ValueError),  # it is missing, or empty
        path.open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content,
    ):
        return re.search(MARKS[path.name], content) is not None
    return False


def _typed(out: Path) -> str | None:
    """What topics.csv has, and the model beside it would not write there."""
    from dstm_jax.corpus.reading import read_columns
    from dstm_jax.report.tables import MEASURED, guarded
    from dstm_jax.zoo.loading import MODELS, read_model

    try:
        with warnings.catch_warnings(action="ignore"):
            columns = read_columns(out / TOPICS, header=True, skip_rows=0)
        topics = columns["topic"]
    except ValueError, KeyError:
        return "what is"
    written: dict[str, list[str]] = {}
    try:
        model = read_model(out / MODEL, MODELS)
        written = {"name": model.topic_names_, "theme": list(map(str, model.themes_))}
    except ValueError, OSError:
        columns.pop("theme", None)  # there is nothing to tell a typed one by
    for name, cells in columns.items():
        ours = {str(topic): cell for topic, cell in enumerate(written.get(name, []))}
        for topic, cell in zip(topics, cells, strict=True):
            own = ours.get(topic, "")
            if name not in MEASURED and cell.strip() not in ("", own.strip(), guarded(own).strip()):
                return f"{cell[:40]!r}, typed into the column {name!r}"
    return None
