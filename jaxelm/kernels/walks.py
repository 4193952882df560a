"""Walks in a continuous space: several Metropolis steps that guess at basins, and so need no
descent.

The steps are reversible for a surrogate density, whose change is then the Hastings ratio (Liu's
surrogate transitions). One descent at the end pays for all of them.

A WALK takes Gaussian steps and weighs only levels. The other two are anchored to the Gaussian at a
known minimum, and count only if they end in its basin. An ORBIT turns about the minimum and scales
its distance, so that stiffness does not slow it. A JUMP changes minimum.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxelm.compat.fences import Fence
from jaxelm.kernels import rows
from jaxelm.kernels.bins import Weights, curve_at
from jaxelm.kernels.chains import ANYWHERE, JUMP, WALK, Place, Proposal
from jaxelm.kernels.objective import Domain, walled
from jaxelm.kernels.randomness import make_key, normal

_SAME_IMAGE = 1e-9
"""In the space's units: alignment that moves a point by less has left it alone."""


class Anchors(NamedTuple):
    """Gaussians fitted at the lowest minima, by slot, in the sampling chart."""

    points: Array
    energies: Array
    centers: Array
    factors: Array
    """Columns are the principal axes, each as long as a rise of one unit of energy. They are
    empty where there are no Gaussians."""
    inverses: Array
    log_density: Array
    """Log of the anchor's chance over its factor's determinant."""
    cumulative: Array
    """Of the anchors' chances."""
    log_low: Array
    """With `log_high`, the range of the rises that are drawn."""
    log_high: Array


class Gait(NamedTuple):
    """How walks are taken."""

    lengths: Array
    """Steps in a WALK, an ORBIT and a JUMP."""
    log_strides: Array
    """By level: the stride of a plain walk, then the turning angle of an orbit."""


class _Walker(NamedTuple):
    w: Array
    """Coordinates in the sampling chart or, if anchored, in the frame of the anchor's Gaussian."""
    anchor: Array
    x: Array
    energy: Array
    log_weight: Array
    log_volume: Array
    stride: Array


class _Setting(NamedTuple):
    """What holds throughout one chain's walk."""

    seed: Array
    anchored: Array
    spread: Array
    first_stride: Array
    first_weight: Array


class _Trial(NamedTuple):
    w: Array
    anchor: Array
    x: Array
    inside: Array
    terms: Array
    """The log of the volume, the log ratio so far, the squared noise, and the draw of the test."""


class Walk(NamedTuple):
    """One chain's."""

    setting: _Setting
    walker: _Walker
    trial: _Trial
    effort: Array


