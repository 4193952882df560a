"""Proposals. Each returns a point, its energy and its log Hastings ratio."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxelm.kernels.bins import Weights
from jaxelm.kernels.fences import once
from jaxelm.kernels.objective import Objective

WALK, ORBIT, JUMP, UNIFORM, START, KICK, OWN = range(7)
"""The kinds of move. A problem's own proposals are OWN, OWN + 1 and so on."""

ANYWHERE = -1


class Proposal(NamedTuple):
    """A point that a chain may move to."""

    x: Any
    energy: Any
    log_ratio: Any
    target: Any
    """The slot of the basin that the point must turn out to lie in, or ANYWHERE."""
    success: Any
    """The share of a walk's steps that were taken."""
    nonfinite: Any
    """How many points of the space had no finite energy."""


class Anchors(NamedTuple):
    """Gaussians fitted at the lowest minima, by slot, in the sampling chart."""

    points: Any
    energies: Any
    centers: Any
    factors: Any
    """Columns are the principal axes, each as long as a rise of one unit of energy.
    They are empty where the dimension is too high for Gaussians."""
    inverses: Any
    log_density: Any
    """Log of the anchor's chance over its factor's determinant."""
    cumulative: Any
    """Of the anchors' chances."""
    log_low: Any
    """With `log_high`, the range of the rises that are drawn."""
    log_high: Any


class Gait(NamedTuple):
    """How walks are taken."""

    lengths: Any
    """Steps in a WALK, an ORBIT and a JUMP."""
    log_strides: Any
    """By level: the stride of a plain walk, then the turning angle of an orbit."""


class _Walker(NamedTuple):
    w: Array
    """Coordinates in the sampling chart or, if anchored, in the frame of the anchor's Gaussian."""
    row: Array
    x: Array
    energy: Array
    density: Array
    stride: Array


