"""The spike-and-slab word prior over a weak prior that follows the words' frequencies."""

import dataclasses
from functools import reduce
from numbers import Real
from operator import mul
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import gammaln
from jaxtyping import Array, Float

from dstm_jax.checks import check_positive
from dstm_jax.corpus.corpus import Corpus
from dstm_jax.models.priors.prior import SHORT_TEXT, Summary, Table
from dstm_jax.models.priors.spike_slab import SpikeSlabPrior
from dstm_jax.models.row_counts import RowCounts
from dstm_jax.models.special import log_rising, widened
from dstm_jax.models.urns import ByTopic, DirichletUrn, Urn

# The mean weak prior of a word. It grows with the tokens that a topic has for each word.
LEAST_WEAK, WEAK_PER_TOKEN, MOST_WEAK = 0.25, 0.7, 0.5
EXACT_WORDS = 64  # the exact sum over selectors costs their square
NEWTON_STEPS = 5

Rows = Float[Array, "*rows 1"]


class FocusedPrior(SpikeSlabPrior):
    """A topic draws on every word a little, and selects the few that it uses far more than that.

    - `smoothing`: the Dirichlet weight that selection adds to a word.
    - `weak_smoothing`: the weight of every word, as one number or one for each. By default a fit
      makes it follow the root of the words' frequencies.
    - `selection`: the Beta prior on a topic's rate of selection.
    """

    smoothing: float = 3.0
    weak_smoothing: Any = dataclasses.field(default=None, repr=False)
    follows_corpus: bool = dataclasses.field(default=False, repr=False, metadata={"static": True})
    _few_words: bool | None = dataclasses.field(default=None, repr=False, metadata={"static": True})
    # A slab that is a small whole number, which makes its rising factorials short products.
    _factors: int | None = dataclasses.field(default=None, repr=False, metadata={"static": True})

    def __post_init__(self) -> None:
        if isinstance(self.smoothing, Real):  # JAX rebuilds a prior with arrays in it
            factors = int(self.smoothing) if self.smoothing in (1, 2, 3) else None
            object.__setattr__(self, "_factors", factors)

    def summarise(self, counts: Table, occupied: Table) -> Summary:
        """The odds that an unused word is selected, given that one more token follows."""
        log_odds = self._log_odds(counts, counts.sum(-1, keepdims=True) + 1)
        return self._unlogged(log_odds), self._weak(counts)

    def pseudo_counts(self, summary: Summary, counts: Table, occupied: Table) -> Table:
        odds, weak = summary
        return weak + self.smoothing * self._chances(odds, self._evidence(counts, weak))

    def selectors(self, counts: Table, occupied: Table) -> Table:
        odds = self._unlogged(self._log_odds(counts, counts.sum(-1, keepdims=True)))
        return self._chances(odds, self._evidence(counts, self._weak(counts)))

    def log_prob(self, rows: RowCounts) -> Float[Array, ""]:
        """Together with the selectors in `rows`."""
        assert rows.selected is not None
        (a, b), selected, weak = self.selection, rows.selected, self._weak(rows.selected)
        on, off = rows.log_cells(weak + self.smoothing), rows.log_cells(weak)
        n_on, size = selected.sum(-1), selected.shape[-1]
        sets = log_rising(a, n_on) + log_rising(b, size - n_on) - log_rising(a + b, size)
        normalisers = rows.log_normalisers(weak.sum(-1) + self.smoothing * n_on)
        return (selected * on + (1 - selected) * off).sum() + (sets - normalisers).sum()

    def urn(self, counts: Table, drawn: ByTopic, key: Array) -> tuple[Urn, ByTopic]:
        selected = self.draw_selected(counts, drawn, key)
        concentration = self.smoothing * selected + self._weak(counts)
        return DirichletUrn(concentration.T, concentration.sum(1)), selected.sum(1)

    def draw_selected(self, counts: Table, drawn: ByTopic, key: Array) -> Table:
        """Given the rate and one more Beta variable, which stands for the Dirichlet's normaliser,
        selectors are independent.
        """
        (a, b), weak, tokens = self.selection, self._weak(counts), counts.sum(-1)
        mass = weak.sum(-1) + self.smoothing * drawn
        shapes = a + drawn, b + counts.shape[-1] - drawn, mass, jnp.maximum(tokens, 1e-6)
        gamma_key, cell_key = jax.random.split(key)
        on, off, prior, seen = jax.random.loggamma(gamma_key, jnp.stack(shapes))
        odds = self._unlogged(on - off + self.smoothing * jax.nn.log_sigmoid(prior - seen))
        chances = self._chances(odds[:, None], self._evidence(counts, weak))
        return jax.random.bernoulli(cell_key, chances).astype(counts.dtype)

    def for_corpus(self, corpus: Corpus, n_topics: int) -> Self:
        return self._following(corpus.counts.sum(0), corpus, n_topics)

    def extended(
        self, frequencies: Float[np.ndarray, " words"], batch: Corpus, n_topics: int
    ) -> Self | None:
        tied = np.ndim(self.weak_smoothing) and not self.follows_corpus
        return None if tied else self._following(frequencies, batch, n_topics)

    def over_words(self, n_words: int, n_padded: int) -> Self | None:
        if np.ndim(self.weak_smoothing) == 2:
            return None
        weak = np.zeros(n_padded, np.float32)
        weak[:n_words] = self.weak_smoothing
        few = n_words <= EXACT_WORDS
        return dataclasses.replace(self, weak_smoothing=weak, _size=float(n_words), _few_words=few)

    def _following(
        self, frequencies: Float[np.ndarray, " words"], corpus: Corpus, n_topics: int
    ) -> Self:
        """With a weak prior for these frequencies, and for documents as long as the corpus's."""
        if self.weak_smoothing is not None and not self.follows_corpus:
            return self
        # Only short texts need the floor: under it, long ones would starve the small topics.
        floor = LEAST_WEAK * corpus.lengths[corpus.lengths <= SHORT_TEXT].sum()
        mean = max(WEAK_PER_TOKEN * frequencies.mean() / n_topics, floor / max(corpus.n_tokens, 1))
        mean = min(mean, MOST_WEAK) or LEAST_WEAK
        weak = by_frequency(frequencies, mean)
        return dataclasses.replace(self, weak_smoothing=weak, follows_corpus=True)

    def check(self, side: str, size: int) -> None:
        if side != "word":
            raise ValueError("FocusedPrior is a word prior, and cannot be a document prior")
        check_positive("word_smoothing", self.smoothing)
        check_positive("word_selection", self.selection, shape=(2,))
        if self.weak_smoothing is not None and not self.follows_corpus:
            check_positive("weak_smoothing", self.weak_smoothing, shape=None)
            if (shape := np.shape(self.weak_smoothing))[-1:] not in ((), (size,)):
                raise ValueError(f"weak_smoothing must be one number or {size}, not {shape}")

    def _weak(self, counts: Table) -> Float[Array, "*#topics words"]:
        if self.weak_smoothing is None:
            raise ValueError("in a function, FocusedPrior needs its weak_smoothing")
        return jnp.asarray(self.weak_smoothing, float) * jnp.ones(counts.shape[-1])

    # Odds and evidence are plain numbers under `_factors`, which is fast. Under any other slab they
    # are logs, since a large one would overflow.

    def _unlogged(self, log_odds: Table | float) -> Table:
        return jnp.exp(log_odds) if self._factors else jnp.asarray(log_odds)

    def _chances(self, odds: Table, evidence: Table) -> Table:
        if not self._factors:
            return jax.nn.sigmoid(odds + evidence)
        odds = jnp.minimum(odds * evidence, 1e30)
        return odds / (1 + odds)

    def _evidence(self, counts: Table, weak: Float[Array, "..."]) -> Table:
        """The factor by which a word's tokens raise its odds; a topic's tokens lower them alike."""
        weak = jnp.maximum(weak, 1e-12)  # padding has none
        if not self._factors:
            return log_rising(weak + counts, self.smoothing) - log_rising(weak, self.smoothing)
        steps = [weak + i for i in range(self._factors)]
        return reduce(mul, (counts + step for step in steps)) * (1 / reduce(mul, steps))

    def _log_evidence(self, counts: Table, weak: Float[Array, "..."]) -> Table:
        evidence = self._evidence(counts, weak)
        return jnp.log(evidence) if self._factors else evidence

    def _log_odds(self, counts: Table, tokens: Rows) -> Float[Array, "*rows #size"]:
        """Past a few words, the number selected is taken to be its own expectation."""
        (a, b), slab, weak = self.selection, self.smoothing, self._weak(counts)
        weak_mass, size = weak.sum(-1, keepdims=True), self.size_of(counts)
        if self._few_words or counts.shape[-1] <= EXACT_WORDS:
            few = jnp.where(weak > 0, self._log_evidence(counts, weak), -70)[..., :EXACT_WORDS]
            on = jnp.arange(few.shape[-1] + 1.0)
            log_priors = gammaln(a + on) + gammaln(b + size - on)  # of one set of each size
            log_priors = jnp.where(on <= size, log_priors, -1e9)
            by_size = log_priors - log_rising(weak_mass + slab * on, tokens)
            return widened(_exact_log_odds(few, by_size), counts.shape[-1])

        def log_odds_given(n_selected: Rows) -> Rows:
            odds = (a + n_selected) / (b + size - n_selected)
            return jnp.log(odds) - self._log_evidence(tokens, weak_mass + slab * n_selected)

        evidence = jnp.where(weak > 0, self._evidence(counts, weak), self._unlogged(-jnp.inf))

        def newton_step(_: int, n_selected: Rows) -> Rows:
            log_odds, rise = jax.jvp(log_odds_given, (n_selected,), (jnp.ones_like(n_selected),))
            chances = self._chances(self._unlogged(log_odds), evidence)
            gap = chances.sum(-1, keepdims=True) - n_selected
            slope = (chances * (1 - chances)).sum(-1, keepdims=True) * rise
            return jnp.clip(n_selected + gap / (1 - jnp.minimum(slope, 0.9)), 0, size)

        # Under a large slab, selecting nothing is a false solution. So begin at the topic's
        # effective number of words.
        first = jnp.minimum(
            tokens**2 / (jnp.square(counts).sum(-1, keepdims=True) + tokens + 1), size
        )
        return log_odds_given(jax.lax.fori_loop(0, NEWTON_STEPS, newton_step, first))


