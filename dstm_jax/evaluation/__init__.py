"""Scores of fitted topics. Each takes arrays or word lists, so it can score any library's model."""

from dstm_jax.evaluation.coherence import diversity, npmi
from dstm_jax.evaluation.completion import perplexity
from dstm_jax.evaluation.labels import few_label_accuracy, nmi

__all__ = ["diversity", "few_label_accuracy", "nmi", "npmi", "perplexity"]
