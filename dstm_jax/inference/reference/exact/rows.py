"""One row of a table, with its prior's latent sites summed out of the NumPyro declaration."""

import math
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from numpyro import handlers
from scipy.stats import binom

from dstm_jax.inference.runtime.blocks import power_of_two
from dstm_jax.models.collapsed import log_sequence
from dstm_jax.models.priors.prior import Prior
from dstm_jax.models.priors.spike_slab import SpikeSlabPrior
from dstm_jax.models.selection import Selection, unwrapped

MAX_CELLS = 2**27  # of any one table; a gigabyte in float64
CHUNK_CELLS = 2**16


class NotEnumerable(ValueError):
    def __init__(self, reason: str) -> None:
        super().__init__(f"{reason}; use sample_posterior, which runs MCMC")


def check_cells(count: int, what: str, width: int) -> None:
    if count * width > MAX_CELLS:
        shown = f"{count:,}" if count < 10**15 else f"about 10^{round(math.log10(count))}"
        raise NotEnumerable(
            f"there are {shown} {what}, and the limit here is {MAX_CELLS // width:,}"
        )


class Declaration(NamedTuple):
    """A prior, and the arguments of its `declare`."""

    prior: Prior
    rows: int
    size: int
    lengths: Int[np.ndarray, " rows"] | None = None


class Row(NamedTuple):
    """What follows from each of several vectors of counts."""

    log_probs: Float[np.ndarray, " vectors"]
    means: Float[np.ndarray, "vectors size"]  # of the row's probability vector
    selectors: Float[np.ndarray, "vectors size"] | None


class Site(NamedTuple):
    name: str
    shape: tuple[int, ...]  # within one row
    n_values: int


def row_posterior(declared: Declaration, row: int, counts: Int[np.ndarray, "vectors size"]) -> Row:
    with jax.enable_x64(True):
        if type(declared.prior).declare is SpikeSlabPrior.declare:
            return _by_symmetry(declared, row, counts)
        sites = _latent_sites(declared)
        radices = [site.n_values for site in sites for _ in range(math.prod(site.shape))]
        n_states = math.prod(radices)
        check_cells(len(counts) * n_states, "settings of the prior's sites", declared.size)
        states = np.tile(_grid(radices), (len(counts), 1))
        return _sum(declared, sites, row, counts, np.full(len(counts), n_states), states, 0.0)


def distinct(
    vectors: Int[np.ndarray, "vectors size"],
) -> tuple[Int[np.ndarray, "distinct size"], Int[np.ndarray, " vectors"]]:
    """`np.unique` by rows, several times faster for comparing them as bytes."""
    keys = np.ascontiguousarray(vectors).view(f"V{vectors[0].nbytes}")[:, 0]
    _, firsts, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return vectors[firsts], inverse


def _by_symmetry(declared: Declaration, row: int, counts: Int[np.ndarray, "vectors size"]) -> Row:
    """Cells with equal counts and weak priors are alike, so it only matters how many of them are
    selected.
    """
    prior: Any = declared.prior
    weak = np.broadcast_to(prior.weak_smoothing, (declared.rows, declared.size))[row]
    stride = int(counts.max()) + 1
    declared = declared._replace(prior=replace(prior, weak_smoothing=np.sort(weak)))
    keys = counts + stride * np.unique(weak, return_inverse=True)[1]
    patterns, inverse = distinct(np.sort(keys))
    groups = [np.unique(pattern, return_counts=True)[1] for pattern in patterns]
    n_states = [math.prod((sizes + 1).tolist()) for sizes in groups]
    check_cells(sum(n_states), "settings of the selectors", declared.size)
    states, log_ways = [], []
    for sizes in groups:
        taken, group = _grid(sizes + 1), np.repeat(np.arange(len(sizes)), sizes)
        states.append(np.concatenate([np.arange(size) for size in sizes]) < taken[:, group])
        log_ways.append((binom.logpmf(taken, sizes, 0.5) + sizes * np.log(2)).sum(1))
    sites = (Site("selected", (declared.size,), 2),)
    arrays = np.array(n_states), np.concatenate(states), np.concatenate(log_ways)
    tables: list[Any]
    log_probs, *tables = _sum(declared, sites, row, patterns % stride, *arrays)

    n_keys = int(keys.max()) + 1
    kinds = (np.arange(len(patterns))[:, None] * n_keys + patterns).ravel()
    cells, alike = inverse[:, None] * n_keys + keys, np.maximum(np.bincount(kinds), 1)
    means, selectors = ((np.bincount(kinds, np.ravel(table)) / alike)[cells] for table in tables)
    return Row(log_probs[inverse], means, selectors)


