"""Which words of raw texts a model may hold: not those that only one text uses.

Such words have identical columns in a fitted model, which would give that text away.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, UInt64
from scipy import sparse

LEAST_TEXTS = 100  # a smaller corpus would have too few words left
# A text with this many copies, and this share of the corpus, is a stock answer or a template.
STOCK_COPIES, STOCK_SHARE = 10, 0.01


class Usage(NamedTuple):
    shared: Bool[np.ndarray, " words"]  # whether more than one text uses the word
    user: UInt64[np.ndarray, " words"]  # the fingerprint of a text that uses it


def usage(counts: sparse.csr_array, vocabulary: list[str]) -> Usage:
    """Texts with the same words are copies, and count as one unless they are stock."""
    hashes = np.fromiter(map(hash, vocabulary), np.int64, len(vocabulary)).view(np.uint64)
    held = np.ones(counts.nnz, np.uint64), counts.indices, counts.indptr
    fingerprints = sparse.csr_array(held, counts.shape) @ hashes
    _, kinds, copies = np.unique(fingerprints, return_inverse=True, return_counts=True)
    stock = copies[kinds] >= max(STOCK_COPIES, STOCK_SHARE * len(kinds))

    n_entries = np.diff(counts.indptr)
    users = np.repeat(fingerprints, n_entries)
    user, shared = np.zeros(len(vocabulary), np.uint64), np.zeros(len(vocabulary), bool)
    user[counts.indices] = users
    shared[counts.indices[(users != user[counts.indices]) | np.repeat(stock, n_entries)]] = True
    return Usage(shared, user)
