"""The true posterior of a model on a few documents."""

import dataclasses
import warnings
from typing import Any

import numpy as np

from dstm_jax.checks import check_choice, check_whole
from dstm_jax.corpus.corpus import Corpus, column_names
from dstm_jax.inference.gibbs.fitting import check_cells_of_chains
from dstm_jax.inference.posterior.relabelling import relabelled
from dstm_jax.inference.reference import sampling
from dstm_jax.inference.reference.evidence import Evidence, annealed_evidence
from dstm_jax.inference.reference.exact.joint import enumerate_posterior
from dstm_jax.inference.reference.marginals import Marginals
from dstm_jax.models.collapsed import Collapsed
from dstm_jax.models.priors.focused import FocusedPrior
from dstm_jax.models.priors.spike_slab import SpikeSlabPrior
from dstm_jax.zoo.collapsed import CollapsedEstimator
from dstm_jax.zoo.draws import Posterior
from dstm_jax.zoo.estimator import Estimator, seed_from
from dstm_jax.zoo.progress import step_bar

MAX_TOKENS = 1024  # every pair of them gets a number
MAX_CELLS = 2**24  # documents times topics times words
MAX_DRAWN = 2**27  # chains times draws times tokens
MAX_ANNEALED_TOKENS = 2**14
SAMPLERS = {"gibbs": sampling.gibbs_draws, "numpyro": sampling.numpyro_draws}


def exact_posterior(model: Estimator, docs: Any, topics: Any = None) -> Marginals:
    """The posterior by enumerating every assignment of topics, in float64.

    The model need not be fitted. `topics` holds the topics fixed: a row of probabilities for each,
    over the documents' vocabulary or a fitted model's. A fitted model's priors are held at what
    they learned, and a `LearnedPrior` that is not fitted stays as given.
    """
    collapsed = collapse(model, docs, topics)
    return named(enumerate_posterior(collapsed), collapsed)


def sample_posterior(
    model: Estimator,
    docs: Any,
    topics: Any = None,
    *,
    sampler: str = "gibbs",
    n_chains: int = 4,
    n_draws: int = 2000,
) -> Marginals:
    """As `exact_posterior`, by MCMC: "gibbs", or "numpyro" for NumPyro's on the declaration.

    Unless the model is fitted, the sites of a function prior are drawn too. The seed is the model's
    `random_state`.
    """
    collapsed = collapse(model, docs, topics)
    return sample(collapsed, sampler, n_chains, n_draws, seed_from(model.random_state))


def sample(model: Collapsed, sampler: str, n_chains: int, n_draws: int, seed: int) -> Marginals:
    check_choice("sampler", sampler, tuple(SAMPLERS))
    check_whole("n_chains", n_chains, 1, 1024)
    check_small(model)
    check_whole("n_draws", n_draws, sampling.BATCHES, MAX_DRAWN // n_chains // len(model.documents))
    for prior in (model.doc_prior, model.word_prior):
        if isinstance(prior, FocusedPrior):
            continue
        if isinstance(prior, SpikeSlabPrior) and prior.weak_smoothing > 1e-3 * prior.smoothing:
            message = "sampling takes weak_smoothing to be negligible, and is biased at this one"
            warnings.warn(message, stacklevel=3)
    draws = SAMPLERS[sampler](model, n_chains, n_draws, seed % 2**31)
    marginals = named(sampling.summarise(model, draws), model)
    corpus, priors = model.corpus, sampling.priors_of(model)
    if model.topics is None:
        draws = relabelled(draws, priors, corpus, pivot=draws.assignments[0, -1].copy())
    posterior = Posterior(corpus, priors, model.arrays, draws, seed, model.topics)
    return dataclasses.replace(marginals, posterior=posterior)


def log_evidence(
    model: Estimator, docs: Any, *, n_runs: int = 64, n_steps: int | None = None
) -> Evidence:
    """The log chance of the documents' words under a model, by annealed importance sampling.

    The topics and a function prior's sites are integrated out, so what a fit learned plays no part.
    By default a trial run chooses `n_steps`. The seed is the model's `random_state`.
    """
    check_whole("n_runs", n_runs, 2, 1024)
    if n_steps is not None:
        check_whole("n_steps", n_steps, 2)
    corpus = Corpus.of(docs)
    if corpus.n_tokens > MAX_ANNEALED_TOKENS:
        raise ValueError(
            f"{corpus} is past the limit of {MAX_ANNEALED_TOKENS:,} tokens; compare models on a "
            "sample of it, or by perplexity"
        )
    (model := _with_priors(model))._check_hyperpriors()
    program = model._program(corpus, learned=False)
    for part in (*program.doc_prior.parts, *program.word_prior.parts):
        if part.learns and not part.has_hyperprior:
            raise ValueError(
                f"{type(part).__name__} has a penalty in place of a prior that can be integrated "
                "over; write it as a function, or hold its parameters with steps=0"
            )
    collapsed, seed = program.collapsed(corpus), seed_from(model.random_state) % 2**31
    check_cells_of_chains(n_runs, corpus, collapsed.n_topics)
    with step_bar(None, model.progress) as report:
        evidence = annealed_evidence(collapsed, n_runs, n_steps, seed, report)
    if not evidence.is_reliable:
        warnings.warn(
            f"the {n_runs} runs are worth only {evidence.effective_runs:.1f}, so the estimate is "
            f"likely too low; raise n_steps above {evidence.n_steps:,}",
            stacklevel=2,
        )
    return evidence


def check_small(model: Collapsed) -> None:
    corpus = model.corpus
    if corpus.n_tokens > MAX_TOKENS or len(corpus) * model.n_topics * corpus.n_words > MAX_CELLS:
        raise ValueError(
            f"{corpus} is past the limit of {MAX_TOKENS:,} tokens and {MAX_CELLS:,} documents x "
            "topics x words; take fewer documents, or fit with engine='gibbs'"
        )


def collapse(model: Estimator, docs: Any, topics: Any) -> Collapsed:
    model = _with_priors(model)
    fitted = model.__sklearn_is_fitted__()
    if model._has_learned_words or (fitted and np.shape(topics)[1:] == (model.n_features_in_,)):
        corpus = model.align(docs)
    else:
        corpus = Corpus.of(docs)
    return model.program(corpus).collapsed(corpus, topics)


def named(marginals: Marginals, model: Collapsed) -> Marginals:
    words = column_names(model.corpus.vocabulary, model.corpus.n_words)
    tokens = [words[column] for column in model.corpus.tokens]
    return dataclasses.replace(marginals, vocabulary=words, tokens=tokens)


def _with_priors(model: Estimator) -> CollapsedEstimator:
    if not isinstance(model, CollapsedEstimator):
        raise ValueError(f"{type(model).__name__} is not a choice of two priors, as this needs")
    return model
