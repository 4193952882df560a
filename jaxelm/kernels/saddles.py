"""The search for a saddle: hybrid eigenvector following (Munro and Wales, 1999).

Each cycle turns a mode towards the softest axis, steps uphill along it, and relaxes across it by
L-BFGS. While the energy is convex, a search with a push follows that instead, as in Barkema and
Mousseau's activation-relaxation technique. Turning and relaxing are also steps of their own.

All lanes turn together and relax together. Vectors and lengths are in the smooth chart. Within
a state, lanes are the last axis.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxelm.compat.fences import Fence
from jaxelm.kernels import curvature, lbfgs
from jaxelm.kernels.lbfgs import Noise, Relaxation, across, dot, norm, unit
from jaxelm.kernels.objective import finite
from jaxelm.kernels.queries import SLOPES
from jaxelm.kernels.steps import Question, Step

_SHORTEST = 1e-11
"""A relaxation whose steps shrink to this share of its cap is stuck."""


class Care(NamedTuple):
    """With which a mode is turned."""

    difference: Any = 1e-5
    """The step of a difference of gradients, as a share of the stride."""
    aligned: Any = 0.05
    """A mode stands once the Hessian turns it aside by less than this share of its curvature."""


class Plane(NamedTuple):
    """Where a relaxation may go."""

    origin: Any
    normal: Any
    """A unit vector, or zero for none."""
    cap: Any
    """On each step."""
    reach: Any
    """It stops so far from the origin."""


class _Relaxing(NamedTuple):
    plane: Plane
    search: Relaxation
    live: Array
    ticks: Array


@dataclass
class Relax(Step):
    """L-BFGS down each plane from its origin, for so many evaluations at most."""

    noise: Noise
    patience: Array
    pairs: int = lbfgs.PAIRS
    queries = (SLOPES,)

    def begin(self, real: Array, plane: Plane, first_step: Array) -> _Relaxing:
        """See `Step`."""
        plane = _turned_over(plane)
        return _Relaxing(
            plane, Relaxation.at(plane.origin, first_step, self.pairs), real, jnp.int32(0)
        )

    def pending(self, state: _Relaxing) -> Array:
        """See `Step`."""
        return state.live.any() & (state.ticks < self.patience)

    def ask(self, state: _Relaxing) -> tuple[Question]:
        """See `Step`."""
        return (curvature.ask_slopes(self.domain, state.live, self.trial(state)),)

    def tell(self, state: _Relaxing, answer: Any) -> _Relaxing:
        """See `Step`."""
        plane, old, live, ticks = state
        told = _turned_over(curvature.told_slopes(self.domain, self.trial(state), answer))
        new = lbfgs.relax(old, live, told, plane.normal, plane.cap, self.noise)
        live &= ~new.converged & jnp.isfinite(new.energy)
        live &= (new.radius > _SHORTEST * plane.cap) | (new.rested > 0)
        return _Relaxing(plane, new, live & (norm(new.u - plane.origin) < plane.reach), ticks + 1)

    def end(self, state: _Relaxing) -> tuple[Array, Array, Array, Array]:
        """The coordinates, their energies and whole gradients, and which have converged."""
        search = state.search
        return search.u.T, search.energy, search.gradient.T, search.converged

    def trial(self, state: _Relaxing) -> Array:
        """Where the next gradients are taken, one a row."""
        return (state.search.u + state.search.move).T


class _Mode(NamedTuple):
    """Modes, as conjugate gradients turn them."""

    axis: Array
    image: Array
    torque: Array
    way: Array
    """In which each turns next. At first it is the axis itself, whose image is still unknown."""
    stiffness: Array
    """The curvature along the last way."""


class _Turning(NamedTuple):
    u: Array
    gradient: Array
    stride: Array
    fixed: Array
    """Orthonormal vectors, across which the mode keeps."""
    mode: _Mode
    live: Array
    ticks: Array


@dataclass
class Turn(Step):
    """Towards the axis of least curvature, from a guess, for so many gradients at most.

    A mode stands once the Hessian turns it aside by less than `enough`, if that is not zero.
    """

    turns: Array
    enough: Array
    care: Care
    queries = (SLOPES,)

    def begin(self, real: Array, *batch: Array) -> _Turning:
        """From coordinates, their gradients, strides, guesses, and other axes to keep across."""
        return self.at(real, *_turned_over(batch))

    def at(
        self, live: Array, u: Array, gradient: Array, stride: Array, guess: Array, *others: Array
    ) -> _Turning:
        """The same, with lanes last. Modes keep across the zero modes too."""
        zero_modes = jax.vmap(partial(curvature.zero_basis, self.domain), -1, -1)(u)
        fixed = jnp.concatenate([zero_modes, *(other[None] for other in others)])
        axis = unit(_without(fixed, guess))
        mode = _Mode(axis, 0 * axis, 0 * axis, axis, 0 * stride)
        return _Turning(u, gradient, stride, fixed, mode, live, jnp.int32(0))

    def pending(self, state: _Turning) -> Array:
        """See `Step`."""
        return state.live.any() & (state.ticks < self.turns)

    def ask(self, state: _Turning) -> tuple[Question]:
        """See `Step`."""
        return (curvature.ask_slopes(self.domain, state.live, self.trial(state)),)

    def tell(self, state: _Turning, answer: Any) -> _Turning:
        """See `Step`."""
        gradient = curvature.told_slopes(self.domain, self.trial(state), answer)[1].T
        beside = finite(gradient - state.gradient) / (self.care.difference * state.stride)
        mode = _turned(state.ticks == 0, state.mode, state.fixed, beside)
        mode = jax.tree.map(partial(jnp.where, state.live), mode, state.mode)
        least = jnp.where(
            self.enough, self.enough, self.care.aligned * jnp.abs(dot(mode.axis, mode.image))
        )
        live = state.live & (norm(mode.torque) > least)
        return state._replace(mode=mode, live=live, ticks=state.ticks + 1)

    def end(self, state: _Turning) -> tuple[Array, Array, Array]:
        """The axes, their curvatures, and which of them stand."""
        return state.mode.axis.T, dot(state.mode.axis, state.mode.image), ~state.live

    def trial(self, state: _Turning) -> Array:
        """Where the next gradients are taken, one a row."""
        return (state.u + self.care.difference * state.stride * unit(state.mode.way)).T


def _turned(first: Array, old: _Mode, fixed: Array, beside: Array) -> _Mode:
    """To the least curvature in the plane of the axis and its way, whose image is `beside`."""
    once = Fence(first)
    aside, beside = once((unit(old.way), _without(fixed, beside)))
    stiffness = dot(aside, beside)
    angle = jnp.arctan2(-2 * dot(aside, old.image), stiffness - dot(old.axis, old.image)) / 2
    cos, sin = once((jnp.where(first, 0, jnp.cos(angle)), jnp.where(first, 1, jnp.sin(angle))))
    axis, image = cos * old.axis + sin * aside, cos * old.image + sin * beside
    torque = across(image, axis)
    memory = jnp.maximum(dot(torque, torque - old.torque), 0) / (norm(old.torque) ** 2 + 1e-300)
    memory = once(jnp.where(first, 0, memory) * norm(old.way))
    way = torque + memory * (cos * aside - sin * old.axis)
    return _Mode(axis, image, torque, across(way, axis), stiffness)


def _without(fixed: Array, v: Array) -> Array:
    return v - jnp.sum(jnp.sum(fixed * v, axis=1, keepdims=True) * fixed, axis=0)


def _turned_over(tree: Any) -> Any:
    """From lanes first to lanes last, or back."""
    return jax.tree.map(jnp.transpose, tree)


class Climb(NamedTuple):
    """One search, as it begins and as it ends."""

    u: Any
    push: Any
    """Zero for a search that follows its mode, as all do once the energy has been concave."""
    mode: Any
    stride: Any
    """The longest step uphill."""
    flat: Any
    """A curvature must be below minus this, for the energy to count as concave."""
    goal: Any
    """It ends when its energy is about this near to the saddle's, or else when it has converged."""


