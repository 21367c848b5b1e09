"""A function prior in a model file: all that a fit found, but not the code."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np

from dstm_jax.corpus.levels import Column
from dstm_jax.inference.runtime.priors import plain_form
from dstm_jax.models.priors.function import FunctionPrior
from dstm_jax.models.traced import Traced

SETTINGS = "method", "steps"
LEARNED = "side", "locations", "log_scales", "points", "report"


def named(function: Any) -> dict[str, Any]:
    return {"$function": getattr(function, "__name__", type(function).__name__)}


def described(prior: FunctionPrior) -> dict[str, Any]:
    found = named(prior.function) | {name: getattr(prior, name) for name in SETTINGS}
    if (traced := prior.traced) is None:
        return found
    return found | {
        **{name: getattr(prior, name) for name in LEARNED},
        "columns": traced.columns,
        "frequencies": traced.frequencies,
        "lassos": traced.lassos,
        "probe": _probe(prior),
        "plain": plain_form(prior) if prior.side == "word" else None,
    }


def restored(
    saved: dict[str, Any], given: FunctionPrior, n_topics: int, vocabulary: list[str]
) -> FunctionPrior | None:
    """None unless the `given` function computes what the saved one did."""
    given = replace(given, **{name: saved[name] for name in SETTINGS})
    if "probe" not in saved:  # it was not fitted
        return given
    columns = {
        name: Column(kind, tuple(levels), *rest)
        for name, (kind, levels, *rest) in saved["columns"].items()
    }
    shapes = {name: np.shape(x) for name, x in (saved["locations"] | saved["points"]).items()}
    frequencies, lassos = saved["frequencies"], tuple(saved["lassos"])
    words = vocabulary[: len(frequencies)]  # later batches may have added others
    traced = Traced(
        given.function, saved["side"], n_topics, words, frequencies, columns, shapes, lassos
    )
    prior = replace(given, traced=traced, **{name: saved[name] for name in LEARNED})
    try:
        return prior if np.allclose(_probe(prior), saved["probe"], 1e-3, 1e-3) else None
    except KeyError, TypeError, ValueError:  # other sites, shapes or columns
        return None


def _probe(prior: FunctionPrior) -> list[float]:
    """A few numbers that change with the function, but not with the machine or the JAX."""
    assert prior.traced is not None
    # At the mean of a centred column, any slope gives the same.
    columns = {
        name: rows if name in prior.levels else rows + _ripples(rows) / 2
        for name, rows in prior.traced.typical().items()
    }
    tables = jax.tree.leaves(prior.given(columns).effective())
    weights = np.nan_to_num(np.concatenate([np.ravel(table) for table in tables]))
    logs = np.log(np.clip(weights, 1e-12, 1e12))
    # Summed over a root, a difference that follows no pattern does not average away.
    pattern = (logs * _ripples(logs)).sum() / np.sqrt(len(logs))
    return [float(prior.penalty()), float(logs.mean()), float(pattern)]


def _ripples(like: np.ndarray) -> np.ndarray:
    """Numbers from -1 to 1 that follow no period."""
    return np.sin(np.arange(like.size, dtype=float) ** 2).reshape(like.shape)
