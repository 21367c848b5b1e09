"""The loop that learns a prior's parameters between sweeps, under any engine."""

import dataclasses
from functools import partial
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, ArrayLike, Float

from dstm_jax.models.priors.learned import LearnedPrior, Parameters, Report
from dstm_jax.models.priors.prior import Prior, Table
from dstm_jax.models.proximal import Lasso, Solver, kkt_residual
from dstm_jax.models.special import log_rising


def count_loss(concentration: Table, counts: Table, occupied: Table) -> Float[Array, ""]:
    """Minus the log probability of the rows' tokens, each row's Dirichlet integrated out.

    An expected count stands for a cell that is empty, or holds `counts / occupied` tokens. Putting
    it straight into the gamma function would reward ever larger concentrations.
    """
    concentration = jnp.broadcast_to(concentration, counts.shape)
    repeats = jnp.maximum(counts / jnp.maximum(occupied, 1e-10) - 1, 0)
    cells = occupied * (jnp.log(concentration) + log_rising(concentration + 1, repeats))
    return (log_rising(concentration.sum(-1), counts.sum(-1)) - cells.sum(-1)).sum()


class Learner(Prior):
    """A learned prior on its way through a fit, with the state of its optimiser."""

    prior: LearnedPrior
    state: optax.OptState

    def concentration(self) -> Float[ArrayLike, "#rows #size"]:
        return self.prior.concentration()

    def learn(self, counts: Table, occupied: Table) -> Self:
        prior = self.prior.learn(counts, occupied)  # for what has a closed form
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
        return type(self)(prior.at(parameters), state)

    def finished(self, counts: Table, occupied: Table) -> LearnedPrior:
        """The prior that a fit leaves behind, with its report on the last counts."""
        prior = self.prior
        objective, residual = map(float, _assess(prior, counts, occupied))
        weights = jax.tree.leaves([getattr(prior, n) for n in prior.lassos() or prior.parameters])
        share = float(sum(map(np.count_nonzero, weights)) / sum(map(np.size, weights)))
        return dataclasses.replace(prior, report=Report(objective, residual, share))


def learning(prior: Prior) -> Prior:
    """The prior that an engine carries from sweep to sweep, and asks to `learn`."""
    if not isinstance(prior, LearnedPrior):
        return prior
    prior = dataclasses.replace(prior, report=None)  # that of an earlier fit
    if not (prior.steps and prior.parameters):
        return prior
    parameters = jax.tree.map(lambda value: jnp.asarray(value, jnp.float32), prior.parameters)
    return Learner(prior.at(parameters), prior.solver().init(parameters))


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


def current(prior: Prior) -> Prior:
    """A prior as it stands, without the state of its optimiser."""
    return prior.prior if isinstance(prior, Learner) else prior
