"""Proximal operators and solvers, against hand-worked cases and SciPy."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize

from dstm_jax.models import proximal
from dstm_jax.models.proximal import Lasso

GROUPS = np.array([0, 2, 0, 1, 2, 2])


def penalty_by_loops(x, l1, group):
    blocks = [[v for v, g in zip(x, GROUPS, strict=True) if g == label] for label in range(3)]
    return l1 * sum(map(abs, x)) + group * sum(sum(v * v for v in b) ** 0.5 for b in blocks)


def solve(solver, loss, penalty, params, steps):
    def step(_, carry):
        params, state = carry
        gradient = jax.grad(loss)(params)
        updates, state = solver.update(gradient, state, params, penalty=penalty, value_fn=loss)
        return optax.apply_updates(params, updates), state

    return jax.lax.fori_loop(0, steps, step, (params, solver.init(params)))[0]


def test_hand_worked_operators():
    v = jnp.array([4, -5, 0.5])
    np.testing.assert_allclose(Lasso(1).prox(v), [3, -4, 0])
    np.testing.assert_allclose(Lasso(1, 2.5, np.zeros(3, int)).prox(v), [1.5, -2, 0])
    assert not Lasso(1, 5, np.zeros(3, int)).prox(v).any()


@given(st.integers(0, 10**6), st.floats(0, 2), st.floats(0, 2), st.floats(0.1, 3))
def test_no_nearby_point_is_better_than_the_prox(seed, l1, group, step):
    rng, lasso = np.random.default_rng(seed), Lasso(l1, group, GROUPS)
    rows = rng.normal(0, 3, (2, 6)).astype(np.float32)
    found = lasso.prox(rows, step)
    assert lasso.residual(found, (found - rows) / step) < 1e-3
    total = sum(penalty_by_loops(x, l1, group) for x in np.asarray(found, float))
    assert lasso(found) == pytest.approx(total, abs=1e-4)
    for v, x in zip(rows, np.asarray(found, float), strict=True):
        others = x + rng.normal(0, 0.05, (30, 6)) * (rng.random((30, 6)) < 0.4)
        costs = [
            ((y - v) ** 2).sum() / 2 / step + penalty_by_loops(y, l1, group) for y in (x, *others)
        ]
        assert costs[0] <= min(costs) + 1e-5


def test_the_residual_measures_each_kind_of_breach():
    lasso, x = Lasso(1, 2, np.array([0, 0, 1, 1])), jnp.array([3.0, 0, 0, 0])
    for gradient, expected in [
        ([-3, 1, 2, 2], 0),
        ([-3.5, 1, 2, 2], 0.5),
        ([-3, -1.25, 2, 2], 0.25),
        ([-3, 1, 4, -5], 3),
    ]:
        assert lasso.residual(x, jnp.array(gradient)) == pytest.approx(expected)


def test_the_penalty_has_a_finite_gradient_at_a_zero_block():
    assert np.isfinite(jax.grad(Lasso(1.0, 1.0, GROUPS))(jnp.zeros(6))).all()


@pytest.mark.parametrize("solver", [proximal.gradient_descent(0.02), proximal.fista(100.0)])
def test_solvers_find_scipys_sparse_group_regression(solver):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(30, 6))
    targets = features @ [2, 0, 0, 0, -1.5, 1] + rng.normal(0, 0.1, 30) + 3

    def loss(params):
        return jnp.square(features @ params["slopes"] + params["level"] - targets).sum() / 2

    def whole(z):
        """Each slope is a difference of two positive parts, and norms are slightly rounded."""
        x = z[:6] - z[6:12]
        norms = np.sqrt(np.bincount(GROUPS, x * x) + 1e-14)
        return (
            ((features @ x + z[12] - targets) ** 2).sum() / 2 + 4 * z[:12].sum() + 3 * norms.sum()
        )

    best = optimize.minimize(whole, np.ones(13), bounds=[(0, None)] * 13, tol=1e-14).x
    penalty = {"slopes": Lasso(4, 3, GROUPS), "level": Lasso()}
    found = solve(solver, loss, penalty, {"slopes": jnp.zeros(6), "level": jnp.zeros(())}, 500)
    np.testing.assert_allclose(found["slopes"], best[:6] - best[6:12], atol=1e-3)
    assert np.flatnonzero(found["slopes"]).tolist() == [0, 4, 5]
    assert proximal.kkt_residual(penalty, found, jax.grad(loss)(found)) < 1e-3


def test_fista_backs_away_from_overflow_and_rests_at_zero():
    def loss(x):
        return (jnp.exp(x) - jnp.array([1000, 1.2]) * x).sum()

    found = solve(proximal.fista(), loss, Lasso(0.5), jnp.zeros(2), 200)
    np.testing.assert_allclose(found, [np.log(999.5), 0], atol=1e-4)
    assert not solve(proximal.fista(), loss, Lasso(2000.0), jnp.zeros(2), 2000).any()
