"""What the trace of a NumPyro function says of its continuous latent variables."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jaxtyping import Array, Float
from numpyro import handlers
from numpyro.distributions.transforms import AffineTransform, Transform, biject_to

from dstm_jax.models.selection import unwrapped

Story = Callable[[], Any]  # NumPyro code that ends in a prior
Point = dict[str, Array]  # by site, on the whole real line

EDGE = 80.0  # stands for a draw that float32 has rounded onto the edge of its support
JITTER = 1e-3  # a product of two sites has no gradient where both are zero


class Start(NamedTuple):
    locations: Point  # of the sample sites
    points: Point  # of the `param` sites
    lassos: tuple[str, ...]  # the sites whose density is left to proximal steps


class Run(NamedTuple):
    values: dict[str, Array]
    penalty: Float[Array, ""]  # minus the log density of the point, less that under the lassos
    result: Any


def start_of(story: Story, proximal: bool) -> Start:
    """Every site in the middle of its prior. Raises a ValueError for one that cannot be learned."""
    locations, points, lassos, rng = {}, {}, [], np.random.default_rng(0)

    def centre(site: dict[str, Any]) -> Any:
        name = site["name"]
        if site["type"] == "param":
            value = site["args"][0]
            value = value(jax.random.key(0)) if callable(value) else value
            points[name] = _transform(site, False).inv(jnp.asarray(value, float))
            return value
        if not _is_latent(site):
            return None
        if site["fn"].support.is_discrete:
            raise ValueError(
                f"the site {name!r} is discrete, and a function may have only continuous ones. "
                "Return a SpikeSlabPrior, or write a subclass of dstm.Prior with declare, "
                "summarise and pseudo_counts"
            )
        if isinstance(site["kwargs"]["rng_key"], jax.core.Tracer):
            raise ValueError(
                f"the site {name!r} is inside NumPyro's scan or cond. Draw all its values in one "
                "site, and then combine them with cumsum or jax.lax.scan"
            )
        lasso = proximal and isinstance(unwrapped(site["fn"]), dist.Laplace)
        transform = _transform(site, lasso)
        middle = np.nan_to_num(transform.inv(_middle(site)), posinf=0, neginf=0)
        locations[name] = jnp.float32(middle + JITTER * rng.standard_normal(np.shape(middle)))
        lassos.extend([name] * lasso)
        return transform(locations[name])

    handlers.trace(handlers.substitute(handlers.seed(story, 0), substitute_fn=centre)).get_trace()
    return Start(locations, points, tuple(lassos))


def run_at(story: Story, point: Point, lassos: tuple[str, ...]) -> Run:
    """Run the story with every site at its place in `point`."""
    log_density = jnp.zeros(())

    def constrained(site: dict[str, Any]) -> Any:
        nonlocal log_density
        if site["type"] != "param" and not _is_latent(site):
            return None
        name = site["name"]
        transform = _transform(site, name in lassos)
        value = transform(point[name])
        if site["type"] == "sample" and name not in lassos:
            log_density += transform.log_abs_det_jacobian(point[name], value).sum()
        return value

    with (
        handlers.block(),
        handlers.trace() as trace,
        handlers.substitute(substitute_fn=constrained),
    ):
        result = story()
    log_density += _log_density(site for name, site in trace.items() if name not in lassos)
    return Run({name: trace[name]["value"] for name in point}, -log_density, result)


def run_with(story: Story, values: dict[str, Array]) -> Run:
    """Run the story at these values of its sites. The run's own are of the deterministic ones."""
    with handlers.block(), handlers.trace() as trace, handlers.substitute(data=values):
        result = story()
    derived = {n: site["value"] for n, site in trace.items() if site["type"] == "deterministic"}
    return Run(derived, -_log_density(trace.values()), result)


def drawn_point(story: Story, lassos: tuple[str, ...], key: Array) -> Point:
    sites = handlers.trace(handlers.seed(story, key)).get_trace()
    if any(site["type"] == "sample" and site["is_observed"] for site in sites.values()):
        raise ValueError("a prior with a factor or an observed site cannot be drawn from")
    latent = {name: site for name, site in sites.items() if _is_latent(site)}
    point = {n: _transform(site, n in lassos).inv(site["value"]) for n, site in latent.items()}
    return jax.tree.map(partial(jnp.nan_to_num, posinf=EDGE, neginf=-EDGE), point)


def continuous_sites(story: Story) -> dict[str, tuple[int, ...]]:
    """The shapes of its continuous latent variables."""
    sites = handlers.trace(handlers.seed(story, 0)).get_trace()
    latent = {name: site for name, site in sites.items() if _is_latent(site)}
    return {n: jnp.shape(s["value"]) for n, s in latent.items() if not s["fn"].support.is_discrete}


def _log_density(sites: Iterable[dict[str, Any]]) -> Float[Array, ""]:
    total = jnp.zeros(())
    for site in sites:
        if site["type"] == "sample":
            scale = 1 if site["scale"] is None else site["scale"]
            total += (scale * site["fn"].log_prob(site["value"])).sum()
    return total


def _is_latent(site: dict[str, Any]) -> bool:
    return site["type"] == "sample" and not site["is_observed"]


def _transform(site: dict[str, Any], lasso: bool) -> Transform:
    """From the real line to the site's support. Under a lasso, from a standard Laplace."""
    if site["type"] == "param":
        return biject_to(site["kwargs"].get("constraint", dist.constraints.real))
    if lasso:
        laplace = unwrapped(site["fn"])
        return AffineTransform(laplace.loc, laplace.scale)
    return biject_to(site["fn"].support)


def _middle(site: dict[str, Any]) -> Array:
    """The median, or else the mean. One from draws would favour some topics by chance."""
    shape, kind = site["fn"].shape(site["kwargs"]["sample_shape"]), unwrapped(site["fn"])
    for middle in (lambda: kind.icdf(0.5), lambda: kind.mean):
        try:
            return jnp.broadcast_to(middle(), shape)
        except NotImplementedError, ImportError:
            continue
    return kind.support.feasible_like(jnp.zeros(shape))
