"""Priors that the package does not know, in a module that another process can import."""

from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

import dstm_jax as dstm


class Drifting(dstm.LearnedPrior):
    """Each topic's weight rises or falls with the column "time"."""

    smoothing: float = 0.2
    slopes: Any = dstm.learned(None)
    times: Any = None

    def for_corpus(self, corpus, n_topics):
        return self if self.slopes is not None else replace(self, slopes=np.zeros(n_topics))

    def by_document(self, corpus):
        return {"times": np.array(corpus.columns["time"], np.float32)}

    def concentration(self):
        return self.smoothing * jnp.exp(self.times[:, None] * self.slopes)

    def penalty(self):
        return jnp.square(self.slopes).sum() / 200


class ByLength(dstm.Prior):
    """Short documents are flat, and long ones have one topic."""

    lengths: Any = None

    def by_document(self, corpus):
        return {"lengths": corpus.lengths}

    def concentration(self):
        return jnp.where(self.lengths[:, None] <= 2, 5.0, 0.05)


def asymmetric(data):
    return numpyro.sample("smoothing", dist.Gamma(1.0, 1.0).expand([data.n_topics]).to_event(1))


def one_scale(data):
    """It serves either side."""
    return numpyro.sample("scale", dist.LogNormal(-0.5, 1.0))


def drifting(data):
    shape = len(data.levels["month"]), data.n_topics
    scale = numpyro.sample("scale", dist.HalfNormal(0.5))
    steps = numpyro.sample("steps", dist.Normal().expand(shape).to_event(2))
    return 0.1 * jnp.exp(scale * steps.cumsum(0))[data.columns["month"]]