class Walking:
    """One chain's WALK, ORBIT or JUMP: `begin`, be `told` each trial's energy, and `end`."""

    def __init__(
        self, domain: Domain, weights: Weights, anchors: Anchors, gait: Gait, kind: Array
    ) -> None:
        self._domain, self._weights, self._anchors, self._kind = domain, weights, anchors, kind
        self._chart = domain.geometry.charts().sampling
        self._log_strides = gait.log_strides[jnp.minimum(kind, 1)]
        self._once = Fence(kind)

    def begin(self, seed: Array, place: Place) -> Walk:
        """With its first trial."""
        anchors = self._anchors
        home = jnp.minimum(place.slot, len(anchors.points) - 1).astype(jnp.uint32)
        anchored = (self._kind != WALK) & (place.slot == home)
        anchored = self._once(anchored & jnp.isfinite(anchors.log_density[home]))
        # Now and then, tiny steps for tiny basins.
        spread = 1 + jnp.log(jax.random.uniform(make_key(seed)))
        x = jnp.where(anchored, self._align(place.x, anchors.points[home]), place.x)
        u = self._chart.coords(x)
        w = jnp.where(anchored, _times(anchors.inverses[home], u - anchors.centers[home]), u)
        log_weight, stride = self._levelled(anchored, spread, home, place.energy)
        first = _Walker(w, home, x, place.energy, log_weight, self._chart.log_volume(u), stride)
        setting = _Setting(seed, anchored, spread, stride, log_weight)
        return Walk(setting, first, self._trial(0, setting, first), jnp.zeros(3, jnp.int32))

    def told(self, count: Array, walk: Walk, energy: Array) -> Walk:
        """After so many trials, of which the last has this energy."""
        setting, old, (w, anchor, x, inside, terms), effort = walk
        log_volume, log_ratio, squares, dice = terms
        log_weight, stride = self._levelled(setting.anchored, setting.spread, anchor, energy)
        shrink = old.stride - stride  # A plain stride follows the level.
        plain = w.size * shrink - squares * (jnp.exp(2 * shrink) - 1) / 2
        log_ratio = jnp.where(setting.anchored, log_ratio, plain)
        log_ratio += (log_volume - log_weight) - (old.log_volume - old.log_weight)
        take = self._once(inside & jnp.isfinite(energy) & (dice < jnp.exp(log_ratio)))
        new = rows.choose(take, _Walker(w, anchor, x, energy, log_weight, log_volume, stride), old)
        effort += jnp.stack([True, take, inside & ~jnp.isfinite(energy)])
        return Walk(setting, new, self._trial(count, setting, new), effort)

    def end(self, walk: Walk, uniform: Array) -> Proposal:
        """The point `uniform` decides among equivalent images."""
        (_, anchored, spread, first_stride, first_weight), last, _, effort = walk
        # An orbit keeps its first angle, so the way back needs the spread that gives that angle.
        shift = jnp.where(anchored & (self._kind != JUMP), first_stride - last.stride, 0)
        log_ratio = last.log_weight - first_weight + shift
        # A point that lies nearer to another image of its anchor would be counted twice.
        moved = self._align(last.x, self._anchors.points[last.anchor]) - last.x
        nearest = jnp.all(jnp.abs(moved) < _SAME_IMAGE * self._domain.geometry.unit)
        # A chain with no anchor must sit out: a plain step of its own could not be taken back.
        valid = (
            (effort[1] > 0) & (spread + shift <= 1) & ((self._kind == WALK) | (anchored & nearest))
        )
        y = last.x
        if self._domain.symmetric:  # No move may favour one image over another.
            y = jnp.where(anchored, self._align(y, uniform), y)
        target = jnp.where(anchored, last.anchor.astype(jnp.int32), ANYWHERE)
        return Proposal(y, last.energy, jnp.where(valid, log_ratio, -jnp.inf), target, effort)

    def _align(self, x: Array, reference: Array) -> Array:
        return x if self._domain.loose else self._domain.align(x, reference)

    def _levelled(
        self, anchored: Array, spread: Array, anchor: Array, energy: Array
    ) -> tuple[Array, Array]:
        """The log weight and the log stride at an energy."""
        height = self._weights.ladder.height(walled(energy))
        log_weight = curve_at(self._weights.trend, height)
        log_weight += jnp.where(anchored, self._weights.own(anchor, height), 0)
        return self._once((log_weight, curve_at(self._log_strides, height) + spread))

    def _trial(self, count: Any, setting: _Setting, old: _Walker) -> _Trial:
        anchors, geometry = self._anchors, self._domain.geometry
        keys = jax.random.split(jax.random.fold_in(make_key(setting.seed), count))
        draws = normal(keys[0], (geometry.dim + 1,)), jax.random.uniform(keys[1], (4,))
        normals, dice = self._once(draws)
        noise = normals[1:]

        def step() -> tuple[Array, Array, Array]:
            return old.w + jnp.exp(old.stride) * noise, old.anchor, jnp.zeros(())

        def turn() -> tuple[Array, Array, Array]:
            w, log_ratio = _turn(old.w, noise, normals[0], jnp.exp(setting.first_stride))
            return w, old.anchor, log_ratio

        def hop() -> tuple[Array, Array, Array]:
            return _hop(anchors, old.w, old.anchor, noise, dice[1:])

        moves = [step, turn, hop] if anchors.factors.size else [step]
        w, anchor, log_ratio = jax.lax.switch(self._kind, moves)
        u = anchors.centers[anchor] + _times(anchors.factors[anchor], w)
        u = jnp.where(setting.anchored, u, w)
        y = self._once(self._chart.point(u))
        inside = geometry.contains(y) & (setting.anchored | (self._kind == WALK))
        terms = jnp.stack([self._chart.log_volume(u), log_ratio, jnp.sum(noise**2), dice[0]])
        return _Trial(w, anchor, y, inside, terms)


def _turn(w: Array, noise: Array, stretch: Array, angle: Array) -> tuple[Array, Array]:
    """Turn by about `angle` and rescale. Returns the new coordinates and the log ratio."""
    radius = jnp.sqrt(jnp.sum(w**2))
    growth = stretch * jnp.minimum(angle, 1) / 2
    turned = w / radius + noise * angle / np.sqrt(w.size)
    return turned * radius * jnp.exp(growth) * jax.lax.rsqrt(jnp.sum(turned**2)), w.size * growth


def _hop(
    anchors: Anchors, w: Array, home: Array, noise: Array, dice: Array
) -> tuple[Array, Array, Array]:
    """Draw a rise in some anchor's Gaussian energy, and a direction. Returns the coordinates, the
    anchor and the log ratio.

    Half of the rises are log-uniform, which reaches the smallest basins. The others keep the
    total energy, without which none is accepted in many dimensions.
    """
    last = len(anchors.cumulative) - 1
    rise = jnp.sum(w**2)
    level = dice[0] < 0.5
    total = anchors.energies[home] + rise
    highest = jnp.where(level, jnp.searchsorted(anchors.energies, total) - 1, last)
    target = jnp.searchsorted(anchors.cumulative, dice[1] * anchors.cumulative[highest])
    target = jnp.minimum(target, last).astype(jnp.uint32)
    span = anchors.log_high - anchors.log_low[target]
    back = anchors.log_high - anchors.log_low[home]
    drawn = jnp.exp(anchors.log_high - dice[2] * span)
    new_rise = jnp.where(level, total - anchors.energies[target], drawn)
    log_ratio = anchors.log_density[home] - anchors.log_density[target]
    log_ratio += (w.size / 2 - level) * jnp.log(new_rise / rise) + ~level * jnp.log(span / back)
    returns = level | (jnp.abs(anchors.log_high - back / 2 - jnp.log(rise)) <= back / 2)
    log_ratio = jnp.where(returns & jnp.isfinite(log_ratio), log_ratio, -jnp.inf)
    return noise * jnp.sqrt(new_rise / jnp.sum(noise**2)), target, log_ratio


def _times(matrix: Array, vector: Array) -> Array:
    return jnp.sum(matrix * vector, axis=1) if matrix.size else vector
