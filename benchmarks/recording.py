"""A record of what the host asks of its devices, in programs that can be lowered for any card.

Importing this replaces parts of JAX and NumPy, and must come before the code that is watched.
Operations outside `jax.jit` are not seen, nor are calls of a program compiled ahead of time.
"""

import inspect
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial, wraps
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from cards import devices_of
from jax.core import Tracer
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jax.stages import Lowered
from jaxlib._jax import ArrayImpl
from jaxtyping import PyTree

_jit, _shard_map = jax.jit, jax.shard_map
_card: str | None = None  # the one that is being lowered for


@dataclass(frozen=True)
class Program:
    """A jitted function, with one choice of static arguments, shapes and shardings."""

    function: Callable[..., Any]
    options: dict[str, Any] = field(compare=False)
    structure: Any
    leaves: tuple[Any, ...]

    @property
    def name(self) -> str:
        return getattr(self.function, "__qualname__", type(self.function).__name__)

    def lower(self, card: str) -> Lowered:
        global _card
        placed = [getattr(leaf, "sharding", None) for leaf in self.leaves]
        mesh = next((each.mesh for each in placed if each), Mesh(jax.devices()[:1], "device"))
        shared = NamedSharding(mesh, PartitionSpec())

        def moved(leaf: Any) -> Any:
            if isinstance(leaf, jax.ShapeDtypeStruct):
                return leaf.update(sharding=moved(leaf.sharding or shared))
            if isinstance(leaf, NamedSharding):
                return NamedSharding(_on_card(leaf.mesh), leaf.spec)
            return leaf

        _card = card
        try:
            args, kwargs = self.structure.unflatten(map(moved, self.leaves))
            options = {"keep_unused": True} | jax.tree.map(moved, self.options)
            return _jit(self.function, **options).lower(*args, **kwargs)
        finally:
            _card = None


@dataclass
class Record:
    calls: Counter[Program] = field(default_factory=Counter)
    waits: int = 0
    bytes_uploaded: int = 0
    busy: bool = False  # a second read of finished work is no second wait


_record = Record()


@contextmanager
def recorded() -> Iterator[Record]:
    global _record
    _record = Record()
    try:
        yield _record
    finally:
        _record = Record()


def _on_card(mesh: Any) -> Mesh:
    if _card is None:
        return mesh
    return Mesh(np.reshape(devices_of(_card, mesh.size), mesh.axis_sizes), mesh.axis_names)


def _is_traced(tree: PyTree) -> bool:
    return any(isinstance(leaf, Tracer) for leaf in jax.tree.leaves(tree))


def _host_bytes(tree: PyTree) -> int:
    on_host = [leaf for leaf in jax.tree.leaves(tree) if not isinstance(leaf, jax.Array)]
    return sum(getattr(leaf, "nbytes", 4) for leaf in on_host)


def _shape_of(leaf: Any) -> jax.ShapeDtypeStruct:
    kind, sharding = jax.typeof(leaf), getattr(leaf, "sharding", None)
    named = sharding if isinstance(sharding, NamedSharding) else None
    return jax.ShapeDtypeStruct(kind.shape, kind.dtype, sharding=named, weak_type=kind.weak_type)


def _recording_jit(function: Any = None, **options: Any) -> Any:
    if function is None:
        return partial(_recording_jit, **options)
    jitted = _jit(function, **options)

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if not _is_traced((args, kwargs)):
            _note(function, options, args, kwargs)
        return jitted(*args, **kwargs)

    vars(call).update(lower=jitted.lower, trace=jitted.trace, eval_shape=jitted.eval_shape)
    return call


def _note(function: Any, options: dict[str, Any], args: Any, kwargs: dict[str, Any]) -> None:
    names = list(inspect.signature(function).parameters)
    static = {*np.ravel(options.get("static_argnums", ())).tolist()}
    static |= {*np.ravel(options.get("static_argnames", ())).tolist()}
    for pair in enumerate(names):
        static |= {*pair} if static & {*pair} else set()

    def described(place: int | str, value: Any) -> Any:
        if place in static:
            return value
        _record.bytes_uploaded += _host_bytes(value)
        return jax.tree.map(_shape_of, value)

    shapes = [described(*pair) for pair in enumerate(args)]
    leaves, structure = jax.tree.flatten((shapes, {k: described(k, v) for k, v in kwargs.items()}))
    _record.calls[Program(function, options, structure, tuple(leaves))] += 1
    _record.busy = True


def _movable_shard_map(function: Any = None, *, mesh: Mesh, **options: Any) -> Any:
    if function is None:
        return partial(_movable_shard_map, mesh=mesh, **options)
    return wraps(function)(
        lambda *args: _shard_map(function, mesh=_on_card(mesh), **options)(*args)
    )


def _waiting(function: Callable[..., Any]) -> Any:
    def call(value: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(value, ArrayImpl):
            _record.waits += _record.busy
            _record.busy = False
        return function(value, *args, **kwargs)

    return call


def _uploading(function: Callable[..., Any]) -> Any:
    def call(value: Any, *args: Any, **kwargs: Any) -> Any:
        result = function(value, *args, **kwargs)
        if not _is_traced(result):
            _record.bytes_uploaded += _host_bytes(value)
        return result

    return call


vars(jax).update(jit=_recording_jit, shard_map=_movable_shard_map)
for owner, name in (jax, "device_put"), (jnp, "asarray"), (jnp, "array"):
    setattr(owner, name, _uploading(getattr(owner, name)))
# NumPy reads a CPU's arrays as buffers, without calling any method of theirs.
for name in "asarray", "array":
    setattr(np, name, _waiting(getattr(np, name)))
for name in "block_until_ready", "__array__", "__bool__", "__float__", "__int__", "item", "tolist":
    setattr(ArrayImpl, name, _waiting(getattr(ArrayImpl, name)))
jax.block_until_ready = partial(jax.tree.map, _waiting(jax.block_until_ready))
