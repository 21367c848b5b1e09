"""What the engines share that bring their own update: passes that add up, and the fold-in."""

from collections.abc import Callable, Iterable, Iterator

import jax
from jax.sharding import Mesh
from jaxtyping import Array, Float, PyTree
from scipy import sparse

from dstm_jax.inference.cvb0.rules import by_length, rule_for
from dstm_jax.inference.cvb0.rules.base import Rule
from dstm_jax.inference.runtime.devices import MAX_QUEUED, Stack, Step, deal, run, total, zeros
from dstm_jax.models.priors.prior import Prior

WordTable = Float[Array, "padded topics"]


class Passes:
    """Stacks on the devices, each with what it keeps from one pass to the next."""

    def __init__(self, mesh: Mesh, stacks: Iterable[Stack], kept: Callable[[Stack], PyTree]):
        self.mesh, self.stacks = mesh, list(stacks)
        self.kept = [kept(stack) for stack in self.stacks]

    @classmethod
    def over_documents(cls, mesh: Mesh, counts: sparse.csr_array, n_topics: int) -> "Passes":
        """Each document keeps a number for each topic. They start at zero."""

        def stacks() -> Iterator[Stack]:
            for short, rows in by_length(counts, Prior()):
                yield from deal(mesh, counts, rows, n_topics, short)

        return cls(mesh, stacks(), lambda stack: zeros(mesh, *stack.documents.shape[1:], n_topics))

    def add_up(self, step: Step, shared: PyTree, *shapes: tuple[int, ...]) -> tuple[Array, ...]:
        """Run `step` on every block. Its carry is a tuple of running sums, of these shapes."""
        sums = tuple(zeros(self.mesh, *shape) for shape in shapes)
        for index, stack in enumerate(self.stacks):
            sums, self.kept[index] = run(step, self.mesh, shared, sums, stack, self.kept[index])
            if (index + 1) % MAX_QUEUED == 0:
                jax.block_until_ready(sums)
        return total(jax.block_until_ready(sums))


class ByRule(Prior):
    """Stands for a document prior where only the update matters, as in `FoldIn`."""

    rule: Rule


@rule_for.register
def _given(prior: ByRule, n_topics: int, short: bool) -> Rule:
    return prior.rule
