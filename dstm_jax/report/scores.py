"""Scores and the choice of the number of topics, as text and as a plot."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from dstm_jax.zoo.choosing import Choice
from dstm_jax.zoo.scoring import Scorecard

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PLOTTED = {
    "likeness": "Likeness of the next two topics to merge",
    "agreement": "Agreement between seeds",
    "npmi": "NPMI of top words",
    "diversity": "Diversity of top words",
}


def plot_choice(choice: Choice) -> "Figure":
    """Each score over the number of topics: its mean, a dot for each seed, and the pick."""
    from matplotlib import pyplot as plt

    figure, grid = plt.subplots(2, 2, sharex=True, figsize=(9, 5.5), layout="constrained")
    for axes, (name, title) in zip(grid.flat, PLOTTED.items(), strict=True):
        axes.axvline(choice.best, color="0.6", linestyle="--")
        axes.semilogx(choice.candidates, choice.scores[name], ".", color="C0", alpha=0.4)
        axes.semilogx(choice.candidates, choice.scores[name].mean(1), color="C0")
        axes.set_xticks(choice.candidates, list(map(str, choice.candidates)))
        axes.minorticks_off()
        axes.set_title(title)
    figure.supxlabel(f"Number of topics; the pick is {choice.best}")
    return figure


def choice_lines(choice: Choice) -> Iterator[str]:
    """Means and standard deviations over the seeds, for a terminal."""
    yield "topics" + "".join(f"{name:>18}" for name in choice.scores)
    for k, *rows in zip(choice.candidates, *choice.scores.values(), strict=True):
        yield f"{k:6}" + "".join(f"{row.mean():9.3f} +- {row.std(ddof=1):.3f}" for row in rows)
    yield f"best: {choice.best}"


def scorecard_lines(card: Scorecard) -> Iterator[str]:
    """The scores of each topic and then of the model, for a terminal."""
    _, *names, _ = card.topics
    yield "topic" + "".join(f"  {name:>7}" for name in names) + "  top words"
    for topic, *scores, words in zip(*card.topics.values(), strict=True):
        cells = (f"{x:{max(len(name), 7)}.3f}" for name, x in zip(names, scores, strict=True))
        yield "  ".join([f"{topic:5}", *cells, words if words.isprintable() else ascii(words)])
    yield ""
    for name, score in card.overall.items():
        yield f"{name:18} {score:9.3f}"
