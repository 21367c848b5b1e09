"""The posterior of a small corpus by MCMC: our Gibbs sampler, or NumPyro's on the declaration."""

from functools import partial
from operator import itemgetter

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from numpyro.infer import MCMC, NUTS, DiscreteHMCGibbs

from dstm_jax.inference.cvb0.rules.base import normalised
from dstm_jax.inference.gibbs.diagnostics import mixing
from dstm_jax.inference.gibbs.urns import HeldTopics
from dstm_jax.inference.posterior.rows import at_values
from dstm_jax.inference.posterior.sampler import Draws, Priors, Schedule, draws_from
from dstm_jax.inference.reference.marginals import Marginals
from dstm_jax.inference.runtime.compiling import jit
from dstm_jax.inference.runtime.devices import in_float32
from dstm_jax.models.collapsed import Collapsed
from dstm_jax.models.priors.prior import Parameters, Prior, Table

BATCHES = 8  # of each chain's draws; their means give the standard errors
BURN_IN = 0.25  # further sweeps before the draws, as a share of them


def gibbs_draws(model: Collapsed, n_chains: int, n_draws: int, seed: int) -> Draws:
    guide = np.zeros((model.corpus.n_words, model.n_topics), np.float32)
    schedule = Schedule(n_chains, n_draws, _burn_in(n_draws))
    return draws_from(model.corpus, priors_of(model), model.arrays, guide, schedule, seed)


def priors_of(model: Collapsed) -> Priors:
    if model.topics is None:
        return model.doc_prior, model.word_prior
    return model.doc_prior, HeldTopics(jnp.array(model.topics.T, jnp.float32))


def numpyro_draws(model: Collapsed, n_chains: int, n_draws: int, seed: int) -> Draws:
    with jax.enable_x64(True):
        sites = jax.device_get(_run_numpyro(model, n_chains, n_draws, jax.random.key(seed)))

    def values_of(prior: Prior, side: str) -> Parameters:
        if not prior.position:
            return {}
        # NumPyro holds a `param` site at its first value, and gives no draws of it.
        values = prior.values.items()
        drawn = {name: sites.get(f"{side}.{name}", value) for name, value in values}
        shapes = {name: (n_chains, n_draws, *np.shape(value)) for name, value in values}
        return {name: np.float32(np.broadcast_to(x, shapes[name])) for name, x in drawn.items()}

    doc_prior, word_prior = priors_of(model)
    n_selected = np.zeros((n_chains, n_draws, model.n_topics), np.float32)
    for name, draws in sites.items():
        if name.startswith("word_prior.") and name.endswith(".selected"):
            n_selected += draws.sum(-1)
    values = values_of(doc_prior, "doc_prior"), values_of(word_prior, "word_prior")
    return Draws(np.array(sites["assignments"]), values, n_selected)


@partial(jit, static_argnums=(0, 1, 2))
def _run_numpyro(model: Collapsed, n_chains: int, n_draws: int, key: Array) -> dict[str, Array]:
    def run_chain(key: Array) -> dict[str, Array]:
        # NumPyro 0.21's unmodified update reuses a key, and is biased.
        kernel = DiscreteHMCGibbs(NUTS(model), modified=True)
        sampler = MCMC(
            kernel, num_warmup=_burn_in(n_draws), num_samples=n_draws, progress_bar=False
        )
        sampler.run(key)
        return sampler.get_samples()

    return jax.vmap(run_chain)(jax.random.split(key, n_chains))


@in_float32
def summarise(model: Collapsed, draws: Draws) -> Marginals:
    """Means over the draws, with all but the assignments summed out of each."""
    n_chains, n_draws, _ = draws.assignments.shape
    batches = jax.tree.map(
        lambda x: x[:, n_draws % BATCHES :].reshape(n_chains * BATCHES, -1, *x.shape[2:]), draws
    )
    n_batches, traces = n_chains * BATCHES, []
    sums: dict[str, np.ndarray] = {}
    for number in range(n_batches):
        batch = jax.tree.map(itemgetter(number), batches)
        means, trace = jax.device_get(_batch_means(model, batch))
        traces.append(trace)
        for name, mean in means.items():
            sums[name] = sums.get(name, 0) + np.array([mean, np.square(mean, dtype=float)])
    moments = {name: total / n_batches for name, total in sums.items()}
    errors = {
        name: np.sqrt(np.maximum(square - mean**2, 0) / (n_batches - 1))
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
    model: Collapsed, draws: Draws
) -> tuple[dict[str, Array], Float[Array, "draws 3"]]:
    def add(sums: dict[str, Array], draw: Draws) -> tuple[dict[str, Array], Array]:
        found, trace = _of_draw(model, draw)
        return jax.tree.map(jnp.add, sums, found), trace

    shapes = jax.eval_shape(partial(_of_draw, model), jax.tree.map(itemgetter(0), draws))[0]
    sums, traces = jax.lax.scan(add, jax.tree.map(lambda x: jnp.zeros(x.shape), shapes), draws)
    return {name: total / len(traces) for name, total in sums.items()}, traces


def _of_draw(model: Collapsed, draw: Draws) -> tuple[dict[str, Array], Float[Array, " 3"]]:
    """The marginals given one draw, and three numbers that relabelling topics leaves alone."""
    corpus, n_topics, topics = model.corpus, model.n_topics, draw.assignments.astype(int)
    pairs = zip((model.doc_prior, model.word_prior), draw.values, strict=True)
    prior, word_prior = (at_values(*pair).effective() for pair in pairs)
    by_document = jnp.zeros((len(corpus), n_topics)).at[model.documents, topics].add(1)
    by_topic = jnp.zeros((n_topics, corpus.n_words)).at[topics, corpus.tokens].add(1)
    if prior.has_one_topic():
        shares = normalised(by_document)
        shares += corpus.empty[:, None] * normalised(prior.topic_weights(shares.sum(0)))
        selectors = shares if prior.selects else None
    else:
        forms = (prior.of_length(n_topics, short) for short in (True, False))
        choose = partial(jnp.where, (corpus.lengths <= prior.short_text)[:, None])
        shares, selectors = jax.tree.map(choose, *(_row_means(form, by_document) for form in forms))
    fixed = model.topics
    topic_word, terms = _row_means(word_prior, by_topic) if fixed is None else (fixed, None)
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
