"""Mixtures of Bernoulli templates (thesis section 3.4)."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from jaxelm.arguments import whole_number
from jaxelm.models import _bits, _excursions
from jaxelm.models._checks import numbers, refuse
from jaxelm.models._relabel import best_order
from jaxelm.problem import Incremental, Problem
from jaxelm.spaces import Bits, Product, SimplexGrid

Point = dict[str, Array]
Data = dict[str, Any]

_FEW_BITS = 32
_FACTORS = 32
_NEGLIGIBLE = -50
"""The logarithm of a term that adds nothing to 1."""


def bernoulli_mixture(
    data: ArrayLike, components: int, *, noise: float, resolution: int = 10
) -> Problem:
    """The negative log-likelihood of binary samples that are noisy copies of a few templates.

    Points are `{"weights", "templates"}`, and a template has the shape of a sample. Renumbering
    the components gives the same minimum. Up to 32 bits in all, basins are those of the best
    neighbour; beyond, they are those of EM, which sets all bits at once.

    Args:
        data: samples of 0 and 1, along the first axis.
        components: how many templates.
        noise: the chance that a sample's bit differs from its template's.
        resolution: weights are multiples of one over this.
    """
    samples, components = numbers(data, "data"), whole_number(components, "components")
    if samples.ndim < 2 or not samples.size:
        raise ValueError(f"data must hold one array of bits per sample, got shape {samples.shape}.")
    refuse(
        (samples != 0) & (samples != 1),
        samples,
        "data",
        "must be binary",
        "Threshold it, or use gabor_bits.",
    )
    if not 0 < noise < 1:
        raise ValueError(
            f"noise must lie strictly between 0 and 1, got {noise}. For clean data use a small "
            "value such as 0.01, since at 0 any mismatch has infinite energy."
        )
    weights = SimplexGrid(components, resolution)
    if components > resolution:
        raise ValueError(f"Only {resolution} components can have any weight; raise resolution.")
    space = Product({"weights": weights, "templates": Bits((components, *samples.shape[1:]))})
    contents = {
        "observations": samples.reshape(len(samples), -1),
        "packed": _bits.packed(samples.reshape(len(samples), -1), np).T,
        "packed_by_bit": _bits.packed(samples.reshape(len(samples), -1).T, np).T,
        "noise": float(noise),
        "resolution": resolution,
        "blank": np.zeros((components, *samples.shape[1:]), bool),
    }
    descent = em_step if contents["blank"].size > _FEW_BITS else None
    wide = samples[0].size > _FEW_BITS  # Otherwise the whole energy costs less than an update.
    return Problem(
        energy,
        space,
        contents,
        symmetry=_relabel,
        descent=descent,
        changes=_changes,
        proposals=[_redraw],
        starts=_start,
        incremental=Incremental(_begin, _update, _kept_energy) if wide else None,
        excursion=_excursion if descent and components > 1 else None,
    )


def log_odds(data: Data) -> Array:
    """What one more mismatch costs."""
    return jnp.log((1 - data["noise"]) / data["noise"])


def _templates(x: Point) -> Array:
    return x["templates"].reshape(len(x["templates"]), -1)


def _mismatches(x: Point, data: Data) -> Array:
    """The bits in which each template differs from each sample."""
    bits, samples = _templates(x), data["observations"]
    if samples.shape[1] > _FEW_BITS:
        return _bits.distances(_bits.packed(bits), data["packed"])
    return ((1.0 - 2 * bits) @ samples.T + bits.sum(axis=1, keepdims=True)).astype(jnp.int32)


def _fits(mismatches: Array, data: Data) -> Array:
    """The log-likelihood of each sample under each template."""
    return data["observations"].shape[1] * jnp.log1p(-data["noise"]) - log_odds(data) * mismatches


def _expect(x: Point, data: Data) -> tuple[Array, Array, Array]:
    """Each sample's log-likelihood under the mixture, the fits, and the responsibilities."""
    fits = _fits(_mismatches(x, data), data)
    joint = fits + jnp.log(x["weights"])[:, None]
    totals = jax.nn.logsumexp(joint, axis=0)
    return totals, fits, jnp.exp(joint - totals)


def energy(x: Point, data: Data) -> Array:
    """The negative log-likelihood."""
    return -_expect(x, data)[0].sum()


class _Kept(NamedTuple):
    """A path mostly changes one template for many moves, so the others are summed once for all."""

    mismatches: Array
    """The row of the active template is out of date."""
    weights: Array
    active: Array
    own: Array
    """The active template's mismatches."""
    others: Array
    """Each sample's log-likelihood under all other components."""


