"""The loop that learns a prior's parameters between sweeps, under any engine."""

from dataclasses import replace
from functools import partial
from typing import Any, Self, TypeGuard, cast

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, ArrayLike, Float, Int

from dstm_jax.inference.learning.optimisers import fingerprint, with_keys, without_keys
from dstm_jax.inference.learning.pooling import Pool, row_counts
from dstm_jax.inference.runtime.compiling import jit
from dstm_jax.models.priors.learned import LearnedPrior, Report
from dstm_jax.models.priors.prior import ByDocument, Parameters, Prior, Table
from dstm_jax.models.proximal import as_value_fn, kkt_residual
from dstm_jax.models.row_counts import RowCounts
from dstm_jax.models.tree import Tree

LEFT_TO_MOVE = 10.0  # tolerances, in the log of the prior of the topic that moves most
FEW_TOKENS = 10.0  # the prior of a topic with fewer may drift on, as it does when the topic dies


class Progress(Tree):
    """How the prior that engines run has been moving."""

    sweeps: Int[Array, ""]
    settings: list[Array]  # the logs of its numbers
    moves: list[Array]  # their last changes
    drifts: Float[
        Array, " 2"
    ]  # the part of each of the last moves that went on from the one before

    def after(self, settings: list[Array], rows: RowCounts) -> Progress:
        moves = jax.tree.map(jnp.subtract, settings, self.settings)
        drift = jnp.where(self.sweeps > 1, _drift(moves, self.moves, rows), jnp.inf)
        return Progress(self.sweeps + 1, settings, moves, jnp.stack([self.drifts[1], drift]))


class Learner(Tree):
    """A prior on its way through a fit, with the states of its optimisers if it has any."""

    prior: Prior
    states: tuple[optax.OptState, ...] = ()  # for each of its parts
    progress: Progress | None = None
    pool: Pool | None = None  # of a document prior

    @classmethod
    def of(cls, prior: Prior, pool: Pool | None = None) -> Self:
        if not prior.learns:
            return cls(prior)
        prior = prior.with_parts([_fresh(part) for part in prior.parts])
        states = tuple(
            without_keys(part.solver().init(part.parameters)) if _learns(part) else None
            for part in cast(tuple[LearnedPrior, ...], prior.parts)
        )
        shapes = jax.eval_shape(_log_settings, prior, pool.arrays if pool else {})
        moves = jax.tree.map(lambda leaf: np.zeros(leaf.shape, np.float32), shapes)
        progress = Progress(np.int32(0), moves, moves, np.full(2, np.inf, np.float32))  # type: ignore[arg-type]
        return cls(prior, states, progress, pool)

    def step(self, counts: Table, occupied: Table, arrays: ByDocument | None = None) -> Self:
        """Learn from the counts. A document prior takes the `arrays` of their documents."""
        arrays = arrays or {}
        # For what has a closed form.
        prior = self.prior.given(arrays).learn(counts, occupied).given(dict.fromkeys(arrays))
        if self.progress is None:
            return replace(self, prior=prior)
        rows, arrays = row_counts(prior, counts, occupied, arrays, self.pool)
        states = list(self.states)
        key = jax.random.fold_in(jax.random.key(0), self.progress.sweeps)
        for place, part in enumerate(prior.parts):
            if part.learns:
                problem = Problem(prior, rows, arrays, place)
                prior, states[place] = problem.optimised(states[place], key)
        progress = self.progress.after(_log_settings(prior, arrays), rows)
        return replace(self, prior=prior, states=tuple(states), progress=progress)

    @property
    def smooth_parameters(self) -> list[Parameters]:
        """For each part, those to average over draws. That would undo the zeros of a lasso."""
        return [p.parameters if _learns(p) and not p.lassos() else {} for p in self.prior.parts]

    def at(self, parameters: list[Parameters]) -> Self:
        pairs = zip(self.prior.parts, parameters, strict=True)
        parts = [part.at(own) if _learns(part) else part for part, own in pairs]
        return replace(self, prior=self.prior.with_parts(parts))

    def has_settled(self, tolerance: float) -> bool:
        """Whether the prior has stopped moving, or its shrinking moves have little left to add."""
        if self.progress is None:
            return True
        earlier, last = np.asarray(self.progress.drifts).tolist()
        left = last**2 / (earlier - last) if 0 < last < earlier else np.inf
        return max(earlier, last) < tolerance or max(earlier, left) < LEFT_TO_MOVE * tolerance

    def finished(
        self,
        counts: Float[ArrayLike, "rows size"],
        occupied: Float[ArrayLike, "rows size"],
        arrays: ByDocument | None = None,
    ) -> Prior:
        """The prior that a fit leaves behind, with its report on the last counts."""
        parts = list(jax.device_get(self.prior).parts)
        for place, part in enumerate(parts):
            if _learns(part) and part.has_optimum:
                scores = _assess(self.prior, counts, occupied, arrays or {}, self.pool, place)
                report = Report(float(scores[0]), float(scores[1]), part.nonzero_share)
                parts[place] = replace(part, report=report)
        return self.prior.with_parts(parts)


