"""Checks of users' settings, made once and outside `jit`."""

import importlib
from numbers import Integral
from typing import Any

import numpy as np


def check_whole(name: str, value: Any, low: int, high: float = np.inf) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        span = f"of at least {low}" if high == np.inf else f"from {low} to {high:,}"
        raise ValueError(f"{name} must be a whole number {span}, not {value!r}")


def check_positive(name: str, value: Any, shape: tuple[int, ...] | None = ()) -> None:
    """Require numbers that float32 arithmetic can carry; `shape=None` allows any shape."""
    array = np.asarray(value)
    numeric = array.dtype.kind in "iuf" and shape in (None, array.shape)
    if not (numeric and np.all((array >= 1e-12) & (array <= 1e9))):
        what = "a pair of numbers" if shape == (2,) else "a number"
        raise ValueError(f"{name} must be {what} from 1e-12 to 1e9, not {value!r}")


def check_choice(name: str, value: Any, choices: tuple[Any, ...]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


class MissingExtra(ImportError):
    """An optional library is not installed."""


def require(module: str, extra: str) -> Any:
    """Import an optional library, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtra(
            f'this needs {error.name}: in a clone of dstm-jax, run pip install ".[{extra}]"'
        ) from None


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"
