"""The plain priors that engines run, computed for the host."""

import jax
import numpy as np

from dstm_jax.inference.runtime.blocks import power_of_two
from dstm_jax.inference.runtime.compiling import jit
from dstm_jax.inference.runtime.devices import in_float32
from dstm_jax.models.priors.prior import ByDocument, Prior, in_effect

LEAST_ROWS = 256

_in_effect = jit(in_effect)


@in_float32
def on_host(prior: Prior, arrays: ByDocument) -> tuple[Prior, ByDocument]:
    """`in_effect`, through one of few programs."""
    if not prior.is_derived:
        return prior, arrays
    n_documents = max(map(len, arrays.values()), default=0)
    n_padded = max(power_of_two(n_documents), LEAST_ROWS)
    arrays = {name: np.resize(a, (n_padded, *a.shape[1:])) for name, a in arrays.items()}
    plain, tables = jax.device_get(_in_effect(prior, arrays))
    for table in tables.values():
        if not (np.isfinite(table).all() and (table >= 0).all()):
            raise FloatingPointError(
                "the document prior gives a concentration that is negative or not finite; "
                "keep it positive, as exp does, and scale its columns to about 1"
            )
    return plain, {name: table[:n_documents] for name, table in tables.items()}


def plain_form(prior: Prior) -> Prior:
    """What a prior that reads no column stands for, with Python's numbers where it can."""
    if not prior.is_derived:
        return prior
    return jax.tree.map(lambda x: x if x.ndim else x.item(), on_host(prior, {})[0])
