"""Answers the steps' queries. In a continuous space it is the only code that holds the energy."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxelm.compat import lapack
from jaxelm.engine.runtime import sizes
from jaxelm.engine.runtime.compiler import Call, Code, Compiler, with_rows
from jaxelm.engine.runtime.threads import cores_per_device, side_by_side
from jaxelm.kernels import rows as device_rows
from jaxelm.kernels.objective import Domain, Objective
from jaxelm.kernels.queries import NUMBER, PRODUCTS, SLOPES, VALUES, Query
from jaxelm.spaces.geometry import Geometry

_WIDE = {VALUES: 2, PRODUCTS: 2}
"""How many times more rows one call of these queries holds."""
_TWO_CALLS = 1e5
"""Array elements that take about as long. Less work is not worth picking rows out, or a thread."""


class Parcel(NamedTuple):
    """The rows of one call."""

    wanted: Array
    extent: Array
    """No row from this one on is wanted."""
    columns: tuple[Array, ...]


Answering = Callable[[Parcel, float, float], Any]
"""Of a parcel, how many rows it wants, and its extent: on the device that has most."""


class Evaluator:
    """Each query is compiled on first need, for one number of rows. It works through them in narrow
    blocks as far as they are real, so a call costs what its rows do."""

    def __init__(self, compiler: Compiler, batches: sizes.Batches, descending: bool) -> None:
        self._compiler = compiler
        self._width = batches.width
        self._batches = batches
        self._singly = compiler.budget.counted and not compiler.hooks.counted
        """Whether even an idle row could be a call that the user pays for."""
        self.block = batches.block
        """The rows whose derivatives are taken together."""
        self.slight = (
            compiler.hooks.counted and batches.width * compiler.hooks.cost < 2 * _TWO_CALLS
        )
        """Whether a whole batch costs too little for it to matter which rows are wanted."""
        by_gradient = not (compiler.hooks.descent or compiler.geometry.discrete)
        self._by_slopes = self.slight and by_gradient and descending
        """Whether energies come from the code for gradients, which spares compiling theirs."""
        self._shares: dict[tuple[int, int], list[Array]] = {}
        self._side_by_side = functools.cache(lapack.runs_side_by_side)

    def capacity(self, query: Query) -> int:
        """Rows in one call."""
        shared = self._by_slopes and query == SLOPES
        return self._width * _WIDE.get(VALUES if shared else query, 1)

    def compile(self, query: Query, columns: Any, devices: int = 1, rows: int = 0) -> Code:
        """Begin to. The code takes one of the `shares`, the number of real rows in an array, and
        then the columns."""
        rows = rows or self.capacity(query)
        if query == VALUES and self._by_slopes:
            return self.compile(SLOPES, columns, devices, rows)._replace(kept=1)
        # A loop would take longer to compile than to evaluate idle rows, or an accelerator wait.
        whole = (self.slight and query in (VALUES, SLOPES, PRODUCTS)) or not sizes.on_cpu()
        block = 1 if self._singly else 0 if whole else min(self.block, rows)

        def call() -> Call:
            def evaluate(objective: Objective, share: Array, count: Array, *columns: Array) -> Any:
                if not block:
                    return query.answer(objective, *columns)
                return _in_blocks(query, objective, block, count[0], columns, *share)

            evaluate.__name__ = query.answer.__name__
            count = jax.ShapeDtypeStruct((devices,), jnp.int32)
            batch = (count, *with_rows(columns, devices * rows))
            light = self.slight and query == PRODUCTS
            return Call(evaluate, (np.zeros(2, np.int32),), batch, light=light)

        return self._compiler.obtain((query.answer.__name__, rows, block), call, devices, False)

    def threads(self, code: Code, rows: int) -> int:
        """That may run a query's code at once, and have enough to do in a call of so many rows."""
        worth = int(rows * self._compiler.hooks.cost // _TWO_CALLS)
        threads = 1 if self.slight else min(cores_per_device(), worth)
        return threads if threads > 1 and self._side_by_side(code.compiled.result()) else 1

    def shares(self, threads: int, devices: int) -> list[Array]:
        """For each thread, the first of the blocks that it evaluates, and the step to its next."""
        if (threads, devices) not in self._shares:
            shares = [np.array([first, threads], np.int32) for first in range(threads)]
            self._shares[threads, devices] = self._compiler.place(shares, devices)
        return self._shares[threads, devices]

    def answering(self, query: Query, like: Parcel, devices: int) -> Answering:
        """Waits for the code. The wanted rows of a parcel are picked out, unless evaluating those
        between them costs less."""
        compiler, evaluate = self._compiler, self.compile(query, like.columns, devices)
        answer, rows, hooks = evaluate.ready(), len(like.wanted), compiler.hooks
        (every_block,) = self.shares(1, devices)
        shares = self.shares(min(self.threads(evaluate, rows), -(-rows // self.block)), devices)

        @functools.cache
        def nothing() -> Any:
            return compiler.place(blank(query, compiler.geometry, rows, np.zeros), devices, True)

        @functools.cache
        def movers() -> list[Callable[..., Any]]:
            order = jax.ShapeDtypeStruct((rows,), "i4")
            packing = compiler.compile(_packed, (), (like.wanted, like.columns), devices)
            unpacking = compiler.compile(_unpacked, (), (order, [nothing()] * len(shares)), devices)
            return [packing.ready(), unpacking.ready()]

        def answering(parcel: Parcel, count: float, extent: float) -> Any:
            if not count:
                return nothing()
            if self.slight:
                return answer(every_block, parcel.extent, *parcel.columns)
            alone = len(shares) == 1 or count * hooks.cost < 2 * _TWO_CALLS
            idle = self.block * (math.ceil(extent / self.block) - math.ceil(count / self.block))
            few_idle = idle * hooks.cost < _TWO_CALLS if hooks.counted else extent == count
            if alone and few_idle:
                return answer(every_block, parcel.extent, *parcel.columns)
            pack, unpack = movers()
            places, *packed = pack(parcel.wanted, parcel.columns)
            if alone:
                return unpack(places, [answer(every_block, *packed)] * len(shares))
            # Calls that had to wait for their rows would run in turn.
            jax.block_until_ready(packed)
            parts = side_by_side(
                lambda own: [answer(share, *packed) for share in own], shares, len(shares)
            )
            return unpack(places, parts)

        return answering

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


def _packed(domain: Domain, wanted: Array, columns: Any) -> tuple[Array, ...]:
    places, order, count = device_rows.gathered(wanted, len(wanted))
    return places, count[None], *device_rows.take(columns, order)


def _unpacked(domain: Domain, places: Array, answers: list[Any]) -> Any:
    def merged(*columns: Array) -> Array:
        return functools.reduce(lambda a, b: jnp.where(a == 0, b, a), columns)

    return device_rows.take(jax.tree.map(merged, *answers), places)


def blank(query: Query, geometry: Geometry, rows: int, make: Callable[..., Any]) -> tuple[Any, ...]:
    """The columns of an answer, each made from its shape and its type."""
    number, point = ((rows,), jnp.float64), ((rows, geometry.size), geometry.dtype)
    return tuple(make(*(number if column == NUMBER else point)) for column in query.columns)


def _in_blocks(
    query: Query,
    objective: Objective,
    block: int,
    count: Any,
    columns: tuple[Array, ...],
    first: Any = 0,
    step: Any = 1,
) -> tuple[Array, ...]:
    """Blocks that it skips are zero. The last overlaps the one before, if it would reach beyond the
    rows."""
    rows = len(columns[0])
    options: dict[str, Any] = {"allow_negative_indices": False}

    def answer(number: Array, answers: tuple[Array, ...]) -> tuple[Array, ...]:
        start = (first + number * step) * block
        part = (jax.lax.dynamic_slice_in_dim(c, start, block, **options) for c in columns)
        pairs = zip(answers, query.answer(objective, *part), strict=True)
        return tuple(jax.lax.dynamic_update_slice_in_dim(*p, start, 0, **options) for p in pairs)

    blocks = jax.lax.div(count + (step - first) * block - 1, step * block)
    return jax.lax.fori_loop(0, blocks, answer, blank(query, objective.geometry, rows, _zeros))


def _zeros(shape: tuple[int, ...], dtype: Any) -> Array:
    return jax.lax.full(shape, 0, dtype)
