"""Exact, sampled and approximate inference side by side."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from timeit import timeit
from typing import TYPE_CHECKING, Any

import numpy as np

from dstm_jax.checks import check_choice
from dstm_jax.inference.reference.approximate import FitSettings, approximate_posterior
from dstm_jax.inference.reference.constant import constant_posterior
from dstm_jax.inference.reference.exact.joint import enumerate_posterior
from dstm_jax.inference.reference.exact.rows import NotEnumerable
from dstm_jax.inference.reference.marginals import Marginals
from dstm_jax.models.collapsed import Collapsed
from dstm_jax.models.priors.printed import as_printed
from dstm_jax.models.priors.spike_slab import SpikeSlabPrior
from dstm_jax.zoo.collapsed import CollapsedEstimator
from dstm_jax.zoo.estimator import Estimator, seed_from
from dstm_jax.zoo.posteriors import SAMPLERS, check_small, collapse, named, sample

if TYPE_CHECKING:
    import pandas as pd

NUMPYRO_SITES = 100  # it scores the whole model for each site that it changes


@dataclass(frozen=True, eq=False)
class Comparison:
    """Each method's posterior; the first is the reference that errors are measured from."""

    posteriors: dict[str, Marginals]
    seconds: dict[str, float]  # of a second run, which compiles nothing
    fixed_topics: bool

    @property
    def reference(self) -> str:
        return next(iter(self.posteriors))

    def quantities(self, method: str) -> dict[str, np.ndarray]:
        """What can be compared: with free topics, only what relabelling them leaves alone."""
        found = self.posteriors[method]
        values = {
            "same_topic": found.same_topic[np.triu_indices(len(found.same_topic), 1)],
            "next_word": found.next_word,
        }
        if self.fixed_topics:
            values |= {"assignments": found.assignments, "doc_topic": found.doc_topic}
            if found.topic_selectors is not None:
                values["topic_selectors"] = found.topic_selectors
        else:
            if found.topic_selectors is not None:
                values["topics_selected"] = found.topic_selectors.mean(1)
            if found.term_selectors is not None:
                values["terms_selected"] = found.term_selectors.mean(0)
        return {name: array for name, array in values.items() if array.size}

    def errors(self, method: str) -> dict[str, float]:
        """Mean total variation for distributions, and mean absolute error for single chances."""
        errors = {}
        for name, truth in self.quantities(self.reference).items():
            gaps = np.abs(self.quantities(method)[name] - truth)
            distribution = name in ("next_word", "assignments", "doc_topic")
            errors[name] = float(gaps.sum(1).mean() / 2 if distribution else gaps.mean())
        return errors

    @property
    def table(self) -> "pd.DataFrame":
        import pandas as pd

        rows = {
            method: self.errors(method)
            | {
                "r_hat": found.r_hat,
                "effective_samples": found.effective_samples,
                "seconds": self.seconds[method],
            }
            for method, found in self.posteriors.items()
        }
        return pd.DataFrame.from_dict(rows, orient="index").astype(float).rename_axis("method")

    def __repr__(self) -> str:
        shown = self.table.round(4).round({"r_hat": 3, "effective_samples": 0, "seconds": 3})
        return f"Errors against {self.reference}\n{shown.to_string(na_rep='')}"


def compare(
    model: Estimator,
    docs: Any,
    topics: Any = None,
    *,
    methods: Iterable[str] | None = None,
    n_chains: int = 4,
    n_draws: int = 2000,
) -> Comparison:
    """The posterior of a few documents by enumeration, by both samplers and by each CVB0 rule.

    A rule's row is a fit with the model's own settings. The row "constant" is the answer to beat:
    every token is in any topic alike.

    Arguments are as for `sample_posterior`. `methods` picks rows; by default "exact" and "numpyro"
    are left out where the documents are too many for them, and errors are against "gibbs".
    """
    collapsed, seed = collapse(model, docs, topics), seed_from(model.random_state)
    check_small(collapsed)
    assert isinstance(model, CollapsedEstimator)  # or it would not collapse
    model._check_settings()
    settings = FitSettings(seed, model.max_sweeps, model.tolerance, model._list_length)
    runs: dict[str, Callable[[], Marginals]] = {"exact": partial(enumerate_posterior, collapsed)}
    runs |= {name: partial(sample, collapsed, name, n_chains, n_draws, seed) for name in SAMPLERS}
    for name, variant in _rules(collapsed).items():
        runs[name] = partial(approximate_posterior, variant, settings)
    runs["constant"] = partial(constant_posterior, collapsed)
    if methods is not None:
        for name in (methods := list(methods)):
            check_choice("a method", name, tuple(runs))
        runs = {name: runs[name] for name in methods}
    elif _n_sites(collapsed) > NUMPYRO_SITES:
        del runs["numpyro"]
    if not runs:
        raise ValueError("methods must name at least one method")

    posteriors, seconds = {}, {}
    for name, run in runs.items():
        try:
            posteriors[name] = named(run(), collapsed)
        except NotEnumerable:
            if methods is not None:
                raise
        else:
            seconds[name] = timeit(run, number=1)
    return Comparison(posteriors, seconds, collapsed.topics is not None)


def _rules(model: Collapsed) -> dict[str, Collapsed]:
    """The model under each CVB0 rule that applies to it."""
    prior = model.doc_prior
    if not isinstance(prior, SpikeSlabPrior):
        return {"cvb0": model}
    # Under "sets", a cap of "auto" holds at any length, and must not change with the rule.
    cap = prior.cap(short=False) if prior.rule == "sets" else prior.max_topics
    priors = {"tokens": replace(prior, max_topics=cap, rule="tokens")}
    if cap is not None:
        sets = replace(prior, max_topics=cap, rule="auto" if cap == "auto" else "sets")
        priors = {"sets": sets} | priors
    rules = {name: replace(model, doc_prior=variant) for name, variant in priors.items()}
    if prior.row_field:  # the printed rule has no rates
        return rules
    paper = replace(model, doc_prior=as_printed(prior), word_prior=as_printed(model.word_prior))
    return rules | {"paper": paper}


def _n_sites(model: Collapsed) -> int:
    """The number of scalars that NumPyro samples, for the built-in priors."""
    corpus = model.corpus
    rows = len(corpus) * model.doc_prior.selects
    if model.topics is None and model.word_prior.selects:
        rows += corpus.n_words
    return corpus.n_tokens + rows * model.n_topics
