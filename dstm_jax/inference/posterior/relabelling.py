"""Draws whose topics are numbered alike, where the model itself does not tell topics apart."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int
from scipy.optimize import linear_sum_assignment

from dstm_jax.corpus.corpus import Corpus
from dstm_jax.inference.posterior.rows import at_values
from dstm_jax.inference.posterior.sampler import Draws, Priors
from dstm_jax.inference.runtime.compiling import jit
from dstm_jax.inference.runtime.devices import in_float32
from dstm_jax.models.priors.prior import Parameters, Prior

Order = Int[np.ndarray, " topics"]
# Which of a site's axes with one entry for each topic are axes of topics: all, the last, the first.
CHOICES = slice(None), slice(-1, None), slice(1)


@in_float32
def relabelled(
    draws: Draws, priors: Priors, corpus: Corpus, pivot: Int[np.ndarray, " tokens"]
) -> Draws:
    """Number each draw's topics to agree most with the `pivot` assignments, in place.

    Under a prior that treats topics differently, as seed words do, their numbers mean something
    and stay.
    """
    n_topics, sites = draws.n_selected.shape[-1], jax.tree.map(np.array, draws.values)
    shapes = (len(corpus), n_topics), (n_topics, corpus.n_words)
    last = jax.tree.map(lambda x: x[0, -1], sites)
    reorder = [_reordering(priors[n], last[n], shapes[n], topic_axis=1 - n) for n in (0, 1)]
    if None in reorder:
        return draws
    for draw in np.ndindex(draws.assignments.shape[:2]):
        pairs = np.bincount(
            pivot.astype(int) * n_topics + draws.assignments[draw], None, n_topics**2
        )
        # Less than one token for staying put settles any tie.
        agreement = pairs.reshape(n_topics, n_topics) + np.eye(n_topics) / (2 * n_topics)
        order = linear_sum_assignment(agreement, maximize=True)[1]
        if (order == np.arange(n_topics)).all():
            continue
        draws.assignments[draw] = order.argsort()[draws.assignments[draw]]
        draws.n_selected[draw] = draws.n_selected[draw][order]
        for values, reordered in zip(sites, filter(None, reorder), strict=True):
            for array in values.values():
                array[draw] = reordered(array[draw], order)
    return draws._replace(values=sites)


def _reordering(
    prior: Prior, values: Parameters, shape: tuple[int, int], topic_axis: int
) -> Callable[[np.ndarray, Order], np.ndarray] | None:
    """The way to reorder a site's topics that reorders the prior's, if there is one."""
    shift = np.roll(np.arange(shape[topic_axis]), 1)
    expected = np.asarray(_weights(prior, values, shape)).take(shift, topic_axis)
    for choice in CHOICES:
        reorder = partial(_reordered, choice)
        moved = {name: reorder(value, shift) for name, value in values.items()}
        if np.allclose(_weights(prior, moved, shape), expected, rtol=1e-3, atol=0):
            return reorder
    return None


def _reordered(choice: slice, value: np.ndarray, order: Order) -> np.ndarray:
    for axis in np.flatnonzero(np.array(value.shape) == len(order))[choice]:
        value = value.take(order, axis)
    return value


@partial(jit, static_argnums=2)
def _weights(prior: Prior, values: Parameters, shape: tuple[int, int]) -> Array:
    """The chances of a first token."""
    plain, nothing = at_values(prior, values).effective(), jnp.zeros(shape)
    weights = (
        plain.topic_weights(nothing) if plain.has_one_topic() else plain.smooth(nothing, nothing)
    )
    return jnp.broadcast_to(weights, shape)