def walk(
    objective: Objective,
    weights: Weights,
    anchors: Anchors,
    gait: Gait,
    kind: Array,
    key: Array,
    x: Array,
    energy: Array,
    slot: Array,
    uniform: Array,
) -> Proposal:
    """A few Metropolis steps that guess at basins and so need no descent.

    The steps are reversible for a surrogate density, whose change is then the Hastings ratio
    (Liu's surrogate transitions). One descent at the end pays for all of them.

    A WALK takes Gaussian steps and weighs only levels. The other two are anchored to the Gaussian
    at a known minimum, and count only if they end in its basin. An ORBIT turns about the minimum
    and scales its distance, so that stiffness does not slow it. A JUMP changes minimum.
    """
    space, ladder = objective.space, weights.ladder
    chart, row = space._charts().sampling, jnp.minimum(slot, len(anchors.points) - 1)
    anchored = (kind != WALK) & (slot == row) & jnp.isfinite(anchors.log_density[row])
    align: Any = (lambda x, _: x) if objective.hooks.loose else objective.align
    jumping = anchored & (kind == JUMP)
    key, spread = jax.random.split(key)
    spread = 1 - jax.random.exponential(spread)  # Now and then, tiny steps for tiny basins.

    def log_weight(row: Array, energy: Array) -> Array:
        own = jnp.where(anchored, weights.table[row, ladder.level(energy)], 0)
        return ladder.interpolate(weights.trend, energy) + own

    def describe(w: Array, row: Array, u: Array, x: Array, energy: Array) -> _Walker:
        plain, angle = (ladder.interpolate(strides, energy) for strides in gait.log_strides)
        density = chart.log_volume(u) - log_weight(row, energy)
        return _Walker(w, row, x, energy, density, jnp.where(anchored, angle, plain) + spread)

    def draw(i: Array) -> tuple[Array, Array]:
        keys = jax.random.split(jax.random.fold_in(key, i))
        return jax.random.normal(keys[0], (space._dim + 1,)), jax.random.uniform(keys[1], (4,))

    def propose(old: _Walker, normal: Array, dice: Array) -> tuple[_Walker, Array, Array]:
        noise, size = normal[1:], jnp.exp(old.stride)
        turn = _turn(old.w, noise, normal[0], jnp.exp(first.stride))
        hop, row = _hop(anchors, old.w, old.row, noise, dice[1:])
        w, log_ratio = _choose(jumping, hop, turn)
        w, row = jnp.where(anchored, w, old.w + size * noise), jnp.where(jumping, row, old.row)
        u = jnp.where(anchored, anchors.centers[row] + _times(anchors.factors[row], w), w)
        y = chart.point(u)
        new, inside = describe(w, row, u, y, objective.energy(y)), space._contains(y, 0.0)
        shrink = old.stride - new.stride  # A plain stride follows the level.
        plain = w.size * shrink - jnp.sum(noise**2) * jnp.expm1(2 * shrink) / 2
        log_ratio = new.density - old.density + jnp.where(anchored, log_ratio, plain)
        take = inside & jnp.isfinite(new.energy) & (jnp.log(dice[0]) < log_ratio)
        return new, take, inside & jnp.isinf(new.energy)

    def attempt(i: Array, carry: tuple[_Walker, Array, Array]) -> tuple[_Walker, Array, Array]:
        (old, taken, nonfinite), draws = carry, once(i, lambda: draw(i))
        new, take, walled = once(i, lambda: propose(old, *draws))
        return _choose(take, new, old), taken + take, nonfinite + walled

    x = jnp.where(anchored, align(x, anchors.points[row]), x)
    u, zero, length = chart.coords(x), jnp.zeros((), int), gait.lengths[kind]
    w = jnp.where(anchored, _times(anchors.inverses[row], u - anchors.centers[row]), u)
    first = describe(w, row, u, x, energy)
    last, taken, nonfinite = jax.lax.fori_loop(0, length, attempt, (first, zero, zero))

    # An orbit keeps its first angle, so the way back needs the spread that gives that angle.
    shift = jnp.where(anchored & ~jumping, first.stride - last.stride, 0)
    log_ratio = log_weight(last.row, last.energy) - log_weight(row, energy) + shift
    # A point that lies nearer to another image of its anchor would be counted twice.
    nearest = jnp.abs(align(last.x, anchors.points[last.row]) - last.x) < 1e-9 * space._unit
    # A chain with no anchor must sit out: a plain step of its own could not be taken back.
    valid = (taken > 0) & (spread + shift <= 1) & ((kind == WALK) | (anchored & nearest.all()))
    y = last.x
    if objective.hooks.symmetry is not None:  # No move may favour one image over another.
        y = jnp.where(anchored, align(y, uniform), y)
    target = jnp.where(anchored, last.row, ANYWHERE)
    return Proposal(
        y, last.energy, jnp.where(valid, log_ratio, -jnp.inf), target, taken / length, nonfinite
    )


def lattice_walk(
    objective: Objective, weights: Weights, gait: Gait, key: Array, x: Array, energy: Array
) -> Proposal:
    """A WALK in a discrete space: a random number of single moves, weighed by level alone."""
    lattice, longest = objective.space._lattice, gait.lengths[WALK]
    key, spread = jax.random.split(key)
    length = 1 + jax.random.uniform(spread) * longest

    def trend(energy: Array) -> Array:
        return weights.ladder.interpolate(weights.trend, energy)

    def attempt(i: Array, carry: tuple[Array, ...]) -> tuple[Array, ...]:
        (x, energy, nonfinite), dice = carry, jax.random.uniform(jax.random.fold_in(key, i), (2,))
        y = lattice.apply(x, (dice[0] * len(lattice.sites)).astype(int))
        new = objective.energy(y)
        take = (
            (i + 1 <= length) & jnp.isfinite(new) & (jnp.log(dice[1]) < trend(energy) - trend(new))
        )
        return *_choose(take, (y, new), (x, energy)), nonfinite + jnp.isinf(new)

    y, new, nonfinite = jax.lax.fori_loop(0, longest, attempt, (x, energy, jnp.zeros((), int)))
    log_ratio = jnp.where(jnp.any(y != x), trend(new) - trend(energy), -jnp.inf)
    return Proposal(y, new, log_ratio, jnp.array(ANYWHERE, int), jnp.zeros(()), nonfinite)


