"""Walks in a continuous space: several Metropolis steps that guess at basins, and so need no
descent.

The steps are reversible for a surrogate density, whose change is then the Hastings ratio (Liu's
surrogate transitions). One descent at the end pays for all of them.

A WALK takes Gaussian steps and weighs only levels. The other two are anchored to the Gaussian at a
known minimum, and count only if they end in its basin. An ORBIT turns about the minimum and scales
its distance, so that stiffness does not slow it. A JUMP changes minimum.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxelm.compat.fences import Fence
from jaxelm.kernels import rows
from jaxelm.kernels.bins import Weights, curve_at
from jaxelm.kernels.chains import ANYWHERE, JUMP, WALK, Place, Proposal
from jaxelm.kernels.objective import Objective
from jaxelm.kernels.randomness import normal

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


def walk(
    objective: Objective,
    weights: Weights,
    anchors: Anchors,
    gait: Gait,
    kind: Array,
    key: Array,
    place: Place,
    uniform: Array,
) -> Proposal:
    """One chain's WALK, ORBIT or JUMP. The point `uniform` decides among equivalent images."""
    geometry = objective.geometry
    once = Fence(kind)
    chart = geometry.charts().sampling
    home = jnp.minimum(place.slot, len(anchors.points) - 1).astype(jnp.uint32)
    anchored = once((kind != WALK) & (place.slot == home) & jnp.isfinite(anchors.log_density[home]))
    jumping = kind == JUMP
    spread = 1 + jnp.log(jax.random.uniform(key))  # Now and then, tiny steps for tiny basins.

    def align(x: Array, reference: Array) -> Array:
        return x if objective.hooks.loose else objective.align(x, reference)

    def describe(w: Array, anchor: Array, u: Array, x: Array, energy: Array) -> _Walker:
        height = weights.ladder.height(energy)
        log_weight = curve_at(weights.trend, height)
        log_weight += jnp.where(anchored, weights.own(anchor, height), 0)
        stride = curve_at(log_strides, height) + spread
        return _Walker(w, anchor, x, energy, once(log_weight), chart.log_volume(u), once(stride))

    def draw(count: Array) -> tuple[Array, Array]:
        keys = jax.random.split(jax.random.fold_in(key, count))
        return normal(keys[0], (geometry.dim + 1,)), jax.random.uniform(keys[1], (4,))

    def propose(old: _Walker, normals: Array, dice: Array) -> tuple[_Walker, Array, Array]:
        noise = normals[1:]

        def step() -> tuple[Array, Array, Array]:
            return old.w + jnp.exp(old.stride) * noise, old.anchor, jnp.zeros(())

        def turn() -> tuple[Array, Array, Array]:
            w, log_ratio = _turn(old.w, noise, normals[0], jnp.exp(first.stride))
            return w, old.anchor, log_ratio

        def hop() -> tuple[Array, Array, Array]:
            return _hop(anchors, old.w, old.anchor, noise, dice[1:])

        moves = [step, turn, hop] if anchors.factors.size else [step]
        w, anchor, log_ratio = jax.lax.switch(kind, moves)
        u = jnp.where(anchored, anchors.centers[anchor] + _times(anchors.factors[anchor], w), w)
        y = once(chart.point(u))
        inside = geometry.contains(y) & (anchored | (kind == WALK))
        new = describe(w, anchor, u, y, once(objective.energy(y)))
        shrink = old.stride - new.stride  # A plain stride follows the level.
        plain = w.size * shrink - jnp.sum(noise**2) * (jnp.exp(2 * shrink) - 1) / 2
        log_ratio = jnp.where(anchored, log_ratio, plain)
        log_ratio += (new.log_volume - new.log_weight) - (old.log_volume - old.log_weight)
        take = once(inside & jnp.isfinite(new.energy) & (dice[0] < jnp.exp(log_ratio)))
        return new, take, inside & jnp.isinf(new.energy)

    def attempt(count: Array, carry: tuple[_Walker, Array]) -> tuple[_Walker, Array]:
        old, effort = carry
        draws = once(draw(count))
        new, take, walled = propose(old, *draws)
        return rows.choose(take, new, old), effort + jnp.stack([True, take, walled])

    log_strides = gait.log_strides[jnp.minimum(kind, 1)]
    x = jnp.where(anchored, align(place.x, anchors.points[home]), place.x)
    u = chart.coords(x)
    w = jnp.where(anchored, _times(anchors.inverses[home], u - anchors.centers[home]), u)
    first = describe(w, home, u, x, place.energy)
    start = (first, jnp.zeros(3, jnp.int32))
    last, effort = jax.lax.fori_loop(0, gait.lengths[kind], attempt, start)

    # An orbit keeps its first angle, so the way back needs the spread that gives that angle.
    shift = jnp.where(anchored & ~jumping, first.stride - last.stride, 0)
    log_ratio = last.log_weight - first.log_weight + shift
    # A point that lies nearer to another image of its anchor would be counted twice.
    moved = align(last.x, anchors.points[last.anchor]) - last.x
    nearest = jnp.all(jnp.abs(moved) < _SAME_IMAGE * geometry.unit)
    # A chain with no anchor must sit out: a plain step of its own could not be taken back.
    valid = (effort[1] > 0) & (spread + shift <= 1) & ((kind == WALK) | (anchored & nearest))
    y = last.x
    if objective.hooks.symmetry is not None:  # No move may favour one image over another.
        y = jnp.where(anchored, align(y, uniform), y)
    target = jnp.where(anchored, last.anchor.astype(jnp.int32), ANYWHERE)
    return Proposal(y, last.energy, jnp.where(valid, log_ratio, -jnp.inf), target, effort)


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
