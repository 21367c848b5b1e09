"""The updates of a block of documents, and which prior gets which."""

from collections.abc import Iterator
from dataclasses import replace
from functools import singledispatch

import numpy as np
from jaxtyping import Bool, Int
from scipy import sparse

from dstm_jax.inference.cvb0.rules.base import Rule
from dstm_jax.inference.cvb0.rules.covariates import CovariateRule
from dstm_jax.inference.cvb0.rules.mixture import MixtureRule
from dstm_jax.inference.cvb0.rules.sets import SetRule
from dstm_jax.inference.cvb0.rules.tokens import PaperRule, TokenRule
from dstm_jax.models.priors.covariate import CovariatePrior
from dstm_jax.models.priors.printed import PrintedPrior
from dstm_jax.models.priors.prior import Prior
from dstm_jax.models.priors.spike_slab import SHORT_TEXT, SpikeSlabPrior


def is_short(lengths: Int[np.ndarray, " rows"], doc_prior: Prior) -> Bool[np.ndarray, " rows"]:
    return lengths <= (
        doc_prior.short_text if isinstance(doc_prior, SpikeSlabPrior) else SHORT_TEXT
    )


def mostly_long(counts: sparse.csr_array, doc_prior: Prior) -> bool:
    lengths = counts.sum(1)
    return bool(lengths[~is_short(lengths, doc_prior)].sum() > lengths.sum() / 2)


def by_length(
    counts: sparse.csr_array, doc_prior: Prior
) -> Iterator[tuple[bool, Int[np.ndarray, " rows"]]]:
    """The rows of the short documents, then those of the long ones, if there are any."""
    flags = is_short(counts.sum(1), doc_prior)
    for short in (True, False):
        if len(rows := np.flatnonzero(flags == short)):
            yield short, rows


@singledispatch
def rule_for(prior: Prior, n_topics: int, short: bool) -> Rule:
    """The update for short or for long documents. Register a prior here to replace its update."""
    if prior.has_one_topic():
        return MixtureRule(prior)
    return TokenRule(prior.for_length(short, n_topics))


@rule_for.register
def _spike_slab(prior: SpikeSlabPrior, n_topics: int, short: bool) -> Rule:
    cap = prior.cap(short)
    if cap and (prior.rule == "sets" or (prior.rule == "auto" and cap <= prior.candidates)):
        return SetRule.of(prior, n_topics, cap)
    return TokenRule(prior.for_length(short, n_topics))


@rule_for.register
def _printed(prior: PrintedPrior, n_topics: int, short: bool) -> Rule:
    return PaperRule(prior)


@rule_for.register
def _covariate(prior: CovariatePrior, n_topics: int, short: bool) -> Rule:
    return CovariateRule(replace(prior, features=None))
