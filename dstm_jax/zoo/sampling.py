"""Posterior draws for the documents of a fit."""

from typing import Any

import numpy as np

from dstm_jax.checks import check_whole, is_auto
from dstm_jax.corpus.corpus import Corpus
from dstm_jax.inference.gibbs.fitting import check_cells_of_chains
from dstm_jax.inference.posterior.relabelling import relabelled
from dstm_jax.inference.posterior.sampler import Priors, Schedule, draws_from
from dstm_jax.models.priors.printed import as_declared
from dstm_jax.models.priors.prior import ByDocument, arrays_of, prepared
from dstm_jax.zoo.collapsed import CollapsedEstimator
from dstm_jax.zoo.draws import Posterior
from dstm_jax.zoo.progress import step_bar

TOKENS_IN_DRAW, MOST_THIN = 50_000, 10  # sweeps mix slowly, and on a small corpus cost little
MAX_STORED = 2**31  # chains times draws times (tokens and values of sites)


def sample_fitted(
    model: CollapsedEstimator, docs: Any, n_chains: int, n_draws: int, n_warmup: int, thin: Any
) -> Posterior:
    check_whole("n_chains", n_chains, 1, 1024)
    check_whole("n_draws", n_draws, 1)
    check_whole("n_warmup", n_warmup, 0)
    corpus, arrays = _documents(model, docs)
    if is_auto(thin):
        thin = int(np.clip(TOKENS_IN_DRAW // corpus.n_tokens, 1, MOST_THIN))
    check_whole("thin, unless 'auto',", thin, 1)
    schedule = Schedule(n_chains, n_draws, n_warmup, thin)
    check_cells_of_chains(n_chains, corpus, model.n_topics_)
    doc_prior, word_prior = _priors(model, corpus)
    priors = doc_prior.given(arrays), word_prior
    n_values = sum(np.size(value) for prior in priors for value in prior.values.values())
    if (stored := n_chains * n_draws * (corpus.n_tokens + 4 * n_values)) > MAX_STORED:
        raise ValueError(
            f"the draws would take {stored:,} bytes, and the limit is {MAX_STORED:,}; "
            "lower n_draws, and raise thin"
        )

    fit, seed = model._fitted.fit, model.seed_ % 2**31
    with step_bar(n_warmup + n_draws, model.progress) as report:
        draws = draws_from(corpus, priors, arrays, fit.counts.T, schedule, seed, report)
    # Each token's likeliest topic in the fit, so that the draws are numbered as the fit is.
    pivot = fit.counts.argmax(0)[corpus.tokens]
    return Posterior(corpus, priors, arrays, relabelled(draws, priors, corpus, pivot), seed)


def _documents(model: CollapsedEstimator, docs: Any) -> tuple[Corpus, ByDocument]:
    fitted = model._fitted
    if docs is not None:
        if not (corpus := model.align(docs)).n_tokens:
            raise ValueError("the documents hold no word that the model knows")
        return corpus, arrays_of(model.doc_prior_, corpus)
    if fitted.corpus is None or fitted.in_batches:
        raise ValueError("a model that was loaded or fitted in batches needs docs= to sample")
    return fitted.corpus, fitted.arrays


def _priors(model: CollapsedEstimator, corpus: Corpus) -> Priors:
    """The fitted ones or, where a fit left only the settings that it learned, the hyperpriors."""
    found = []
    sides = zip(("doc", "word"), model.priors(), (model.doc_prior_, model.word_prior_), strict=True)
    for side, setting, fitted in sides:
        if fitted.has_hyperprior or not setting.has_hyperprior:
            found.append(as_declared(fitted))
            continue
        prior = prepared(setting, side, corpus, model.n_topics_)
        learned = {name: np.log(getattr(fitted, name), dtype=np.float32) for name in prior.position}
        found.append(prior.at_position(learned))
    return found[0], found[1]
