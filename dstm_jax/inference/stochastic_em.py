"""Priors learned from Gibbs draws, for a fit by CVB0 to hold.

CVB0 takes tokens to be independent. Where topics share words, its documents and topics seem more
mixed than they are, and a prior that learns from them comes out too flat, with rare topics too
common. Draws have no such bias, but take ten times the sweeps.
"""

from dstm_jax.inference.cvb0.fitting import fit_cvb0
from dstm_jax.inference.gibbs.fitting import fit_gibbs
from dstm_jax.inference.runtime.job import Fit, Job
from dstm_jax.models.priors.prior import Prior

MOST_TOKENS = 50_000  # the draws then take about a second


def can_afford_draws(job: Job, doc_prior: Prior, word_prior: Prior) -> bool:
    """A mixture's counts have no such bias, and a penalised word prior is tuned to CVB0's."""
    documents = doc_prior.learns and not doc_prior.outline().has_one_topic()
    words = any(part.learns and part.has_hyperprior for part in word_prior.parts)
    return (documents or words) and job.corpus.n_tokens <= MOST_TOKENS


def fit_after_draws(job: Job, doc_prior: Prior, word_prior: Prior, list_length: int | None) -> Fit:
    drawn = fit_gibbs(
        job._replace(report=lambda _: None, checkpoint=None), doc_prior, word_prior, 1
    )
    start = job.start._replace(counts=drawn.counts.T, guided=True)
    priors = drawn.doc_prior.held(), drawn.word_prior.held()
    fit = fit_cvb0(job._replace(start=start), *priors, list_length)
    return fit._replace(doc_prior=drawn.doc_prior, word_prior=drawn.word_prior)
