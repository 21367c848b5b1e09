"""A document prior under the real engines, with topics that give every word the same chance."""

import numpy as np

from dstm_jax.corpus.corpus import Corpus
from dstm_jax.inference.cvb0.fold_in import FoldIn
from dstm_jax.inference.reference.exact.rows import Declaration, row_posterior
from dstm_jax.inference.reference.sampling import gibbs_draws
from dstm_jax.inference.runtime.devices import make_mesh
from dstm_jax.inference.runtime.job import Fit
from dstm_jax.models.collapsed import Collapsed
from dstm_jax.models.priors.dirichlet import DirichletPrior
from dstm_jax.models.priors.prior import Prior, arrays_of

DOCUMENTS, COPIES = 4, 300  # the copies fill several blocks
CHAINS, DRAWS = 32, 200


def check_batches(prior: Prior, corpus: Corpus, n_topics: int) -> None:
    flat, sizes = np.ones((n_topics, corpus.n_words), np.float32), np.ones(n_topics, np.float32)
    fold_in = FoldIn.of(Fit(flat, flat, sizes, prior, DirichletPrior(), [], True), make_mesh(None))

    def shares(documents: Corpus) -> np.ndarray:
        return fold_in.infer(documents, arrays_of(prior, documents), ["doc_topic"])["doc_topic"]

    some = np.arange(min(len(corpus), DOCUMENTS))
    rows = np.random.default_rng(0).choice(some, len(some) * COPIES)
    alone = np.vstack([shares(corpus.select([row])) for row in some])
    gap = np.abs(shares(corpus.select(rows)) - alone[rows]).max()
    assert gap < 1e-4, f"a share differs by {gap:.3g}"


def check_gibbs(declared: Declaration, corpus: Corpus) -> None:
    """Compare the chances that a document's first two tokens are both in each topic."""
    n_topics, lengths = declared.size, corpus.lengths
    flat = np.full((n_topics, corpus.n_words), 1 / corpus.n_words)
    model = Collapsed(declared.prior.held(), DirichletPrior(), n_topics, corpus, flat)
    draws, firsts = (
        gibbs_draws(model, CHAINS, DRAWS, seed=0).assignments,
        lengths.cumsum() - lengths,
    )
    for row in np.flatnonzero(lengths > 1)[:DOCUMENTS].tolist():
        exact = np.exp(row_posterior(declared, row, 2 * np.eye(n_topics, dtype=int)).log_probs)
        pairs = draws[:, :, firsts[row] : firsts[row] + 2, None]
        by_chain = (pairs == np.arange(n_topics)).all(2).mean(1)
        found, error = by_chain.mean(0), by_chain.std(0) / np.sqrt(CHAINS)
        detail = f"in document {row} it gives {found.round(3)}, not {exact.round(3)}"
        assert (np.abs(found - exact) <= 5 * error + 0.02).all(), detail
