"""Topic models for short and scarce text."""

from typing import Any

import lazy_loader
import numpy as np

# The public names are listed in __init__.pyi and load on first use, so `dstm --help` is quick.
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    # Importing JAX draws from NumPy's global generator, which the user may have seeded by now.
    state = np.random.get_state()  # noqa: NPY002
    try:
        return _load(name)
    finally:
        np.random.set_state(state)  # noqa: NPY002
