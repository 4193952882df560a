"""Best-neighbour descent in a discrete space: the queue of `lanes`, with one move a tick.

A move touches a row of each lane's arrays, so lanes are the first axis within a call. What an
incremental problem keeps lasts only for the call, so that no rounding builds up in it.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxelm.kernels import positions, rows
from jaxelm.kernels.descent import BLOCKED, CAPPED, CONVERGED, RUNNING, Descents, Rule
from jaxelm.kernels.lanes import Ends, Pace, Progress, Queue, ends_of, handed_in
from jaxelm.kernels.objective import Objective
from jaxelm.kernels.positions import Position


class _Slides(NamedTuple):
    """Descents under way. The energy of one that runs is that before its last move."""

    here: Position
    energy: Array
    status: Array
    evaluations: Array


def advance(
    objective: Objective, pace: Pace, x: Array, wanted: Array, lanes: Descents, progress: Progress
) -> tuple[Descents, Progress, Ends]:
    """As `lanes.Descend`. It holds the energy, since a move costs far less than a call."""
    queue = Queue.of(wanted)
    begin = jax.vmap(partial(positions.at, objective))
    starts = begin(x)
    slide = jax.vmap(partial(_slide, objective, pace.rule))

    def unfinished(carry: tuple[_Slides, Progress, Array]) -> Array:
        slides, progress, looks = carry
        return queue.pending(pace, slides.status, progress)[0] & (looks < pace.looks)

    def look(carry: tuple[_Slides, Progress, Array]) -> tuple[_Slides, Progress, Array]:
        slides, progress, looks = carry
        row = queue.next_rows(slides.status, progress)
        progress = handed_in(progress, row, slides.here.x, slides)
        zeros = jnp.zeros_like(slides.status)
        fresh = _Slides(rows.take(starts, row), zeros + jnp.inf, zeros + RUNNING, zeros)
        slides, ticks = jax.lax.while_loop(
            lambda carry: (carry[1] < pace.ticks) & jnp.any(carry[0].status == RUNNING),
            lambda carry: (slide(carry[0]), carry[1] + 1),
            (rows.choose(row < len(x), fresh, slides), jnp.int32(0)),
        )
        return slides, progress._replace(ticks=progress.ticks + ticks), looks + 1

    slides = _Slides(begin(lanes.trial.T), lanes.energy, lanes.status, lanes.evaluations)
    slides, progress, _ = jax.lax.while_loop(unfinished, look, (slides, progress, jnp.int32(0)))
    here, energy, status, evaluations = slides
    lanes = Descents(here.x.T, energy, here.x.T, status, evaluations, lanes.memory)
    return lanes, progress, ends_of(lanes, progress, queue.pending(pace, status, progress))


def advance_in_float32(objective: Objective, *args: Any) -> tuple[Descents, Progress, Ends]:
    """As `advance`, with the energy computed in float32."""
    return advance(objective.in_float32(), *args)


def _slide(objective: Objective, rule: Rule, old: _Slides) -> _Slides:
    """One lane's tick. A move that only rounding made look lower ends the descent."""
    energy = positions.energy(objective, old.here)
    move, lower = positions.steepest(positions.changes(objective, old.here, energy), rule.tolerance)
    running = old.status == RUNNING
    lower &= old.energy - energy > rule.noise * rule.stretch(energy)
    status = jnp.where(old.evaluations + 1 < rule.limit, RUNNING, CAPPED)
    status = jnp.where(jnp.isfinite(energy), jnp.where(lower, status, CONVERGED), BLOCKED)
    status = jnp.where(running, status.astype(jnp.int32), old.status)
    return _Slides(
        here=positions.moved(objective, old.here, move, status == RUNNING),
        energy=jnp.where(running, energy, old.energy),
        status=status,
        evaluations=old.evaluations + running,
    )
