"""The spike-and-slab prior of the dual-sparse topic model, with its selectors summed out."""

import dataclasses
from functools import partial
from typing import Literal, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import gammaln
from jaxtyping import Array, ArrayLike, Float, Int

from dstm_jax.checks import check_choice, check_positive, check_whole
from dstm_jax.corpus.corpus import Corpus
from dstm_jax.models.priors.prior import SHORT_TEXT, Prior, Summary, Table
from dstm_jax.models.row_counts import RowCounts
from dstm_jax.models.special import log_rising
from dstm_jax.models.tree import static
from dstm_jax.models.urns import ByToken, ByTopic, ByWord, Urn, Words

SHORT_TEXT_TOPICS = 3
GRID_POINTS = 256
MAX_TERMS = 2**22  # of the sums over selectors that are held at once

# The document side looks its sums up by length: every length to 64, then steps of 3%.
TABLE_LENGTHS = np.concatenate([np.arange(1.0, 64), 64 * np.exp(np.arange(320) / 32)], dtype="f4")


class SpikeSlabPrior(Prior):
    """A row selects its cells at a rate ~ Beta(*`selection`), and is then drawn from a Dirichlet
    with `smoothing` on the selected cells and `weak_smoothing` on all.

    The other settings concern the document side. `max_topics` conditions a document on selecting
    from 1 to that many topics; "auto" is 3 up to `short_text` tokens and no cap above. `rule`
    picks the update; `candidates` and `quadrature` set the precision of the set rule.
    """

    smoothing: float = 1.0
    weak_smoothing: float = 1e-7
    selection: tuple[float, float] = (1.0, 1.0)
    max_topics: int | Literal["auto"] | None = static("auto")
    rule: Literal["auto", "sets", "tokens"] = static("auto")
    short_text: int = static(SHORT_TEXT)
    candidates: int = static(5)
    quadrature: int = static(3)
    _table: Float[Array, "lengths used 2"] | None = dataclasses.field(default=None, repr=False)
    _size: float | None = dataclasses.field(default=None, repr=False)  # of rows that are padded

    def declare(
        self, rows: int, size: int, lengths: Int[ArrayLike, " rows"] | None = None
    ) -> Float[Array, "rows size"]:
        import numpyro

        from dstm_jax.models.selection import Selection

        if lengths is None:
            sizes = self.size_log_probs(size, None)
        else:
            short, long = (self.size_log_probs(size, self.cap(flag)) for flag in (True, False))
            sizes = jnp.where(jnp.asarray(lengths)[:, None] <= self.short_text, short, long)
        with numpyro.plate("rows", rows):
            selected = numpyro.sample("selected", Selection(sizes))
        return jnp.asarray(self.concentration_given(selected))

    def has_one_topic(self) -> bool:
        return self.max_topics == 1

    def cap(self, short: bool) -> int | None:
        """The most topics that a short or a long document may select."""
        if self.max_topics != "auto":
            return self.max_topics
        return SHORT_TEXT_TOPICS if short or self.rule == "sets" else None

    def size_log_probs(self, size: int, cap: int | None) -> Float[Array, " size+1"]:
        """The beta-binomial chance of selecting 0, 1, ... `size` cells, conditioned on the cap."""
        on = jnp.arange(size + 1.0)
        logits = self._size_logits(on, size)
        allowed = True if cap is None else (on >= 1) & (on <= cap)
        return jax.nn.log_softmax(jnp.where(allowed, logits, -jnp.inf))

    def summarise(self, counts: Table, occupied: Table) -> Float[Array, "*rows 1"]:
        """The chance that an unoccupied cell is selected, given that one more token follows."""
        return self._chances(counts.sum(-1) + 1, occupied)[..., :1]

    def pseudo_counts(self, summary: Summary, counts: Table, occupied: Table) -> Table:
        return self.smoothing * (occupied + (1 - occupied) * summary) + self.weak_smoothing

    def selectors(self, counts: Table, occupied: Table) -> Table:
        tokens, size = counts.sum(-1), self.size_of(counts)
        spare, nothing = jnp.split(self._chances(jnp.maximum(tokens, 1), occupied), 2, -1)
        selected = occupied * (1 - nothing) + (1 - occupied) * spare
        return jnp.where(tokens[..., None] > 0, selected, self._selection_rate(size))

    def log_prob(self, rows: RowCounts) -> Float[Array, ""]:
        """With the selectors summed out, and the weak prior taken to be negligible."""
        size = rows.counts.shape[-1]
        on, lengths, used = jnp.arange(1.0, size + 1), rows.lengths[..., None], rows.used[..., None]
        is_short = rows.of_documents & (lengths < self.short_text + 0.5)

        def log_terms(cap: int | None) -> Float[Array, "1 kinds #rows sizes"]:
            """The log chance of selecting a set of each size that holds the used cells."""
            sizes = self.size_log_probs(size, cap)
            # With no cell selected, the weak prior acts as one selected cell does.
            sizes = sizes[1:].at[0].set(jnp.logaddexp(sizes[0], sizes[1]))
            least = jnp.minimum(used, cap or size)
            ways = log_rising(jnp.maximum(on - least, 0) + 1, least)
            ways -= log_rising(size - least + 1, least)
            return jnp.where(on >= least, sizes + ways, -jnp.inf)

        terms = jnp.where(is_short, log_terms(self.cap(True)), log_terms(self.cap(False)))
        by_row = jax.nn.logsumexp(terms - log_rising(self.smoothing * on, lengths), -1)
        return rows.log_cells(self.smoothing).sum() + (rows.weights * by_row).sum()

    def draw_selected(self, counts: Table, drawn: ByTopic, key: Array) -> Table:
        size_key, order_key = jax.random.split(key)
        size, occupied = counts.shape[-1], jnp.sign(counts)
        used, tokens = (jnp.maximum(table.sum(-1), 1) for table in (occupied, counts))
        _, log_terms, _ = _terms(self, size, used, tokens, size + 1)
        n_selected = used + jax.random.categorical(size_key, log_terms)
        ranks = (jax.random.uniform(order_key, counts.shape) - occupied).argsort().argsort()
        return (ranks < n_selected[..., None]).astype(counts.dtype)

    def concentration_given(self, selected: Float[ArrayLike, "..."]) -> Float[ArrayLike, "..."]:
        return self.smoothing * selected + self.weak_smoothing

    def smoothed_by(self, pseudo_counts: Float[ArrayLike, "#topics #words"]) -> Prior:
        from dstm_jax.models.priors.focused import FocusedPrior

        return FocusedPrior(self.smoothing, self.weak_smoothing + pseudo_counts, self.selection)

    def urn(self, counts: Table, drawn: ByTopic, key: Array) -> tuple[Urn, ByTopic] | None:
        """Draws how many cells each row selects. None acts as one does."""
        if type(self).pseudo_counts is not SpikeSlabPrior.pseudo_counts:
            return None
        size = counts.shape[-1]
        # One token says nothing about the number, so an empty row may be taken to have one.
        used, tokens = (jnp.maximum(table.sum(-1), 1) for table in (jnp.sign(counts), counts))
        _, log_terms, _ = _terms(self, size, used, tokens, size + 1)
        return SelectedUrn(self, used + jax.random.categorical(key, log_terms)), drawn

    def size_of(self, table: Table) -> float:
        """The number of cells in a whole row."""
        return table.shape[-1] if self._size is None else self._size

    def sparsity(self, selectors: Float[np.ndarray, "rows size"]) -> Float[np.ndarray, " rows"]:
        """One minus each row's expected rate of selection."""
        a, b = self.selection
        return 1 - (a + selectors.sum(1)) / (a + b + selectors.shape[1])

    def rule_name(self, short: bool) -> str:
        cap = self.cap(short)
        by_sets = self.rule == "sets" or (self.rule == "auto" and cap and cap <= self.candidates)
        return "sets" if by_sets else "tokens"

    def over_topics(self, n_topics: int, n_padded: int, short: bool) -> Self | None:
        """With its sums tabulated, since every token needs them."""
        prior = dataclasses.replace(self, max_topics=self.cap(short), _size=float(n_topics))
        return dataclasses.replace(prior, _table=_tabulate(prior, n_padded))

    def of_length(self, n_topics: int, short: bool) -> Self:
        if type(self).over_topics is not SpikeSlabPrior.over_topics:
            return super().of_length(n_topics, short)
        return dataclasses.replace(self, max_topics=self.cap(short))

    def summaries(
        self, n_topics: int, lengths: Float[ArrayLike, " lengths"]
    ) -> Float[Array, "lengths used"] | None:
        if type(self).summarise is not SpikeSlabPrior.summarise or self.varies:
            return None
        used = jnp.arange(1.0, min(n_topics, self._own_cap or n_topics) + 1)
        of_length = partial(_sum_selectors, self, float(n_topics), n_topics, used)
        batch_size = MAX_TERMS // len(used) ** 2 + 1
        return jax.lax.map(of_length, jnp.asarray(lengths), batch_size=batch_size)[..., 0]

    def over_words(self, n_words: int, n_padded: int) -> Self | None:
        return dataclasses.replace(self, _size=float(n_words))

    def extended(
        self, frequencies: Float[np.ndarray, " words"], batch: Corpus, n_topics: int
    ) -> Self | None:
        return self

    def check(self, side: str, size: int) -> None:
        check_positive(f"{side}_smoothing", self.smoothing)
        check_positive("weak_smoothing", self.weak_smoothing)
        check_positive(f"{side}_selection", self.selection, shape=(2,))
        if self.weak_smoothing >= self.smoothing:
            raise ValueError(f"weak_smoothing must be less than {side}_smoothing")
        check_choice("rule", self.rule, ("auto", "sets", "tokens"))
        for name in ("short_text", "candidates", "quadrature"):
            check_whole(name, getattr(self, name), 1)
        if self.max_topics not in ("auto", None):
            check_whole("max_topics, unless 'auto' or None,", self.max_topics, 1)
            if side == "word":
                raise ValueError("max_topics applies to a document prior, not to a word prior")
        if self.rule == "sets" and self.max_topics is None:
            raise ValueError("rule='sets' needs a cap: set max_topics, or use rule='tokens'")

    @property
    def _own_cap(self) -> int | None:
        return None if self.max_topics == "auto" else self.max_topics

    def _selection_rate(self, size: float) -> Float[Array, ""]:
        """The chance that a cell is selected, before any token is seen."""
        (a, b), cap = self.selection, self._own_cap
        if cap is None:
            return jnp.asarray(a / (a + b))
        on = jnp.arange(1.0, cap + 1)
        logits = jnp.where(on <= size, self._size_logits(on, size), -jnp.inf)
        return (jax.nn.softmax(logits) * on).sum() / size

    def _size_logits(self, on: Float[Array, " sizes"], size: float) -> Float[Array, " sizes"]:
        a, b = self.selection
        return gammaln(on + a) - gammaln(on + 1) + gammaln(size - on + b) - gammaln(size - on + 1)

    def _chances(self, tokens: Float[Array, "*rows"], occupied: Table) -> Float[Array, "*rows 2"]:
        """`_sum_selectors`, interpolated at the expected number of occupied cells."""
        size = self.size_of(occupied)
        used = jnp.clip(occupied.sum(-1), 1, size)
        below = jnp.floor(used)
        bounds = jnp.stack([below, jnp.minimum(below + 1, size)])
        if self._table is None:
            low, high = _sum_selectors(self, size, occupied.shape[-1], bounds, tokens)
        else:
            row = jnp.where(tokens < 64, tokens - 1, 63 + 32 * jnp.log(tokens / 64))
            low, high = self._table.at[row.round().astype(int), bounds.astype(int) - 1].get(
                mode="clip"
            )
        return low + (used - below)[..., None] * (high - low)


