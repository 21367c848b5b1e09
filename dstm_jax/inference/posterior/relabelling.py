"""Draws whose topics are numbered alike, where the model itself does not tell topics apart."""

from collections.abc import Sequence
from functools import partial
from itertools import chain, combinations, islice

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Int
from scipy.optimize import linear_sum_assignment

from dstm_jax.corpus.corpus import Corpus
from dstm_jax.inference.posterior.rows import at_values
from dstm_jax.inference.posterior.sampler import Draws, Priors
from dstm_jax.inference.runtime.compiling import jit
from dstm_jax.inference.runtime.devices import in_float32
from dstm_jax.models.priors.prior import Parameters, Prior

Order = Int[np.ndarray, " topics"]
Axis = tuple[str, int]  # a site, and one of its axes

MOST_TRIES = 256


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
    doc_axes, word_axes = (_topic_axes(priors[n], last[n], shapes[n], 1 - n) for n in (0, 1))
    if doc_axes is None or word_axes is None:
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
        for prior, arrays, axes in zip(priors, sites, (doc_axes, word_axes), strict=True):
            values = _reordered({name: array[draw] for name, array in arrays.items()}, axes, order)
            for name, value in _with_derived(prior, values).items() if axes else ():
                arrays[name][draw] = value
    return draws._replace(values=sites)


def _topic_axes(
    prior: Prior, values: Parameters, shape: tuple[int, int], topic_axis: int
) -> Sequence[Axis] | None:
    """Those whose reordering reorders the prior's topics and keeps the sites' density, if any do.

    An axis may have an entry for each topic by chance, as one of a column's levels can.
    """
    n_topics, (weights, penalty) = shape[topic_axis], _effects(prior, values, shape)
    shift, swap = np.roll(np.arange(n_topics), 1), np.arange(n_topics)  # these make every order
    swap[:2] = swap[:2][::-1]

    def is_symmetry(axes: Sequence[Axis], order: Order) -> bool:
        new_weights, new_penalty = _effects(prior, _reordered(values, axes, order), shape)
        follows = np.allclose(new_weights, np.asarray(weights).take(order, topic_axis), 1e-3, 0)
        return follows and np.allclose(new_penalty, penalty, 1e-5, 1e-3)

    paths = (path for path, _ in jax.tree.leaves_with_path(prior.position))
    sites = [jax.tree_util.keystr(path, simple=True, separator=".") for path in paths]
    candidates = [
        (name, axis)
        for name in values.keys() & sites
        for axis, size in enumerate(values[name].shape)
        if size == n_topics
    ]
    tries = (combinations(sorted(candidates), n) for n in range(len(candidates), -1, -1))
    for axes in islice(chain.from_iterable(tries), MOST_TRIES):
        if is_symmetry(axes, shift) and is_symmetry(axes, swap):
            return axes
    return None


def _reordered(values: Parameters, axes: Sequence[Axis], order: Order) -> Parameters:
    for name, axis in axes:
        values = values | {name: values[name].take(order, axis)}
    return values


@jit
def _with_derived(prior: Prior, values: Parameters) -> Parameters:
    return prior.with_values(values).values


@partial(jit, static_argnums=2)
def _effects(prior: Prior, values: Parameters, shape: tuple[int, int]) -> tuple[Array, ArrayLike]:
    """The chances of a first token, and minus the log density of the values."""
    prior = at_values(prior, values)
    plain, nothing = prior.effective(), jnp.zeros(shape)
    weights = (
        plain.topic_weights(nothing) if plain.has_one_topic() else plain.smooth(nothing, nothing)
    )
    penalty = sum(part.whole_penalty() for part in prior.parts) if values else 0.0
    return jnp.broadcast_to(weights, shape), penalty
