"""The biterm topic model: a mixture whose items are pairs of words that stand near each other."""

from collections.abc import Collection
from functools import partial

import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Float
from scipy import sparse

from dstm_jax.corpus.corpus import Corpus
from dstm_jax.corpus.nearby import Tokens, followers
from dstm_jax.inference.baselines.passes import WordTable, add_up
from dstm_jax.inference.cvb0.rules.base import TINY, Documents, Entries, normalised
from dstm_jax.inference.runtime.blocks import Block
from dstm_jax.inference.runtime.devices import in_float32, share
from dstm_jax.inference.runtime.job import Fit, History, Job
from dstm_jax.inference.runtime.padding import padded
from dstm_jax.inference.runtime.passes import run_pass
from dstm_jax.inference.runtime.stacks import Stack, shard
from dstm_jax.inference.start.sample import members
from dstm_jax.models.priors.dirichlet import DirichletPrior
from dstm_jax.models.priors.one_topic import OneTopicPrior
from dstm_jax.models.priors.prior import ByDocument
from dstm_jax.models.special import take

PAIRS_AT_ONCE = 2**23  # bounds memory on the host, as does the next
CELLS_AT_ONCE = 2**24
LONGEST_ROW = 2**10  # so that the partners of any word fit the usual block

# Here a block's "document" is one word, its head, and the entries are that word's partners.
Sums = tuple[WordTable, Float[Array, ""]]


