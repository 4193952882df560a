"""Proposals. Each returns a point, its energy and its log Hastings ratio."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxelm.kernels.bins import Weights
from jaxelm.kernels.objective import Objective

WALK, JUMP, UNIFORM, START, OWN = range(5)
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
    centers: Any
    factors: Any
    """Columns are the principal axes, each as long as a rise of one unit of energy."""
    inverses: Any
    log_density: Any
    """Log of the anchor's chance over its factor's determinant and over its span."""
    cumulative: Any
    log_low: Any
    log_high: Any


def walk(
    objective: Objective,
    weights: Weights,
    log_strides: Array,
    length: Array,
    key: Array,
    x: Array,
    energy: Array,
) -> Proposal:
    """A short Metropolis walk that weighs levels but ignores basins, and so needs no descent.

    The walk is reversible for `exp(-trend)`, which makes its Hastings ratio the change of trend
    (Liu's surrogate transitions). One descent at its end then pays for many steps.
    """
    space, ladder = objective.space, weights.ladder
    chart = space._charts().sampling
    key, spread = jax.random.split(key)
    spread = jax.random.uniform(spread, minval=-1.0, maxval=1.0)

    def attempt(i: Array, carry: tuple[Array, ...]) -> tuple[Array, ...]:
        u, x, energy, density, stride, taken, nonfinite = carry
        draw = jax.random.normal(jax.random.fold_in(key, i), (u.size + 2,))
        noise, exponential = draw[2:], jnp.sum(draw[:2] ** 2) / 2
        v = u + jnp.exp(stride) * noise
        y = chart.point(v)
        inside, new_energy = space._contains(y, 0.0), objective.energy(y)
        new_density, new_stride = describe(v, new_energy)
        shrink = stride - new_stride  # The stride depends on the level.
        back = u.size * shrink - jnp.sum(noise**2) * jnp.expm1(2 * shrink) / 2
        take = inside & jnp.isfinite(new_energy) & (new_density - density + back + exponential > 0)
        new, old = (v, y, new_energy, new_density, new_stride), carry[:5]
        kept = [jnp.where(take, a, b) for a, b in zip(new, old, strict=True)]
        return (*kept, taken + take, nonfinite + (inside & ~jnp.isfinite(new_energy)))

    def describe(u: Array, energy: Array) -> tuple[Array, Array]:
        density = chart.log_volume(u) - ladder.interpolate(weights.trend, energy)
        return density, ladder.interpolate(log_strides, energy) + spread

    u, zero = chart.coords(x), jnp.zeros((), int)
    start = (u, x, energy, *describe(u, energy), zero, zero)
    _, y, new_energy, _, _, taken, nonfinite = jax.lax.fori_loop(0, length, attempt, start)
    before, after = (ladder.interpolate(weights.trend, value) for value in (energy, new_energy))
    log_ratio = jnp.where(taken > 0, after - before, -jnp.inf)
    return Proposal(y, new_energy, log_ratio, jnp.array(ANYWHERE, int), taken / length, nonfinite)


def jump(
    objective: Objective, anchors: Anchors, key: Array, x: Array, slot: Array
) -> tuple[Array, Array, Array]:
    """A draw around a known minimum: a Gaussian's direction, and a log-uniform rise in energy.

    It counts only if it lands in that minimum's basin, so the reverse move needs just the
    density around the current basin's minimum. Returns the point, the ratio and the target.
    """
    chart, last = objective.space._charts().sampling, len(anchors.cumulative) - 1
    keys = jax.random.split(key, 3)
    pick, share = jax.random.uniform(keys[0], (2,))
    target = jnp.minimum(jnp.searchsorted(anchors.cumulative, pick), last).astype(int)
    log_rise = anchors.log_low[target] + share * (anchors.log_high - anchors.log_low[target])
    normal = jax.random.normal(keys[1], anchors.centers.shape[1:])
    offset = normal * jnp.exp(log_rise / 2) / jnp.linalg.norm(normal)
    y = chart.point(anchors.centers[target] + jnp.sum(anchors.factors[target] * offset, axis=1))

    def log_density(point: Array, anchor: Array) -> tuple[Array, Array]:
        u = chart.coords(objective.align(point, anchors.points[anchor]))
        whitened = jnp.sum(anchors.inverses[anchor] * (u - anchors.centers[anchor]), axis=1)
        rise = jnp.log(jnp.sum(whitened**2))
        value = anchors.log_density[anchor] - u.size / 2 * rise - chart.log_volume(u)
        in_range = (rise >= anchors.log_low[anchor]) & (rise <= anchors.log_high)
        return jnp.where(in_range, value, -jnp.inf), whitened

    values, whitened = jax.vmap(log_density)(
        jnp.stack([x, y]), jnp.stack([jnp.minimum(slot, last), target])
    )
    # A draw that lies nearer to another image of the minimum would be counted twice.
    own_image = jnp.sum((whitened[1] - offset) ** 2) <= 1e-10 * jnp.exp(log_rise)
    valid = own_image & (slot <= last) & jnp.isfinite(values).all()
    if objective.hooks.symmetry is not None:  # No image may be favoured over another.
        y = objective.align(y, objective.space._sample(keys[2]))
    return y, jnp.where(valid, values[0] - values[1], -jnp.inf), target


def assess(objective: Objective, y: Array, log_ratio: Array, target: Array) -> Proposal:
    """Complete a proposal of one step with its energy. Points outside the space are rejected."""
    inside, energy = objective.space._contains(y, 0.0), objective.energy(y)
    nonfinite = (inside & ~jnp.isfinite(energy)).astype(int)
    return Proposal(y, jnp.where(inside, energy, jnp.inf), log_ratio, target, jnp.zeros(()), nonfinite)
