"""Priors learned from Gibbs draws, for a fit by CVB0 to hold.

CVB0 takes tokens to be independent. Where topics share words, its documents and topics seem more
mixed than they are, and a prior that learns from them comes out too flat, with rare topics too
common. Draws have no such bias, but take ten times the sweeps.
"""

import optax

from dstm_jax.inference.cvb0.fitting import fit_cvb0
from dstm_jax.inference.gibbs.fitting import fit_gibbs
from dstm_jax.inference.runtime.job import Fit, Job
from dstm_jax.models.priors.prior import Prior

MOST_TOKENS = MOST_VARIABLES = 50_000  # either makes the draws take about a second


def fit_with_cvb0(job: Job, doc_prior: Prior, word_prior: Prior, list_length: int | None) -> Fit:
    """Priors learn from draws where that is quick, and else between the sweeps of CVB0."""
    if job.corpus.n_tokens > MOST_TOKENS or not _need_draws(doc_prior, word_prior):
        return fit_cvb0(job, doc_prior, word_prior, list_length)
    drawn = fit_gibbs(
        job._replace(report=lambda _: None, checkpoint=None), doc_prior, word_prior, 1
    )
    start = job.start._replace(counts=drawn.counts.T, guided=True)
    priors = drawn.doc_prior.held(), drawn.word_prior.held()
    fit = fit_cvb0(job._replace(start=start), *priors, list_length)
    return fit._replace(doc_prior=drawn.doc_prior, word_prior=drawn.word_prior)


def _need_draws(doc_prior: Prior, word_prior: Prior) -> bool:
    """A mixture's counts have no such bias, and penalties on words are set for those of CVB0."""
    documents = doc_prior.learns and not doc_prior.outline().has_one_topic()
    sites = [part.position for part in word_prior.parts if part.learns and part.has_hyperprior]
    return documents or (bool(sites) and optax.tree.size(sites) <= MOST_VARIABLES)