def count_biterms(corpus: Corpus, window: int) -> sparse.csr_array:
    """How often each word is followed by each other, folded into the upper triangle."""
    total = sparse.csr_array((corpus.n_words, corpus.n_words), dtype=np.float32)
    for _, tokens, following in followers(corpus, window, PAIRS_AT_ONCE // window):
        total += members(tokens, corpus.n_words).tocsr() @ following
    return (sparse.triu(total) + sparse.tril(total, -1).T).tocsr()


def biterm_step(
    shared: tuple[WordTable, Float[Array, " topics"], float, float, float],
    sums: Sums,
    block: Block,
    _: None,
) -> tuple[Sums, None, None]:
    """CVB0 with nothing stored: a first estimate of a biterm's topics is what is left out."""
    counts, sizes, doc_smoothing, word_smoothing, all_smoothing = shared
    heads = block.arrays["heads"]
    firsts = take(heads, block.owners)
    repeats = (firsts == block.words)[..., None].astype(counts.dtype)

    def joint(own: Entries | float) -> Entries:
        others = jnp.maximum(sizes - own, 0)
        totals = 2 * others + all_smoothing
        first, second = (
            jnp.maximum(take(counts, words) - own * (1 + repeats), 0) + word_smoothing
            for words in (firsts, block.words)
        )
        return (others + doc_smoothing) / (totals * (totals + 1)) * first * (second + repeats)

    chances = joint(normalised(joint(0.0)))
    responsibilities, (table, log_likelihood) = normalised(chances), sums
    table = block.add_by_word(table, responsibilities)
    table = table.at[heads].add(block.sum_tokens(responsibilities))
    chance = chances.sum(-1) / (sizes + doc_smoothing).sum()
    return (table, log_likelihood + (block.counts * jnp.log(chance + TINY)).sum()), None, None


@in_float32
def fit_biterms(job: Job, window: int, doc_smoothing: float, word_smoothing: float) -> Fit:
    corpus, mesh, n_topics, history = job.corpus, job.mesh, job.n_topics, History(job)
    if corpus.lengths.max() < 2:
        raise ValueError("there are no pairs of words to fit: no document has more than one word")
    biterms = count_biterms(corpus, window)
    start = job.start.counts
    places = biterms.sum(0, dtype=float) + biterms.sum(1, dtype=float)
    counts = share(mesh, padded(start * (places / np.maximum(start.sum(1), TINY))[:, None]))

    tops = np.union1d(biterms.indptr, np.arange(0, biterms.nnz, LONGEST_ROW))
    heads = np.searchsorted(biterms.indptr, tops[:-1], "right") - 1
    rows = sparse.csr_array((biterms.data, biterms.indices, tops), (len(heads), corpus.n_words))
    arrays = {"heads": heads.astype(np.int32)}
    stacks = list(shard(mesh, rows, np.arange(len(heads)), n_topics, False, arrays))
    smoothings = doc_smoothing, word_smoothing, word_smoothing * corpus.n_words

    def sweep(counts: WordTable) -> tuple[WordTable, float]:
        shared = counts, counts.sum(0) / 2, *smoothings
        (counts, log_likelihood), _ = add_up(
            biterm_step, mesh, shared, stacks, [None] * len(stacks), [counts.shape, ()]
        )
        # The history divides by tokens, and should give the figure for each word of a biterm.
        return counts, float(log_likelihood) * history.n_tokens / places.sum()

    counts, converged = history.run("model", sweep, counts, job.max_sweeps, job.tolerance)
    table = np.asarray(counts)[: corpus.n_words].T.copy()
    priors = OneTopicPrior(doc_smoothing), DirichletPrior(word_smoothing)
    tables = table, table + np.float32(word_smoothing), table.sum(1) / 2
    return Fit(*tables, *priors, list(history), converged)


class BitermFoldIn:
    """A document's shares are the mean of its biterms' chances of each topic."""

    @in_float32
    def __init__(self, fit: Fit, window: int, doc_smoothing: float, mesh: Mesh) -> None:
        self.window, self.mesh = window, mesh
        self.prior = _unit(fit.sizes.astype(float) + doc_smoothing)
        # A factor for each word changes no biterm's shares, and keeps products from underflowing.
        self.words = _unit(_unit(fit.weights.astype(float)).T).astype(np.float32)
        self.shared = share(mesh, (padded(self.words), self.prior.astype(np.float32)))

    @in_float32
    def infer(
        self, corpus: Corpus, arrays: ByDocument, wanted: Collection[str]
    ) -> dict[str, np.ndarray]:
        n_topics, all_lengths = len(self.prior), corpus.lengths
        shares = np.empty((len(corpus), n_topics), np.float32)
        size = min(PAIRS_AT_ONCE // self.window, CELLS_AT_ONCE // n_topics)
        for rows, tokens, following in followers(corpus, self.window, size):
            lengths = all_lengths[rows]
            owners = np.repeat(np.arange(len(lengths)), lengths)
            by_token = self._by_token(tokens, following)
            alone = lengths[owners] == 1
            by_token[alone] = self.prior * self.words[tokens[alone]]
            sums = members(owners, len(lengths)).tocsr() @ by_token
            sums[lengths == 0] = self.prior
            shares[rows] = _unit(sums)
        return {"doc_topic": shares}

    def _by_token(
        self, tokens: Tokens, following: sparse.csr_array
    ) -> Float[np.ndarray, "tokens topics"]:
        """The sum of the shares of the biterms that each token leads."""
        sums = np.zeros((len(tokens), len(self.prior)), np.float32)
        leading, arrays = np.flatnonzero(np.diff(following.indptr)), {"heads": tokens}
        stacks = shard(self.mesh, following, leading, len(self.prior), True, arrays)
        run_pass(
            _shares_step, self.mesh, self.shared, stacks, collect=partial(Stack.collect, table=sums)
        )
        return sums


def _shares_step(
    shared: tuple[WordTable, Float[Array, " topics"]], _sums: None, block: Block, _kept: None
) -> tuple[None, None, Documents]:
    words, prior = shared
    joint = block.spread(prior * take(words, block.arrays["heads"])) * take(words, block.words)
    return None, None, block.sum_tokens(normalised(joint))


def _unit(rows: Float[np.ndarray, "... n"]) -> Float[np.ndarray, "... n"]:
    return rows / rows.sum(-1, keepdims=True)
