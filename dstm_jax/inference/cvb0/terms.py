"""Which words the topics of a fit select."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float
from scipy.linalg import eigh_tridiagonal
from scipy.special import logsumexp

from dstm_jax.corpus.corpus import Corpus
from dstm_jax.inference.cvb0.fold_in import ROUNDS, FoldIn
from dstm_jax.inference.cvb0.rules import rule_for
from dstm_jax.inference.cvb0.rules.base import TINY, Rule
from dstm_jax.inference.cvb0.topics import ByWord, FixedTopics, selectors_of
from dstm_jax.inference.runtime.blocks import Block
from dstm_jax.inference.runtime.compiling import jit
from dstm_jax.inference.runtime.devices import in_float32, share, zeros
from dstm_jax.inference.runtime.job import Fit
from dstm_jax.inference.runtime.passes import run_pass
from dstm_jax.models.priors.focused import FocusedPrior
from dstm_jax.models.priors.printed import PrintedPrior
from dstm_jax.models.priors.prior import ByDocument, Prior, Table
from dstm_jax.models.priors.spike_slab import SpikeSlabPrior

POINTS = 32  # of the quadrature over a word's weight
HALVINGS = 20
RATE_ROUNDS = 30  # between a topic's number of words and the prior odds of each

Cells = Float[np.ndarray, "topics words"]
Row = Float[np.ndarray, " words"]
Sums = tuple[ByWord, ByWord]


def term_selectors(fit: Fit, fold_in: FoldIn, corpus: Corpus, arrays: ByDocument) -> Cells:
    """The chance that each topic selects each word, given the corpus that it was fitted to."""
    prior = fit.word_prior.effective()
    if type(prior) in (FocusedPrior, PrintedPrior):  # their selectors do not read the occupancy
        return selectors_from_counts(fit)
    if isinstance(prior, SpikeSlabPrior) and type(prior).selectors is SpikeSlabPrior.selectors:
        occupied = _occupancy(fit, prior, *_claims(fit, fold_in, corpus, arrays))
    else:
        occupied = fold_in.infer(corpus, arrays, ["occupancy"])["occupancy"]
    return selectors_of(prior, fit.counts, occupied)


def selectors_from_counts(fit: Fit) -> Cells:
    """Without the corpus, each count is taken to be Poisson."""
    return selectors_of(fit.word_prior, fit.counts, -np.expm1(-fit.counts))


@in_float32
def _occupancy(fit: Fit, prior: SpikeSlabPrior, counts: Cells, vacancy: Cells) -> Cells:
    """The chance that a topic holds a token of a word, with the word's weight integrated out.

    Under CVB0 a small expected count earns a weight, which earns the count again. So the
    responsibilities alone would give a topic many words of the topics that it is mixed with.
    """
    rows = zip(counts, vacancy, fit.weights, strict=True)
    evidence = np.array([_log_evidence(*row, prior.smoothing) for row in rows], np.float32)
    return np.asarray(_settled(prior, fit.counts, evidence, -np.expm1(vacancy)))


def _log_evidence(counts: Row, vacancy: Row, weights: Row, smoothing: float) -> Row:
    """For a topic that selects a word: the log odds that it holds some of its tokens, not none.

    At a weight u, the tokens are ∏(1 + u a) times as likely as at 0, where a is a token's odds of
    being in the topic for each unit of weight. The prior on u is Gamma(`smoothing`).
    """
    # Stand-ins for the tokens: equal ones, with the same expected count and chance of none.
    low, high = np.zeros(len(counts)), np.ones(len(counts))
    for _ in range(HALVINGS):
        chance = (low + high) / 2
        too_sure = counts * np.log1p(-chance) < vacancy * chance
        low, high = np.where(too_sure, low, chance), np.where(too_sure, chance, high)
    n_tokens, odds = counts / chance, chance / (1 - chance) / np.maximum(weights, TINY)

    points, masses = _gamma_quadrature(smoothing)
    log_ratios = np.maximum(n_tokens[:, None] * np.log1p(odds[:, None] * points), TINY)
    return logsumexp(log_ratios + np.log(-np.expm1(-log_ratios)), 1, masses)


def _gamma_quadrature(shape: float) -> Float[np.ndarray, "2 points"]:
    """Gauss-Laguerre points and masses. SciPy's own overflow past a shape of 171."""
    degrees = np.arange(POINTS, dtype=float)
    beside = np.sqrt(degrees[1:] * (degrees[1:] + shape - 1))
    points, vectors = eigh_tridiagonal(2 * degrees + shape, beside)
    return np.array([np.maximum(points, 0), vectors[0] ** 2])


@jit
def _settled(prior: Prior, counts: Table, evidence: Table, occupied: Table) -> Table:
    def refine(_: int, occupied: Table) -> Table:
        spare = prior.summarise(counts, occupied)  # the chance that an empty cell is selected
        alone = jax.nn.sigmoid(jnp.log(spare) + evidence)
        # Cells were weighed one by one, but every word of the corpus is in some topic.
        somewhere = -jnp.expm1(jnp.log1p(-alone).sum(0))
        return jnp.where(counts.sum(0) > 0, alone / jnp.maximum(somewhere, TINY), 0)

    return jax.lax.fori_loop(0, RATE_ROUNDS, refine, occupied)


@in_float32
def _claims(fit: Fit, fold_in: FoldIn, corpus: Corpus, arrays: ByDocument) -> tuple[Cells, Cells]:
    """Each cell's expected count and log chance of being empty, against the fitted topics."""
    mesh, topics = fold_in.mesh, fold_in.topics
    sums = zeros(mesh, *topics.weights.shape), zeros(mesh, *topics.weights.shape)
    for short, stacks in fold_in.stacks(corpus, arrays):
        rule = fold_in.rule(short)
        if short and (by_sets := _by_sets(fit.doc_prior, fold_in.n_topics)):
            rule = share(mesh, rule_for(by_sets, fold_in.n_topics, len(topics.sizes), short))
        sums, _ = run_pass(_claims_step, mesh, (rule, topics), stacks, sums)
    counts, vacancy = (np.asarray(table)[:, : corpus.n_words, : fold_in.n_topics] for table in sums)
    return counts.sum(0).T, vacancy.sum(0).T


def _by_sets(prior: Prior, n_topics: int) -> SpikeSlabPrior | None:
    """The set rule in place of the token rule, if its candidates hold most short texts' topics.

    The token rule keeps one mode of a short text, and so slights the topics of the other modes.
    """
    if type(prior) is not SpikeSlabPrior or prior.rule_name(short=True) != "tokens":
        return None
    cap = prior.cap(short=True)
    most = min(cap or n_topics, SpikeSlabPrior.candidates)
    if np.exp(prior.size_log_probs(n_topics, cap))[: most + 1].sum() < 0.5:
        return None
    return SpikeSlabPrior(prior.smoothing, prior.weak_smoothing, prior.selection, most, "sets")


def _claims_step(
    shared: tuple[Rule, FixedTopics], sums: Sums, block: Block, _kept: None
) -> tuple[Sums, None, None]:
    (rule, topics), (counts, vacancy) = shared, sums
    claims = rule.update(block, topics.evidence(block), None, ROUNDS).responsibilities
    # Unlike `log_vacancy`, this keeps the digits of small responsibilities.
    log_absent = jnp.log1p(-jnp.minimum(claims, 1 - 1e-7))
    return (block.add_by_word(counts, claims), block.add_by_word(vacancy, log_absent)), None, None
