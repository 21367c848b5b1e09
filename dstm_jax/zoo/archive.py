"""The model file: a NumPy .npz archive of plain arrays, one of which holds JSON.

docs/file-format.md describes it. A change to what is written needs a new FORMAT_VERSION.
"""

import dataclasses
import json
import zlib
from collections.abc import Callable, Iterable
from numbers import Real
from os import PathLike, fspath
from pathlib import Path
from typing import Any, NamedTuple, TypeGuard

import jax
import numpy as np
import optax

from dstm_jax.corpus.corpus import column_names
from dstm_jax.corpus.tokenizer import Tokenizer
from dstm_jax.files import FilePath, replacing
from dstm_jax.inference.runtime.job import Fit, Sweep
from dstm_jax.models.priors.covariate import CovariatePrior
from dstm_jax.models.priors.dirichlet import DirichletPrior
from dstm_jax.models.priors.embedding import EmbeddingPrior
from dstm_jax.models.priors.focused import FocusedPrior
from dstm_jax.models.priors.function import FunctionPrior, as_function
from dstm_jax.models.priors.informed import InformedPrior
from dstm_jax.models.priors.learned import Report
from dstm_jax.models.priors.one_topic import OneTopicPrior
from dstm_jax.models.priors.printed import PrintedPrior
from dstm_jax.models.priors.prior import Prior, as_prior
from dstm_jax.models.priors.seed_words import SeedWordsPrior
from dstm_jax.models.priors.sparse import GroupPrior, SparsePrior
from dstm_jax.models.priors.spike_slab import SpikeSlabPrior
from dstm_jax.models.priors.sums import SumPrior
from dstm_jax.models.priors.topic_rates import TopicRatesPrior
from dstm_jax.models.priors.word_features import WordFeaturesPrior
from dstm_jax.zoo import saved_functions
from dstm_jax.zoo.fitted import Fitted, Unopened

FORMAT_VERSION = 5
BUILT_IN = (
    CovariatePrior,
    DirichletPrior,
    EmbeddingPrior,
    FocusedPrior,
    GroupPrior,
    OneTopicPrior,
    PrintedPrior,
    SeedWordsPrior,
    SparsePrior,
    SpikeSlabPrior,
    SumPrior,
    TopicRatesPrior,
    WordFeaturesPrior,
)
PRIORS = {prior.__name__: prior for prior in BUILT_IN}

Arrays = dict[str, np.ndarray]


def write_archive(path: FilePath, kind: str, settings: dict[str, Any], fitted: Fitted) -> None:
    fit, tokenizer = fitted.fit, fitted.tokenizer
    arrays = {"counts": fit.counts, "weights": fit.weights, "sizes": fit.sizes}
    arrays |= {f"results.{name}": array for name, array in fitted.results.items()}
    names: dict[int, str] = {}
    if isinstance(setting := settings.get("word_prior"), Prior):
        parts = list(map(_without_sources, setting.parts, fit.word_prior.parts, strict=True))
        settings = settings | {"word_prior": setting.with_parts(parts)}
    if fitted.unopened:
        settings = settings | {"word_prior": fitted.unopened.setting}

    def encode(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if hasattr(value, "__array__"):
            # A prior's tables are written once, though the settings may hold them too.
            name = names.setdefault(id(value), f"values.{len(arrays)}")
            arrays[name] = np.asarray(value)
            return {"$array": name}
        if isinstance(value, PathLike):
            return fspath(value)
        if isinstance(value, Report):
            return {"$report": vars(value)}
        if type(value) in BUILT_IN:
            return {"$prior": type(value).__name__, **_fields(value)}
        if isinstance(value, FunctionPrior):
            return saved_functions.described(value)
        if isinstance(value, Prior):
            return _signature(value)
        if callable(value):
            return saved_functions.named(value)
        raise TypeError(f"cannot save a setting of type {type(value).__name__}")

    description = {
        "format_version": FORMAT_VERSION,
        "model": kind,
        "settings": settings,
        "doc_prior": fit.doc_prior,
        "doc_values": _found_by_fit(fit.doc_prior, settings.get("doc_prior")),
        "word_prior": fitted.unopened.prior if fitted.unopened else fit.word_prior,
        "vocabulary": fitted.vocabulary,
        "tokenizer": tokenizer and tokenizer.describe(),
        "topic_names": fit.topic_names,
        "text_column": fitted.text_column,
        "seed": fitted.seed,
        "takes_new_words": fitted.takes_new_words,
        "history": fit.history,
        "converged": fit.converged,
        "diagnostics": fit.diagnostics,
        "stability": fit.stability,
        "n_themes": fitted.n_themes,
    }
    text = json.dumps(description, default=encode)
    arrays["description"] = np.frombuffer(text.encode(), np.uint8)
    with replacing(path) as draft, draft.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)