def _begin(x: Point, data: Data) -> _Kept:
    return _activated(_mismatches(x, data), x["weights"], jnp.int32(0), data)


def _activated(mismatches: Array, weights: Array, active: Array, data: Data) -> _Kept:
    inactive = jnp.where(np.arange(len(weights)) == active, 0, weights)
    others = jax.nn.logsumexp(_fits(mismatches, data) + jnp.log(inactive)[:, None], axis=0)
    return _Kept(mismatches, weights, active, mismatches[active], others)


def _kept_energy(x: Point, kept: _Kept, data: Data) -> Array:
    own = _fits(kept.own, data) + jnp.log(kept.weights[kept.active])
    return -_summed_logaddexp(own, kept.others)


def _update(kept: _Kept, site: Array, old: Array, new: Array, data: Data) -> _Kept:
    """The templates' bits come first, and then the weights."""
    count, bits = len(kept.weights), data["observations"].shape[1]
    template, bit = jnp.divmod(site, bits)
    weights = jnp.where(count * bits + np.arange(count) == site, new, kept.weights)
    active = jnp.where(template < count, template, kept.active)

    def switch(_: Array, kept: _Kept) -> _Kept:
        return _activated(kept.mismatches.at[kept.active].set(kept.own), weights, active, data)

    # A loop of one turn or none. Under `vmap`, a `cond` would always do the work.
    kept = jax.lax.fori_loop(0, 1 * ((old != new) & (template != kept.active)), switch, kept)
    step = jnp.where(template < count, new - old, 0).astype(jnp.int32)
    return kept._replace(own=kept.own + step * (1 - 2 * _bits.column(data["packed"], bit)))


def _summed_logaddexp(a: Array, b: Array) -> Array:
    """Along the last axis. Logarithms are not vectorised on CPU, so one serves many factors."""
    top = jnp.maximum(a, b)
    factors = 1 + jnp.exp(jnp.fmax(-jnp.abs(a - b), _NEGLIGIBLE))
    padding = [(0, 0)] * (top.ndim - 1) + [(0, -top.shape[-1] % _FACTORS)]
    factors = jnp.pad(factors, padding, constant_values=1).reshape(*top.shape[:-1], _FACTORS, -1)
    return top.sum(axis=-1) + jnp.log(factors.prod(axis=-2)).sum(axis=-1)


def _excursion(key: Array, x: Point, data: Data) -> Point:
    steps = jnp.round(x["weights"] * data["resolution"])
    mixture = _excursions.Mixture(_templates(x), steps, _mismatches(x, data), log_odds(data))
    templates, steps = _excursions.waypoints(key, mixture, data["packed"])
    templates = templates.reshape(len(templates), *x["templates"].shape)
    return {"weights": steps / data["resolution"], "templates": templates}


def _changes(x: Point, data: Data) -> Point:
    (totals, fits, shares), bits = _expect(x, data), _templates(x)
    # A flip scales one component's term of each sample, down where the bit matched and else up.
    spoil, mend = (-jnp.log1p(shares * jnp.expm1(sign * log_odds(data))) for sign in (-1, 1))
    whole = jnp.where(log_odds(data) == 0, 1, 2 * log_odds(data))
    at_ones = whole * _at_ones((spoil - mend) / whole, data)
    flips = jnp.where(
        bits, mend.sum(axis=1, keepdims=True) + at_ones, spoil.sum(axis=1, keepdims=True) - at_ones
    )

    eye, steps = np.eye(len(bits)), jnp.round(x["weights"] * data["resolution"])
    fits -= jnp.log(data["resolution"])
    given = jax.nn.logsumexp(fits + jnp.log(jnp.maximum(steps - eye, 0))[..., None], axis=1)
    return {
        "templates": flips.reshape(x["templates"].shape),
        "weights": -_summed_logaddexp(given[:, None] - totals, fits - totals),
    }


def _at_ones(shares: Array, data: Data) -> Array:
    """For each component and bit, the sum of its shares in the samples that have that bit set."""
    if data["observations"].shape[1] <= _FEW_BITS:
        return shares @ data["observations"]
    return _bits.weighed_sums(shares, data["packed"], data["packed_by_bit"])


def votes(shares: Array, data: Data) -> Array:
    """The log odds of each template bit being 1, given these responsibilities."""
    return log_odds(data) * (2 * _at_ones(shares, data) - shares.sum(axis=1, keepdims=True))


