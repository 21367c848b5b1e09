"""The prior of LDA."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from dstm_jax.checks import check_positive
from dstm_jax.models.priors.prior import Prior


class DirichletPrior(Prior):
    """Each row is drawn from Dirichlet(`smoothing`): one number, or one for each cell."""

    smoothing: Float[ArrayLike, "*#rows #size"] = 0.1

    def concentration(self) -> Float[Array, "*#rows #size"]:
        return jnp.asarray(self.smoothing, float)

    def check(self, side: str, size: int) -> None:
        check_positive(f"{side}_smoothing", self.smoothing, shape=None)
        shape = np.shape(self.smoothing)
        if shape[-1:] not in ((), (size,)) or len(shape) > (1 if side == "doc" else 2):
            raise ValueError(f"{side}_smoothing must be one number or {size}, not of shape {shape}")
