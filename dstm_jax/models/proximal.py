"""Lasso penalties, and Optax solvers for a smooth loss plus such a penalty.

A solver's `update` takes the gradient of the smooth loss alone, and the `penalty` as an extra
argument: one `Lasso` for every parameter, or a tree of them with the parameters' structure.

Thresholding after Adam or momentum is no substitute, since it stops at a different point.
"""

from collections.abc import Callable
from inspect import Parameter, signature
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, ArrayLike, Float, Int, PyTree

from dstm_jax.models.tree import Tree

__all__ = ["Lasso", "Solver", "diagonal_newton", "fista", "gradient_descent", "kkt_residual"]

Weights = Float[Array, "*rows size"]
Number = Float[ArrayLike, ""]

MAX_HALVINGS = 40
STEP_GROWTH = 1.2


class Lasso(Tree):
    """The sparse-group lasso: `l1` ‖x‖₁ + `group` Σ ‖x_G‖₂.

    `groups` gives each entry of the last axis a label from 0 to below that axis's length, and a
    block G is one group in one row. Without `groups`, each entry is a block.
    """

    l1: Number = 0.0
    group: Number = 0.0
    groups: Int[ArrayLike, " size"] | None = None

    def __call__(self, x: Weights) -> Float[Array, ""]:
        if self.groups is None:
            return jnp.abs(x).sum() * (self.l1 + self.group)
        squares = self._by_group(jax.ops.segment_sum, jnp.square(x))
        return self.l1 * jnp.abs(x).sum() + self.group * _root(squares).sum()

    def prox(self, v: Weights, step: Float[ArrayLike, "*#rows #size"] = 1.0) -> Weights:
        """The x that minimises ‖x - v‖² / (2 `step`) + penalty(x). A block must have one step."""
        if self.groups is None:
            return _shrunk(v, step * (self.l1 + self.group))
        v = _shrunk(v, step * self.l1)
        norms = self.norms(v)
        return v * _shrunk(norms, step * self.group) / jnp.where(norms > 0, norms, 1)

    def residual(self, x: Weights, gradient: Weights) -> Float[Array, ""]:
        """The worst breach of the optimality conditions at `x`, given the loss's gradient."""
        norms, unbalanced = self.norms(x), _shrunk(gradient, self.l1)
        pull = self.l1 * jnp.sign(x) + self.group * x / jnp.where(norms > 0, norms, 1)
        in_used_blocks = jnp.abs(jnp.where(x == 0, unbalanced, gradient + pull))
        in_zero_blocks = jnp.maximum(self.norms(unbalanced) - self.group, 0)
        return jnp.where(norms > 0, in_used_blocks, in_zero_blocks).max()

    def norms(self, x: Weights) -> Weights:
        """For each entry, the length of its block."""
        if self.groups is None:
            return jnp.abs(x)
        return _root(self._by_group(jax.ops.segment_sum, jnp.square(x)))[self.groups].T

    def maxima(self, x: Weights) -> Weights:
        """For each entry, the largest of its block."""
        return x if self.groups is None else self._by_group(jax.ops.segment_max, x)[self.groups].T

    def _by_group(self, reduce: Callable[..., Array], x: Weights) -> Float[Array, "size ..."]:
        return reduce(x.T, jnp.asarray(self.groups), x.shape[-1])


class Solver(optax.GradientTransformationExtraArgs):
    """An Optax transformation that honours the `penalty` passed to its `update`."""


def with_extra_arguments(optimizer: Any) -> optax.GradientTransformationExtraArgs:
    """Anything with Optax's `init` and `update`, made to take the arguments that any may need."""
    kinds = [parameter.kind for parameter in signature(optimizer.update).parameters.values()]
    if Parameter.VAR_KEYWORD in kinds:
        return optax.GradientTransformationExtraArgs(optimizer.init, optimizer.update)
    return optax.with_extra_args_support(
        optax.GradientTransformation(optimizer.init, optimizer.update)
    )


def as_value_fn(loss: Callable[[PyTree], Array]) -> Callable[..., Array]:
    """Optax's line searches refuse any extra argument that their `value_fn` does not name."""
    return lambda params, penalty=None, curvature=None: loss(params)


def applies_penalty(optimizer: optax.GradientTransformationExtraArgs) -> bool:
    """Whether a step reads the penalty, however the solver is chained or wrapped."""
    return str(trial_update(optimizer, Lasso(1.0))) != str(trial_update(optimizer, Lasso(2.0)))


def trial_update(optimizer: optax.GradientTransformationExtraArgs, penalty: Lasso) -> Any:
    """The trace of a first step on a small problem."""

    def step(x: Array) -> Any:
        extras = {"value": x.sum(), "grad": x, "value_fn": as_value_fn(jnp.sum), "curvature": x}
        return optimizer.update(x, optimizer.init(x), x, penalty=penalty, **extras)[0]

    return jax.make_jaxpr(step)(np.zeros(2, np.float32))


def kkt_residual(penalty: PyTree, params: PyTree, gradient: PyTree) -> Float[Array, ""]:
    """Zero exactly where `params` is stationary for the loss plus the penalty."""
    return jnp.stack(jax.tree.leaves(_each(Lasso.residual, penalty, params, gradient))).max()


