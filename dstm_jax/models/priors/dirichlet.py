"""The prior of LDA."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from dstm_jax.checks import check_positive, is_auto
from dstm_jax.models.priors.prior import Prior

WORD_SMOOTHING, MOST_MASS = 0.05, 500.0


class DirichletPrior(Prior):
    """Each row is drawn from Dirichlet(`smoothing`): one number, or one for each cell.

    For words, "auto" is 0.05, or less where a topic's pseudo-counts would add up to over 500.
    """

    smoothing: Any = 0.1

    row_field: ClassVar[str] = "smoothing"

    def concentration(self) -> Float[Array, "*#rows #size"]:
        return jnp.asarray(self.smoothing, float)

    def for_words(self, vocabulary: list[str]) -> Self:
        if not is_auto(self.smoothing):
            return self
        return replace(self, smoothing=min(WORD_SMOOTHING, MOST_MASS / max(len(vocabulary), 1)))

    def check(self, side: str, size: int) -> None:
        if side == "word" and is_auto(self.smoothing):
            return
        check_positive(f"{side}_smoothing", self.smoothing, shape=None)
        shape = np.shape(self.smoothing)
        if shape[-1:] not in ((), (size,)) or len(shape) > (1 if side == "doc" else 2):
            raise ValueError(f"{side}_smoothing must be one number or {size}, not of shape {shape}")
