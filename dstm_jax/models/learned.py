"""Priors whose parameters are learned between sweeps."""

import dataclasses
from typing import Any, Self

import jax.numpy as jnp
import optax
from jaxtyping import Array, ArrayLike, Float, Int

from dstm_jax.checks import check_whole
from dstm_jax.models.prior import Prior

Parameters = dict[str, Any]


def learned(default: Any) -> Any:
    """A field of a `LearnedPrior` that the fit learns, starting from its value."""
    return dataclasses.field(default=default, metadata={"learned": True})


def _option(default: Any) -> Any:
    return dataclasses.field(default=default, kw_only=True, metadata={"static": True})


class LearnedPrior(Prior):
    """Dirichlet(`concentration()`), where the concentration depends on `learned` fields.

    After each sweep, `steps` of an Optax `optimizer` lower the sum of `penalty()` and minus the
    log probability of the counts. With `steps=0` the parameters stay as given.
    """

    optimizer: optax.GradientTransformation | None = _option(None)
    steps: int = _option(10)

    def penalty(self) -> Float[ArrayLike, ""]:
        """Minus the log prior density of the parameters, up to a constant. It must be smooth."""
        return 0.0

    def solver(self) -> optax.GradientTransformation:
        return optax.adam(0.1) if self.optimizer is None else self.optimizer

    @property
    def parameters(self) -> Parameters:
        fields = dataclasses.fields(self)
        return {f.name: getattr(self, f.name) for f in fields if f.metadata.get("learned")}

    def at(self, parameters: Parameters) -> Self:
        return dataclasses.replace(self, **parameters)

    def declare(
        self, rows: int, size: int, lengths: Int[ArrayLike, " rows"] | None = None
    ) -> Float[Array, "rows size"]:
        import numpyro

        prior = self.at({name: numpyro.param(name, v) for name, v in self.parameters.items()})
        numpyro.factor("penalty", -jnp.asarray(prior.penalty()))
        return Prior.declare(prior, rows, size)

    def check(self, side: str, size: int) -> None:
        check_whole("steps", self.steps, 0)
