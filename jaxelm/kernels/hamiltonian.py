"""Moves of the rungs' chains in a continuous space, in the free chart and in their cells' frames.

Each begins from which rows are real, a seed for each row, the rungs and their chains. It ends with
the chains, and the share of each row that has moved.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxelm.kernels import rows
from jaxelm.kernels.cells import (
    Cells,
    Frame,
    by_row,
    chains_at,
    frames_of,
    free_gradients,
    free_points,
    squares,
    times,
)
from jaxelm.kernels.queries import SLOPES, VALUES
from jaxelm.kernels.randomness import make_key, normal
from jaxelm.kernels.steps import Question, Step
from jaxelm.kernels.tempering import Chains, Rungs, accepted, log_density

_JITTER = (-0.9, 0.35)
"""Limits on the log of a chain's step over its rung's. That serves narrow and wide places."""
_LEAPS = 24
"""In one move."""


class _Moving(NamedTuple):
    real: Array
    seeds: Array
    rungs: Rungs
    chains: Chains
    frames: Frame
    u: Array
    """Where the next energies are asked."""
    energy: Array
    own: Any
    ticks: Array


@dataclass
class _Move(Step):
    cells: Cells

    def ask(self, state: _Moving) -> tuple[Question]:
        x = free_points(self.domain, state.u)[0].reshape(state.energy.size, -1)
        return (Question(jnp.repeat(self._wanted(state), state.energy.shape[1]), (x,)),)

    def _wanted(self, state: _Moving) -> Array:
        return state.real

    def _begun(self, real: Array, seeds: Array, rungs: Rungs, chains: Chains) -> _Moving:
        frames = frames_of(self.domain, self.cells.frames, rungs.cell)._replace(angles=None)
        return _Moving(
            real, seeds, rungs, chains, frames, chains.u, chains.energy, (), jnp.int32(0)
        )

    def _by_row(self, method: Any, state: _Moving, *arguments: Array) -> Any:
        return by_row(
            method, state.frames._replace(angles=self.domain.geometry.angles()), *arguments
        )

    def _drawn(self, state: _Moving, number: Any, draw: Any, *arguments: Array) -> Array:
        """For each row, from a key of its own for each `number`."""
        keys = jax.vmap(jax.random.fold_in, (0, None))(make_key(state.seeds), number)
        return jax.vmap(draw)(keys, *arguments)


@dataclass
class Trajectory(_Move):
    """Hamiltonian Monte Carlo. The first tick only reads the force. A rung that is the reference
    gets fresh draws of it instead."""

    leapfrogs: Array
    queries = (SLOPES,)
    lengthy = True

    def begin(self, real: Array, seeds: Array, rungs: Rungs, chains: Chains) -> _Moving:
        """Its own are `z`, the momenta, each chain's step, and its first kinetic energy."""
        state, shape = self._begun(real, seeds, rungs, chains), chains.u.shape[1:]
        momentum = self._drawn(state, 0, partial(normal, shape=shape))
        jitter = partial(jax.random.uniform, shape=shape[:1], minval=_JITTER[0], maxval=_JITTER[1])
        step = ((rungs.pull < 1) * rungs.step)[:, None] * jnp.exp(self._drawn(state, 1, jitter))
        near = state.frames.centre[:, None] + self._by_row(Frame.offset, state, chains.u)
        fresh = jax.lax.cond(
            self.cells.uniform,
            lambda: self._drawn(state, 2, partial(self._uniform, shape[0])),
            lambda: self._by_row(Frame.placed, state, momentum),
        )
        u = rows.choose(rungs.pull == 1, fresh, near)
        z = self._by_row(Frame.standardised, state, u)
        return state._replace(u=u, own=(z, momentum, step[..., None], squares(momentum) / 2))

    def pending(self, state: _Moving) -> Array:
        """See `Step`."""
        return state.ticks <= self.leapfrogs

    def tell(self, state: _Moving, answer: Any) -> _Moving:
        """A kick, and a drift unless it was the last."""
        (z, momentum, step, kinetic), chart = state.own, self.domain.geometry.charts().free
        pull, beta = self._pull(state)[:, None, None], state.rungs.beta[:, None, None]
        flat = state.u.reshape(state.energy.size, -1)
        slope = free_gradients(self.domain, flat, answer[1]).reshape(z.shape)
        widening = jax.vmap(jax.grad(chart.log_volume))(flat).reshape(z.shape)
        force = self._by_row(
            lambda f, v: times(v, f.axes.T), state, (1 - pull) * widening - beta * slope
        )
        last = state.ticks == self.leapfrogs
        share = 1 - ((state.ticks == 0) + 0.0 + last) / 2
        momentum += jnp.where(step > 0, share * step * (force - pull * z), 0)
        drift = jnp.where(last, 0, step * momentum)
        return state._replace(
            u=state.u + self._by_row(lambda f, v: times(v, f.axes), state, drift),
            energy=answer[0].reshape(state.energy.shape),
            own=(z + drift, momentum, step, kinetic),
            ticks=state.ticks + 1,
        )

    def end(self, state: _Moving) -> tuple[Chains, Array]:
        """See the module."""
        rungs, (_, momentum, _, kinetic) = state.rungs, state.own
        new = chains_at(self.domain, self.cells, rungs.cell, state.u, state.energy)
        # The pull is not periodic, so such a trajectory cannot be reversed.
        behind = self._by_row(Frame.behind, state, state.u) & (self._pull(state) > 0)[:, None]
        new = new._replace(energy=jnp.where(behind, jnp.inf, new.energy))
        gain = log_density(rungs, new) - log_density(rungs, state.chains)
        taken = self._drawn(state, 3, accepted, gain + kinetic - squares(momentum) / 2)
        taken |= (rungs.pull == 1)[:, None]
        return rows.choose(taken, new, state.chains), taken.mean(axis=1, dtype=float)

    def _wanted(self, state: _Moving) -> Array:
        return state.real & ((state.rungs.pull < 1) | (state.ticks == self.leapfrogs))

    def _pull(self, state: _Moving) -> Array:
        return state.rungs.pull * ~self.cells.uniform

    def _uniform(self, count: int, key: Array) -> Array:
        geometry = self.domain.geometry
        x = jax.vmap(geometry.sample)(jax.random.split(key, count))
        return jax.vmap(geometry.charts().free.coords)(x)