def em_step(x: Point, data: Data) -> Point:
    """Majority votes for the bits, and the best single step of the weights.

    A component that explains nothing is free to be anything, so it takes a badly explained sample.
    """
    (totals, _, shares), bits = _expect(x, data), _templates(x)
    sizes, odds = shares.sum(axis=1), votes(shares, data)
    bits, idle = jnp.where(jnp.abs(odds) < 1e-9, bits, odds > 0), sizes < 1e-12
    worst = jax.lax.top_k(-totals, min(len(bits), len(totals)))[1]
    spare = data["observations"][worst[jnp.minimum(jnp.cumsum(idle), len(worst)) - 1]]
    bits = jnp.where(idle[:, None], (spare > 0) == (data["noise"] < 0.5), bits)

    steps = jnp.round(x["weights"] * data["resolution"])
    gain = jnp.where(steps > 0, sizes * jnp.log1p(1 / jnp.maximum(steps, 1)), 0)
    loss = jnp.where(steps > 1, -sizes * jnp.log1p(-1 / jnp.maximum(steps, 2)), jnp.inf)
    profit = jnp.where(np.eye(len(bits), dtype=bool), 0, gain - loss[:, None])
    giver, taker = jnp.divmod(jnp.argmax(profit), len(bits))
    move = (np.arange(len(bits)) == taker) * 1 - (np.arange(len(bits)) == giver)
    weights = (steps + move * (profit.max() > 1e-9)) / data["resolution"]
    return {"weights": weights, "templates": bits.reshape(x["templates"].shape)}


def _redraw(key: Array, x: Point, data: Data) -> tuple[Point, Array]:
    """Data augmentation: draw each sample's component, then every bit given those."""
    keys, (totals, _, shares) = jax.random.split(key), _expect(x, data)
    members = (
        jax.random.categorical(keys[0], jnp.log(shares), axis=0) == np.arange(len(shares))[:, None]
    )
    bits = jax.random.bernoulli(keys[1], jax.nn.sigmoid(votes(members.astype(float), data)))
    y = x | {"templates": bits.reshape(x["templates"].shape).astype(int)}
    return y, energy(y, data) + totals.sum()


def _start(key: Array, data: Data) -> Point:
    """Cluster around a random surplus of samples, then keep large clusters that lie far apart."""
    samples = data["observations"].astype(jnp.float32)
    count, keys = len(data["blank"]), jax.random.split(key)
    centers = samples[jax.random.randint(keys[0], (3 * count,), 0, len(samples))]
    active = np.arange(3 * count) < jax.random.randint(keys[1], (), count, 3 * count + 1)

    def lloyd(_: int, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        centers, sizes = carry
        gaps = jnp.sum(centers**2, axis=1, keepdims=True) - 2 * centers @ samples.T
        members = (
            jnp.argmin(jnp.where(sizes[:, None] > 0, gaps, jnp.inf), axis=0)
            == np.arange(3 * count)[:, None]
        )
        sizes = members.sum(axis=1)
        return jnp.where(
            sizes[:, None] > 0, members @ samples / jnp.maximum(sizes, 1)[:, None], centers
        ).astype(jnp.float32), sizes

    centers, sizes = jax.lax.fori_loop(0, 3, lloyd, (centers, active.astype(int)))
    bits = ((centers > 0.5) == (data["noise"] < 0.5)).astype(float)
    apart = bits @ (1 - bits).T + (1 - bits) @ bits.T

    def keep(nearest: Array, _: None) -> tuple[Array, Array]:
        chosen = jnp.argmax((sizes - 0.99) * nearest)
        return jnp.minimum(nearest, apart[chosen]), chosen

    chosen = jax.lax.scan(keep, jnp.full(len(bits), 1.0 * bits.shape[1]), length=count)[1]
    steps = (data["resolution"] + np.arange(count)) // count
    return {
        "weights": steps / data["resolution"],
        "templates": bits[chosen].reshape(data["blank"].shape),
    }


def _relabel(x: Point, reference: Point, data: Data) -> Point:
    """Renumber the components to lie nearest to the reference."""
    # Bits count slightly unequally, so that two numberings never tie.
    uneven: Any = 1 + 1e-3 * np.random.default_rng(0).random(
        (len(x["weights"]), _templates(x).shape[1] + 1)
    )
    own, other = (
        jnp.column_stack([_templates(p), p["weights"] * data["resolution"]]) for p in (x, reference)
    )
    order = best_order((uneven * other) @ own.T * -2 + uneven @ (own**2).T)
    return {name: part[order] for name, part in x.items()}
