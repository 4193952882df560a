"""A queue of descents, worked off in lanes that never wait for one another.

A lane that has finished takes the next row of the queue, and leaves its own result in that row.
Once every row has been taken, the rows hold finished descents and the lanes hold the rest, which
carry over to the next queue. Dropping slow descents instead would bias the masses.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, NamedTuple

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
from jaxelm.kernels.queries import IMPROVEMENTS, IN_FLOAT32, SLOPES
from jaxelm.kernels.steps import Question, Step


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
        return cls(*rows.gathered(wanted, len(wanted))[1:])

    def next_rows(self, status: Array, progress: Progress) -> Array:
        """The row that each lane takes now, or else one past the last."""
        free = status != RUNNING
        places = progress.taken + _ranks(free)
        taking = free & (places < self.length)
        return jnp.where(taking, rows.take(self.numbers, places), len(self.numbers))

    def pending(self, pace: Pace, status: Array, progress: Progress) -> Array:
        """Whether there is more to do."""
        return (progress.taken < self.length) | (pace.drain & jnp.any(status == RUNNING))


def no_progress(count: int, lanes: Descents) -> Progress:
    """For a new queue of `count` rows, as NumPy arrays."""
    width, places = lanes.at.shape[0], count + len(lanes.status)
    facts: Any = np.tile([np.inf, SKIPPED, 0, 0], (count, 1))
    facts[:, -1] = np.arange(count)
    coords: Any = np.zeros((count, width), lanes.at.dtype)
    sources: Any = np.arange(count, places, dtype=np.int32)
    zero: Any = np.zeros(1, np.int32)
    return Progress(coords, facts, sources, zero, zero)


class _Working(NamedTuple):
    starts: Array
    queue: Queue
    lanes: Descents
    progress: Progress
    clock: Array
    """The looks in this call, and the ticks that are left before the next."""


@dataclass
class Descend(Step):
    """Works on the queue of descents from the `wanted` rows of `x`, along the gradient flow."""

    pace: Pace
    method: ClassVar[type[Flow | Iteration]] = Flow
    queries = (SLOPES,)

    def __post_init__(self) -> None:
        self._method: Method = self.method(self.domain)

    def begin(self, x: Array, wanted: Array, lanes: Descents, progress: Progress) -> _Working:
        """See `Step`."""
        starts = jax.vmap(self._method.enter)(x)
        return self._look(_Working(starts, Queue.of(wanted), lanes, progress, jnp.zeros(2, "i4")))

    def pending(self, state: _Working) -> Array:
        """See `Step`."""
        return state.clock[1] > 0

    def ask(self, state: _Working) -> tuple[Question]:
        """See `Step`."""
        x = jax.vmap(self._method.leave)(state.lanes.trial.T)
        return (Question(state.lanes.status == RUNNING, (x,)),)

    def tell(self, state: _Working, answer: Any) -> _Working:
        """Step the running lanes. If a look is due, or none runs on, look at the queue."""
        old, rule = state.lanes, self.pace.rule
        read = jax.vmap(partial(self._method.read, rule))(old.trial.T, *answer)
        energy, info = Fence(rule.cap)(read)
        new = self._method.step(rule, old, energy, info.T)
        running = old.status == RUNNING
        capped = (new.status == RUNNING) & (new.evaluations >= rule.limit)
        new = new._replace(
            at=jnp.where(running, new.at, old.at),
            energy=jnp.where(running, new.energy, old.energy),
            status=jnp.where(
                running, jnp.where(capped, CAPPED, new.status).astype("i4"), old.status
            ),
            evaluations=old.evaluations + running,
        )
        progress = state.progress._replace(ticks=state.progress.ticks + 1)
        clock = state.clock - np.array([0, 1], np.int32)

        def look(lanes: Descents, progress: Progress) -> Any:
            return self._look(state._replace(lanes=lanes, progress=progress))[2:]

        due = (clock[1] == 0) | ~jnp.any(new.status == RUNNING)
        looked = jax.lax.cond(
            due, look, lambda *same: (*same, clock), new._replace(memory=()), progress
        )
        return _Working(*state[:2], looked[0]._replace(memory=new.memory), *looked[1:])

    def end(self, state: _Working) -> tuple[Descents, Progress, Ends]:
        """See `Step`."""
        _, queue, lanes, progress, _ = state
        ends = ends_of(lanes, progress, queue.pending(self.pace, lanes.status, progress))
        x, energy = (
            jax.vmap(self._method.leave)(ends.x),
            self._method.energy(self.pace.rule, ends.energy),
        )
        return lanes, progress, ends._replace(x=x, energy=energy)

    def _look(self, state: _Working) -> _Working:
        """Refill the lanes, unless this call is over."""
        starts, queue, lanes, progress, (looks, _) = state
        going = queue.pending(self.pace, lanes.status, progress)[0] & (looks < self.pace.looks)
        row = jnp.where(going, queue.next_rows(lanes.status, progress), len(starts))
        progress = handed_in(progress, row, lanes.at.T, lanes)
        lanes = _begun(lanes, row < len(starts), rows.take(starts, row))
        return _Working(
            starts, queue, lanes, progress, jnp.stack([looks + 1, going * self.pace.ticks])
        )


class DescendInFloat32(Descend):
    """With the energy computed in float32."""

    queries = (IN_FLOAT32[SLOPES],)


class Iterate(Descend):
    """By the problem's own descent."""

    method = Iteration
    queries = (IMPROVEMENTS,)


class IterateInFloat32(Iterate):
    """With that computed in float32."""

    queries = (IN_FLOAT32[IMPROVEMENTS],)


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
