"""Frozen dataclasses that JAX can trace."""

import dataclasses
from typing import Any, dataclass_transform

import jax


def static(default: Any) -> Any:
    """A field that shapes the computation, so that a new value compiles anew."""
    return dataclasses.field(default=default, metadata={"static": True})


@dataclass_transform(frozen_default=True)
class Tree:
    """A subclass is a frozen dataclass and a JAX pytree; its fields are leaves unless `static`."""

    def __init_subclass__(cls) -> None:
        jax.tree_util.register_dataclass(dataclasses.dataclass(frozen=True)(cls))
