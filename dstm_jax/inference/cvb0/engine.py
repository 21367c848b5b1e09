"""A corpus on the devices, swept again and again."""

from dataclasses import dataclass

import jax
import numpy as np
from jax.sharding import Mesh
from jaxtyping import ArrayLike, Float, PyTree
from scipy import sparse

from dstm_jax.inference.cvb0.rules import by_length, mostly_long, rule_for
from dstm_jax.inference.cvb0.rules.base import INERTIA, Memory, Rule
from dstm_jax.inference.cvb0.rules.tokens import TokenRule
from dstm_jax.inference.cvb0.sweep import Tally, document_step, nudge, refresh, sweep_step, tempered
from dstm_jax.inference.cvb0.topics import Topics, padded, padded_size
from dstm_jax.inference.learning import Learner
from dstm_jax.inference.runtime.devices import (
    MAX_QUEUED,
    Stack,
    deal,
    run,
    share,
    split,
    total,
    zeros,
)
from dstm_jax.models.priors.covariate import features_of
from dstm_jax.models.priors.dirichlet import DirichletPrior
from dstm_jax.models.priors.prior import Prior

WARM_UP_RULE = TokenRule(DirichletPrior(0.05))

# Without stored responsibilities, a sweep moves the topics after each part of the corpus.
PARTS = 8
ENTRIES_PER_WORD = 16  # in a part; with fewer, moving the topics costs more than the part
MAX_PART_ENTRIES = 2**21  # longer sums lose digits in float32
STEP = 0.7  # the share of the topics that a part replaces

# Without stored responsibilities, tokens vouch for their own topics, and taking the words' chances
# to a power lets them move again. LDA also ends its few rounds too spread out, which a weaker prior
# makes up for. Other models do as well or better with neither.
LDA_POWER, LDA_SMOOTHING = 0.9, 0.2


@dataclass
class Work:
    stack: Stack
    rule: Rule
    memory: Memory | None = None


