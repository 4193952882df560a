"""The known minima as tables of fixed size, for the device."""

import numpy as np

from jaxelm.engine.descents import window
from jaxelm.engine.registry import Registry
from jaxelm.kernels.bins import LEVELS, Index, Ladder
from jaxelm.kernels.descent import Rule
from jaxelm.kernels.moves import Anchors
from jaxelm.kernels.newton import DENSE


def make_index(registry: Registry, slot_of: np.ndarray, slots: int) -> Index:
    """The lookup table of every node that has a slot, or is united with one that has."""
    nodes, size = registry.nodes, slots + 512
    direction = np.random.default_rng(0).normal(size=nodes.features.shape[1])
    rows = np.flatnonzero(slot_of[:-1] < slots)
    rows = rows[np.argsort(nodes.root[rows] != rows, kind="stable")][:size]
    keys = nodes.features[rows] @ direction
    rows = rows[np.argsort(keys)]

    def padded(column: np.ndarray, fill: float) -> np.ndarray:
        return np.concatenate(
            [column, np.full((size - len(rows), *column.shape[1:]), fill, column.dtype)]
        )

    return Index(
        direction,
        padded(np.sort(keys), np.inf),
        padded(nodes.features[rows], 0),
        padded(nodes.energy[rows], -np.inf),
        padded(nodes.radius[rows], 0),
        padded(slot_of[rows], slots),
        np.float64(registry.window),
    )


def make_anchors(registry: Registry, listed: np.ndarray, slots: int, ladder: Ladder) -> Anchors:
    """The Gaussians at the lowest listed minima, as many as fit in a few megabytes."""
    space = registry.device.space
    dim = space._dim
    fitted = dim <= DENSE and not space._discrete and not registry.device.hooks.loose
    size = min(slots, 2**19 // dim**2 if fitted else 2**20 // dim + 1 if space._discrete else 1)
    width = dim * fitted
    points, centers = (
        np.tile(registry.device.reference, (size, 1)),
        np.zeros((size, dim * (not space._discrete))),
    )
    factors, log_sizes = np.tile(np.eye(width), (size, 1, 1)), np.zeros(size)
    energies, chances = np.full(size, np.inf), np.zeros(size)
    energies[: len(listed)] = registry.nodes.energy[listed[:size]]
    nodes = listed[:size]
    if space._discrete and registry.device.hooks.symmetry is None:
        # With a symmetry, a jump would need to know how many images each minimum has.
        rows = np.arange(len(nodes))
        points[rows] = registry.nodes.x[nodes]
    else:
        rows = np.flatnonzero([node in registry.gaussians for node in nodes.tolist()])
        fits = zip(*(registry.gaussians[node] for node in nodes[rows].tolist()), strict=True)
        for table, column in zip((points, centers, factors, log_sizes), fits, strict=False):
            table[rows] = column
    chances[rows] = (4 + rows) ** -0.75
    chances /= chances.sum() or 1

    # Rises span the ladder from a fraction of the minimum's own level up to the top.
    thickness = (np.maximum(energies - ladder.base, 0) + ladder.width) * ladder.growth
    log_high = np.log(ladder.energy(LEVELS - 1) - ladder.base)
    log_low = np.minimum(np.log(thickness / 4), log_high - 1)
    with np.errstate(divide="ignore"):
        log_density = np.log(chances) - log_sizes
    inverses = factors.copy()
    inverses[chances > 0] = np.linalg.inv(factors[chances > 0])
    return Anchors(
        points,
        energies,
        centers,
        factors,
        inverses,
        log_density,
        np.cumsum(chances),
        log_low,
        log_high,
    )


def loosened(registry: Registry, index: Index) -> tuple[Rule, Index]:
    """The descent's rule and the lookup table, for the rounding of float32."""
    rule, magnitude = registry.rule, np.abs(registry.nodes.energy[registry.ranked]).max(initial=0)
    extra = 4 * float(np.finfo(np.float32).eps) * magnitude
    rough = rule._replace(tolerance=rule.tolerance + extra, noise=rule.noise + extra)
    wider = window(rough) + 10 * extra
    radii = np.minimum(index.radii * np.sqrt(wider / index.window), np.maximum(index.radii, 0.01))
    return rough, index._replace(radii=radii, window=np.float64(wider))
