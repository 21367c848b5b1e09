"""Scores of fitted topics. Each takes arrays or word lists, so it can score any library's model."""

from dstm_jax.evaluation.coherence import coherence, coherence_details, npmi
from dstm_jax.evaluation.completion import perplexity
from dstm_jax.evaluation.labels import (
    few_label_accuracy,
    mutual_information,
    nmi,
    purity,
    svm_accuracy,
)
from dstm_jax.evaluation.words import diversity, exclusivity, stability

__all__ = [
    "coherence",
    "coherence_details",
    "diversity",
    "exclusivity",
    "few_label_accuracy",
    "mutual_information",
    "nmi",
    "npmi",
    "perplexity",
    "purity",
    "stability",
    "svm_accuracy",
]