def _fields(prior: Prior) -> dict[str, Any]:
    """All but the optimiser, which is code, and the empty places for engines' tables."""
    return {
        name: value
        for name, value in vars(prior).items()
        if name not in ("optimizer", "_factors") and not (name.startswith("_") and value is None)
    }


def _found_by_fit(fitted: Prior, setting: Prior | None) -> dict[str, Any] | None:
    """For a user's document prior, the fields that the fit has set or learned."""
    if type(fitted) in (*BUILT_IN, FunctionPrior):
        return None
    fields = _fields(fitted).items()
    return {name: value for name, value in fields if value is not getattr(setting, name, None)}


def _without_sources(setting: Prior, fitted: Prior) -> Prior:
    """The prior as a setting. A user's table or corpus gives way to its entries for our words."""
    if not (isinstance(setting, InformedPrior) and isinstance(fitted, InformedPrior)):
        return setting
    given = {name: value for name, value in vars(setting).items() if name not in setting.parameters}
    plain = str | PathLike | Real | optax.GradientTransformation | None
    if setting.vocabulary is not None or all(isinstance(v, plain) for v in given.values()):
        return setting
    return fitted.unlearned().at(setting.parameters)


class Unloadable(ValueError):
    """A sound file that cannot be opened as asked."""


class Code(NamedTuple):
    """What a file cannot hold, and the user gives again."""

    tokenizer: Callable[[str], Iterable[str]] | None = None
    doc_prior: Any = None
    word_prior: Any = None