def gradient_descent(step: float) -> Solver:
    """Proximal gradient descent. It converges if `step` is below 2 over the loss's curvature.

    Call `update(gradient, state, params, penalty=)`.
    """

    def update(gradient: PyTree, state: Any, params: PyTree, *, penalty: PyTree, **_: Any) -> Any:
        return optax.tree.sub(_descended(penalty, params, gradient, step), params), state

    return Solver(optax.init_empty_state, update)


def diagonal_newton(radius: float = 1.0) -> Solver:
    """Proximal steps sized block by block, of which no entry is longer than `radius`.

    Call `update(gradient, state, params, penalty=, curvature=)`. If the loss lies below a sum of
    terms c exp(x) - t x that touches it, and `curvature` holds their c exp(x), then the objective
    never rises: within a step, that curvature grows by exp(`radius`) at most.
    """

    def change(lasso: Lasso, x: Weights, gradient: Weights, curvature: Weights) -> Weights:
        step = 1 / jnp.maximum(jnp.exp(radius) * lasso.maxima(curvature), 1e-12)
        full = lasso.prox(x - step * gradient, step) - x
        return full / jnp.maximum(lasso.maxima(jnp.abs(full)) / radius, 1)

    def update(
        gradient: PyTree,
        state: Any,
        params: PyTree,
        *,
        penalty: PyTree,
        curvature: PyTree,
        **_: Any,
    ) -> Any:
        if curvature is None:
            raise ValueError("diagonal_newton needs a curvature; fista needs none")
        return _each(change, penalty, params, gradient, curvature), state

    return Solver(optax.init_empty_state, update)


class FistaState(NamedTuple):
    lead: PyTree  # from the parameters to where the next gradient is taken
    momentum: Float[Array, ""]
    step: Float[Array, ""]


def fista(step: float = 1.0) -> Solver:
    """Accelerated proximal gradient descent, which finds its own step, starting from `step`.

    Call `update(gradient, state, params, penalty=, value_fn=)`, where `value_fn` is the smooth
    loss. The gradient is not used, since this one is taken ahead of the parameters.
    """

    def init(params: PyTree) -> FistaState:
        one = jnp.ones((), jnp.result_type(*jax.tree.leaves(params)))
        return FistaState(optax.tree.zeros_like(params), one, step * one)

    def update(
        gradient: PyTree,
        state: FistaState,
        params: PyTree,
        *,
        penalty: PyTree,
        value_fn: Callable[[PyTree], Array],
        **_: Any,
    ) -> tuple[PyTree, FistaState]:
        ahead = optax.tree.add(params, state.lead)
        new, size = _backtracked(jax.grad(value_fn), penalty, ahead, state.step)
        change = optax.tree.sub(new, params)
        # Drop the momentum once it points uphill (O'Donoghue and Candès 2015).
        uphill = optax.tree.vdot(optax.tree.sub(ahead, new), change) > 0
        momentum = jnp.where(uphill, 1, state.momentum)
        following = (1 + jnp.sqrt(1 + 4 * momentum**2)) / 2
        lead = optax.tree.scale((momentum - 1) / following, change)
        return change, FistaState(lead, following, size)

    return Solver(init, update)


def _backtracked(
    gradient_at: Callable[[PyTree], PyTree], penalty: PyTree, start: PyTree, step: Array
) -> tuple[PyTree, Array]:
    """A proximal step that the loss's curvature allows, and the size to try next.

    Curvature is read from gradients: in float32, differences of a large loss are only rounding.
    """
    gradient = gradient_at(start)

    def halve(trial: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        size, _, tries = trial
        new = _descended(penalty, start, gradient, size / 2)
        move = optax.tree.sub(new, start)
        bend = optax.tree.vdot(optax.tree.sub(gradient_at(new), gradient), move)
        allowed = jnp.abs(bend) * size / 2 <= optax.tree.vdot(move, move)
        return size / 2, allowed & jnp.isfinite(bend), tries + 1

    first = 2 * step, jnp.array(False), jnp.array(0)
    size, allowed, _ = jax.lax.while_loop(lambda t: ~t[1] & (t[2] < MAX_HALVINGS), halve, first)
    new = optax.tree.where(allowed, _descended(penalty, start, gradient, size), start)
    # Any size passes where nothing moves, and must not grow for ever.
    moved = optax.tree.norm(optax.tree.sub(new, start)) > 0
    return new, jnp.where(moved, STEP_GROWTH * size, size)


def _descended(penalty: PyTree, params: PyTree, gradient: PyTree, step: Number) -> PyTree:
    return _each(lambda lasso, x, g: lasso.prox(x - step * g, step), penalty, params, gradient)


def _each(function: Callable[..., Array], penalty: PyTree, *trees: PyTree) -> PyTree:
    """Call `function` with each parameter's lasso and its leaves of the trees."""

    def under(lasso: Lasso, *parts: PyTree) -> PyTree:
        return jax.tree.map(lambda *leaves: function(lasso, *leaves), *parts)

    return jax.tree.map(under, penalty, *trees, is_leaf=lambda node: isinstance(node, Lasso))


def _shrunk(x: Weights, threshold: Float[ArrayLike, "..."]) -> Weights:
    return x - jnp.clip(x, jnp.negative(threshold), threshold)


def _root(squares: Array) -> Array:
    """A square root whose gradient at zero is zero, not NaN."""
    return jnp.where(squares > 0, jnp.sqrt(jnp.where(squares > 0, squares, 1)), 0)
