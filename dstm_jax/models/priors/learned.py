"""Priors whose parameters are learned between sweeps."""

import dataclasses
from collections.abc import Callable
from dataclasses import KW_ONLY
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, ArrayLike, Float, Int

from dstm_jax.checks import check_whole
from dstm_jax.models.priors.prior import Parameters, Prior, Table
from dstm_jax.models.proximal import Lasso, applies_penalty, fista, with_extra_arguments
from dstm_jax.models.tree import Tree, static


def learned(default: Any) -> Any:
    """A field of a `LearnedPrior` that the fit learns, starting from its value."""
    return dataclasses.field(default=default, metadata={"learned": True})


class Report(Tree):
    """Where learning ended, judged on the fit's last counts."""

    objective: float  # minus the log probability of the counts, plus all penalties
    kkt_residual: float  # the worst breach of the optimality conditions; 0 at a stationary point
    nonzero_share: float  # of the weights under a lasso, or of all parameters if there is none


class LearnedPrior(Prior):
    """Dirichlet(`concentration()`), where the concentration depends on `learned` fields.

    After each sweep, `steps` of an Optax `optimizer` lower minus the log probability of the counts
    plus `penalty()` and the `lassos()`. With `steps=0` the parameters stay as given. The prior
    that a fit leaves has a `report`.
    """

    _: KW_ONLY
    optimizer: optax.GradientTransformation | None = static(None)
    steps: int = static(10)
    report: Report | None = None

    def penalty(self) -> Float[ArrayLike, ""]:
        """The smooth part of minus the log prior density of the parameters, up to a constant."""
        return 0.0

    def lassos(self) -> dict[str, Any]:
        """The part that is not smooth, by parameter. It needs a solver from `proximal`."""
        return {}

    def all_lassos(self) -> dict[str, Any]:
        return dict.fromkeys(self.parameters, Lasso()) | self.lassos()

    def whole_penalty(self) -> Float[Array, ""]:
        return jnp.asarray(self.penalty()) + sum(lasso(x) for lasso, x in self._under_lassos())

    def objective(self, log_prob: Callable[[Self], Array], key: Array) -> Float[Array, ""]:
        """What the optimiser lowers beside the lassos, given the counts' log chance."""
        return jnp.asarray(self.penalty()) - log_prob(self)

    def curvature(self, cells: Table) -> Parameters | None:
        """For `proximal.diagonal_newton`: each parameter's curvature, given that of the cells in
        their log concentrations.
        """
        return None

    def default_optimizer(self) -> optax.GradientTransformation:
        return fista() if self.lassos() else optax.adam(0.1)

    def solver(self) -> optax.GradientTransformation:
        solver = self.default_optimizer() if self.optimizer is None else self.optimizer
        if not (hasattr(solver, "init") and hasattr(solver, "update")):
            raise ValueError(f"optimizer must be like optax.adam(0.1), not {solver!r}")
        solver = with_extra_arguments(solver)
        if self.lassos() and not applies_penalty(solver):
            raise ValueError(
                f"the optimizer would ignore the lasso penalty of {type(self).__name__}; "
                "take one from dstm.proximal, such as fista()"
            )
        return solver

    @property
    def parameters(self) -> Parameters:
        fields = dataclasses.fields(self)
        return {f.name: getattr(self, f.name) for f in fields if f.metadata.get("learned")}

    @property
    def learns(self) -> bool:
        return bool(self.steps and self.parameters)

    @property
    def values(self) -> Parameters:
        return self.parameters

    @property
    def position(self) -> Parameters:
        return self.parameters if self.learns else {}

    def at_position(self, position: Parameters) -> Self:
        return self.at(position)

    def with_values(self, values: Parameters) -> Self:
        return self.at(values).held()

    def held(self) -> Self:
        return dataclasses.replace(self, steps=0)

    @property
    def n_steps(self) -> int:
        return self.steps

    @property
    def has_optimum(self) -> bool:
        """Whether its objective is free of noise, so that a `report` can judge where it ended."""
        return True

    @property
    def nonzero_share(self) -> float:
        weights = [x for _, x in self._under_lassos()] or jax.tree.leaves(self.parameters)
        return float(sum(map(np.count_nonzero, weights)) / sum(map(np.size, weights)))

    def at(self, parameters: Parameters) -> Self:
        return dataclasses.replace(self, **parameters)

    def declare(
        self, rows: int, size: int, lengths: Int[ArrayLike, " rows"] | None = None
    ) -> Float[Array, "rows size"]:
        import numpyro

        prior = self.at({name: numpyro.param(name, v) for name, v in self.parameters.items()})
        numpyro.factor("penalty", -prior.whole_penalty())
        if self.is_derived:
            return prior.effective().declare(rows, size, lengths)
        return Prior.declare(prior, rows, size)

    def check(self, side: str, size: int) -> None:
        check_whole("steps", self.steps, 0)
        self.solver()

    def _under_lassos(self) -> list[tuple[Lasso, Array]]:
        """Each array that has a lasso. A parameter may be a dictionary of arrays, and of lassos."""
        pairs = []
        for name, lassos in self.lassos().items():
            parameter = getattr(self, name)
            if isinstance(lassos, Lasso):
                pairs.append((lassos, parameter))
            else:
                pairs += [(lasso, parameter[key]) for key, lasso in lassos.items()]
        return pairs
