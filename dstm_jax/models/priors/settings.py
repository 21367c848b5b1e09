"""A prior whose own settings are learned."""

from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import jax.numpy as jnp

from dstm_jax.corpus.corpus import Corpus
from dstm_jax.models.priors.function import FunctionPrior
from dstm_jax.models.priors.prior import Prior
from dstm_jax.models.traced import Data
from dstm_jax.models.tree import static

# Standard deviations in the log. A rate of selection may lie orders of magnitude from one half.
SPREADS = {"smoothing": 1.0, "selection": 2.0}


class LearnedSettings(Prior):
    """Stands for `base` under a log-normal hyperprior around each setting in `names`."""

    base: Prior
    names: tuple[str, ...] = static(())
    side: str = static("doc")

    has_hyperprior: ClassVar[bool] = True

    def check(self, side: str, size: int) -> None:
        self.base.check(side, size)

    def for_words(self, vocabulary: list[str]) -> Self:
        return replace(self, base=self.base.for_words(vocabulary), side="word")

    def for_corpus(self, corpus: Corpus, n_topics: int) -> FunctionPrior:  # type: ignore[override]
        function = _Hyperprior(self.base.for_corpus(corpus, n_topics), self.names)
        return FunctionPrior(function, side=self.side).for_corpus(corpus, n_topics)


@dataclass(frozen=True)
class _Hyperprior:
    # Its trace tells one base from another.
    base: Prior = field(compare=False)
    names: tuple[str, ...]

    def __call__(self, data: Data) -> Prior:
        import numpyro
        import numpyro.distributions as dist

        settings = {}
        for name in self.names:
            centre = jnp.log(jnp.asarray(getattr(self.base, name), float))
            value = numpyro.sample(name, dist.LogNormal(centre, SPREADS[name]).to_event())
            settings[name] = tuple(value) if centre.ndim else value
        return replace(self.base, **settings)
