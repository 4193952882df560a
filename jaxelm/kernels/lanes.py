"""A queue of descents, worked off in lanes that never wait for one another.

A lane that has finished takes the next row of the queue, and leaves its own result in that row.
Once every row has been taken, the rows hold finished descents and the lanes hold the rest, which
carry over to the next queue. Dropping slow descents instead would bias the masses.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxelm.compat.fences import Fence
from jaxelm.kernels import rows
from jaxelm.kernels.descent import CAPPED, RUNNING, SKIPPED, Descents, Method, Rule
from jaxelm.kernels.flow import Flow
from jaxelm.kernels.iteration import Iteration
from jaxelm.kernels.objective import Objective


class Pace(NamedTuple):
    """How one call works. A tick is one evaluation in every lane."""

    rule: Rule
    ticks: ArrayLike
    """Ticks between two looks at the queue."""
    looks: ArrayLike
    """The most looks in this call. Going on in another call gives the same result."""
    drain: ArrayLike
    """Whether to go on, once the queue is empty, until every lane has finished."""


class Progress(NamedTuple):
    """How far a queue has been worked off."""

    coords: Array
    facts: Array
    """With `coords`, each row's result: its energy, status, evaluations and source."""
    sources: Array
    """Of the descents in the lanes."""
    taken: Array
    """Rows taken so far. Like `ticks` it has one entry for each device."""
    ticks: Array


class Ends(NamedTuple):
    """Where the descents stand: first those in the rows, then those in the lanes."""

    x: Array
    energy: Array
    status: Array
    evaluations: Array
    source: Array
    """The place, among the rows and then the lanes, that each had when the queue was begun."""
    pending: Array
    """Whether another call is needed."""
    ticks: Array


_Looks = tuple[Descents, Any, Progress, Array]
_Ticks = tuple[Descents, Any, Array]
"""What the two loops carry. After the lanes comes what their method keeps."""


def method_of(objective: Objective) -> Method:
    """The descent that defines a problem's basins."""
    by_gradient = objective.hooks.descent is None and not objective.geometry.discrete
    return Flow(objective) if by_gradient else Iteration(objective)


def no_progress(count: int, lanes: Descents) -> Progress:
    """For a new queue of `count` rows, as NumPy arrays."""
    width, places = lanes.at.shape[0], count + len(lanes.status)
    facts: Any = np.tile([np.inf, SKIPPED, 0, 0], (count, 1))
    facts[:, -1] = np.arange(count)
    coords: Any = np.zeros((count, width), lanes.at.dtype)
    sources: Any = np.arange(count, places, dtype=np.int32)
    zero: Any = np.zeros(1, np.int32)
    return Progress(coords, facts, sources, zero, zero)


def advance(
    objective: Objective, pace: Pace, x: Array, wanted: Array, lanes: Descents, progress: Progress
) -> tuple[Descents, Progress, Ends]:
    """Work on the queue of descents from the `wanted` rows of `x`."""
    method = method_of(objective)
    size = len(x)
    starts = jax.vmap(method.enter)(x)
    kept_at_starts = jax.vmap(method.keep)(starts)
    ranks = _ranks(wanted)
    count = ranks[-1] + wanted[-1]
    numbers = jnp.arange(size, dtype=jnp.int32)
    queue = rows.put(numbers, jnp.where(wanted, ranks, size), numbers)

    def pending(lanes: Descents, progress: Progress) -> Array:
        return (progress.taken < count) | (pace.drain & jnp.any(lanes.status == RUNNING))

    def unfinished(carry: _Looks) -> Array:
        lanes, _, progress, looks = carry
        return pending(lanes, progress)[0] & (looks < pace.looks)

    def look(carry: _Looks) -> _Looks:
        lanes, kept, progress, looks = carry
        free = lanes.status != RUNNING
        places = progress.taken + _ranks(free)
        row = jnp.where(free & (places < count), rows.take(queue, places), size)
        lanes, progress = _exchange(lanes, progress, row, rows.take(starts, row))
        kept = rows.choose(row < size, rows.take(kept_at_starts, row), kept)
        lanes, kept, ticks = _tick(method, pace, lanes, kept)
        return lanes, kept, progress._replace(ticks=progress.ticks + ticks), looks + 1

    first = (lanes, jax.vmap(method.keep)(lanes.trial.T), progress, jnp.int32(0))
    lanes, _, progress, _ = jax.lax.while_loop(unfinished, look, first)
    facts = jnp.concatenate([progress.facts, _facts(lanes, progress.sources)])
    status, evaluations, source = (facts[:, column].astype(jnp.int32) for column in (1, 2, 3))
    points = jax.vmap(method.leave)(jnp.concatenate([progress.coords, lanes.at.T]))
    again = pending(lanes, progress)
    energy = method.energy(pace.rule, facts[:, 0])
    ends = Ends(points, energy, status, evaluations, source, again, progress.ticks)
    return lanes, progress, ends


def advance_in_float32(objective: Objective, *args: Any) -> tuple[Descents, Progress, Ends]:
    """As `advance`, with the energy computed in float32."""
    return advance(objective.in_float32(), *args)


def _ranks(chosen: Array) -> Array:
    """For each entry, how many before it are chosen."""
    return jax.lax.cumsum(chosen.astype(jnp.int32)) - chosen


def _facts(lanes: Descents, sources: Array) -> Array:
    return jnp.stack([lanes.energy, lanes.status, lanes.evaluations, sources], axis=1)


def _exchange(
    lanes: Descents, progress: Progress, row: Array, starts: Array
) -> tuple[Descents, Progress]:
    """Let each lane leave its result in its `row`, and begin anew. No row means no change."""
    taking = row < len(progress.facts)
    progress = progress._replace(
        coords=rows.put(progress.coords, row, lanes.at.T),
        facts=rows.put(progress.facts, row, _facts(lanes, progress.sources)),
        sources=jnp.where(taking, row, progress.sources),
        taken=progress.taken + jnp.sum(taking, dtype=jnp.int32),
    )
    lanes = lanes._replace(
        at=jnp.where(taking, starts.T, lanes.at),
        energy=jnp.where(taking, jnp.inf, lanes.energy),
        trial=jnp.where(taking, starts.T, lanes.trial),
        status=jnp.where(taking, RUNNING, lanes.status),
        evaluations=jnp.where(taking, 0, lanes.evaluations),
    )
    return lanes, progress


def _tick(method: Method, pace: Pace, lanes: Descents, kept: Any) -> _Ticks:
    """Step the running lanes until the next look is due, or none is left. Also gives the ticks."""
    rule = pace.rule
    once = Fence(rule.cap)
    visit = jax.vmap(partial(method.visit, rule))

    def unfinished(carry: _Ticks) -> Array:
        lanes, _, ticks = carry
        return (ticks < pace.ticks) & jnp.any(lanes.status == RUNNING)

    def tick(carry: _Ticks) -> _Ticks:
        old, kept, ticks = carry
        energy, info, kept = visit(old.trial.T, kept)
        energy, info = once((energy, info))
        new = method.step(rule, old, energy, info.T)
        running = old.status == RUNNING
        status = jnp.where(
            (new.status == RUNNING) & (new.evaluations >= rule.limit), CAPPED, new.status
        )
        new = new._replace(
            at=jnp.where(running, new.at, old.at),
            energy=jnp.where(running, new.energy, old.energy),
            status=jnp.where(running, status.astype(jnp.int32), old.status),
            evaluations=old.evaluations + running,
        )
        return new, kept, ticks + 1

    return jax.lax.while_loop(unfinished, tick, (lanes, kept, jnp.int32(0)))
