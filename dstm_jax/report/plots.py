"""Matplotlib plots of topics. Each returns its figure."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from matplotlib import pyplot as plt
from matplotlib.figure import Figure
from matplotlib.patches import Circle
from matplotlib.ticker import PercentFormatter

from dstm_jax.checks import check_whole
from dstm_jax.corpus.corpus import Columns
from dstm_jax.report.documents import Documents
from dstm_jax.report.groups import break_down
from dstm_jax.report.topics import Topics
from dstm_jax.zoo.estimator import Estimator
from dstm_jax.zoo.ranking import greatest

COLOUR, TINT = "#2f5fd0", "#e9effc"


@contextmanager
def _plain_text() -> Iterator[None]:
    """Words such as "$5" or "a_b" are not formulas."""
    # A notebook's backend changes settings as it loads, which `rc_context` would undo.
    plt.draw_if_interactive()
    with plt.rc_context({"text.parse_math": False}):
        yield


plain_text: Any = _plain_text()


@plain_text
def plot_topics(model: Estimator, n_topics: int = 30) -> Figure:
    """The largest topics' shares of the tokens."""
    topics = Topics(model)
    shown = _largest(topics, n_topics)
    figure, axes = plt.subplots(figsize=(7, 1 + 0.28 * len(shown)), layout="constrained")
    _bars(axes, _labels(topics, shown), topics.sizes[shown])
    axes.set_xlabel("Share of the tokens")
    return figure


@plain_text
def plot_words(model: Estimator, topics: Sequence[int] | None = None, n_words: int = 10) -> Figure:
    """The top words of these topics, or of the 12 largest."""
    check_whole("n_words", n_words, 1)
    every = Topics(model)
    shown, top = list(_largest(every, 12) if topics is None else topics), every.top(n_words)
    for topic in shown or [None]:
        check_whole("a topic's number", topic, 0, len(every) - 1)
    across = min(len(shown), 4)
    down = -(-len(shown) // across)
    size = 3 * across, (0.8 + 0.2 * top.shape[1]) * down
    figure = plt.figure(figsize=size, layout="constrained")
    for place, topic in enumerate(shown):
        axes = figure.add_subplot(down, across, place + 1)
        _bars(axes, every.vocabulary[top[topic]], every.word_given_topic[topic, top[topic]])
        axes.set_title(f"Topic {topic}  {model.topic_names_[topic]}", loc="left", weight="bold")
    return figure


@plain_text
def plot_map(model: Estimator) -> Figure:
    """Topics that share words lie close together; areas show shares of the tokens."""
    topics = Topics(model)
    figure, axes = plt.subplots(figsize=(10, 6.5), layout="constrained")
    for topic, (x, y, radius) in enumerate(topics.circles(topics.sizes)):
        axes.add_patch(Circle((x, y), radius, facecolor=TINT, edgecolor=COLOUR, linewidth=0.6))
        word = model.topic_names_[topic] or topics.titles[topic].partition(",")[0]
        label = f"{topic}\n{word}" if radius > 0.035 else str(topic)
        axes.text(x, y, label, ha="center", va="center", size=np.clip(150 * radius, 5, 11))
    axes.set_aspect("equal")
    axes.autoscale()
    axes.set_axis_off()
    return figure


@plain_text
def plot_topics_by(
    model: Estimator,
    documents: Any,
    column: str,
    columns: Columns | None = None,
    n_topics: int = 30,
) -> Figure:
    """The largest topics' shares of the documents of each group or period."""
    topics, found = Topics(model), break_down(Documents.of(model, documents, columns), column)
    shown = _largest(topics, n_topics)
    shares = found.counts / np.maximum(found.counts.sum(1, keepdims=True), 1)
    size = 5.5 + 0.25 * len(found.groups), 2 + 0.28 * len(shown)
    figure, axes = plt.subplots(figsize=size, layout="constrained")
    image = axes.imshow(shares.T[shown], cmap="Blues", vmin=0, aspect="auto")
    axes.set_xticks(range(len(found.groups)), found.groups, rotation=90)
    axes.set_yticks(range(len(shown)), _labels(topics, shown))
    axes.set_xlabel(found.column)
    figure.colorbar(image, format=PercentFormatter(1), label="Share of the column's documents")
    return figure


def _largest(topics: Topics, n_topics: int) -> np.ndarray:
    check_whole("n_topics", n_topics, 1)
    return greatest(topics.sizes, n_topics)


def _labels(topics: Topics, shown: np.ndarray) -> list[str]:
    return [f"{topics.titles[topic][:40]}  {topic}" for topic in shown]


def _bars(axes: Any, labels: Any, shares: np.ndarray) -> None:
    axes.barh(range(len(shares)), shares, color=COLOUR)
    axes.set_yticks(range(len(shares)), labels)
    axes.set_ylim(len(shares) - 0.4, -0.6)
    axes.xaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    axes.spines[["top", "right"]].set_visible(False)
