"""A corpus on the devices, swept again and again."""

from dataclasses import dataclass

import jax
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Float
from scipy import sparse

from dstm_jax.inference.devices import Stack, deal, run, share, split, zeros
from dstm_jax.inference.engine import Tally, document_step, refresh, sweep_step
from dstm_jax.inference.learning import Learner
from dstm_jax.inference.rules import by_length, rule_for
from dstm_jax.inference.rules.base import INERTIA, Memory, Rule
from dstm_jax.inference.rules.mixture import ClusterRule
from dstm_jax.inference.rules.tokens import TokenRule
from dstm_jax.inference.topics import Topics, padded_size
from dstm_jax.models.covariate import features_of
from dstm_jax.models.dirichlet import DirichletPrior
from dstm_jax.models.prior import Prior

# On CPU devices, a sum across devices can deadlock if it is queued behind dozens of calls.
MAX_QUEUED = 16

# The warm-up uses the cheapest update that suits a document: a short one is nearly one topic.
WARM_UP_RULES = {True: ClusterRule(), False: TokenRule(DirichletPrior(0.05))}


@dataclass
class Work:
    stack: Stack
    rule: Rule
    warm_up_rule: Rule
    memory: Memory | None = None


class Sweeper:
    """Call `restart`, then `smooth` with a word prior, then `sweep` as often as needed."""

    topics: Topics

    def __init__(
        self, counts: sparse.csr_array, doc_prior: Prior, n_topics: int, store: bool, mesh: Mesh
    ) -> None:
        self.n_words, self.n_topics, self.store, self.mesh = counts.shape[1], n_topics, store, mesh
        self.works, self.n_documents = [], counts.shape[0]
        for short, rows in by_length(counts, doc_prior):
            rules = share(mesh, (rule_for(doc_prior, n_topics, short), WARM_UP_RULES[short]))
            stacks = deal(mesh, counts, rows, n_topics, short, features_of(doc_prior))
            self.works += [Work(stack, *rules) for stack in stacks]

    def restart(self, counts: Float[np.ndarray, "words topics"]) -> None:
        """Take these counts, and forget all responsibilities."""
        self.tally, self.fresh = self._tally(counts), True
        for work in self.works if self.store else []:
            work.memory = Memory(
                zeros(self.mesh, *work.stack.blocks.words.shape[1:], self.n_topics)
            )

    def smooth(self, word_prior: Prior) -> None:
        self.learns = isinstance(word_prior, Learner)
        self.tally = self.tally._replace(vacancy=-self.tally.counts if self.learns else None)
        self.topics = refresh(share(self.mesh, word_prior), self.tally, self.n_words)

    def sweep(self, warm_up: bool) -> float:
        """Update every document against the same topics, and return the log-likelihood."""
        inertia = 0.0 if warm_up or self.fresh else INERTIA
        tally = self._tally(np.zeros((0, self.n_topics)))
        topics = self.topics
        if self.learns:
            # Blocks read only its summary, and its own shapes would compile the sweep anew.
            topics = topics._replace(prior=Prior())
            tally = tally._replace(vacancy=zeros(self.mesh, *tally.counts.shape[1:]))
        for index, work in enumerate(self.works, 1):
            rule, memory = work.warm_up_rule if warm_up else work.rule, work.memory
            if memory is not None and memory.selectors is None and rule.keeps_selectors:
                selectors = zeros(self.mesh, *work.stack.documents.shape[1:], self.n_topics)
                memory = memory._replace(selectors=selectors)
            shared = rule, topics, inertia
            tally, work.memory = run(sweep_step, self.mesh, shared, tally, work.stack, memory)
            if index % MAX_QUEUED == 0 or index == len(self.works):
                jax.block_until_ready(tally)
        self.tally, self.fresh = tally, False
        self.topics = refresh(self.topics.prior, tally, self.n_words)
        return float(np.asarray(tally.log_likelihood).sum())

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

    @property
    def counts(self) -> Float[np.ndarray, "words topics"]:
        return np.asarray(self.topics.counts)[: self.n_words]

    def _tally(self, counts: Float[np.ndarray, "words topics"]) -> Tally:
        """A tally that holds these counts and nothing else."""
        shapes = (padded_size(self.n_words), self.n_topics), (self.n_topics,), ()
        arrays = [np.zeros((self.mesh.size, *shape), np.float32) for shape in shapes]
        arrays[0][0, : len(counts)] = counts
        return Tally(*split(self.mesh, arrays))
