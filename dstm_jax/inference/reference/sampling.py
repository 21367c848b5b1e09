"""The posterior of a small corpus by MCMC: our Gibbs sampler, or NumPyro's on the declaration."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from numpyro.infer import MCMC, NUTS, DiscreteHMCGibbs

from dstm_jax.inference.cvb0.rules.base import normalised
from dstm_jax.inference.gibbs.chain import Chain, Plan, begin, sweep
from dstm_jax.inference.gibbs.diagnostics import mixing
from dstm_jax.inference.gibbs.urns import HeldTopics
from dstm_jax.inference.learning.learner import held
from dstm_jax.inference.reference.marginals import Marginals
from dstm_jax.inference.runtime.compiling import jit, serial_jit
from dstm_jax.inference.runtime.devices import in_float32
from dstm_jax.models.collapsed import Collapsed
from dstm_jax.models.priors.prior import Prior, Table

BATCHES = 8  # of each chain's draws; their means give the standard errors
BURN_IN = 0.25  # further sweeps before the draws, as a share of them

Draws = Int[np.ndarray, "chains draws tokens"]


@in_float32
def gibbs_draws(model: Collapsed, n_chains: int, n_draws: int, seed: int) -> Draws:
    word_prior = model.word_prior if model.topics is None else HeldTopics(jnp.array(model.topics.T))
    guide = np.zeros((model.corpus.n_words, model.n_topics), np.float32)
    chain, plan = begin(model.corpus, held(model.doc_prior), held(word_prior), guide)
    keys = jax.random.split(jax.random.key(seed), (n_chains, n_draws + _burn_in(n_draws)))
    return np.asarray(_run_chains(chain, plan, keys))[:, -n_draws:]


@serial_jit
@partial(jax.vmap, in_axes=(None, None, 0))
def _run_chains(chain: Chain, plan: Plan, keys: Array) -> Int[Array, "draws tokens"]:
    def draw(chain: Chain, key: Array) -> tuple[Chain, Array]:
        chain, _ = sweep(chain, plan, key)
        return chain, chain.assignments

    return jax.lax.scan(draw, chain, keys)[1]


def numpyro_draws(model: Collapsed, n_chains: int, n_draws: int, seed: int) -> Draws:
    with jax.enable_x64(True):
        return np.asarray(_run_numpyro(model, n_chains, n_draws, jax.random.key(seed)))


@partial(jit, static_argnums=(0, 1, 2))
def _run_numpyro(model: Collapsed, n_chains: int, n_draws: int, key: Array) -> Array:
    def run_chain(key: Array) -> Int[Array, "draws tokens"]:
        # NumPyro 0.21's unmodified update reuses a key, and is biased.
        kernel = DiscreteHMCGibbs(NUTS(model), modified=True)
        sampler = MCMC(
            kernel, num_warmup=_burn_in(n_draws), num_samples=n_draws, progress_bar=False
        )
        sampler.run(key)
        return sampler.get_samples()["assignments"]

    return jax.vmap(run_chain)(jax.random.split(key, n_chains))


@in_float32
def summarise(model: Collapsed, draws: Draws) -> Marginals:
    """Means over the draws, with all but the assignments summed out of each."""
    n_chains, n_draws, n_tokens = draws.shape
    batches = draws[:, n_draws % BATCHES :].reshape(n_chains * BATCHES, -1, n_tokens)
    sums: dict[str, np.ndarray] = {}
    traces = []
    for batch in batches:
        means, trace = jax.device_get(_batch_means(model, batch))
        traces.append(trace)
        for name, mean in means.items():
            sums[name] = sums.get(name, 0) + np.array([mean, np.square(mean, dtype=float)])
    moments = {name: total / len(batches) for name, total in sums.items()}
    errors = {
        name: np.sqrt(np.maximum(square - mean**2, 0) / (len(batches) - 1))
        for name, (mean, square) in moments.items()
    }
    r_hat, effective_samples = mixing(np.reshape(traces, (n_chains, -1, 3)))
    return Marginals(
        **{name: mean for name, (mean, _) in moments.items()},
        standard_errors=errors,
        r_hat=r_hat,
        effective_samples=effective_samples,
    )


@partial(jit, static_argnums=0)
def _batch_means(
    model: Collapsed, draws: Int[Array, "draws tokens"]
) -> tuple[dict[str, Array], Float[Array, "draws 3"]]:
    prior, n_topics = model.doc_prior, model.n_topics
    priors = [prior.over_topics(n_topics, n_topics, short) or prior for short in (True, False)]
    of_draw = partial(_of_draw, model, priors)

    def add(sums: dict[str, Array], topics: Array) -> tuple[dict[str, Array], Array]:
        found, trace = of_draw(topics)
        return jax.tree.map(jnp.add, sums, found), trace

    nothing = jax.tree.map(lambda x: jnp.zeros(x.shape), jax.eval_shape(of_draw, draws[0])[0])
    sums, traces = jax.lax.scan(add, nothing, draws)
    return {name: total / len(draws) for name, total in sums.items()}, traces


def _of_draw(
    model: Collapsed, doc_priors: list[Prior], topics: Int[Array, " tokens"]
) -> tuple[dict[str, Array], Float[Array, " 3"]]:
    """The marginals given one draw, and three numbers that relabelling topics leaves alone."""
    corpus, n_topics, prior = model.corpus, model.n_topics, model.doc_prior
    by_document = jnp.zeros((len(corpus), n_topics)).at[model.documents, topics].add(1)
    by_topic = jnp.zeros((n_topics, corpus.n_words)).at[topics, corpus.tokens].add(1)
    if prior.has_one_topic():
        shares = normalised(by_document)
        shares += corpus.empty[:, None] * normalised(prior.topic_weights(shares.sum(0)))
        selectors = shares if prior.selects else None
    else:
        choose = partial(jnp.where, (corpus.lengths <= prior.short_text)[:, None])
        shares, selectors = jax.tree.map(choose, *(_row_means(p, by_document) for p in doc_priors))
    fixed = model.topics
    topic_word, terms = _row_means(model.word_prior, by_topic) if fixed is None else (fixed, None)
    found = {
        "same_topic": topics[:, None] == topics,
        "assignments": jax.nn.one_hot(topics, n_topics),
        "doc_topic": shares,
        "topic_word": topic_word,
        "next_word": jnp.matmul(shares, topic_word, precision="highest"),
        "topic_selectors": selectors,
        "term_selectors": terms,
    }
    trace = jnp.array([(table**2).sum() for table in (by_document, by_topic, by_topic.sum(1))])
    return {name: value for name, value in found.items() if value is not None}, trace


def _row_means(prior: Prior, counts: Table) -> tuple[Table, Table | None]:
    occupied = jnp.sign(counts)
    return normalised(prior.smooth(counts, occupied)), prior.selectors(counts, occupied)


def _burn_in(n_draws: int) -> int:
    return round(BURN_IN * n_draws)
