"""A function prior's code, traced once into programs that engines can transform."""

import hashlib
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import jaxpr_as_fun
from jaxtyping import Array, Float

from dstm_jax.corpus.levels import N_TYPICAL, Column
from dstm_jax.models.priors.dirichlet import DirichletPrior
from dstm_jax.models.priors.prior import Prior

Columns = Mapping[str, Any]
Function = Callable[["Data"], Any]


class Data(NamedTuple):
    """What a function prior is given."""

    n_topics: int
    n_words: int
    vocabulary: list[str]
    frequencies: Float[Array, " words"]  # each word's number of tokens
    columns: Columns  # by document: floats, or codes into `levels`
    levels: Mapping[str, tuple[str, ...]]


class Program(NamedTuple):
    """A trace, which no later change to the variables that its function read can reach."""

    jaxpr: Any
    structure: Any

    @classmethod
    def of(cls, function: Callable[..., Any], *arguments: Any) -> Program:
        def folded(*arguments: Any) -> Any:
            # The constant of a Beta's density is slow to compile, and does not lower under NUTS.
            with jax.ensure_compile_time_eval():
                return function(*arguments)

        with jax.enable_x64(False):
            jaxpr, shapes = jax.make_jaxpr(folded, return_shape=True)(*arguments)
        return cls(jaxpr, jax.tree.structure(shapes))

    def __call__(self, *arguments: Any) -> Any:
        pairs = zip(jax.tree.leaves(arguments), self.jaxpr.in_avals, strict=True)
        leaves = [jnp.asarray(leaf, like.dtype) for leaf, like in pairs]
        return self.structure.unflatten(jaxpr_as_fun(self.jaxpr)(*leaves))


