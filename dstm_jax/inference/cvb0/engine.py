"""CVB0 on a corpus: one state, which `init` makes, `step` advances and `finish` reads."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import jax
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Float

from dstm_jax.corpus.corpus import Corpus
from dstm_jax.inference.cvb0.rules import rule_for
from dstm_jax.inference.cvb0.rules.base import INERTIA, Memory, Rule
from dstm_jax.inference.cvb0.sweep import (
    Known,
    Pace,
    Statistics,
    Tables,
    document_step,
    refresh,
    sweep_step,
)
from dstm_jax.inference.cvb0.topics import ByWord, Topics, WordSide
from dstm_jax.inference.learning.learner import Learner
from dstm_jax.inference.learning.pooling import Pool
from dstm_jax.inference.runtime.compiling import jit
from dstm_jax.inference.runtime.devices import share, split, zeros
from dstm_jax.inference.runtime.job import Fit, Sweep
from dstm_jax.inference.runtime.padding import padded, padded_shape
from dstm_jax.inference.runtime.passes import run_pass
from dstm_jax.inference.runtime.priors import on_host
from dstm_jax.inference.runtime.stacks import Stack, by_length, shard
from dstm_jax.models.priors.prior import ByDocument, Prior, arrays_of

SHORT_LIST, LONG_LIST = 8, 16
MAX_RESPONSIBILITIES = 2**31

Counts = Float[np.ndarray, "words topics"]

_learn = jit(Learner.step)


class Group(NamedTuple):
    """The short documents, or the long ones."""

    short: bool
    rule: Rule
    list_length: int
    stacks: list[Stack]


class State(NamedTuple):
    topics: Topics
    words: WordSide
    occupied: ByWord | None
    sums: Statistics  # zeros, which the next sweep adds to
    documents: Learner
    memories: list[list[Memory]]  # for each stack of each group
    known: Known
    pace: Pace

    def has_learned(self, tolerance: float) -> bool:
        return self.documents.has_settled(tolerance) and self.words.learner.has_settled(tolerance)


@dataclass(frozen=True, eq=False)
class CVB0:
    mesh: Mesh
    corpus: Corpus
    doc_prior: Prior
    n_topics: int
    arrays: ByDocument
    groups: list[Group]

    @classmethod
    def on(
        cls, mesh: Mesh, corpus: Corpus, doc_prior: Prior, n_topics: int, list_length: int | None
    ) -> Self:
        """Put the corpus on the devices. Lists are short unless their length is given."""
        counts, arrays, groups = corpus.counts, arrays_of(doc_prior, corpus), []
        plain, tables = on_host(doc_prior, arrays)
        n_padded = padded_shape(corpus.n_words, n_topics)[1]
        enough = -(-n_topics // SHORT_LIST) * SHORT_LIST  # for all topics, in one of few lengths
        for short, rows in by_length(counts, plain.short_text):
            rule = share(mesh, rule_for(plain, n_topics, n_padded, short))
            length = list_length or (SHORT_LIST if short else LONG_LIST)
            length = max(min(length, enough), rule.shortest_list)
            if (cells := int(np.diff(counts.indptr)[rows].sum()) * length) > MAX_RESPONSIBILITIES:
                raise ValueError(
                    f"there are {cells:,} responsibilities to store, and the limit is "
                    f"{MAX_RESPONSIBILITIES:,}; lower list_length, or use partial_fit on batches"
                )
            stacks = shard(mesh, counts, rows, length, short, tables, few_shapes=True)
            groups.append(Group(short, rule, length, list(stacks)))
        return cls(mesh, corpus, doc_prior, n_topics, arrays, groups)

    @property
    def shape(self) -> tuple[int, int]:
        return padded_shape(self.corpus.n_words, self.n_topics)

    def init(self, word_prior: Prior, counts: Counts, earlier: Fit | None = None) -> State:
        """Begin from these counts. An `earlier` fit's own stay in the topics throughout."""
        words = share(self.mesh, WordSide.of(word_prior, self.corpus.n_words, self.n_topics))
        known, sums = self._known(earlier), self._statistics(counts, word_prior.learns)
        spare = Tables._make(np.zeros(self.shape, np.float32) for _ in Tables._fields)
        new = refresh(words, sums, known, share(self.mesh, spare))
        return State(
            topics=new.topics,
            words=new.words,
            occupied=new.occupied,
            sums=new.sums,
            documents=Learner.of(self.doc_prior, Pool.of(self.doc_prior, self.corpus, self.arrays)),
            memories=[self._memories(group) for group in self.groups],
            known=known,
            pace=self.pace(1, INERTIA),
        )

    def step(self, state: State) -> tuple[State, Float[Array, ""]]:
        """Update every document against the same topics. Also gives their log-likelihood."""
        topics, sums, memories = state.topics, state.sums, []
        groups = self.groups_under(state)
        for group, kept in zip(groups, state.memories, strict=True):
            shared = group.rule, topics, state.pace
            sums, kept = run_pass(sweep_step, self.mesh, shared, group.stacks, sums, kept)
            memories.append(kept)
        spare = Tables(topics.counts, topics.weights, topics.scores)
        new = refresh(state.words, sums, state.known, spare)
        state = state._replace(
            topics=new.topics,
            words=new.words,
            occupied=new.occupied,
            sums=new.sums,
            memories=memories,
        )
        if self.doc_prior.learns:
            state, tables = self._by_document(state, groups)
            state = state._replace(documents=_learn(state.documents, *tables, self.arrays))
        return state, new.log_likelihood

    def finish(self, state: State, word_prior: Prior, history: list[Sweep], converged: bool) -> Fit:
        """`word_prior` is that of `init`."""
        counts, weights = self.table(state.topics.counts), self.table(state.topics.weights)
        if not (np.isfinite(weights).all() and (weights >= 0).all()):
            raise FloatingPointError(
                f"sweep {len(history)} left pseudo-counts that are not positive"
            )
        if word_prior.changes:
            learner = jax.device_get(state.words.learner)
            word_prior = learner.prior
            if state.occupied is not None:
                word_prior = learner.finished(counts, self.table(state.occupied))
        doc_prior = state.documents.prior
        if doc_prior.learns:
            by_document, occupied = self._by_document(state, self.groups_under(state))[1]
            doc_prior = state.documents.finished(by_document, occupied, self.arrays)
        sizes = np.asarray(state.topics.sizes)[: self.n_topics].copy()
        return Fit(counts, weights, sizes, doc_prior, word_prior, list(history), converged)

    def groups_under(self, state: State) -> list[Group]:
        """With the rules and the arrays of what the document prior has learned so far."""
        if not self.doc_prior.learns:
            return self.groups
        plain, tables = on_host(state.documents.prior, self.arrays)

        def renewed(group: Group) -> Group:
            rule = share(self.mesh, rule_for(plain, self.n_topics, self.shape[1], group.short))
            stacks = group.stacks
            if self.doc_prior.is_derived:
                stacks = [stack.given(self.mesh, tables) for stack in stacks]
            return group._replace(rule=rule, stacks=stacks)

        return list(map(renewed, self.groups))

    def pace(self, power: float, inertia: float) -> Pace:
        return share(self.mesh, Pace._make(np.array([power, inertia], np.float32)))

    def table(self, by_word: ByWord) -> Float[np.ndarray, "topics words"]:
        """On the host, without padding."""
        return np.asarray(by_word)[: self.corpus.n_words, : self.n_topics].T.copy()

    def _known(self, earlier: Fit | None) -> Known:
        n_words, n_topics = self.shape
        totals = padded(self.corpus.counts.sum(0)[:, None], n_words, 1)
        sizes, counts = np.zeros(n_topics, np.float32), None
        if earlier is not None:
            sizes, counts = padded(earlier.sizes, n_topics), padded(earlier.counts.T, *self.shape)
        return share(self.mesh, Known._make((totals, sizes, counts)))

    def _statistics(self, counts: Counts, with_vacancy: bool) -> Statistics:
        """As if the first device had added up these counts."""
        n_devices = self.mesh.size
        table = padded(counts[None], n_devices, *self.shape)
        sizes = counts.sum(0) * len(self.corpus) / max(counts.sum(), 1)
        sizes = padded(sizes[None], n_devices, self.shape[1])
        log_likelihood, vacancy = np.zeros(n_devices, np.float32), -table if with_vacancy else None
        return split(self.mesh, Statistics._make((table, sizes, log_likelihood, vacancy)))

    def _memories(self, group: Group) -> list[Memory]:
        shapes = (stack.blocks.words.shape[1:] for stack in group.stacks)
        return [
            Memory(
                zeros(self.mesh, depth, rows, group.list_length, dtype=np.int32),
                zeros(self.mesh, depth, width, rows, group.list_length),
                zeros(self.mesh, depth, rows, self.shape[1])
                if group.rule.keeps_selectors
                else None,
            )
            for depth, width, rows in shapes
        ]

    def _by_document(
        self, state: State, groups: list[Group]
    ) -> tuple[State, list[Float[np.ndarray, "documents topics"]]]:
        """The documents' expected counts, and their occupancy."""
        tables = list(np.zeros((2, len(self.corpus), self.n_topics), np.float32))

        def collect(stack: Stack, found: list[Array]) -> None:
            for values, table in zip(found, tables, strict=True):
                stack.collect(values, table)

        memories = [
            run_pass(
                document_step,
                self.mesh,
                (group.rule, state.topics),
                group.stacks,
                None,
                kept,
                collect,
            )[1]
            for group, kept in zip(groups, state.memories, strict=True)
        ]
        return state._replace(memories=memories), tables
