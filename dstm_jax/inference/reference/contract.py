"""The contract of a prior: its fast functions say what its NumPyro declaration says."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float
from numpyro import handlers

from dstm_jax.checks import check_choice, check_whole
from dstm_jax.corpus.corpus import Corpus
from dstm_jax.inference.cvb0.rules.base import normalised
from dstm_jax.inference.learning.learner import Learner
from dstm_jax.inference.learning.pooling import Pool
from dstm_jax.inference.reference.engines import check_batches, check_gibbs
from dstm_jax.inference.reference.exact.rows import Declaration, Row, row_posterior
from dstm_jax.models.collapsed import log_sequence
from dstm_jax.models.priors.dirichlet import DirichletPrior
from dstm_jax.models.priors.one_topic import OneTopicPrior
from dstm_jax.models.priors.printed import as_declared
from dstm_jax.models.priors.prior import Prior, Table, arrays_of, as_prior, checked, prepared
from dstm_jax.models.row_counts import RowCounts

DOCUMENTS = ["plum pear plum", "bolt nut gear", "fig nut", "pear fig gear gear"]
DRAWS = 4000
TOLERANCE = 1e-4
HYPERPRIOR_DRAWS, DISTANCES = 200, (3.0, 30.0, 3000.0)

Counts = Float[np.ndarray, "rows size"]


def check_prior(prior: Any, side: str | None = None, docs: Any = None, n_topics: int = 3) -> None:
    """Raise an AssertionError that names the first statement which the prior makes false.

    `side` is "word" or "doc"; by default "word", unless the prior cannot serve as that. `docs`
    are what it is prepared for: give a few if it needs certain words or columns.
    """
    check_choice("side", side, ("word", "doc", None))
    check_whole("n_topics", n_topics, 2)
    corpus = Corpus.of(DOCUMENTS if docs is None else docs)
    side = side or _usual_side(as_prior(prior, "word"), corpus, n_topics)
    prior = checked(prior, side, corpus.n_words if side == "word" else n_topics)
    if prior.is_derived:
        with _statement("the function gives a prior"):
            prepared(prior, side, corpus, n_topics)
    prior = as_declared(prepared(prior, side, corpus, n_topics))
    shape = (len(corpus), n_topics) if side == "doc" else (n_topics, corpus.n_words)
    arrays, lengths = (arrays_of(prior, corpus), corpus.lengths) if side == "doc" else ({}, None)

    def held(prior: Prior) -> Declaration:
        return Declaration(prior.given(arrays).effective().held(), *shape, lengths)

    declared = held(prior)
    _check(declared)
    if prior.learns:
        _check_hyperprior(Declaration(prior.given(arrays), *shape, lengths))
        with _statement("a step of learning leaves the parameters finite"):
            counts = jnp.array(_counts(declared))
            learner = Learner.of(prior, Pool(arrays) if side == "doc" else None)
            prior = jax.jit(Learner.step)(learner, counts, jnp.sign(counts), arrays).prior
            assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(prior))
        # Starting values, often zeros, can hide a mistake.
        _check(declared := held(prior))
    if side == "doc":
        with _statement("a document has the same prior in any batch and block of CVB0"):
            check_batches(prior, corpus, n_topics)
        if not declared.prior.has_one_topic():
            with _statement("Gibbs sampling follows the declaration"):
                check_gibbs(declared, corpus)


def _check(declared: Declaration) -> None:
    prior, counts = declared.prior, _counts(declared)
    with _statement("the declaration gives a positive concentration for each row and cell"):
        drawn = np.asarray(handlers.seed(prior.declare, 0)(*declared[1:]))
        assert drawn.shape == counts.shape, f"its shape is {drawn.shape}, not {counts.shape}"
        assert (np.isfinite(drawn) & (drawn > 0)).all(), f"it holds {drawn.min()}"

    # Two tokens in the first row and one in the next are likely enough to be met in draws.
    for cell in (0, 1):
        few = np.zeros_like(counts)
        few[0, 0], few[1:2, cell] = 2, 1
        with _statement("the declaration's sites can be enumerated, and scored under jit"):
            score = _collapsed_score(declared, few)
        with _statement("draws from the declaration have the chances of its collapsed score"):
            mean, error = _simulated_chance(declared, few)
            gap = abs(mean - np.exp(score))
            assert gap <= 5 * error + TOLERANCE * mean, f"{mean:.4g} against {np.exp(score):.4g}"
    # A mixture has no pseudo-counts.
    if prior.selects or not prior.has_one_topic():
        _check_fast_functions(declared, counts)


def _check_hyperprior(declared: Declaration) -> None:
    prior, rng = declared.prior, np.random.default_rng(0)
    with _statement("no draw of the sites gives a negative concentration"):
        keys = jax.random.split(jax.random.key(0), HYPERPRIOR_DRAWS)
        drawn = jax.lax.map(lambda key: handlers.seed(prior.declare, key)(*declared[1:]), keys)
        assert not (drawn < 0).any(), f"one holds {np.nanmin(drawn):.3g}"
    with _statement("the parameters' prior density does not rise without end"):
        directions = jax.tree.map(lambda x: rng.normal(size=np.shape(x)), prior.position)
        for sign in (1, -1) if directions else ():
            far = (optax.tree.scale(sign * distance, directions) for distance in DISTANCES)
            penalties = np.array([prior.at_position(point).whole_penalty() for point in far])
            falls = (penalties[1:] < penalties[:-1]).all()
            assert not falls, f"the penalty falls to {penalties[-1]:.3g}; check its sign"


def _check_fast_functions(declared: Declaration, counts: Counts) -> None:
    rows = np.arange(min(declared.rows, 4))
    exact = Row(
        *_stacked(
            [row_posterior(declared, row, counts[None, row].astype(int)) for row in rows.tolist()]
        )
    )
    table, prior = jnp.array(counts, jnp.float32), declared.prior
    if declared.lengths is not None:
        prior = prior.over_topics(declared.size, declared.size, short=True) or prior

    with _statement(
        "counts plus pseudo-counts give the next token's chances under the declaration"
    ):
        weights = _smoothed(prior, table)
        _assert_close(normalised(weights)[rows], exact.means)
    if declared.lengths is not None and declared.prior.defines("log_prob"):
        with _statement("log_prob is the log chance of the counts under the declaration"):
            some = table * (np.arange(declared.rows) < len(rows))[:, None]
            found = declared.prior.log_prob(RowCounts.of(some, jnp.sign(some), True))
            expected = exact.log_probs.sum()
            assert np.isclose(found, expected, 10 * TOLERANCE), f"{found:.5g}, not {expected:.5g}"
    with _statement("selectors are the posterior chances of the site 'selected'"):
        if (selectors := prior.selectors(table, jnp.sign(table))) is not None:
            assert exact.selectors is not None, "the declaration has no such site"
            _assert_close(selectors[rows], exact.selectors, floor=1)
    with _statement("pseudo_counts works cell by cell, in any layout"):
        summary = prior.summarise(table, jnp.sign(table))
        summary = jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, table.shape).T[::-2], summary)
        some = table.T[::-2]
        _assert_close(some + prior.pseudo_counts(summary, some, jnp.sign(some)), weights.T[::-2])
    with _statement("the prior gives the same under jit"):
        _assert_close(jax.jit(_smoothed)(prior, table), weights)
    with _statement("the prior gives the same under vmap"):
        pair = jax.tree.map(lambda leaf: jnp.stack([jnp.asarray(leaf)] * 2), prior)
        both = jax.vmap(_smoothed)(pair, jnp.stack([table, 2 * table]))
        _assert_close(both, jnp.stack([weights, _smoothed(prior, 2 * table)]))


def _counts(declared: Declaration) -> Counts:
    """Rows with 3, 1 or 2 occupied cells in turn, but no more than a cap allows."""
    rng, counts = np.random.default_rng(0), np.zeros((declared.rows, declared.size))
    cap = getattr(declared.prior, "max_topics", None)
    most = min(declared.size, cap if isinstance(cap, int) else 3)
    for row in range(declared.rows):
        cells = rng.choice(declared.size, min((3, 1, 2)[row % 3], most), replace=False)
        counts[row, cells] = rng.integers(1, 4, len(cells))
    return counts


def _collapsed_score(declared: Declaration, counts: Counts) -> float:
    if isinstance(declared.prior, OneTopicPrior):
        declared = Declaration(DirichletPrior(declared.prior.smoothing), 1, declared.size)
        counts = np.sign(counts).sum(0, keepdims=True)
    rows = enumerate(counts[:2, None].astype(int))
    return sum(float(row_posterior(declared, row, one).log_probs[0]) for row, one in rows)


def _simulated_chance(declared: Declaration, counts: Counts) -> tuple[float, float]:
    """The chance of the counts' tokens, as a mean over draws, and its standard error."""

    def chance(key: Array) -> Array:
        concentration = handlers.seed(declared.prior.declare, key)(*declared[1:])
        return jnp.exp(
            log_sequence(jnp.asarray(concentration, float)[:2], jnp.array(counts[:2])).sum()
        )

    with jax.enable_x64(True):
        keys = jax.random.split(jax.random.key(0), DRAWS)
        chances = np.asarray(jax.lax.map(chance, keys))
    return chances.mean(), chances.std() / np.sqrt(DRAWS)


def _smoothed(prior: Prior, counts: Table) -> Table:
    return prior.smooth(counts, jnp.sign(counts))


def _stacked(rows: list[Row]) -> Any:
    return jax.tree.map(lambda *parts: np.concatenate(parts), *rows)


def _assert_close(found: Any, expected: Any, floor: float = 0.01) -> None:
    gaps = np.abs(np.asarray(found) - expected) / (np.abs(expected) + floor / expected.shape[-1])
    worst = np.unravel_index(np.argmax(gaps), gaps.shape)
    detail = f"cell {list(map(int, worst))} has {found[worst]:.5g}, not {expected[worst]:.5g}"
    assert gaps[worst] <= 10 * TOLERANCE, detail


def _usual_side(prior: Prior, corpus: Corpus, n_topics: int) -> str:
    try:
        prior.check("word", corpus.n_words)
        if prior.has_hyperprior:
            prepared(prior, "word", corpus, n_topics)
    except ValueError:
        return "doc"
    return "word"


@contextmanager
def _statement(claim: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        detail = str(error).partition("\n")[0] or type(error).__name__
        raise AssertionError(f"it is not true that {claim}: {detail}") from error