@dataclass(frozen=True, eq=False, repr=False)
class Traced:
    """A function on one side of one corpus. Two that compute the same are equal."""

    function: Function
    side: str
    n_topics: int
    vocabulary: list[str]
    frequencies: Float[np.ndarray, " words"]
    columns: dict[str, Column]
    shapes: dict[str, tuple[int, ...]]  # of the sites, unconstrained
    lassos: tuple[str, ...] = ()

    @property
    def levels(self) -> dict[str, tuple[str, ...]]:
        return {name: column.levels for name, column in self.columns.items() if column.levels}

    def data(self, columns: Columns, levels: Mapping[str, tuple[str, ...]]) -> Data:
        sizes = self.n_topics, len(self.vocabulary)
        return Data(*sizes, self.vocabulary, jnp.asarray(self.frequencies), columns, levels)

    def story(self, columns: Columns) -> Prior:
        """Run the user's own code on these documents."""
        result = self.function(self.data(jax.tree.map(jnp.asarray, columns), self.levels))
        if result is None:
            raise ValueError("the function must return a concentration, or a prior")
        prior = result if isinstance(result, Prior) else DirichletPrior(result)
        # Private fields may describe the settings that the prior had before.
        prior = type(prior)(**{name: x for name, x in vars(prior).items() if name[0] != "_"})
        if prior.row_field is None:
            return prior
        table = jnp.asarray(getattr(prior, prior.row_field), float)
        return replace(prior, **{prior.row_field: self._shaped(table, columns)})

    def values(self, point: dict[str, Array]) -> tuple[dict[str, Array], Array]:
        """The sites' values at an unconstrained point, and minus its log density."""
        return self._programs[0](point)

    def prior(self, values: dict[str, Array], columns: Columns) -> Prior:
        """What the function returns under these values, for these documents."""
        prior = self._programs[1](values, self.typical(1)).result
        if not (self.columns and prior.own_rows):
            return prior

        def alone(row: Columns) -> dict[str, Array]:
            found = self._programs[1](values, jax.tree.map(lambda cell: cell[None], row)).result
            return {name: table[0] for name, table in found.own_rows.items()}

        return self.over_documents(lambda rows: prior.given(jax.vmap(alone)(rows)), columns)

    def derived(self, values: dict[str, Array]) -> dict[str, Array]:
        """The deterministic sites, given the others."""
        return self._programs[1](values, self.typical(1)).values

    def penalty(self, values: dict[str, Array]) -> Array:
        """Minus the log density of the sites' values."""
        return self._programs[1](values, self.typical(1)).penalty

    def over_documents(self, run: Callable[[Columns], Prior], columns: Columns) -> Prior:
        """A document with an unknown level gets the mean of what typical documents get."""
        if not (coded := self.levels):
            return run(columns)
        known = jnp.stack([columns[name] >= 0 for name in coded]).all(0)[:, None]
        columns = {n: jnp.maximum(c, 0) if n in coded else c for n, c in columns.items()}
        prior = run(jax.tree.map(lambda *parts: jnp.concatenate(parts), columns, self.typical()))
        return prior.given(
            {
                name: jnp.where(known, table[:-N_TYPICAL], table[-N_TYPICAL:].mean(0))
                for name, table in prior.own_rows.items()
            }
        )

    def typical(self, n_documents: int = N_TYPICAL) -> dict[str, np.ndarray]:
        return {
            name: column.typical[np.arange(n_documents) % len(column.typical)]
            for name, column in self.columns.items()
        }

    def _shaped(self, table: Array, columns: Columns) -> Array:
        """On the document side, a table only if it has a row for each document."""
        size = self.n_topics if self.side == "doc" else len(self.vocabulary)
        rows = self.n_topics if self.side == "word" else max(map(len, columns.values()), default=1)
        axes = "documents, topics" if self.side == "doc" else "topics, words"
        shape = (1, 1, *table.shape)[-2:]
        if table.ndim > 2 or shape[0] not in (1, rows) or shape[1] not in (1, size):
            raise ValueError(
                f"the function's result has the shape {table.shape}, which does not broadcast to "
                f"({axes}) = {rows, size}"
            )
        if self.side == "word":
            return table
        by_document = table.ndim == 2 and len(columns)
        return (
            jnp.broadcast_to(table, (rows, size)) if by_document else table.ravel() * jnp.ones(size)
        )

    @cached_property
    def _programs(self) -> tuple[Program, Program]:
        from dstm_jax.models.sites import run_at, run_with

        def values(point: dict[str, Array]) -> Any:
            return run_at(lambda: self.story(self.typical(1)), point, self.lassos)[:2]

        def prior(values: dict[str, Array], row: Columns) -> Any:
            return run_with(lambda: self.story(row), values)

        point = {name: jax.ShapeDtypeStruct(s, np.float32) for name, s in self.shapes.items()}
        first = Program.of(values, point)
        shapes = first.structure.unflatten(first.jaxpr.out_avals)[0]
        given = {n: jax.ShapeDtypeStruct(aval.shape, aval.dtype) for n, aval in shapes.items()}
        return first, Program.of(prior, given, self.typical(1))

    @cached_property
    def fingerprint(self) -> str:
        described = [(name, column.kind, column.levels) for name, column in self.columns.items()]
        text = repr((self.side, self.lassos, described, self._programs))
        digest = hashlib.sha256(re.sub("0x[0-9a-f]+", "", text).encode())
        arrays = [array for program in self._programs for array in _constants(program.jaxpr)]
        for array in [*arrays, *self.typical().values()]:
            digest.update(np.asarray(array).tobytes())
        return digest.hexdigest()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Traced) and self.fingerprint == other.fingerprint

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    def __repr__(self) -> str:
        return f"Traced({self.fingerprint[:16]})"

    def __deepcopy__(self, memo: object) -> Traced:
        return self

    def __getstate__(self) -> tuple[dict[str, Any], str]:
        return {field.name: getattr(self, field.name) for field in fields(self)}, self.fingerprint

    def __setstate__(self, state: tuple[dict[str, Any], str]) -> None:
        """A pickle holds only the function's name, so it is traced again."""
        vars(self).update(state[0])
        if self.fingerprint != state[1]:
            raise ValueError("the prior's function does not compute what it did when it was fitted")


def _constants(closed: Any) -> Iterator[Any]:
    """The arrays that a trace holds, inner functions included; its text shows only their shapes."""
    yield from getattr(closed, "consts", ())
    for equation in closed.eqns:
        yield from (atom.val for atom in equation.invars if hasattr(atom, "val"))
        for parameter in jax.tree.leaves(equation.params):
            if hasattr(parameter, "eqns"):
                yield from _constants(parameter)