def _sum(
    declared: Declaration,
    sites: tuple[Site, ...],
    row: int,
    counts: Int[np.ndarray, "vectors size"],
    n_states: Int[np.ndarray, " vectors"],
    states: Int[np.ndarray, "states values"],
    log_ways: Float[np.ndarray, " states"] | float,
) -> Row:
    """Sum over each vector's run of `n_states` settings of the sites."""
    prior, rows, size, lengths = declared
    owners = np.repeat(np.arange(len(counts)), n_states)
    step, chunks = power_of_two(CHUNK_CELLS / size / (rows if sites else 1)), []
    for start in range(0, len(owners), step):
        chunk = np.minimum(np.arange(start, start + step), len(owners) - 1)
        arrays = counts[owners[chunk]].astype(float), states[chunk].astype(int)
        chunks.append(jax.device_get(_score(prior, rows, size, lengths, sites, row, *arrays)))
    scores, *tables = jax.tree.map(lambda *parts: np.concatenate(parts)[: len(owners)], *chunks)
    if not sites:
        return Row(scores, *tables)

    scores, starts = scores + log_ways, n_states.cumsum() - n_states
    log_probs = np.logaddexp.reduceat(scores, starts)
    weights = np.exp(scores - log_probs[owners])[:, None]
    return Row(log_probs, *jax.tree.map(lambda t: np.add.reduceat(weights * t, starts), tables))


@partial(jax.jit, static_argnums=(1, 2, 4))
def _score(
    prior: Prior,
    rows: int,
    size: int,
    lengths: Int[Array, " rows"] | None,
    sites: tuple[Site, ...],
    row: int,
    counts: Float[Array, "chunk size"],
    states: Int[Array, "chunk values"],
) -> tuple[Array, Array, Array | None]:
    def score(counts: Array, state: Array) -> tuple[Array, Array, Array | None]:
        parts = jnp.split(state, np.cumsum([math.prod(site.shape) for site in sites], dtype=int))
        values = {
            site.name: jnp.broadcast_to(part.reshape(site.shape), (rows, *site.shape))
            for site, part in zip(sites, parts, strict=False)
        }
        with handlers.trace() as trace, handlers.substitute(data=values):
            concentration = jnp.asarray(prior.declare(rows, size, lengths), float)[row]
        log_prior = sum(site["fn"].log_prob(site["value"])[row].sum() for site in _scored(trace))
        weights = concentration + counts
        selected = values["selected"][row] if "selected" in values else None
        return log_prior + log_sequence(concentration, counts), weights / weights.sum(), selected

    return jax.vmap(score)(counts, states)


def _latent_sites(declared: Declaration) -> tuple[Site, ...]:
    prior, rows, sites = declared.prior, declared.rows, []
    for site in _scored(handlers.trace(handlers.seed(prior.declare, 0)).get_trace(*declared[1:])):
        kind, name = site["fn"], site["name"]
        if kind.batch_shape[:1] != (rows,):
            raise NotEnumerable(f"the site {name!r} of {type(prior).__name__} is not by row")
        if site["is_observed"]:
            continue
        kind = unwrapped(kind)
        if not (isinstance(kind, Selection) or kind.has_enumerate_support):
            raise NotEnumerable(f"the site {name!r} of {type(prior).__name__} is not discrete")
        n_values = 2 if isinstance(kind, Selection) else len(kind.enumerate_support(False))
        sites.append(Site(name, site["value"].shape[1:], n_values))
    return tuple(sites)


def _scored(trace: dict[str, Any]) -> list[dict[str, Any]]:
    """Learned parameters are held fixed, so their penalty is no part of the evidence."""
    return [site for name, site in trace.items() if site["type"] == "sample" and name != "penalty"]


def _grid(radices: Any) -> Int[np.ndarray, "states digits"]:
    """Every vector of digits below these radices."""
    return np.indices(radices, np.int32).reshape(len(radices), math.prod(radices)).T