def read_archive(path: FilePath, code: Code) -> tuple[str, dict[str, Any], Fitted]:
    """The model's kind, settings and state, with the code that the file cannot hold put back."""
    with Path(path).open("rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                return _parse(dict(archive), code)
        except Unloadable:
            raise
        except Exception as error:
            raise ValueError(f"{path} is damaged, or is not a dstm-jax model") from error


def _parse(arrays: Arrays, code: Code) -> tuple[str, dict[str, Any], Fitted]:
    text = arrays["description"].tobytes()
    if (version := json.loads(text)["format_version"]) > FORMAT_VERSION:
        raise Unloadable(
            f"the model has format version {version}, and this dstm-jax reads up to "
            f"{FORMAT_VERSION}; upgrade dstm-jax"
        )

    def decode(fields: dict[str, Any]) -> Any:
        if "$array" in fields:
            return arrays[fields["$array"]]
        if "$report" in fields:
            return Report(**fields["$report"])
        if "$prior" in fields:
            return PRIORS[fields.pop("$prior")](**_with_tuples(fields))
        return fields

    saved = json.loads(text, object_hook=decode)
    counts, weights, sizes = arrays["counts"], arrays["weights"], arrays["sizes"]
    n_words = len(saved["vocabulary"] or weights[0])
    if not (counts.shape == weights.shape == (len(sizes), n_words) and np.isfinite(weights).all()):
        raise ValueError("the tables do not match")

    settings = _with_tuples(saved["settings"])
    sizes_known = len(sizes), column_names(saved["vocabulary"], n_words)
    unopened = None
    if code.word_prior is not None:
        saved["word_prior"] = _word_prior(saved["word_prior"], code.word_prior, *sizes_known)
        settings["word_prior"] = _setting(settings, "word", code.word_prior, *sizes_known)
    elif not all(isinstance(part, Prior) for part in _parts(saved["word_prior"])):
        if any(map(_is_function, _parts(saved["word_prior"]))):
            unopened = Unopened(saved["word_prior"], settings["word_prior"])
        stand_in = _stand_in(saved["word_prior"], weights - counts)
        saved["word_prior"] = settings["word_prior"] = stand_in
        saved["takes_new_words"] = False
    if isinstance(saved["doc_prior"], dict):
        saved["doc_prior"] = _doc_prior(saved, code.doc_prior, *sizes_known)
        settings["doc_prior"] = _setting(settings, "doc", code.doc_prior, *sizes_known)
    elif code.doc_prior is not None:
        raise Unloadable("the model's document prior is in its file: leave doc_prior out")

    history = [Sweep(*sweep) for sweep in saved["history"]]
    fields: dict[str, Any] = {name: saved[name] for name in Fit._fields if name in saved} | {
        "history": history
    }
    fit = Fit(counts, weights, sizes, **fields)
    results = {name[8:]: array for name, array in arrays.items() if name.startswith("results.")}
    tokenizer = _tokenizer(saved["tokenizer"], code.tokenizer)
    fitted = Fitted(
        fit, saved["vocabulary"], tokenizer, saved["text_column"], saved["seed"], results
    )
    fitted.takes_new_words = saved.get("takes_new_words", False)
    fitted.n_themes, fitted.unopened = saved.get("n_themes"), unopened
    return saved["model"], settings, fitted


def _stand_in(saved: Any, pseudo_counts: np.ndarray) -> Prior:
    """A word prior without its code: what its functions gave, or else its pseudo-counts."""
    parts = [part["plain"] if _is_function(part) else part for part in _parts(saved)]
    if not all(isinstance(part, Prior) for part in parts):
        return DirichletPrior(np.maximum(pseudo_counts, 1e-12))
    return saved.with_parts(parts) if isinstance(saved, Prior) else parts[0]


def _setting(
    settings: dict[str, Any], side: str, given: Any, n_topics: int, vocabulary: list[str]
) -> Any:
    """A bare function gets back the `FunctionPrior` that it was wrapped in."""
    saved = settings.get(f"{side}_prior")
    if _is_function(saved) and "method" in saved:
        return _function(saved, side, given, n_topics, vocabulary)
    return given


def _doc_prior(saved: dict[str, Any], given: Any, n_topics: int, vocabulary: list[str]) -> Prior:
    fitted = saved["doc_prior"]
    if _is_function(fitted):
        return _function(fitted, "doc", given, n_topics, vocabulary)
    if not isinstance(given, Prior) or _signature(given) not in (
        fitted,
        saved["settings"].get("doc_prior"),
    ):
        raise Unloadable(
            f"the model has your own prior: pass doc_prior={fitted['$custom']}(...), "
            "set as for the fit"
        )
    return dataclasses.replace(given, **_with_tuples(saved.get("doc_values") or {}))


def _word_prior(saved: Any, given: Any, n_topics: int, vocabulary: list[str]) -> Prior:
    """The saved prior, with the code of its functions from the `given` one."""
    parts, given = list(_parts(saved)), as_prior(given, "word")
    unsaved = [part for part in parts if isinstance(part, dict)]
    if not unsaved or not all(map(_is_function, unsaved)):
        raise Unloadable("word_prior is for a prior that is a function: leave it out")
    if len(parts) != len(given.parts):
        raise Unloadable(f"the model's word prior adds up {len(parts)} priors; pass the same sum")
    for place, (part, own) in enumerate(zip(parts, given.parts, strict=True)):
        if isinstance(part, dict):
            parts[place] = _function(part, "word", own, n_topics, vocabulary)
    return given.with_parts(parts)


def _is_function(saved: Any) -> TypeGuard[dict[str, Any]]:
    return isinstance(saved, dict) and "$function" in saved


def _function(
    saved: dict[str, Any], side: str, given: Any, n_topics: int, vocabulary: list[str]
) -> Prior:
    name = saved["$function"]
    if given is None:
        raise Unloadable(
            f"the model has your own prior: load it in Python, with {side}_prior={name}"
        )
    prior = as_function(as_prior(given, side), side)
    if not (restored := saved_functions.restored(saved, prior, n_topics, vocabulary)):
        raise Unloadable(f"{side}_prior does not compute what {name} did in the fit")
    return restored


def _parts(saved: Any) -> tuple[Any, ...]:
    return saved.parts if isinstance(saved, Prior) else (saved,)


def _tokenizer(
    saved: dict[str, Any] | None, function: Callable[[str], Iterable[str]] | None
) -> Tokenizer | None:
    custom = saved is not None and saved["custom"]
    if custom and function is None:
        raise Unloadable("the model has your own tokeniser: load it in Python, with tokenizer=")
    if function is not None and not custom:
        raise Unloadable("the model was not fitted with a tokeniser function: leave tokenizer out")
    return None if saved is None else Tokenizer.restore(saved, function)


def _signature(prior: Prior | None) -> dict[str, Any]:
    """Stands for a user's prior: its name, and a checksum of its numbers."""
    numbers = b"".join(np.asarray(leaf, np.float32).tobytes() for leaf in jax.tree.leaves(prior))
    return {"$custom": type(prior).__name__, "checksum": zlib.crc32(numbers)}


def _with_tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: _tupled(value) for name, value in fields.items()}


def _tupled(value: Any) -> Any:
    return tuple(map(_tupled, value)) if isinstance(value, list) else value
