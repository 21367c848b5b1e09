"""Priors learned from Gibbs draws, for a fit by CVB0 to hold.

CVB0 takes tokens to be independent. Where topics share words, its documents and topics seem more
mixed than they are, and a prior that learns from them comes out too flat, with rare topics too
common. Draws have no such bias, but take ten times the sweeps.
"""

from dstm_jax.inference.cvb0.fitting import fit_cvb0
from dstm_jax.inference.gibbs.fitting import fit_gibbs
from dstm_jax.inference.runtime.job import Fit, Job
from dstm_jax.models.priors.prior import Prior

# Each limit keeps the draws to a second or two.
MOST_TOKENS, AT_TOPICS = 50_000, 20  # and fewer in proportion, with more topics
MOST_CELLS = 50_000  # of the table that a word prior reads at every step


def fit_with_cvb0(job: Job, doc_prior: Prior, word_prior: Prior, list_length: int | None) -> Fit:
    """Priors learn from draws where that is quick, and else between the sweeps of CVB0."""
    if not (_need_draws(doc_prior, word_prior) and _draws_are_quick(job, word_prior)):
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
    return documents or any(part.learns and part.has_hyperprior for part in word_prior.parts)


def _draws_are_quick(job: Job, word_prior: Prior) -> bool:
    tokens = job.corpus.n_tokens * max(job.n_topics / AT_TOPICS, 1)
    cells = job.n_topics * job.corpus.n_words if word_prior.learns else 0
    return tokens <= MOST_TOKENS and cells <= MOST_CELLS