@dataclass
class Arrive(_Move):
    """At new coordinates. If they are `tested`, a move that kept each rung's density has led there,
    and only the cell's share of the point is left for a Metropolis test."""

    tested: Array
    light = True
    queries = (VALUES,)

    def begin(self, real: Array, seeds: Array, rungs: Rungs, chains: Chains, u: Array) -> _Moving:
        """See the module."""
        return self._begun(real, seeds, rungs, chains)._replace(u=u, frames=())  # type: ignore[arg-type]

    def pending(self, state: _Moving) -> Array:
        """One tick does it."""
        return state.ticks == 0

    def tell(self, state: _Moving, answer: Any) -> _Moving:
        """See `Step`."""
        return state._replace(energy=answer[0].reshape(state.energy.shape), ticks=state.ticks + 1)

    def end(self, state: _Moving) -> tuple[Chains, Array]:
        """See the module."""
        rungs, old = state.rungs, state.chains
        new = chains_at(self.domain, self.cells, rungs.cell, state.u, state.energy)
        after, before = (chains.log_measure - chains.log_jacobian for chains in (new, old))
        taken = self._drawn(state, 0, accepted, (1 - rungs.pull[:, None]) * (after - before))
        taken = (taken & jnp.isfinite(new.energy) & jnp.any(new.u != old.u, axis=-1)) | ~self.tested
        return rows.choose(taken, new, old), taken.mean(axis=1, dtype=float)


@dataclass
class Leap(_Move):
    """Metropolis steps by the first `count` strides, forwards or back. They heed no cell, so it
    ends with coordinates to `Arrive` at."""

    strides: Array
    count: Array
    queries = (VALUES,)

    def begin(self, real: Array, seeds: Array, rungs: Rungs, chains: Chains) -> _Moving:
        """Its own are the coordinates so far, and their potential."""
        state = self._begun(real, seeds, rungs, chains)
        return self._aimed(state._replace(own=(chains.u, self._potential(state, chains.energy))))

    def pending(self, state: _Moving) -> Array:
        """See `Step`."""
        return state.ticks < _LEAPS

    def tell(self, state: _Moving, answer: Any) -> _Moving:
        """See `Step`."""
        after = self._potential(state, answer[0].reshape(state.energy.shape))
        taken = self._drawn(state, 2 * state.ticks + 1, accepted, state.own[1] - after)
        own = rows.choose(taken & jnp.isfinite(after), (state.u, after), state.own)
        return self._aimed(state._replace(own=own, ticks=state.ticks + 1))

    def end(self, state: _Moving) -> Array:
        """The coordinates."""
        return state.own[0]

    def _aimed(self, state: _Moving) -> _Moving:
        dice = partial(jax.random.uniform, shape=state.energy.shape[1:], maxval=2 * self.count)
        choice = self._drawn(state, 2 * state.ticks, dice).astype(jnp.int32)
        stride = self.strides[choice // 2] * (1 - 2 * (choice % 2))[..., None]
        return state._replace(u=state.own[0] + stride)

    def _potential(self, state: _Moving, energy: Array) -> Array:
        pull, beta = state.rungs.pull[:, None], state.rungs.beta[:, None]
        distance = squares(self._by_row(Frame.standardised, state, state.u))
        return (
            pull * distance / 2 + beta * energy - (1 - pull) * free_points(self.domain, state.u)[1]
        )
