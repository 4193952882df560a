"""Answers the steps' queries. In a continuous space it is the only code that holds the energy."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxelm.engine.runtime import sizes
from jaxelm.engine.runtime.compiler import Call, Code, Compiler, with_rows
from jaxelm.kernels import rows as device_rows
from jaxelm.kernels.objective import Domain, Objective
from jaxelm.kernels.queries import NUMBER, PRODUCTS, SLOPES, VALUES, Query
from jaxelm.spaces.geometry import Geometry

_WIDE = {VALUES: 2, PRODUCTS: 2}
"""How many times more rows one call of these queries holds."""


class Parcel(NamedTuple):
    """The rows of one call."""

    wanted: Array
    extent: Array
    """No row from this one on is wanted."""
    columns: tuple[Array, ...]


class Evaluator:
    """Each query is compiled on first need, for one number of rows. It works through them in narrow
    blocks as far as they are real, so a call costs what its rows do."""

    def __init__(self, compiler: Compiler, batches: sizes.Batches) -> None:
        self._compiler = compiler
        self._width = batches.width
        self._batches = batches
        self.block = batches.block
        """The rows whose derivatives are taken together."""

    def capacity(self, query: Query) -> int:
        """Rows in one call."""
        return self._width * _WIDE.get(query, 1)

    def compile(self, query: Query, columns: Any, devices: int = 1, rows: int = 0) -> Code:
        """Begin to. The code takes the number of real rows, in an array, and then the columns."""
        rows = rows or self.capacity(query)
        block = min(2 * self._batches.block if query is VALUES else self.block, rows)
        block = block if sizes.on_cpu() else rows

        def call() -> Call:
            def evaluate(objective: Objective, count: Array, *columns: Array) -> Any:
                return _in_blocks(query, objective, block, count[0], columns)

            evaluate.__name__ = query.answer.__name__
            count = jax.ShapeDtypeStruct((devices,), jnp.int32)
            return Call(evaluate, (), (count, *with_rows(columns, devices * rows)))

        return self._compiler.obtain((query.answer.__name__, rows, block), call, devices, False)

    def answering(self, query: Query, like: Parcel, devices: int) -> Callable[[Parcel], Any]:
        """Waits for the code. Only the wanted rows of a parcel are evaluated, unless the energy
        costs less than picking them out would."""
        compiler, evaluate = self._compiler, self.compile(query, like.columns, devices)
        if compiler.hooks.trifling and query in (VALUES, SLOPES, PRODUCTS):
            answer = evaluate.ready()
            return lambda parcel: answer(parcel.extent, *parcel.columns)
        rows = len(like.wanted)
        answers = blank(query, compiler.geometry, rows, jax.ShapeDtypeStruct)
        codes = (
            compiler.compile(_packed, (), (like.wanted, like.columns), devices),
            evaluate,
            compiler.compile(
                _unpacked, (), (jax.ShapeDtypeStruct((rows,), "i4"), answers), devices
            ),
        )
        pack, answer, unpack = (code.ready() for code in codes)

        def picking(parcel: Parcel) -> Any:
            places, count, columns = pack(parcel.wanted, parcel.columns)
            return unpack(places, answer(count, *columns))

        return picking

    def inlined(self, query: Query, objective: Objective, columns: Any) -> tuple[Array, ...]:
        """The answer to every row, for a kernel that fuses it with a step."""
        rows, most = len(columns[0]), max(self._batches.device, self._width)
        if rows <= most:
            return query.answer(objective, *columns)
        return _in_blocks(query, objective, most, rows, columns)


def parcels(wanted: Array, columns: tuple[Array, ...], capacity: int) -> list[Parcel]:
    """A question's rows, so many at a time."""

    def part(column: Array, start: int) -> Array:
        own = column[start : start + capacity]
        padding = [(0, capacity - len(own), 0)] + [(0, 0, 0)] * (own.ndim - 1)
        return jax.lax.pad(own, jnp.zeros((), own.dtype), padding)

    def parcel(start: int) -> Parcel:
        own = wanted[start : start + capacity]
        extent = jnp.max(own * jnp.arange(1, len(own) + 1, dtype=jnp.int32), keepdims=True)
        return Parcel(part(wanted, start), extent, tuple(part(c, start) for c in columns))

    return list(map(parcel, range(0, len(wanted), capacity)))


def _packed(domain: Domain, wanted: Array, columns: Any) -> tuple[Array, Array, Any]:
    places, order, count = device_rows.gathered(wanted, len(wanted))
    return places, count[None], device_rows.take(columns, order)


def _unpacked(domain: Domain, places: Array, answer: Any) -> Any:
    return device_rows.take(answer, places)


def blank(query: Query, geometry: Geometry, rows: int, make: Callable[..., Any]) -> tuple[Any, ...]:
    """The columns of an answer, each made from its shape and its type."""
    number, point = ((rows,), jnp.float64), ((rows, geometry.size), geometry.dtype)
    return tuple(make(*(number if column == NUMBER else point)) for column in query.columns)


def _in_blocks(
    query: Query, objective: Objective, block: int, count: Any, columns: tuple[Array, ...]
) -> tuple[Array, ...]:
    """The last block overlaps the one before, if it would reach beyond the rows."""
    rows = len(columns[0])
    if rows == block and not sizes.on_cpu():  # A loop would make an accelerator wait for the host.
        return query.answer(objective, *columns)
    options: dict[str, Any] = {"allow_negative_indices": False}

    def answer(number: Array, answers: tuple[Array, ...]) -> tuple[Array, ...]:
        start = number * block
        part = (jax.lax.dynamic_slice_in_dim(c, start, block, **options) for c in columns)
        pairs = zip(answers, query.answer(objective, *part), strict=True)
        return tuple(jax.lax.dynamic_update_slice_in_dim(*p, start, 0, **options) for p in pairs)

    blocks = jax.lax.div(jnp.int32(count + block - 1), jnp.int32(block))
    return jax.lax.fori_loop(0, blocks, answer, blank(query, objective.geometry, rows, jnp.zeros))
