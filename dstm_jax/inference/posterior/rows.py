"""Documents' shares and topics' words, drawn given a draw of everything else."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from dstm_jax.inference.cvb0.rules.base import normalised
from dstm_jax.inference.runtime.compiling import jit
from dstm_jax.models.priors.prior import ByDocument, Parameters, Prior, Table
from dstm_jax.models.urns import ByTopic


def at_values(prior: Prior, values: Parameters) -> Prior:
    return prior.with_values(values) if values else prior


@jit
def draw_shares(
    prior: Prior, values: Parameters, arrays: ByDocument, counts: Table, sizes: ByTopic, seed: int
) -> Float[Array, "documents topics"]:
    """`sizes` are the topics' numbers of documents in the whole corpus, under a mixture."""
    plain, n_topics = at_values(prior, values).given(arrays).effective(), counts.shape[1]
    selector_key, key = jax.random.split(jax.random.key(seed))
    lengths = counts.sum(1, keepdims=True)
    if plain.has_one_topic():
        weights = plain.topic_weights(sizes) * jnp.ones_like(counts)
        unseen = jax.nn.one_hot(jax.random.categorical(key, jnp.log(weights)), n_topics)
        return jnp.where(lengths > 0, normalised(counts), unseen)
    forms = (plain.of_length(n_topics, short) for short in (True, False))
    short, long = (_concentration(form, counts, lengths[:, 0], selector_key) for form in forms)
    return _dirichlet(key, counts + jnp.where(lengths <= plain.short_text, short, long))


@jit
def draw_words(
    prior: Prior,
    values: Parameters,
    counts: Table,
    n_selected: ByTopic,
    words: Int[Array, " some"],
    seed: int,
) -> Float[Array, "topics some"]:
    """The chances of some distinct words. All the others are drawn as one."""
    selector_key, key = jax.random.split(jax.random.key(seed))
    weights = counts + _concentration(
        at_values(prior, values).effective(), counts, n_selected, selector_key
    )
    others = weights.at[:, words].set(0).sum(1, keepdims=True)
    return _dirichlet(key, jnp.hstack([weights[:, words], others]))[:, :-1]


def _concentration(prior: Prior, counts: Table, drawn: ByTopic, key: Array) -> Table:
    """Latent variables that a prior cannot draw stand at their mean."""
    if (selected := prior.draw_selected(counts, drawn, key)) is not None:
        return jnp.asarray(prior.concentration_given(selected))
    occupied = jnp.sign(counts)
    return prior.pseudo_counts(prior.summarise(counts, occupied), counts, occupied)


def _dirichlet(key: Array, weights: Table) -> Table:
    return jax.nn.softmax(jax.random.loggamma(key, jnp.maximum(weights, 1e-20)))