class SelectedUrn(Urn):
    """A spike and slab, given how many words each topic selects but not which unused ones."""

    prior: SpikeSlabPrior
    n_selected: ByTopic

    def chances(
        self, table: ByWord, words: Words, counts: ByToken, totals: ByToken, used: ByToken
    ) -> ByToken:
        spare = jnp.maximum(self.n_selected - used, 0) / jnp.maximum(len(table) - used, 1)
        weights = counts + self.prior.pseudo_counts(spare, counts, jnp.sign(counts))
        mass = self.prior.smoothing * self.n_selected + self.prior.weak_smoothing * len(table)
        return weights / (totals + mass)


@partial(jax.jit, static_argnums=1)
def _tabulate(prior: SpikeSlabPrior, n_padded: int) -> Float[Array, "lengths used 2"]:
    assert prior._size is not None
    used = jnp.minimum(jnp.arange(1.0, n_padded + 1), prior._size)
    return jax.lax.map(partial(_sum_selectors, prior, prior._size, n_padded, used), TABLE_LENGTHS)


def _sum_selectors(
    prior: SpikeSlabPrior,
    size: float,
    n_padded: int,
    used: Float[Array, "..."],
    tokens: Float[Array, "..."],
) -> Float[Array, "... 2"]:
    """For a row whose `tokens` occupy `used` cells: the chance that a given other cell is
    selected, and the chance that no cell is.
    """
    spare, log_terms, nothing = _terms(prior, size, used, tokens, min(n_padded + 1, GRID_POINTS))
    chances = jax.nn.softmax(log_terms + jnp.log(jnp.asarray(jnp.gradient(spare, axis=-1))))
    selected = (chances * spare).sum(-1, keepdims=True) / jnp.maximum(size - used[..., None], 1)
    return jnp.concatenate([selected, chances[..., :1] * nothing / (1 + nothing)], -1)


