"""What the two papers' reruns share: samples, saved pieces, and the tables and figures."""

import argparse
import json
import re
import sys
import time
import warnings
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from corpora import _read
from matplotlib.figure import Figure

import dstm_jax as dstm
from dstm_jax import Corpus
from dstm_jax.files import replacing

LEAST_DOCUMENTS = 3  # of a sample, that must hold a word for it to stay

Scores = dict[str, Any]


class Rerun:
    """The command's flags, and a folder with the scores of each finished fit."""

    def __init__(self, paper: str, about: str | None, parts: list[str], models: list[str]) -> None:
        parser = argparse.ArgumentParser(description=about)
        add = parser.add_argument
        add("data", type=Path, help="a folder of NAME.tsv.gz files, and smart_stopwords.txt")
        add("--out", type=Path, default=Path("reruns"), help="finished fits are kept here")
        add("--page", type=Path, help="a Markdown page whose marked tables to fill in")
        add("--full", action="store_true", help="take no samples")
        add("--seeds", type=int, default=3)
        add("--parts", nargs="+", default=parts, choices=parts, help="what to fit now")
        add("--models", nargs="*", default=models, choices=models, help="none: only report")
        add("--cpu-devices", type=int)
        self.flags, self.paper, self.order = parser.parse_args(), paper, models
        self.folder = self.flags.out / f"{paper}{'-full' * self.flags.full}"
        self.folder.mkdir(parents=True, exist_ok=True)
        dstm.configure(self.flags.cpu_devices)
        warnings.simplefilter("ignore")

    def size(self, sample: int) -> int | None:
        return None if self.flags.full else sample

    def fit(self, part: str, cases: Iterable[Any], measure: Callable[..., Scores]) -> None:
        """Save `measure(case, model, seed)` for each of them that is not saved yet."""
        if part not in self.flags.parts:
            return
        for case, model, seed in product(cases, self.flags.models, range(self.flags.seeds)):
            path = self.folder / f"{part} {case} {model} {seed}.json"
            if not path.exists():
                started = time.process_time()
                scores = measure(case, model, seed)
                with replacing(path) as draft:
                    draft.write_text(json.dumps({"case": case, "model": model} | scores))
                print(f"{path.stem}: {time.process_time() - started:.1f} CPU s", file=sys.stderr)

    def results(self, part: str) -> pd.DataFrame:
        """A row for each saved fit, in the order of the models and then of the seeds."""
        rows = [json.loads(path.read_text()) for path in sorted(self.folder.glob(f"{part} *"))]
        return pd.DataFrame(sorted(rows, key=lambda row: self.order.index(row["model"])))

    def table(self, name: str, cells: pd.DataFrame) -> None:
        """Print and save a table, and put it between the page's two marks of this name."""
        rows = [cells.columns, ["---"] * cells.shape[1], *cells.fillna("").to_numpy()]
        text = "".join(f"| {' | '.join(map(str, row))} |\n" for row in rows)
        print(f"\n{name}\n\n{text}")
        (self.folder / f"{name}.md").write_text(text, "utf-8")
        if page := self.flags.page:
            mark = f"<!-- {self.paper}-{name} -->"
            filled = re.sub(
                f"(?s){mark}.*?{mark}",
                lambda _: f"{mark}\n\n{text}\n{mark}",
                page.read_text("utf-8"),
            )
            page.write_text(filled, "utf-8")

    def figure(self, name: str, panels: Mapping[tuple[str, str], pd.DataFrame], log: bool) -> None:
        """For each title and score, a panel of the score over `case`: a line for each model."""
        figure = Figure((3.3 * len(panels) + 1.5, 3.2), layout="constrained")
        for index, ((title, score), rows) in enumerate(panels.items()):
            axes = figure.add_subplot(1, len(panels), index + 1, xlabel=title, ylabel=score)
            for model, own in rows.dropna(subset=score).groupby("model", sort=False):
                values, colour = own.groupby("case")[score], f"C{self.order.index(model)}"
                means = values.mean()
                axes.errorbar(means.index, means, values.std(), fmt=".-", c=colour, label=model)
            cases = sorted(set(rows.case))
            axes.set(xscale="log" if log else "linear")
            axes.set_xticks(cases, [f"{case:g}" for case in cases])
            axes.minorticks_off()
        lines: Any = {line.get_label(): line for axes in figure.axes for line in axes.containers}
        figure.legend(handles=lines.values(), loc="outside right center", frameon=False)
        folder = self.flags.page.parent / "figures" if self.flags.page else self.folder
        folder.mkdir(exist_ok=True)
        figure.savefig(folder / f"{self.paper}-{name}.png", dpi=80)


@cache
def read(folder: Path, name: str) -> Corpus:
    """Without the SMART stop words, and with the columns `label` and `text`."""
    labels, texts = zip(*_read(folder / f"{name}.tsv.gz"), strict=True)
    stop_words = (folder / "smart_stopwords.txt").read_text("utf-8").split()
    columns = {"label": labels, "text": texts}
    return Corpus.from_texts(texts, stop_words=stop_words, columns=columns, min_documents=1)


def halves(corpus: Corpus, size: int | None) -> tuple[Corpus, Corpus]:
    """Up to `size` documents of a random half, to fit; and the whole of the other half."""
    rows = np.random.default_rng(0).permutation(np.flatnonzero(~corpus.empty))
    return pruned(corpus.select(rows[::2][:size])), corpus.select(rows[1::2])


def pruned(corpus: Corpus, least: int = LEAST_DOCUMENTS) -> Corpus:
    words = np.array(corpus.vocabulary, object)[corpus.document_frequency >= least]
    kept = corpus.over(words.tolist())
    return kept.select(~kept.empty)


def spread(values: pd.Series, digits: int = 2) -> str:
    """The mean and the standard deviation over seeds."""
    if values.isna().all():
        return ""
    deviation = f" ± {values.std():.{digits}f}" if values.nunique() > 1 else ""
    return f"{values.mean():.{digits}f}{deviation}"


def summary(rows: pd.DataFrame, digits: Mapping[str, int]) -> pd.DataFrame:
    """A row for each case and model, and a column for each score that `digits` names."""
    groups = rows.groupby(["case", "model"], sort=False)
    columns = {name: groups[name].agg(spread, n) for name, n in digits.items()}
    return pd.DataFrame(columns | {"seeds": groups.size()})


def side_by_side(rows: pd.DataFrame, scores: list[str], digits: int) -> pd.DataFrame:
    """A row for each model and a column for each case, whose cells hold these scores' means."""
    means = rows.groupby(["model", "case"], sort=False)[scores].mean().dropna(how="all")
    texts = means.map(lambda mean: f"{mean:.{digits}f}".replace("nan", "-")).agg(" / ".join, axis=1)
    return texts.unstack().sort_index(axis=1).loc[texts.index.unique("model")]
