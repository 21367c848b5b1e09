"""Word priors whose pseudo-counts add."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int

from dstm_jax.corpus.corpus import Corpus
from dstm_jax.models.priors.prior import Hints, Parameters, Prior, Table


class SumPrior(Prior):
    """What `first + second` makes. Each of the `terms` learns as it would alone.

    One may be a spike and slab, and the others then add to its weak prior.
    """

    terms: tuple[Prior, ...] = ()

    @property
    def parts(self) -> tuple[Prior, ...]:
        return self.terms

    def with_parts(self, parts: Sequence[Prior]) -> Self:
        return replace(self, terms=tuple(parts))

    def effective(self) -> Prior:
        plain = sorted((term.effective() for term in self.terms), key=lambda p: p.is_dirichlet)
        if not plain[1].is_dirichlet:
            raise ValueError("of the word priors that add, only one may select words")
        return plain[0].smoothed_by(sum(jnp.asarray(term.concentration()) for term in plain[1:]))

    def concentration(self) -> Float[ArrayLike, "#topics #words"]:
        return self.effective().concentration()

    def declare(
        self, rows: int, size: int, lengths: Int[ArrayLike, " rows"] | None = None
    ) -> Float[Array, "rows size"]:
        from numpyro import handlers

        total = jnp.zeros((rows, size))
        for number, term in enumerate(self.terms):
            with handlers.scope(prefix=str(number), divider="."):
                total += term.declare(rows, size, lengths)
        return total

    @property
    def values(self) -> dict[str, Any]:
        """Those of the terms, each name after its term's number."""
        return {
            f"{number}.{name}": value
            for number, term in enumerate(self.terms)
            for name, value in term.values.items()
        }

    @property
    def position(self) -> Parameters:
        return {str(n): term.position for n, term in enumerate(self.terms) if term.position}

    def at_position(self, position: Parameters) -> Self:
        terms = enumerate(self.terms)
        return self.with_parts([term.at_position(position.get(str(n), {})) for n, term in terms])

    def draw_position(self, key: Array) -> Parameters:
        keys = jax.random.split(key, len(self.terms))
        return {n: self.terms[int(n)].draw_position(keys[int(n)]) for n in self.position}

    def with_values(self, values: Parameters) -> Self:
        def own(number: int) -> Parameters:
            names = {name: name.partition(".") for name in values}
            return {rest: values[name] for name, (n, _, rest) in names.items() if n == str(number)}

        terms = enumerate(self.terms)
        return self.with_parts([term.with_values(own(n)) if own(n) else term for n, term in terms])

    def held(self) -> Self:
        return self.with_parts([term.held() for term in self.terms])

    def whole_penalty(self) -> Float[ArrayLike, ""]:
        return sum(term.whole_penalty() for term in self.terms if term.position)

    @property
    def learns(self) -> bool:
        return any(term.learns for term in self.terms)

    @property
    def changes(self) -> bool:
        return any(term.changes for term in self.terms)

    def learn(self, counts: Table, occupied: Table) -> Self:
        return self.with_parts([term.learn(counts, occupied) for term in self.terms])

    def check(self, side: str, size: int) -> None:
        if side != "word":
            raise ValueError("only word priors add; for documents, add inside one function")
        for term in self.terms:
            term.check(side, size)

    def for_words(self, vocabulary: list[str]) -> Self:
        return self.with_parts([term.for_words(vocabulary) for term in self.terms])

    def for_corpus(self, corpus: Corpus, n_topics: int) -> Self:
        return self.with_parts([term.for_corpus(corpus, n_topics) for term in self.terms])

    def hints(self, corpus: Corpus) -> Hints:
        """Each kind of hint comes from the first term that has one."""
        hints = Hints()
        for term in reversed(self.terms):
            given = term.hints(corpus)._asdict().items()
            hints = hints._replace(**{k: v for k, v in given if v is not Hints._field_defaults[k]})
        return hints

    def extended(self, frequencies: Any, batch: Corpus, n_topics: int) -> None:
        return None