class Reached(NamedTuple):
    """Where a search stands."""

    energy: Any
    curvature: Any
    gap: Any
    """Roughly how far the energy is from a saddle's; infinite on convex ground."""
    found: Any


class Limits(NamedTuple):
    """On all the searches of one call."""

    cycles: Any
    turns: Any
    relaxations: Any
    """With `turns`, in one cycle."""
    cap: Any
    reach: Any
    """With `cap`, in strides: see `Plane`."""
    convex: Any
    """Whether a search goes on over convex ground."""
    care: Care = Care()


class _Climbing(NamedTuple):
    climb: Climb
    reached: Reached
    rise: Array
    """The last step uphill, and the longest that the next may be."""
    relaxing: _Relaxing
    turning: _Turning
    live: Array
    cycles: Array


@dataclass
class FollowEigenvector(Step):
    """Begins each cycle by relaxing, so the first does so across the given mode or push."""

    noise: Noise
    limits: Limits
    pairs = lbfgs.PAIRS
    queries = (SLOPES,)

    @property
    def _relax(self) -> Relax:
        return Relax(self.domain, self.noise, self.limits.relaxations, self.pairs)

    @property
    def _turn(self) -> Turn:
        return Turn(self.domain, self.limits.turns, jnp.zeros(()), self.limits.care)

    def begin(self, real: Array, climb: Climb) -> _Climbing:
        """See `Step`."""
        zero, idle, climb = 0 * climb.stride, jnp.zeros_like(real), _turned_over(climb)
        relaxing = self._relax.begin(real, _turned_over(self._plane(climb)), climb.stride / 10)
        turning = self._turning(idle, relaxing.search, climb)
        reached = Reached(zero + jnp.inf, zero, zero + jnp.inf, idle)
        rise = jnp.stack([zero, climb.stride])
        return _Climbing(climb, reached, rise, relaxing, turning, real, jnp.int32(0))

    def pending(self, state: _Climbing) -> Array:
        """See `Step`."""
        return state.live.any() & (state.cycles < self.limits.cycles)

    def ask(self, state: _Climbing) -> tuple[Question]:
        """See `Step`."""
        relaxing, turning = state.relaxing, state.turning
        u = jnp.where(relaxing.live.any(), self._relax.trial(relaxing), self._turn.trial(turning))
        return (curvature.ask_slopes(self.domain, relaxing.live | turning.live, u),)

    def tell(self, state: _Climbing, answer: Any) -> _Climbing:
        """See `Step`."""

        relaxes = state.relaxing.live.any()
        relaxing = jax.lax.cond(
            relaxes, self._relax.tell, lambda same, _: same, state.relaxing, answer
        )
        # The pairs stay out of the other branches, which would copy them.
        light = relaxing._replace(search=relaxing.search._replace(steps=None, changes=None))

        def relaxed(new: _Climbing) -> _Climbing:
            return jax.lax.cond(self._relax.pending(new.relaxing), lambda s: s, self._relaxed, new)

        def turned(new: _Climbing) -> _Climbing:
            new = new._replace(turning=self._turn.tell(new.turning, answer))
            return jax.lax.cond(self._turn.pending(new.turning), lambda s: s, self._climbed, new)

        new = jax.lax.cond(relaxes, relaxed, turned, state._replace(relaxing=light))
        pairs = {"steps": relaxing.search.steps, "changes": relaxing.search.changes}
        return new._replace(
            relaxing=new.relaxing._replace(search=new.relaxing.search._replace(**pairs))
        )

    def end(self, state: _Climbing) -> tuple[Climb, Reached]:
        """See `Step`."""
        return _turned_over(state.climb), state.reached

    def _plane(self, climb: Climb) -> Plane:
        way = unit(jnp.where(climb.push.any(axis=0), climb.push, climb.mode))
        return Plane(
            climb.u, way, *(n * climb.stride for n in (self.limits.cap, self.limits.reach))
        )

    def _turning(self, live: Array, search: Relaxation, climb: Climb) -> _Turning:
        return self._turn.at(live, search.u, search.gradient, climb.stride, climb.mode)

    def _relaxed(self, state: _Climbing) -> _Climbing:
        search, climb = state.relaxing.search, state.climb
        live = state.live & jnp.isfinite(search.energy)
        turning = self._turning(live, search, climb)
        relaxing = state.relaxing._replace(live=jnp.zeros_like(live))
        return state._replace(relaxing=relaxing, turning=turning, live=live)

    def _climbed(self, state: _Climbing) -> _Climbing:
        search, mode = state.relaxing.search, state.turning.mode
        new = self._step(state.climb, state.rise, search, mode, state.turning.fixed)
        climb, reached, rise = jax.tree.map(partial(jnp.where, state.live), new, state[:3])
        live = state.live & ~reached.found & (jnp.isfinite(reached.gap) | self.limits.convex)
        plane = self._plane(climb)
        plane = plane._replace(origin=plane.origin + rise[0] * plane.normal)
        scale = jnp.where(search.scale > 0, search.scale, 1 / (jnp.abs(mode.stiffness) + 1e-300))
        search = search.moved_to(plane.origin)
        relaxing = _Relaxing(
            plane, search._replace(scale=scale, radius=plane.cap), live, jnp.int32(0)
        )
        turning = state.turning._replace(live=jnp.zeros_like(live))
        return _Climbing(climb, reached, rise, relaxing, turning, live, state.cycles + 1)

    def _step(
        self, old: Climb, rise: Array, search: Relaxation, mode: _Mode, fixed: Array
    ) -> tuple[Climb, Reached, Array]:
        axis = mode.axis * jnp.where(dot(mode.axis, old.mode) < 0, -1, 1)
        bend, (before, longest) = dot(mode.axis, mode.image), rise
        concave = bend < -old.flat
        push = jnp.where(concave, 0, _without(fixed, old.push))
        slope = dot(search.gradient, axis)
        step = slope / jnp.where(concave, -bend, 1)
        gap = jnp.where(concave, dot(search.gradient, search.gradient) / -bend, jnp.inf)
        top = search.converged & (slope * step <= self.noise.at(search.energy))
        found = concave & ((gap <= old.goal) | top)
        # A step back means that the last one overshot.
        longest = jnp.where(step * before < 0, jnp.abs(before) / 2, 2 * longest)
        longest = jnp.where(concave, jnp.minimum(longest, old.stride), old.stride)
        onwards = jnp.where(push.any(axis=0) | (slope >= 0), old.stride, -old.stride)
        step = jnp.where(concave, jnp.clip(step, -longest, longest), onwards)
        climb = old._replace(u=search.u, push=push, mode=axis)
        return climb, Reached(search.energy, bend, gap, found), jnp.stack([step, longest])


class Ascend(FollowEigenvector):
    """For many short relaxations, which gain little from a long memory."""

    pairs = lbfgs.PAIRS // 2
