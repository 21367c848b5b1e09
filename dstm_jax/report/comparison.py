"""The picture of a comparison."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from dstm_jax.zoo.comparing import Comparison

TITLES = {
    "same_topic": "two tokens share a topic",
    "next_word": "a document's next word",
    "assignments": "a token's topic",
    "doc_topic": "a document's shares",
    "topic_selectors": "a topic is selected",
    "topics_selected": "share of topics selected",
    "terms_selected": "topics that select a word",
}
MAX_POINTS = 2000


def plot_comparison(comparison: "Comparison") -> "Figure":
    """A panel for each method and quantity, against the reference: the diagonal is no error."""
    from matplotlib import pyplot as plt

    truths = comparison.quantities(comparison.reference)
    methods = list(comparison.posteriors)[1:] or [comparison.reference]
    size = 0.6 + 1.8 * len(methods), 0.6 + 1.7 * len(truths)
    figure = plt.figure(figsize=size, layout="constrained")
    grid = figure.subplots(len(truths), len(methods), squeeze=False, sharex="row", sharey="row")
    for column, method in enumerate(methods):
        found, errors = comparison.quantities(method), comparison.errors(method)
        grid[0, column].set_title(f"{method}, {comparison.seconds[method]:.3f} s", fontsize=10)
        for axes, (name, truth) in zip(grid[:, column], truths.items(), strict=True):
            shown = slice(None, None, 1 + truth.size // MAX_POINTS)
            points = truth.ravel()[shown], found[name].ravel()[shown]
            axes.axline((points[0][0],) * 2, slope=1, color="0.8", linewidth=1, zorder=0)
            axes.scatter(*points, s=9, color=f"C{column}", alpha=0.7, linewidths=0)
            axes.text(0.05, 0.88, f"error {errors[name]:.3f}", transform=axes.transAxes, size=8)
            axes.tick_params(labelsize=7)
            axes.spines[["top", "right"]].set_visible(False)
            if column == 0:
                axes.set_ylabel(TITLES[name], fontsize=8)
    figure.supxlabel(
        f"{comparison.reference}, {comparison.seconds[comparison.reference]:.3f} s", fontsize=10
    )
    return figure