def by_frequency(
    frequencies: Float[np.ndarray, " words"], mean: float
) -> Float[np.ndarray, " words"]:
    """Pseudo-counts in proportion to the root of each word's frequency."""
    roots = np.sqrt(np.maximum(frequencies, 1))
    return (mean / roots.mean() * roots).astype(np.float32)


def _exact_log_odds(log_evidence: Table, by_size: Float[Array, "*rows size+1"]) -> Table:
    """Each cell's log odds without its own evidence, where a set's log weight depends on its size.

    The derivatives of the log of the sum over all sets are the chances of being on and off.
    """

    def add_cell(sums: Array, cell: tuple[Array, Array]) -> tuple[Array, None]:
        on, off = cell
        grown = jnp.roll(sums, 1, -1) + on[..., None]
        return jnp.logaddexp(grown, sums + off[..., None]), None

    def log_total(cells: tuple[Array, Array]) -> Float[Array, ""]:
        empty = jnp.full_like(by_size, -1e9).at[..., 0].set(0)
        return jax.nn.logsumexp(jax.lax.scan(add_cell, empty, cells)[0] + by_size, -1).sum()

    by_cell = jnp.moveaxis(log_evidence, -1, 0)
    on, off = jax.grad(log_total)((by_cell, 0 * by_cell))
    on, off = (jnp.log(jnp.maximum(chance, 1e-30)) for chance in (on, off))
    return jnp.moveaxis(on - off, 0, -1) - log_evidence