def lattice_jump(anchors: Anchors, key: Array, x: Array, slot: Array) -> Proposal:
    """A JUMP in a discrete space: from the very state of one known minimum to another's."""
    last = len(anchors.cumulative) - 1
    row = jnp.minimum(slot, last)
    target = jnp.minimum(
        jnp.searchsorted(anchors.cumulative, jax.random.uniform(key)), last
    ).astype(int)
    valid = (slot == row) & (target != row) & jnp.all(x == anchors.points[row])
    log_ratio = jnp.where(valid, anchors.log_density[row] - anchors.log_density[target], -jnp.inf)
    return Proposal(
        anchors.points[target],
        anchors.energies[target],
        log_ratio,
        target,
        jnp.zeros(()),
        jnp.zeros((), int),
    )


def _turn(w: Array, noise: Array, stretch: Array, angle: Array) -> tuple[Array, Array]:
    """Turn by about `angle` and rescale. Returns the new coordinates and the log ratio."""
    radius, growth = jnp.linalg.norm(w), stretch * jnp.minimum(angle, 1) / 2
    turned = w / radius + noise * angle / np.sqrt(w.size)
    return turned * radius * jnp.exp(growth) / jnp.linalg.norm(turned), w.size * growth


def _hop(
    anchors: Anchors, w: Array, row: Array, noise: Array, dice: Array
) -> tuple[tuple[Array, Array], Array]:
    """Draw an anchor, a direction, and a rise in its Gaussian's energy.

    Half of the rises are log-uniform, which reaches the smallest basins. The others keep the
    total energy, without which none is accepted in many dimensions.
    """
    rise, level, last = jnp.sum(w**2), dice[0] < 0.5, len(anchors.cumulative) - 1
    total = anchors.energies[row] + rise
    reach = anchors.cumulative[
        jnp.where(level, jnp.searchsorted(anchors.energies, total) - 1, last)
    ]
    target = jnp.minimum(jnp.searchsorted(anchors.cumulative, dice[1] * reach), last).astype(int)
    span, back = (anchors.log_high - anchors.log_low[end] for end in (target, row))
    drawn = jnp.exp(anchors.log_high - dice[2] * span)
    new_rise = jnp.where(level, total - anchors.energies[target], drawn)
    log_ratio = anchors.log_density[row] - anchors.log_density[target]
    log_ratio += (w.size / 2 - level) * jnp.log(new_rise / rise) + ~level * jnp.log(span / back)
    returns = level | (jnp.abs(anchors.log_high - back / 2 - jnp.log(rise)) <= back / 2)
    log_ratio = jnp.where(returns & jnp.isfinite(log_ratio), log_ratio, -jnp.inf)
    return (noise * jnp.sqrt(new_rise / jnp.sum(noise**2)), log_ratio), target


def assess(objective: Objective, y: Array, log_ratio: Array) -> Proposal:
    """Complete a proposal of one step with its energy. Points outside the space are rejected."""
    inside, energy = objective.space._contains(y, 0.0), objective.energy(y)
    nonfinite = (inside & ~jnp.isfinite(energy)).astype(int)
    return Proposal(
        y,
        jnp.where(inside, energy, jnp.inf),
        log_ratio,
        jnp.array(ANYWHERE, int),
        jnp.zeros(()),
        nonfinite,
    )


def _times(matrix: Array, vector: Array) -> Array:
    return jnp.sum(matrix * vector, axis=1) if matrix.size else vector


def _choose(condition: Array, yes: Any, no: Any) -> Any:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), yes, no)
