"""Whether chains agree."""

import numpy as np
from jaxtyping import Float


def mixing(traces: Float[np.ndarray, "chains draws *quantities"]) -> tuple[float, float]:
    """The worst split R-hat, and the least effective sample size; NaN with under 4 draws."""
    from numpyro.diagnostics import effective_sample_size, split_gelman_rubin

    chains, draws = traces.shape[:2]
    if draws < 4:
        return np.nan, np.nan
    traces = np.asarray(traces, float).reshape(chains, draws, -1)
    traces = traces[..., np.ptp(traces, (0, 1)) > 0]
    if not traces.size:
        return 1.0, float(chains * draws)
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(split_gelman_rubin(traces).max()), float(effective_sample_size(traces).min())
