"""What is known of a problem, and how a map is held to that."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

import jaxelm
from reference import oracles

VISIBLE = 0.002
"""Masses are compared between this and 1 less this. The answers are too rough beyond."""
_TRIED = 40
"""The lowest minima that another optimiser tries to leave."""


class Real(NamedTuple):
    problem: jaxelm.Problem
    energies: np.ndarray
    """Of true minima."""
    complete: float = np.inf
    """Below this energy there are no others."""
    slack: float = 1e-5
    joins: np.ndarray | None = None
    """The matrix of barriers, in the order of `energies`."""
    join_slack: float = 1e-5
    log_z: float = np.nan
    rough: float = 1e-3
    """The error of `log_z`, and a third of that for `mass`."""
    mass: np.ndarray | None = None
    label: Callable | None = None
    """From a map, the entry of `mass` for each of its minima, or -1."""
    fall: Callable | None = None
    """Whether an optimiser gets lower from a point, without going far."""
    temperature: float = 1.0


def faults(real, landscape):
    """What is wrong with the verified minima and with the verdict, in words."""
    true, listed, up_to = np.sort(real.energies), landscape.energies, landscape.report.up_to
    verified = np.flatnonzero([landscape.verified(k, k) for k in range(len(landscape))])

    def count(among, energies):
        low, high = np.searchsorted(among, energies + np.array([[-1], [1]]) * real.slack)
        return high - low

    found = []
    sure = listed[verified][listed[verified] < real.complete]
    if len(extra := sure[count(sure, sure) > count(true, sure)]):
        found.append(f"{len(extra)} false or repeated minima, from {extra[0]:.9g}")
    if real.fall and (left := [k for k in verified[:_TRIED] if real.fall(landscape.minimum(k))]):
        found.append(
            f"the energy falls from {len(left)} verified points, from {listed[left[0]]:.9g}"
        )
    due = true[true < up_to + real.slack]
    if len(missing := due[count(listed, due) < count(true, due)]):
        found.append(f"{len(missing)} minima missing, from {missing[0]:.9g}")
    if real.joins is not None and len(due) > 1 and not found:
        rows = np.argsort(real.energies)[: len(due)]
        both = (real.joins[np.ix_(rows, rows)], landscape.barriers(len(due)))
        if (off := np.ptp([np.sort(one.ravel()) for one in both], axis=0).max()) > real.join_slack:
            found.append(f"a barrier is off by {off:.2g}")
    return found


def deviations(real, landscape):
    """In errors, of those among log Z and the masses that have an error and an answer."""
    log_z = (landscape.log_z - real.log_z) / np.hypot(landscape.log_z_error, real.rough)
    masses = np.zeros(0)
    if real.mass is not None:
        labels, size = real.label(landscape) + 1, len(real.mass) + 1
        mass, variance, met = (
            np.bincount(labels, column, size)[1:]
            for column in (landscape.mass, landscape.mass_error**2, None)
        )
        # A basin that is not listed has no figure, unless the masses are called settled.
        shown = (np.abs(real.mass - 0.5) < 0.5 - VISIBLE) & (
            (met > 0) | landscape.report.mass_converged
        )
        masses = ((mass - real.mass) / np.sqrt(variance + (real.rough / 3) ** 2))[shown]
    return [part[np.isfinite(part)] for part in (np.array([log_z]), masses)]


def nearest(points, place=np.asarray):
    """A `label` by position. `place` makes rows of a map's minima."""
    return lambda landscape: np.argmin(
        np.linalg.norm(place(landscape.minima)[:, None] - points, axis=2), axis=1
    )


def by_grid(problem, energy, low, high, points, place=np.asarray, masses=True):
    """From a grid in up to three dimensions. `energy` takes NumPy arrays, one for each coordinate.

    Basins are those of the lowest neighbour, so `masses` is only for those that meet where little
    mass lies.
    """
    axes = np.linspace(low, high, points).T
    grid = np.stack(np.meshgrid(*axes, indexing="ij"))
    values, dim = energy(*grid), len(axes)
    numbers = np.pad(np.arange(values.size).reshape(values.shape), 1, "edge")
    around = [
        numbers[tuple(slice(k, k + points) for k in shift)].ravel()
        for shift in itertools.product(range(3), repeat=dim)
    ]
    flat, sink = values.ravel(), np.arange(values.size)
    for other in around:
        sink = np.where(flat[other] < flat[sink], other, sink)
    while np.any(sink[sink] != sink):
        sink = sink[sink]
    sinks, basin = np.unique(sink, return_inverse=True)

    spacing = axes[:, 1] - axes[:, 0]
    ends = np.array(
        [_polished(energy, x, low, high, spacing) for x in grid.reshape(dim, -1).T[sinks]]
    )
    twins = np.argmax(np.all(np.abs(ends[:, None] - ends) < spacing, axis=2), axis=1)
    kept, number = np.unique(twins, return_inverse=True)
    minima, basin = ends[kept], number[basin]
    joins = np.where(np.eye(len(kept)), energy(*minima.T), np.inf)
    for other in around:
        rows = np.flatnonzero(basin != basin[other])
        np.minimum.at(joins, (basin[rows], basin[other[rows]]), np.maximum(flat, flat[other])[rows])

    on_bounds = sum((x == axis[0]) | (x == axis[-1]) for x, axis in zip(grid, axes, strict=True))
    logs = (np.log(spacing).sum() - values - np.log(2) * on_bounds).ravel()
    joins = oracles.minimax(joins)
    return Real(
        problem,
        np.diag(joins),
        joins=joins if dim < 3 else None,
        join_slack=2e-3 * np.ptp(joins),
        log_z=special.logsumexp(logs),
        mass=np.bincount(basin, special.softmax(logs)) if masses else None,
        label=nearest(minima, place),
    )


def _polished(energy, x, low, high, spacing):
    simplex = x + np.vstack([0 * x, np.diag(np.where(x < high, spacing, -spacing)) / 2])
    options = {"initial_simplex": simplex, "xatol": 1e-9, "fatol": 1e-12, "maxfev": 20_000}
    bounds = optimize.Bounds(low, high)
    return optimize.minimize(
        lambda x: energy(*x), x, method="Nelder-Mead", bounds=bounds, options=options
    ).x
