"""Circles on a plane, with like ones near and none overlapping."""

import numpy as np
from jaxtyping import Float, Int

Square = Float[np.ndarray, "points points"]
Places = Float[np.ndarray, "points 2"]

PERPLEXITY = 10
STEPS, EARLY_STEPS = 200, 50
EXAGGERATION = 4  # of attraction in the early steps, in which clusters form


def arranged(distances: Square, radii: Float[np.ndarray, " points"]) -> Places:
    if len(radii) < 4:
        places = np.array([[0, 0], [0.6, 0], [0.3, 0.3]])[: len(radii)]
    else:
        places = _along_axes(_embedded(distances))
        places = places / np.maximum(np.ptp(places, axis=0), 1e-9) * [1.25, 0.7]
    return _pushed_apart(places, radii)


def _embedded(distances: Square) -> Places:
    """By exact t-SNE, since linear maps pile up points that are all far from one another."""
    n = len(distances)
    wanted = _affinities(distances, min(PERPLEXITY, (n - 1) / 3)).astype(np.float32)
    places = np.random.default_rng(0).normal(0, 1e-2, (n, 2)).astype(np.float32)
    move, gains = np.zeros_like(places), np.ones_like(places)
    for step in range(STEPS):
        early = step < EARLY_STEPS
        x, y = places.T.copy()
        near = 1 / (1 + (x - x[:, None]) ** 2 + (y - y[:, None]) ** 2)
        np.fill_diagonal(near, 0)
        pull = (wanted - near / (near.sum() * (EXAGGERATION if early else 1))) * near
        force = pull @ places - pull.sum(1, keepdims=True) * places
        gains = np.where(force * move > 0, gains + 0.2, np.maximum(gains * 0.8, 0.01))
        move = 0.8 * move + n * gains * force
        places += move
    return places


def _affinities(distances: Square, perplexity: float) -> Square:
    """Each point spreads its weight over about this many neighbours. The whole sums to 1."""
    squares = distances**2 + np.diag(np.full(len(distances), np.inf))
    squares -= squares.min(1, keepdims=True)
    sharpness = np.zeros((len(squares), 1))  # its logarithm, found by bisection
    for change in 8 / 2 ** np.arange(14):
        weights = np.exp(-np.exp(sharpness) * squares)
        weights /= weights.sum(1, keepdims=True)
        entropy = -(weights * np.log(weights + 1e-30)).sum(1, keepdims=True)
        sharpness += change * np.sign(entropy - np.log(perplexity))
    return (weights + weights.T) / (2 * len(weights))


def _along_axes(places: Places) -> Places:
    """Centred, with the longest side across."""
    places = places - places.mean(0)
    return places @ np.linalg.svd(places, full_matrices=False)[2].T


def _pushed_apart(places: Places, radii: Float[np.ndarray, " points"]) -> Places:
    places = places + np.random.default_rng(0).normal(0, 1e-4, places.shape)  # parts twins
    room = radii * 1.1 + 0.1 * np.median(radii)
    for _ in range(200):
        a, b = _pairs_within(places[:, 0], room + room.max())
        between = places[a] - places[b]
        distance = np.hypot(*between.T)
        lack = room[a] + room[b] - distance
        if lack.max(initial=0) < 1e-3:
            break
        close = lack > 0
        push = between[close] * (lack / distance / 2)[close, None]
        np.add.at(places, a[close], push)
        np.add.at(places, b[close], -push)
    return places


def _pairs_within(
    x: Float[np.ndarray, " points"], reach: Float[np.ndarray, " points"]
) -> tuple[Int[np.ndarray, " pairs"], Int[np.ndarray, " pairs"]]:
    """Each point with those that follow it on a line, as far as its reach."""
    order = np.argsort(x)
    ends = np.searchsorted(x[order], (x + reach)[order])
    counts = ends - np.arange(1, len(x) + 1)
    following = np.arange(counts.sum()) + np.repeat(ends - counts.cumsum(), counts)
    return np.repeat(order, counts), order[following]
