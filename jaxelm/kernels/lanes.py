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


class Queue(NamedTuple):
    """The rows that want a descent, in their order, and how many they are."""

    numbers: Array
    length: Array

    @classmethod
    def of(cls, wanted: Array) -> "Queue":
        """From whether each row does."""
        ranks, numbers = _ranks(wanted), jnp.arange(len(wanted), dtype=jnp.int32)
        queued = rows.put(numbers, jnp.where(wanted, ranks, len(wanted)), numbers)
        return cls(queued, ranks[-1] + wanted[-1])

    def next_rows(self, status: Array, progress: Progress) -> Array:
        """The row that each lane takes now, or else one past the last."""
        free = status != RUNNING
        places = progress.taken + _ranks(free)
        taking = free & (places < self.length)
        return jnp.where(taking, rows.take(self.numbers, places), len(self.numbers))

    def pending(self, pace: Pace, status: Array, progress: Progress) -> Array:
        """Whether there is more to do."""
        return (progress.taken < self.length) | (pace.drain & jnp.any(status == RUNNING))


def method_of(objective: Objective) -> Method:
    """The descent that defines a problem's basins. For `slides`, only its blank lanes serve."""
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
    starts = jax.vmap(method.enter)(x)
    queue = Queue.of(wanted)

    def unfinished(carry: tuple[Descents, Progress, Array]) -> Array:
        lanes, progress, looks = carry
        return queue.pending(pace, lanes.status, progress)[0] & (looks < pace.looks)

    def look(carry: tuple[Descents, Progress, Array]) -> tuple[Descents, Progress, Array]:
        lanes, progress, looks = carry
        row = queue.next_rows(lanes.status, progress)
        progress = handed_in(progress, row, lanes.at.T, lanes)
        lanes, ticks = _tick(method, pace, _begun(lanes, row < len(x), rows.take(starts, row)))
        return lanes, progress._replace(ticks=progress.ticks + ticks), looks + 1

    lanes, progress, _ = jax.lax.while_loop(unfinished, look, (lanes, progress, jnp.int32(0)))
    ends = ends_of(lanes, progress, queue.pending(pace, lanes.status, progress))
    points = jax.vmap(method.leave)(ends.x)
    return lanes, progress, ends._replace(x=points, energy=method.energy(pace.rule, ends.energy))


def advance_in_float32(objective: Objective, *args: Any) -> tuple[Descents, Progress, Ends]:
    """As `advance`, with the energy computed in float32."""
    return advance(objective.in_float32(), *args)


def handed_in(progress: Progress, row: Array, coords: Array, lanes: Any) -> Progress:
    """Let each lane leave its result in its `row`. No row means no change."""
    taking = row < len(progress.facts)
    return progress._replace(
        coords=rows.put(progress.coords, row, coords),
        facts=rows.put(progress.facts, row, _facts(lanes, progress.sources)),
        sources=jnp.where(taking, row, progress.sources),
        taken=progress.taken + jnp.sum(taking, dtype=jnp.int32),
    )


def ends_of(lanes: Descents, progress: Progress, pending: Array) -> Ends:
    """In the method's own coordinates and values."""
    facts = jnp.concatenate([progress.facts, _facts(lanes, progress.sources)])
    status, evaluations, source = (facts[:, column].astype(jnp.int32) for column in (1, 2, 3))
    coords = jnp.concatenate([progress.coords, lanes.at.T])
    return Ends(coords, facts[:, 0], status, evaluations, source, pending, progress.ticks)


def _ranks(chosen: Array) -> Array:
    """For each entry, how many before it are chosen."""
    return jax.lax.cumsum(chosen.astype(jnp.int32)) - chosen


def _facts(lanes: Any, sources: Array) -> Array:
    return jnp.stack([lanes.energy, lanes.status, lanes.evaluations, sources], axis=1)


def _begun(lanes: Descents, taking: Array, starts: Array) -> Descents:
    """With some lanes beginning anew."""
    return lanes._replace(
        at=jnp.where(taking, starts.T, lanes.at),
        energy=jnp.where(taking, jnp.inf, lanes.energy),
        trial=jnp.where(taking, starts.T, lanes.trial),
        status=jnp.where(taking, RUNNING, lanes.status),
        evaluations=jnp.where(taking, 0, lanes.evaluations),
    )


def _tick(method: Method, pace: Pace, lanes: Descents) -> tuple[Descents, Array]:
    """Step the running lanes until the next look is due, or none is left. Also gives the ticks."""
    rule = pace.rule
    once = Fence(rule.cap)
    evaluate = jax.vmap(partial(method.evaluate, rule))

    def unfinished(carry: tuple[Descents, Array]) -> Array:
        lanes, ticks = carry
        return (ticks < pace.ticks) & jnp.any(lanes.status == RUNNING)

    def tick(carry: tuple[Descents, Array]) -> tuple[Descents, Array]:
        old, ticks = carry
        energy, info = once(evaluate(old.trial.T))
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
        return new, ticks + 1

    return jax.lax.while_loop(unfinished, tick, (lanes, jnp.int32(0)))
