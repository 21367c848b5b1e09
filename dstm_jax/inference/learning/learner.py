"""The loop that learns a prior's parameters between sweeps, under any engine."""

import dataclasses
from functools import partial
from typing import Any, Self, cast

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, ArrayLike, Float

from dstm_jax.models.priors.learned import LearnedPrior, Parameters, Report
from dstm_jax.models.priors.prior import ByDocument, Prior, Table
from dstm_jax.models.proximal import Lasso, Solver, kkt_residual
from dstm_jax.models.special import log_rising
from dstm_jax.models.tree import Tree


def count_loss(concentration: Table, counts: Table, occupied: Table) -> Float[Array, ""]:
    """Minus the log probability of the rows' tokens, each row's Dirichlet integrated out.

    An expected count stands for a cell that is empty, or holds `counts / occupied` tokens. Putting
    it straight into the gamma function would reward ever larger concentrations.
    """
    concentration = jnp.broadcast_to(concentration, counts.shape)
    repeats = jnp.maximum(counts / jnp.maximum(occupied, 1e-10) - 1, 0)
    cells = occupied * (jnp.log(concentration) + log_rising(concentration + 1, repeats))
    return (log_rising(concentration.sum(-1), counts.sum(-1)) - cells.sum(-1)).sum()


class Learner(Tree):
    """A prior on its way through a fit, with the state of its optimiser if it has one."""

    prior: Prior
    state: optax.OptState = None

    @classmethod
    def of(cls, prior: Prior) -> Self:
        if not prior.learns:
            return cls(prior)
        learned = dataclasses.replace(cast(LearnedPrior, prior), report=None)  # of an earlier fit
        parameters = jax.tree.map(lambda value: jnp.asarray(value, jnp.float32), learned.parameters)
        return cls(learned.at(parameters), learned.solver().init(parameters))

    def step(self, counts: Table, occupied: Table, arrays: ByDocument | None = None) -> Self:
        """Learn from the counts. A document prior takes the `arrays` of their documents."""
        arrays = arrays or {}
        moved = self.prior.given(arrays).learn(counts, occupied)  # for what has a closed form
        state = self.state
        if moved.learns:
            moved, state = self._optimised(cast(LearnedPrior, moved), counts, occupied)
        return type(self)(moved.given(dict.fromkeys(arrays)), state)

    def _optimised(
        self, prior: LearnedPrior, counts: Table, occupied: Table
    ) -> tuple[Prior, optax.OptState]:
        solver = optax.with_extra_args_support(prior.solver())
        smooth = partial(_smooth_objective, prior, counts, occupied)

        def step(_: int, carry: tuple[Parameters, optax.OptState]) -> tuple[Parameters, Any]:
            parameters, state = carry
            value, grad = jax.value_and_grad(smooth)(parameters)
            extras = {"value": value, "grad": grad, "value_fn": smooth}
            if isinstance(solver, Solver):
                moved = prior.at(parameters)
                curvature = moved.curvature(_curvature(moved.concentration(), counts))
                extras |= {"penalty": _lassos(moved), "curvature": curvature}
            updates, state = solver.update(grad, state, parameters, **extras)
            return optax.apply_updates(parameters, updates), state

        start = prior.parameters, self.state
        parameters, state = jax.lax.fori_loop(0, prior.steps, step, start)
        return prior.at(parameters), state

    def finished(
        self,
        counts: Float[ArrayLike, "rows size"],
        occupied: Float[ArrayLike, "rows size"],
        arrays: ByDocument | None = None,
    ) -> Prior:
        """The prior that a fit leaves behind, with its report on the last counts."""
        prior = cast(LearnedPrior, self.prior)
        objective, residual = map(float, _assess(prior.given(arrays or {}), counts, occupied))
        weights = jax.tree.leaves([getattr(prior, n) for n in prior.lassos() or prior.parameters])
        share = float(sum(map(np.count_nonzero, weights)) / sum(map(np.size, weights)))
        return dataclasses.replace(prior, report=Report(objective, residual, share))


def held(prior: Prior) -> Prior:
    """A prior whose parameters stay as they are."""
    return dataclasses.replace(cast(LearnedPrior, prior), steps=0) if prior.learns else prior


def between(old: Prior, new: Prior, share: float) -> Prior:
    """A prior that has gone this share of the way from `old` to what `new` learned."""
    if not old.learns:
        return old
    first, last = (dataclasses.replace(cast(LearnedPrior, p), report=None) for p in (old, new))
    moved = jax.tree.map(
        lambda a, b: a if np.array_equal(a, b) else a + share * (b - a), first, jax.device_get(last)
    )
    return dataclasses.replace(moved, report=cast(LearnedPrior, new).report)


def _smooth_objective(
    prior: LearnedPrior, counts: Table, occupied: Table, parameters: Parameters
) -> Float[Array, ""]:
    prior = prior.at(parameters)
    return count_loss(jnp.asarray(prior.concentration()), counts, occupied) + prior.penalty()


def _curvature(concentration: Float[ArrayLike, "#rows #size"], counts: Table) -> Table:
    """The curvature, in the log concentrations, of Minka's upper bound on `count_loss`."""
    cells = jnp.broadcast_to(concentration, counts.shape)
    return cells * jax.grad(lambda c: log_rising(c.sum(-1), counts.sum(-1)).sum())(cells)


def _lassos(prior: LearnedPrior) -> dict[str, Lasso]:
    return dict.fromkeys(prior.parameters, Lasso()) | prior.lassos()


@jax.jit
def _assess(prior: LearnedPrior, counts: Table, occupied: Table) -> tuple[Array, Array]:
    """The whole objective and the KKT residual."""
    smooth = partial(_smooth_objective, prior, counts, occupied)
    value, grad = jax.value_and_grad(smooth)(prior.parameters)
    objective = value + prior.whole_penalty() - prior.penalty()
    return objective, kkt_residual(_lassos(prior), prior.parameters, grad)
