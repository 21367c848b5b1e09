"""What is known of words from outside a corpus, lined up with its vocabulary.

Each function takes a source and a vocabulary. A source is a name, a path, a mapping from words, or
an array with a row for each word.
"""

from dstm_jax.resources.frequency import probabilities
from dstm_jax.resources.grouping import groups
from dstm_jax.resources.matching import Found
from dstm_jax.resources.word_vectors import reduced, vectors

__all__ = ["Found", "groups", "probabilities", "reduced", "vectors"]