class Sweeper:
    """Call `restart`, then `smooth` with a word prior, then `sweep` as often as needed."""

    topics: Topics

    def __init__(
        self, counts: sparse.csr_array, doc_prior: Prior, n_topics: int, store: bool, mesh: Mesh
    ) -> None:
        self.n_documents, self.n_words = counts.shape
        self.n_topics, self.store, self.mesh = n_topics, store, mesh
        n_parts = 1 if store else _n_parts(counts)
        self.power, self.warm_up_rule = 1.0, share(mesh, WARM_UP_RULE)
        if not store:
            if type(doc_prior) is DirichletPrior:
                doc_prior = DirichletPrior(np.multiply(doc_prior.smoothing, LDA_SMOOTHING))
                self.power = LDA_POWER
            self.word_totals = share(mesh, padded(counts.sum(0)[:, None]))
        self.parts: list[list[Work]] = [[] for _ in range(n_parts)]
        groups, longest = list(by_length(counts, doc_prior)), int(np.diff(counts.indptr).max())
        if not store and type(doc_prior) is DirichletPrior and mostly_long(counts, doc_prior):
            groups = [(False, np.arange(self.n_documents))]  # one shape fewer to compile
        for short, rows in groups:
            rule = share(mesh, rule_for(doc_prior, n_topics, short))
            for first, part in enumerate(self.parts):
                # Every nth document, so that each part is like the whole even in a sorted file.
                chosen, features = rows[first::n_parts], features_of(doc_prior)
                stacks = deal(mesh, counts, chosen, n_topics, short, features, longest)
                part += [Work(stack, rule) for stack in stacks]

    @property
    def works(self) -> list[Work]:
        return [work for part in self.parts for work in part]

    @property
    def counts(self) -> Float[np.ndarray, "words topics"]:
        """Those of the last sweep."""
        counts = self.topics.counts if self.store else total(self.tally.counts)
        return np.asarray(counts)[: self.n_words]

    def restart(
        self, counts: Float[np.ndarray, "words topics"], sizes: Float[ArrayLike, "#topics"] = 0
    ) -> None:
        """Take these counts, and forget all responsibilities."""
        self.learns, self.fresh = False, True
        self.tally = self._tally(counts, sizes)
        for work in self.works if self.store else []:
            work.memory = Memory(
                zeros(self.mesh, *work.stack.blocks.words.shape[1:], self.n_topics)
            )

    def smooth(self, word_prior: Prior) -> None:
        self.learns = isinstance(word_prior, Learner)
        self.tally = self.tally._replace(vacancy=-self.tally.counts if self.learns else None)
        self.topics = refresh(share(self.mesh, word_prior), self.tally, self.n_words)

    def sweep(self, warm_up: bool, power: float | None = None) -> float:
        """Update every document, and return the log-likelihood."""
        if self.store:
            self.tally = self.add_up(self.parts[0], self.empty_tally(), warm_up)
            self.topics = refresh(self.topics.prior, self.tally, self.n_words)
        else:
            kept = (1 - STEP) / (STEP * len(self.parts)) if len(self.parts) > 1 else 0.0
            self.tally, tally = self.empty_tally(), self.empty_tally()
            for part in self.parts:
                tallies = self.tally, self.add_up(part, tally, warm_up, power)
                last = part is self.parts[-1]
                self.topics, self.tally, tally = nudge(
                    self.topics, tallies, kept, self.word_totals, last, self.n_words
                )
        self.fresh = False
        return float(total(self.tally.log_likelihood))

    def finish(self) -> Topics:
        """The topics of the last sweep's counts, in which every token counts once."""
        return self.topics if self.store else refresh(self.topics.prior, self.tally, self.n_words)

    def add_up(
        self, works: list[Work], tally: Tally, warm_up: bool, power: float | None = None
    ) -> Tally:
        """Update these documents against the same topics."""
        inertia = 0.0 if warm_up or self.fresh else INERTIA
        topics = self.topics if self.store else tempered(self.topics, power or self.power)
        if self.learns:
            # Blocks read only its summary, and its own shapes would compile the sweep anew.
            topics = topics._replace(prior=Prior())
        for index, work in enumerate(works, 1):
            rule = self.warm_up_rule if warm_up else work.rule
            shared, memory = (rule, topics, inertia), self._memory(work, rule)
            tally, work.memory = run(sweep_step, self.mesh, shared, tally, work.stack, memory)
            if index % MAX_QUEUED == 0 or index == len(works):
                jax.block_until_ready(tally)
        return tally

    def follow(self, doc_prior: Prior) -> None:
        """Update all documents under this prior from now on."""
        rule = share(self.mesh, rule_for(doc_prior, self.n_topics, True))
        for work in self.works:
            work.rule = rule

    def by_document(self) -> list[Float[np.ndarray, "documents topics"]]:
        """The documents' expected counts, and their occupancy."""
        tables = list(np.zeros((2, self.n_documents, self.n_topics), np.float32))
        for work in self.works:
            shape = *work.stack.documents.shape[1:], self.n_topics
            kept = work.memory, [zeros(self.mesh, *shape) for _ in tables]
            shared = work.rule, self.topics
            _, (work.memory, found) = run(document_step, self.mesh, shared, None, work.stack, kept)
            for values, table in zip(found, tables, strict=True):
                work.stack.collect(values, table)
        return tables

    def state(self) -> PyTree:
        """All that the next sweep of the model depends on."""
        return self.topics, [self._memory(work, work.rule) for work in self.works]

    def resume(self, state: PyTree) -> None:
        self.topics, self.fresh = share(self.mesh, state[0]), False
        for work, memory in zip(self.works, split(self.mesh, state[1]), strict=True):
            work.memory = memory

    def empty_tally(self) -> Tally:
        return self._tally(np.zeros((0, self.n_topics)), 0)

    def _tally(self, counts: Float[np.ndarray, "words topics"], sizes: ArrayLike) -> Tally:
        table = padded_size(self.n_words), self.n_topics
        shapes = table, (self.n_topics,), (), *[table] * self.learns
        arrays = [np.zeros((self.mesh.size, *shape), np.float32) for shape in shapes]
        arrays[0][0, : len(counts)], arrays[1][0] = counts, sizes
        return Tally(*split(self.mesh, arrays))

    def _memory(self, work: Work, rule: Rule) -> Memory | None:
        memory = work.memory
        if memory is not None and memory.selectors is None and rule.keeps_selectors:
            selectors = zeros(self.mesh, *work.stack.documents.shape[1:], self.n_topics)
            return memory._replace(selectors=selectors)
        return memory


def _n_parts(counts: sparse.csr_array) -> int:
    affordable = min(PARTS, counts.nnz // (ENTRIES_PER_WORD * padded_size(counts.shape[1])))
    return int(max(affordable, -(-counts.nnz // MAX_PART_ENTRIES), 1))
