"""The string method: evenly spaced points slide downhill, and are spaced evenly again."""

import abc
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxelm.compat.fences import Fence
from jaxelm.kernels import rows
from jaxelm.kernels.descent import Rule
from jaxelm.kernels.flow import TINY, Flow, longest
from jaxelm.kernels.lbfgs import RETREAT, dot
from jaxelm.kernels.queries import IMPROVEMENTS, SLOPES
from jaxelm.kernels.steps import Question, Step

_SETTLED = 0.02
"""A string is at rest once a sweep moves no point by this share of their spacing."""


class _Slide(NamedTuple):
    """All points of all strings, along the last axis."""

    at: Array
    energy: Array
    gradient: Array
    trial: Array
    cap: Array


class _State(NamedTuple):
    strings: Array
    live: Array
    slide: _Slide
    ticks: Array


@dataclass
class _Strings(Step):
    """Each string after a few sweeps."""

    rule: Rule
    sweeps: Array
    light = True
    slide_ticks: ClassVar[int]
    """Evaluations for each point in one sweep."""

    def begin(self, real: Array, strings: Array) -> _State:
        return _State(strings, real, self._resting(strings), jnp.int32(0))

    def pending(self, state: _State) -> Array:
        return state.live.any() & (state.ticks < self.sweeps * self.slide_ticks)

    def ask(self, state: _State) -> tuple[Question]:
        wanted = jnp.repeat(state.live, state.strings.shape[1])
        return (Question(wanted, (self._points(state.slide.trial),)),)

    def tell(self, state: _State, answer: Any) -> _State:
        state = state._replace(slide=self._slid(state.slide, *answer), ticks=state.ticks + 1)
        return jax.lax.cond(state.ticks % self.slide_ticks, lambda same: same, self._swept, state)

    def end(self, state: _State) -> Array:
        return state.strings

    def _spacing(self, strings: Array) -> Array:
        return self.domain.geometry.length(strings[:, 1:] - strings[:, :-1])

    def _reach(self, strings: Array) -> Array:
        return jnp.repeat(self._spacing(strings).mean(axis=1) / 2, strings.shape[1])

    def _resting(self, strings: Array) -> _Slide:
        coords = self._coordinates(strings.reshape(-1, strings.shape[-1]))
        cap = jnp.minimum(self._reach(strings) / 2, self.rule.cap)
        return _Slide(coords, jnp.full_like(cap, jnp.inf), jnp.zeros_like(coords), coords, cap)

    def _swept(self, state: _State) -> _State:
        geometry, old = self.domain.geometry, state.strings
        x, lower = old.reshape(-1, geometry.size), self._points(state.slide.at)
        move = jnp.where(jnp.isfinite(lower), lower - x, 0)
        move *= jnp.minimum(1, self._reach(old) / (geometry.length(move) + TINY))[:, None]
        moved = Fence(self.rule.cap)((x + move).reshape(old.shape))
        moved = rows.choose(state.live, _respace(self._spacing(moved) + TINY, moved), old)
        least = _SETTLED * self._spacing(old).mean(axis=1)
        live = geometry.length(moved - old).max(axis=1) > least
        return _State(moved, live, self._resting(moved), state.ticks)

    def _coordinates(self, x: Array) -> Array:
        return x.T

    def _points(self, coords: Array) -> Array:
        return coords.T

    @abc.abstractmethod
    def _slid(self, old: _Slide, energy: Array, info: Array) -> _Slide:
        """After the answer at each trial."""


class SlideStrings(_Strings):
    """By cheap steps along the gradient. They need not define a basin."""

    queries = (SLOPES,)
    slide_ticks = 5

    def _coordinates(self, x: Array) -> Array:
        return jax.vmap(Flow(self.domain).enter)(x).T

    def _points(self, coords: Array) -> Array:
        return jax.vmap(Flow(self.domain).leave)(coords.T)

    def _slid(self, old: _Slide, energy: Array, info: Array) -> _Slide:
        flow = Flow(self.domain)
        read = jax.vmap(partial(flow.read, self.rule))(old.trial.T, energy, info)
        energy, raw = Fence(self.rule.cap)(read)
        good = jnp.isfinite(energy) & (energy <= old.energy)
        move = old.trial - old.at
        turn = flow.tangent(old.at, raw.T) - old.gradient
        at = jnp.where(good, old.trial, old.at)
        gradient = jnp.where(good, flow.tangent(old.trial, raw.T), old.gradient)
        # Half of the time in which the gradient would change by its own size.
        time = jnp.sqrt(dot(move, move) / (dot(turn, turn) + TINY)) / 2
        limit = jnp.where(good, old.cap, RETREAT * longest(move)) / (longest(gradient) + TINY)
        time = jnp.where(jnp.isinf(old.energy), limit, jnp.minimum(time, limit))
        trial = flow.clip(at - time * gradient)
        return _Slide(at, jnp.where(good, energy, old.energy), gradient, trial, old.cap)


class ImproveStrings(_Strings):
    """To the lowest of the first few points of the problem's own descent."""

    queries = (IMPROVEMENTS,)
    slide_ticks = 3

    def _slid(self, old: _Slide, energy: Array, info: Array) -> _Slide:
        good = jnp.isfinite(energy) & (energy <= old.energy + self.rule.noise)
        at, energy = jnp.where(good, old.trial, old.at), jnp.where(good, energy, old.energy)
        return old._replace(at=at, energy=energy, trial=info.T)


def _respace(lengths: Array, strings: Array) -> Array:
    """Evenly spaced points on polylines whose segments have these lengths."""
    images = strings.shape[1]
    begins = lengths @ np.tri(images, images - 1, k=-1).T
    wanted = begins[:, -1:] * np.linspace(0, 1, images)
    covered = jnp.clip((wanted[:, :, None] - begins[:, None, :-1]) / lengths[:, None], 0, 1)
    return strings[:, :1] + covered @ (strings[:, 1:] - strings[:, :-1])
