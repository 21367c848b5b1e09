"""The report: one HTML file that loads nothing else."""

import html
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from importlib.resources import files
from itertools import islice
from typing import Any

import jinja2
import numpy as np
from jaxtyping import Float

from dstm_jax.corpus.corpus import Columns, Corpus
from dstm_jax.corpus.dates import UnclearDates
from dstm_jax.evaluation.coherence import coherence_details
from dstm_jax.files import FilePath, replacing
from dstm_jax.report import advice
from dstm_jax.report.documents import Documents, count_labels
from dstm_jax.report.groups import Breakdown, break_down, useful_columns
from dstm_jax.report.topics import Topics
from dstm_jax.zoo.estimator import Estimator
from dstm_jax.zoo.ranking import greatest

N_WORDS = 12
N_TYPICAL = 6
LONGEST_TEXT = 400
SEARCHED_WORDS = 20_000


@dataclass(frozen=True)
class Page:
    """A report, to `save` or to show in a notebook."""

    html: str = field(repr=False)

    def save(self, path: FilePath) -> None:
        with replacing(path) as draft:
            draft.write_bytes(self.html.encode(errors="replace"))

    def _repr_html_(self) -> str:
        return (
            f'<iframe srcdoc="{html.escape(self.html)}" sandbox="allow-scripts" title="Topics" '
            'style="width: 100%; height: 820px; border: 0"></iframe>'
        )


def page(
    model: Estimator,
    documents: Any = None,
    *,
    by: str | Sequence[str] | None = None,
    columns: Columns | None = None,
    title: str = "Topics",
    shares: Float[np.ndarray, "documents topics"] | None = None,
) -> Page:
    """A report on a fitted model and, if they are given, on any `documents`.

    - `by`: the columns to break topics down by; by default, those of dates or of a few groups,
      but none of people, addresses or account numbers.
    - `columns`: more columns than the corpus has, such as a DataFrame beside its texts.
    - `shares`: the documents' topic shares, if you have them already.
    """
    topics = Topics(model)
    if documents is None:
        if by or columns is not None or shares is not None:
            raise ValueError("by, columns and shares describe documents, so pass those too")
        shown, labels, coherence = None, model.labels_, None
    else:
        shown = Documents.of(model, documents, columns, shares)
        labels, coherence = shown.labels, _coherence(topics, shown)
    counts = count_labels(labels, len(topics))
    notes = list(advice.on_topics(topics, counts, coherence))

    breakdowns: list[Breakdown] = []
    if shown is not None:
        notes += advice.on_documents(shown, are_fitted=np.array_equal(labels, model.labels_))
        for column in useful_columns(shown) if by is None else [by] if isinstance(by, str) else by:
            try:
                breakdowns.append(break_down(shown, column, least=2 if by is None else 1))
            except UnclearDates as error:
                notes.append(advice.Advice("A column of dates is not shown.", f"{error}."))

    data = {
        "topics": _topic_data(topics, counts, coherence, shown),
        "order": np.argsort(-counts, kind="stable").tolist(),
        "words": _search_data(topics),
        "breakdowns": [b._asdict() | {"counts": b.counts.T.tolist()} for b in breakdowns],
    }
    facts = {
        "documents": len(labels),
        "topics": len(topics),
        "distinct words": len(topics.vocabulary),
    }
    facts["without a topic"] = len(labels) - int(counts.sum())
    return Page(_rendered(title=title, data=data, notes=notes, facts=facts, model=model))


def _coherence(topics: Topics, shown: Documents) -> Float[np.ndarray, " topics"] | None:
    if len(topics.vocabulary) < 2 or shown.corpus.empty.all():
        return None
    words = topics.vocabulary.tolist()
    reference = Corpus(shown.corpus.counts, words)
    lists = topics.vocabulary[topics.top(10)].tolist()
    return coherence_details(lists, reference, window=None, zero_pairs=-1).scores


def _topic_data(
    topics: Topics,
    counts: np.ndarray,
    coherence: Float[np.ndarray, " topics"] | None,
    shown: Documents | None,
) -> list[dict[str, Any]]:
    def weighted(words: np.ndarray, weights: np.ndarray) -> list[tuple[str, float]]:
        return [(topics.vocabulary[word], float(f"{weights[word]:.3g}")) for word in words]

    top, focused, telling = topics.top(N_WORDS), topics.focused(N_WORDS), topics.telling(N_WORDS)
    circles, names = topics.circles(counts).round(4).tolist(), topics.model.topic_names_
    typical = [[]] * len(topics) if shown is None else _typical_texts(topics, shown)
    return [
        {
            "title": topics.titles[k],
            "named": bool(names[k]),
            "documents": int(counts[k]),
            "tokens": round(float(topics.sizes[k]), 5),
            "coherence": None if coherence is None else round(float(coherence[k]), 2),
            "top": weighted(top[k], topics.word_given_topic[k]),
            "focused": topics.vocabulary[focused[k]].tolist(),
            "telling": weighted(telling[k], topics.topic_given_word[k]),
            "typical": typical[k],
            "near": topics.nearest(k, 3),
            "circle": circles[k],
        }
        for k in range(len(topics))
    ]


def _typical_texts(topics: Topics, shown: Documents) -> list[list[tuple[int, str]]]:
    typical = shown.typical(topics, N_TYPICAL)
    texts = iter(shown.shown([row for rows in typical for row in rows], topics.vocabulary))
    return [[(row, _shortened(next(texts))) for row in rows] for rows in typical]


def _shortened(text: str) -> str:
    text = " ".join(text[: 5 * LONGEST_TEXT].split())
    return text if len(text) <= LONGEST_TEXT else text[:LONGEST_TEXT] + "…"


def _search_data(topics: Topics) -> list[list[Any]]:
    """Each word, commonest first, then the topics that use it most, each with its percentage."""
    listed = [greatest(topics.word_shares, SEARCHED_WORDS), *topics.top(N_WORDS)]
    words = list(dict.fromkeys(np.concatenate([*listed, *topics.telling(N_WORDS)]).tolist()))
    chances = topics.topic_given_word.T[words]
    best = np.argsort(-chances, axis=1)[:, :8]
    percents = np.rint(100 * np.take_along_axis(chances, best, 1)).astype(int)
    kept = percents >= np.minimum(5, percents[:, :1])
    pairs = iter(np.column_stack([best[kept], percents[kept]]).tolist())
    rows = zip(topics.vocabulary[words], kept.sum(1).tolist(), strict=True)
    return [[word, *islice(pairs, n)] for word, n in rows]


def _rendered(**values: Any) -> str:
    template, style, script = (
        (files("dstm_jax.report") / f"page.{kind}").read_text("utf-8")
        for kind in ("html", "css", "js")
    )
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    digest = b64encode(sha256(script.encode()).digest()).decode()  # no other script may run
    return environment.from_string(template).render(
        style=style, script=script, digest=digest, **values
    )
