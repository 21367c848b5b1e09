"""A function prior in a model file: all that a fit found, but not the code."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np

from dstm_jax.corpus.levels import Column
from dstm_jax.models.priors.function import FunctionPrior
from dstm_jax.models.traced import Traced

LEARNED = "locations", "log_scales", "points", "report"


def name_of(function: Any) -> str:
    return getattr(function, "__name__", type(function).__name__)


def described(prior: FunctionPrior) -> dict[str, Any]:
    found = {"$function": name_of(prior.function)}
    if prior.traced is None:
        return found
    traced = prior.traced
    return found | {
        **{name: getattr(prior, name) for name in ("method", "side", *LEARNED)},
        "columns": traced.columns,
        "frequencies": traced.frequencies,
        "lassos": traced.lassos,
        "probe": _probe(prior),
    }


def restored(
    saved: dict[str, Any], given: FunctionPrior, n_topics: int, vocabulary: list[str]
) -> FunctionPrior | None:
    """None unless the `given` function computes what the saved one did."""
    read = saved["columns"].items()
    columns = {name: Column(kind, tuple(levels), typical) for name, (kind, levels, typical) in read}
    shapes = {name: np.shape(x) for name, x in (saved["locations"] | saved["points"]).items()}
    frequencies, lassos = saved["frequencies"], tuple(saved["lassos"])
    words = vocabulary[: len(frequencies)]  # later batches may have added others
    traced = Traced(
        given.function, saved["side"], n_topics, words, frequencies, columns, shapes, lassos
    )
    fields = {name: saved[name] for name in ("method", "side", *LEARNED)}
    prior = replace(given, traced=traced, **fields)
    try:
        return prior if np.allclose(_probe(prior), saved["probe"], 1e-3, 1e-3) else None
    except (KeyError, TypeError, ValueError):  # other sites, shapes or columns
        return None


def _probe(prior: FunctionPrior) -> list[float]:
    """A few numbers that change with the function, but not with the machine or the JAX."""
    assert prior.traced is not None
    plain = prior.given(prior.traced.typical()).effective()
    logs = np.log(np.maximum(np.concatenate([np.ravel(x) for x in jax.tree.leaves(plain)]), 1e-12))
    return [
        float(prior.penalty()),
        float(logs.mean()),
        float(np.mean(logs * np.sin(np.arange(len(logs))))),
    ]
