"""The loop that learns a prior's parameters between sweeps, under any engine."""

from typing import Any, Self

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, ArrayLike, Float

from dstm_jax.models.learned import LearnedPrior, Parameters
from dstm_jax.models.prior import Prior, Table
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
        solver = optax.with_extra_args_support(self.prior.solver())

        def objective(parameters: Parameters) -> Float[Array, ""]:
            prior = self.prior.at(parameters)
            loss = count_loss(jnp.asarray(prior.concentration()), counts, occupied)
            return loss + prior.penalty()

        def step(_: int, carry: tuple[Parameters, optax.OptState]) -> tuple[Parameters, Any]:
            parameters, state = carry
            value, grad = jax.value_and_grad(objective)(parameters)
            updates, state = solver.update(
                grad, state, parameters, value=value, grad=grad, value_fn=objective
            )
            return optax.apply_updates(parameters, updates), state

        start = self.prior.parameters, self.state
        parameters, state = jax.lax.fori_loop(0, self.prior.steps, step, start)
        return type(self)(self.prior.at(parameters), state)

    def finished(self, counts: Table, occupied: Table) -> LearnedPrior:
        """The prior that a fit leaves behind, given its last counts."""
        return self.prior


def learning(prior: Prior) -> Prior:
    """The prior that an engine carries from sweep to sweep, and asks to `learn`."""
    if not (isinstance(prior, LearnedPrior) and prior.steps and prior.parameters):
        return prior
    parameters = jax.tree.map(lambda value: jnp.asarray(value, jnp.float32), prior.parameters)
    return Learner(prior.at(parameters), prior.solver().init(parameters))