class Problem(Tree):
    """The choice of one part's parameters, while a prior's other parts stay as they are."""

    prior: Prior
    rows: RowCounts
    arrays: ByDocument
    place: int

    @property
    def part(self) -> LearnedPrior:
        return cast(LearnedPrior, self.prior.parts[self.place])

    def with_part(self, part: Prior) -> Prior:
        parts = self.prior.parts
        return self.prior.with_parts([*parts[: self.place], part, *parts[self.place + 1 :]])

    def log_prob(self, part: Prior) -> Float[Array, ""]:
        return self.with_part(part).given(self.arrays).effective().log_prob(self.rows)

    def smooth(self, parameters: Parameters, key: Array) -> Float[Array, ""]:
        """The objective without its lassos."""
        return self.part.at(parameters).objective(self.log_prob, key)

    def optimised(self, state: optax.OptState, key: Array) -> tuple[Prior, optax.OptState]:
        part, solver = self.part, self.part.solver()

        def step(index: Array, carry: tuple[Parameters, optax.OptState]) -> tuple[Parameters, Any]:
            def smooth(parameters: Parameters) -> Array:
                return self.smooth(parameters, jax.random.fold_in(key, index))

            parameters, state = carry
            value, grad = jax.value_and_grad(smooth)(parameters)
            moved = part.at(parameters)
            extras = {"value": value, "grad": grad, "value_fn": as_value_fn(smooth)}
            extras |= {"penalty": moved.all_lassos(), "curvature": self._curvature(moved)}
            updates, state = solver.update(grad, state, parameters, **extras)
            return optax.apply_updates(parameters, updates), state

        start = part.parameters, with_keys(state, solver, part.parameters)
        parameters, state = jax.lax.fori_loop(0, part.n_steps, step, start)
        return self.with_part(part.at(parameters)), without_keys(state)

    def _curvature(self, part: LearnedPrior) -> Parameters | None:
        """That of Minka's upper bound on minus the log probability, in the log concentrations."""
        if type(part).curvature is LearnedPrior.curvature:
            return None
        shape, plain = (
            self.rows.counts.shape[1:],
            self.with_part(part).given(self.arrays).effective(),
        )
        mass = jnp.broadcast_to(plain.concentration_given(0.0), shape).sum(-1)
        slopes = jax.grad(lambda mass: self.rows.log_normalisers(mass).sum())(mass)
        return part.curvature(
            part.given(self.arrays).concentration() * jnp.ones(shape) * slopes[:, None]
        )


def between(old: Prior, new: Prior, share: float) -> Prior:
    """A prior that has gone this share of the way from `old` to what `new` learned."""
    if not (_learns(old) and _learns(new)):
        return old
    first, last = (replace(prior, report=None) for prior in (old, new))
    moved = jax.tree.map(
        lambda a, b: a if np.array_equal(a, b) else a + share * (b - a), first, last
    )
    return replace(moved, report=new.report)


def optimisers_of(*priors: Prior) -> list[int]:
    """Numbers that change if an optimiser does, for a checkpoint to compare."""
    parts = [part for prior in priors for part in prior.parts]
    return [fingerprint(part.solver()) for part in parts if _learns(part)]


def _learns(part: Prior) -> TypeGuard[LearnedPrior]:
    return part.learns


def _fresh(part: Prior) -> Prior:
    """Without the report of an earlier fit."""
    if not _learns(part):
        return part
    parameters = jax.tree.map(lambda value: jnp.asarray(value, jnp.float32), part.parameters)
    return replace(part.at(parameters), report=None)


def _log_settings(prior: Prior, arrays: ByDocument) -> list[Array]:
    """The numbers through which a prior's parameters reach an engine."""
    plain = prior.given(arrays).effective()
    settings = jax.tree.leaves(plain) if prior.is_derived else [plain.concentration()]
    return [jnp.log(jnp.asarray(setting, jnp.float32)) for setting in settings]


def _drift(moves: list[Array], earlier: list[Array], rows: RowCounts) -> Float[Array, ""]:
    """The greatest steady move of any topic's prior. Noise and oscillation undo themselves from
    one sweep to the next, so the product of two moves leaves them out.
    """
    occupied = rows.occupied.sum(0)

    def steady(move: Array, earlier: Array) -> Array:
        products = occupied * move * earlier
        down, across = (products.sum(axis) / (occupied.sum(axis) + FEW_TOKENS) for axis in (0, 1))
        return jnp.where(rows.of_documents, down.max(), across.max())

    return jnp.sqrt(jnp.maximum(jnp.stack(list(map(steady, moves, earlier, strict=True))).max(), 0))


@partial(jit, static_argnums=5)
def _assess(
    prior: Prior, counts: Table, occupied: Table, arrays: ByDocument, pool: Pool | None, place: int
) -> tuple[Array, Array]:
    """One part's whole objective, and its KKT residual."""
    problem = Problem(prior, *row_counts(prior, counts, occupied, arrays, pool), place)
    part = problem.part
    value, grad = jax.value_and_grad(problem.smooth)(part.parameters, jax.random.key(0))
    objective = value + part.whole_penalty() - part.penalty()
    return objective, kkt_residual(part.all_lassos(), part.parameters, grad)
