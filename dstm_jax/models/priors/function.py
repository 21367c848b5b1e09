"""A plain NumPyro function as a prior."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, field, replace
from functools import partial
from typing import Any, ClassVar, Literal, Self

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, ArrayLike, Float, Int

from dstm_jax.checks import check_choice, is_auto
from dstm_jax.corpus.corpus import Corpus, column_names
from dstm_jax.corpus.covariates import column
from dstm_jax.models.priors.learned import LearnedPrior, learned
from dstm_jax.models.priors.prior import ByDocument, Parameters, Prior, arrays_of
from dstm_jax.models.proximal import Lasso, fista
from dstm_jax.models.special import computed_once
from dstm_jax.models.traced import Data, Traced
from dstm_jax.models.tree import static

FIRST_SCALE = 0.1  # of the variational Gaussians
# Steps shrink with the root of their number from here on, so that their noise dies down.
STEP_SIZE, FULL_STEPS = 0.1, 100
# Few variables are tied by many tokens and need many steps; many have few tokens each.
STEPS, FEW_STEPS, MANY_VARIABLES = 20, 4, 10_000
# Three Gauss-Hermite points give the mean of a polynomial of degree 5.
NODES, NODE_WEIGHTS = np.sqrt(3) * np.array([-1, 0, 1]), np.array([1, 4, 1]) / 6
N_PAIRS = 64


class FunctionPrior(LearnedPrior):
    """The prior that `function(data)` declares with NumPyro sites. `TopicModel` makes one of any
    function; make it yourself to change a setting.

    - `method`: "variational" fits a Gaussian to each unconstrained variable, and engines use the
      posterior means. "map" finds the mode, with exact zeros for Laplace sites; a learned scale
      may then collapse.
    - `optimizer`, `steps`: as for any `LearnedPrior`. "auto" is 20 steps, or 4 for a large prior.
    """

    function: Any = static(None)
    _: KW_ONLY
    method: Literal["variational", "map"] = static("variational")
    steps: Any = static("auto")
    side: str = field(default="doc", repr=False, metadata={"static": True})
    traced: Traced | None = field(default=None, repr=False, metadata={"static": True})
    locations: Any = learned(None)  # by sample site, unconstrained
    log_scales: Any = learned(None)
    points: Any = learned(None)  # by `param` site
    columns: Any = field(default=None, repr=False)
    drawn: Any = field(default=None, repr=False)  # values of the sites, in place of those learned

    has_hyperprior: ClassVar[bool] = True

    def __repr__(self) -> str:
        return f"FunctionPrior({getattr(self.function, '__name__', self.function)})"

    @property
    def values(self) -> dict[str, Any]:
        """The posterior mean of each site."""
        values = self._means()
        derived = self._traced.derived(values)
        if derived and self.drawn is None and self.log_scales is not None:
            derived = _mean_derived(self.given({}))
        return values | derived

    @property
    def levels(self) -> dict[str, tuple[str, ...]]:
        """What the codes of each column stand for."""
        return self._traced.levels

    def effective(self) -> Prior:
        return self._traced.prior(self._means(), self.columns or self._traced.typical(0))

    def concentration(self) -> Float[ArrayLike, "#rows #size"]:
        if self._traced.columns and self.columns is None:
            raise ValueError("this prior has no documents; use model.program(corpus).doc_prior")
        return self.effective().concentration()

    def realised(self) -> Prior:
        traced = self._traced
        if traced.columns and self.columns is None:
            raise ValueError("this prior has no documents; use model.program(corpus)")
        if not self.learns:
            return self.effective()
        return traced.over_documents(traced.story, self.columns or {})

    def declare(
        self, rows: int, size: int, lengths: Int[ArrayLike, " rows"] | None = None
    ) -> Float[Array, "rows size"]:
        return self.realised().declare(rows, size, lengths)

    def penalty(self) -> Float[Array, ""]:
        if self.drawn is not None:
            return self._traced.penalty(self.drawn)
        return self._traced.values(self.locations | self.points)[1]

    def lassos(self) -> dict[str, Any]:
        if not (self.traced and self.traced.lassos):
            return {}
        lassos = self.traced.lassos
        return {"locations": {name: Lasso(float(name in lassos)) for name in self.locations}}

    def objective(self, log_prob: Callable[[Self], Array], key: Array) -> Float[Array, ""]:
        """Minus the evidence lower bound, from two opposite draws, whose errors mostly cancel."""
        if self.log_scales is None:
            return super().objective(log_prob, key)
        noise = computed_once(optax.tree.random_like(key, self.locations, jax.random.normal))

        def at(distance: Array) -> Array:
            return self._moved(distance, noise).objective(log_prob, key)

        return jax.vmap(at)(jnp.array([-1.0, 1.0])).mean() - optax.tree.sum(self.log_scales)

    def default_optimizer(self) -> optax.GradientTransformation:
        if self.lassos():
            return fista()
        # Momentum that outlasts a sweep's steps would make noise look like drift, and never settle.
        momentum = 1 - 2 / min(max(self.n_steps, 2), STEPS)
        return optax.adam(lambda step: STEP_SIZE / jnp.sqrt(1 + step / FULL_STEPS), momentum, 0.99)

    @property
    def position(self) -> Parameters:
        return self.locations if self.learns else {}

    def at_position(self, position: Parameters) -> Self:
        return replace(self, locations=position, log_scales=None) if position else self

    def draw_position(self, key: Array) -> Parameters:
        from dstm_jax.models.sites import drawn_point

        traced = self._traced
        story = partial(traced.story, traced.typical(1))
        return drawn_point(story, traced.lassos, key) if self.learns else {}

    def with_values(self, values: Parameters) -> Self:
        return replace(self, drawn={name: values[name] for name in self._traced.shapes}, steps=0)

    @property
    def n_steps(self) -> int:
        if not is_auto(self.steps):
            return int(self.steps)
        return STEPS if optax.tree.size(self.locations) <= MANY_VARIABLES else FEW_STEPS

    @property
    def has_optimum(self) -> bool:
        return self.log_scales is None

    @property
    def learns(self) -> bool:
        return bool(self.steps and (self.locations or self.points))

    def by_document(self, corpus: Corpus) -> ByDocument:
        read = self._traced.columns.items()
        return {name: coding.read(name, column(corpus, name)) for name, coding in read}

    def given(self, arrays: ByDocument) -> Self:
        return replace(self, columns=arrays if jax.tree.leaves(arrays) else None)

    def check(self, side: str, size: int) -> None:
        if not callable(self.function):
            raise ValueError(f"function must take data and give a prior, not be {self.function!r}")
        check_choice("method", self.method, ("variational", "map"))
        LearnedPrior.check(replace(self, steps=1) if is_auto(self.steps) else self, side, size)

    def for_words(self, vocabulary: list[str]) -> Self:
        return replace(self, side="word")

    def for_corpus(self, corpus: Corpus, n_topics: int) -> Self:
        """A fitted prior goes on from what it has learned."""
        from dstm_jax.models.binding import bound

        if self.traced is not None:
            same_words = self.traced.vocabulary == column_names(corpus.vocabulary, corpus.n_words)
            if self.traced.n_topics != n_topics or not (same_words or self.side == "doc"):
                raise ValueError(
                    "this FunctionPrior was fitted to other topics or words; pass its .function"
                )
            return replace(self, report=None)
        traced, start = bound(self.function, self.side, corpus, n_topics, self.method == "map")
        log_scales = jax.tree.map(lambda x: np.full_like(x, np.log(FIRST_SCALE)), start.locations)
        return replace(
            self,
            traced=traced,
            locations=start.locations,
            log_scales=log_scales if self.method == "variational" else None,
            points=start.points,
        )

    def extended(self, frequencies: Any, batch: Corpus, n_topics: int) -> None:
        return None

    @property
    def _traced(self) -> Traced:
        if self.traced is None:
            raise ValueError("this prior is not fitted; the fitted one is on the model")
        return self.traced

    def _moved(self, distance: ArrayLike, directions: Mapping[str, ArrayLike]) -> Self:
        """The point that lies this many standard deviations from the centre."""
        locations = {
            name: centre + distance * jnp.exp(self.log_scales[name]) * directions[name]
            for name, centre in self.locations.items()
        }
        return replace(self, locations=locations, log_scales=None)

    def _means(self) -> dict[str, Array]:
        if self.drawn is not None:
            return self.drawn
        if self.log_scales is None:
            return self._traced.values(self.locations | self.points)[0]
        # Neighbours move in opposite directions, or a simplex would take their noise as shared.
        signs = {
            name: 1 - 2 * (jnp.arange(jnp.size(centre)).reshape(jnp.shape(centre)) % 2)
            for name, centre in self.locations.items()
        }
        at_nodes = jax.vmap(lambda node: self._moved(node, signs)._means())(jnp.float32(NODES))
        return jax.tree.map(lambda x: jnp.average(x, 0, jnp.float32(NODE_WEIGHTS)), at_nodes)


@jax.jit
def _mean_derived(prior: FunctionPrior) -> dict[str, Array]:
    """The mean of each deterministic site, over pairs of opposite draws."""

    def add_pair(total: dict[str, Array], key: Array) -> tuple[dict[str, Array], None]:
        noise = optax.tree.random_like(key, prior.locations, jax.random.normal)
        for distance in -1, 1:
            derived = prior._traced.derived(prior._moved(distance, noise)._means())
            total = optax.tree.add_scale(total, 1 / (2 * N_PAIRS), derived)
        return total, None

    zeros = optax.tree.zeros_like(prior._traced.derived(prior._means()), jnp.float32)
    return jax.lax.scan(add_pair, zeros, jax.random.split(jax.random.key(0), N_PAIRS))[0]


def as_function(prior: Prior, side: str) -> FunctionPrior:
    """The function prior that a class declares."""
    if isinstance(prior, FunctionPrior):
        return prior
    return FunctionPrior(_Declaration(prior, side), side=side)


def with_hyperprior(prior: Prior, side: str, corpus: Corpus, n_topics: int) -> Prior:
    """A class whose `declare` has continuous sites and no fast form is run as a function."""
    if len(prior.parts) > 1:
        return prior.with_parts([with_hyperprior(p, side, corpus, n_topics) for p in prior.parts])
    if isinstance(prior, LearnedPrior) or not prior.defines("declare"):
        return prior
    if prior.has_one_topic() or not prior.is_dirichlet:
        return prior
    from dstm_jax.models.sites import continuous_sites

    if side == "word":
        sites = continuous_sites(lambda: prior.declare(n_topics, corpus.n_words))
    else:
        given = prior.given(arrays_of(prior, corpus))
        rows = len(corpus) if prior.varies else 2
        sites = continuous_sites(lambda: given.declare(rows, n_topics, np.ones(rows, int)))
        if sites and (
            prior.varies or sites != continuous_sites(lambda: prior.declare(3, n_topics))
        ):
            raise ValueError(
                f"{type(prior).__name__} has continuous sites and differs by document; write it as "
                "a function, or give it summarise and pseudo_counts"
            )
    return as_function(prior, side).for_corpus(corpus, n_topics) if sites else prior


class _Declaration:
    def __init__(self, prior: Prior, side: str) -> None:
        self.prior, self.side, self.__name__ = prior, side, type(prior).__name__

    def __call__(self, data: Data) -> Float[Array, "rows size"]:
        shape = (1, data.n_topics) if self.side == "doc" else (data.n_topics, data.n_words)
        return self.prior.declare(*shape)