def _terms(
    prior: SpikeSlabPrior,
    size: float,
    used: Float[Array, "..."],
    tokens: Float[Array, "..."],
    max_points: int,
) -> tuple[Float[Array, "... points"], Float[Array, "... points"], Float[Array, "... 1"]]:
    """Numbers of spare cells, selected but unoccupied; their log weights; and the odds that no
    cell is selected rather than only the occupied one, which the first weight includes.

    Weights are built from their ratios, which float32 can carry. Where there are more numbers
    than `max_points`, they are taken on a grid that is finest near 0.
    """
    cap, (a, b), slab = prior._own_cap, prior.selection, prior.smoothing
    used, tokens = used[..., None], tokens[..., None]
    most = jnp.minimum(size, cap or size)
    points = min(cap + 1, max_points) if cap else max_points
    index = jnp.arange(points)
    stretch = jnp.maximum(most - used - (points - 1), 0)
    spare = index + jnp.round(stretch * (index / (points - 1)) ** 3)
    possible = (used + spare <= most) | (spare == 0)

    stride = jnp.diff(spare)
    middle = spare[..., :-1] + (stride - 1) / 2
    on = used + middle
    odds = (size - on) / (middle + 1) * (a + on) / (b + (size - on - 1))
    log_ratio = jnp.log(odds) + log_rising(slab * on, slab) - log_rising(slab * on + tokens, slab)
    climbs = jnp.where(possible[..., 1:], stride * log_ratio, -jnp.inf)

    # With no cell selected, the weak prior still puts a whole row on one cell.
    nothing = jnp.where((used == 1) & (cap is None), (b + size - 1) / (a * size), 0)
    first = jnp.broadcast_to(jnp.log1p(nothing), (*climbs.shape[:-1], 1))
    return spare, jnp.concatenate([first, climbs.cumsum(-1)], -1), nothing
