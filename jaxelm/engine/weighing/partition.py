"""Divide a space into cells, each round a place where chains stay at the temperature.

Chains start from below, at the minima, and from above, as high as any mass can lie. Basins that
they soon leave share a cell. What they reach from above, and no minimum's chains do, gets its own.
"""

from typing import NamedTuple

import numpy as np

from jaxelm.engine.local import Local
from jaxelm.engine.local.probing import generic_directions
from jaxelm.engine.runtime.program import Program
from jaxelm.engine.runtime.rows import hashes
from jaxelm.engine.weighing import moves
from jaxelm.engine.weighing.frames import MOST_DENSE, by_curvature, fitted, frame_of
from jaxelm.engine.weighing.hamiltonian import SEED_ELEMENTS, SEEDS, Hamiltonian
from jaxelm.engine.weighing.moves import Metropolis, Mover
from jaxelm.kernels.cells import Frame, squares
from jaxelm.kernels.tempering import Chains, Rungs

HARMONIC_RISE = 2.0
"""In units of the temperature: a Gaussian's at two deviations."""
_LOOSE_CHAINS = 128
"""From above; and as many from the other minima."""
_CELL_CHAINS = 64
"""In each cell at least, and one for each dimension up to twice that."""
_FITS = (8, 10, 12, 16)
"""Moves before each fit."""
_OWN_PERIOD = 8
"""Moves for each by the problem's own proposals."""
_QUENCH = 24
"""Moves in which chains fall from above."""
_FIRST_AXIS, _FIRST_STEP = 1e-3, 0.5
"""The axis is zoomed."""
_NARROWINGS = 0.1 ** np.arange(8)
"""Shares of it that are tried, until the energy rises by less than the temperature."""
_LEAKY = 0.05
"""A cell that loses this share of its chains in a move is joined to where they go."""
_OUTLYING = 1.5
"""A point is outside a cell at so many times the squared radius of the cell's own samples."""
_BISECTIONS = 40
_IMAGE_TRIALS = (256, 4096, 65536)
_IMAGE_MEETINGS = 16
"""The images of a point count as all found when they have been met so often, on average."""
_NEGLIGIBLE = 10.0
"""In units of the temperature."""


class Starts(NamedTuple):
    """Points of one cell."""

    warm: np.ndarray
    """Samples at the temperature."""
    hot: np.ndarray
    """From above, at the hottest temperature."""
    cold: np.ndarray
    """Its minima. This and `hot` may be empty."""


class Partition(NamedTuple):
    """A mover with its cells, and where their ladders start."""

    mover: Mover
    starts: list[Starts]
    steps: np.ndarray
    """That suit each cell at the temperature."""
    copies: int = 1
    """Of each cell, under the symmetry."""


def divide(
    program: Program,
    minima: np.ndarray,
    zoom: float,
    betas: tuple[float, float],
    rng: np.random.Generator,
) -> Partition:
    """For minima with the heaviest first. `betas` are those of the map and of the hottest rung."""
    if program.geometry.discrete:
        return _whole(Metropolis(program), minima)
    mover = Hamiltonian(program)
    minima = mover.inside(minima, betas[0])
    copies = count_images(program, rng)
    if copies is None:
        mover.whole = True
        mover.uniform = not program.geometry.unbounded
        mover.use([frame_of(np.zeros(len(mover.angles)), mover.unit_axes(), mover.angles)])
        return _whole(mover, minima)
    seeds = seed_count(program)
    mover.use(frames_at(mover, minima[:seeds], zoom, betas[0]))
    high = high_points(mover, minima, betas[0], _LOOSE_CHAINS, rng)
    loose, hot = (quenched(mover, high, beta, rng) for beta in betas)
    hot = hot.reshape(-1, hot.shape[-1])
    if len(minima) > seeds:
        others = _picked(minima[seeds:], _LOOSE_CHAINS // mover.width, mover.width, rng)
        loose = np.concatenate([loose, quenched(mover, others, betas[0], rng)])
    pools = [minimum[None] for minimum in minima[:seeds]]
    steps = np.full(len(pools), _FIRST_STEP)
    for stage, count in enumerate(_FITS):
        samples, steps = sampled(mover, pools, steps, betas[0], count, rng)
        pools, steps = _regrouped(mover, samples, steps)
        if stage == 1:
            pools, steps = _with_loose(mover, pools, steps, loose)
    mover.confined = True
    low = mover.coordinates(minima[: max(seeds, len(mover.angles)) + 1], minima[0])
    mover.strides = low[1:] - low[0]
    hot_in, cold_in = _by_cell(mover, hot), _by_cell(mover, minima)
    starts = [Starts(pool, hot_in[k], cold_in[k]) for k, pool in enumerate(pools)]
    return Partition(mover, starts, steps, copies)


def seed_count(program: Program, most: int = max(SEEDS)) -> int:
    """How many of the heaviest minima start with a cell of their own."""
    affordable = SEED_ELEMENTS / (program.hooks.cost + program.geometry.dim**2)
    return int(np.clip(affordable, min(SEEDS), most))


def count_images(program: Program, rng: np.random.Generator) -> int | None:
    """How many points are equivalent to a generic one, or None if they cannot all be found."""
    if program.known_copies:
        return program.known_copies
    images = generic_images(program, rng)
    return None if images is None else len(images)


def generic_images(program: Program, rng: np.random.Generator) -> np.ndarray | None:
    """Those points."""
    if program.hooks.loose:
        return None
    geometry = program.geometry
    for trials in _IMAGE_TRIALS:
        images = geometry.wrap(program.align(program.reference, program.uniform(rng, trials)))
        places = np.round(geometry.embed(images), 6) + 0.0
        first = np.unique(hashes(places), return_index=True)[1]
        if len(first) * _IMAGE_MEETINGS <= trials:
            return images[first] if program.confine(images[first])[0].all() else None
        if len(first) > trials / 1.5 > _IMAGE_TRIALS[0]:
            break
    return None


def log_masses(local: Local, minima: np.ndarray, beta: float) -> tuple[np.ndarray, np.ndarray]:
    """Those of the Gaussians at some minima or, without any, of the points. And whether the energy
    follows each Gaussian along its axes, out to `HARMONIC_RISE`."""
    program = local.program
    if program.geometry.discrete or program.hooks.loose:
        return -beta * program.evaluate(minima), np.zeros(len(minima), bool)
    mover, dim = Hamiltonian(program), program.geometry.dim
    harmonic = np.zeros(len(minima), bool)
    with np.errstate(all="ignore"):
        minima = mover.inside(minima, beta)
        frames, energy = (
            frames_at(mover, minima, float(local.rule.zoom), beta),
            program.evaluate(minima),
        )
        centres, axes = np.array([f.centre for f in frames]), np.array([f.axes for f in frames])
        if dim <= MOST_DENSE:
            steps = np.sqrt(2 * HARMONIC_RISE) * np.array([-1, -0.5, 0.5, 1])[:, None, None]
            probes = mover.points((centres[:, None] + steps[..., None] * axes).reshape(-1, dim))[0]
            rises = beta * (program.evaluate(probes).reshape(len(steps), -1, dim) - energy[:, None])
            harmonic = np.all(np.abs(np.log2(2 * rises / steps**2)) < 1, axis=(0, 2))
    volumes = (
        mover.points(centres)[1] + [f.log_volume for f in frames] + dim * np.log(2 * np.pi) / 2
    )
    return np.nan_to_num(volumes - beta * energy, nan=-np.inf), harmonic


def frames_at(mover: Hamiltonian, minima: np.ndarray, zoom: float, beta: float) -> list[Frame]:
    """From the curvature at each minimum."""
    centres = mover.coordinates(minima)
    # Secants that began beyond a narrow well would never see it.
    lengths, program = _FIRST_AXIS * zoom * _NARROWINGS, mover.program
    way = np.append(lengths, 0)[:, None, None] * generic_directions(centres.shape[1])[0]
    probes = mover.points((centres + way).reshape(-1, centres.shape[1]))[0]
    energy = program.evaluate(probes).reshape(len(way), -1)
    within = beta * (energy[:-1] - energy[-1]) < 1
    axes = by_curvature(lambda u: beta * mover.forces(u), centres, lengths[within.argmax(axis=0)])
    return [frame_of(*pair, mover.angles) for pair in zip(centres, axes, strict=True)]


class Samples(NamedTuple):
    """By move, row and chain."""

    x: np.ndarray
    u: np.ndarray


def sampled(
    mover: Hamiltonian,
    pools: list[np.ndarray],
    steps: np.ndarray,
    beta: float,
    count: int,
    rng: np.random.Generator,
) -> tuple[Samples, np.ndarray]:
    """Where chains from each cell's pool go when nothing confines them, and their steps then."""
    chains = np.clip(len(mover.angles), _CELL_CHAINS, 2 * _CELL_CHAINS)
    rows = -(-int(chains) // mover.width)
    cell = np.repeat(np.arange(len(pools)), rows)
    x = np.concatenate([_picked(pool, rows, mover.width, rng) for pool in pools])
    rungs = Rungs(cell, np.zeros(len(cell)), np.full(len(cell), beta), steps[cell])
    history, step = _run(mover, rungs, mover.at(cell, x), count, rng)
    kept = history[count // 2 :]
    samples = Samples(np.array([c.x for c in kept]), np.array([c.u for c in kept]))
    return samples, np.median(step.reshape(len(pools), rows), axis=1)


def _whole(mover: Mover, minima: np.ndarray) -> Partition:
    """One cell, for a ladder that begins at a wide reference."""
    return Partition(mover, [Starts(minima, minima[:0], minima)], np.array([_FIRST_AXIS]))


def _run(
    mover: Hamiltonian, rungs: Rungs, chains: Chains, count: int, rng: np.random.Generator
) -> tuple[list[Chains], np.ndarray]:
    """The chains after each of so many moves, and the steps that they have come to."""
    history = []
    for move in range(count):
        chains, acceptance = mover.move(rungs, chains, rng)
        rungs = rungs._replace(step=moves.adapted(rungs.step, acceptance, 2.0))
        if mover.program.hooks.proposals and move % _OWN_PERIOD == 0:
            chains = moves.by_own_proposal(mover, rungs, chains, rng)
        history.append(chains)
    return history, rungs.step


def high_points(
    mover: Hamiltonian, minima: np.ndarray, beta: float, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Rows of points on the lines from minima to uniform points, at the energy above which the
    whole space would weigh less than the lowest well."""
    program, rows = mover.program, count // mover.width
    well = mover.frames[0].log_volume + mover.points(mover.frames[0].centre[None])[1][0]
    rise = max(program.geometry.log_size() - well, 0) + _NEGLIGIBLE
    low = _picked(minima, rows, mover.width, rng)
    roof = np.maximum(program.evaluate(minima[0]) + rise / beta, program.evaluate(low))
    way = program.geometry.shift(moves.uniform_points(mover, rows, rng), low) - low
    # The share of the way is sought on a log scale, since the space may be far wider than a well.
    below, above = np.full(roof.shape, -float(_BISECTIONS)), np.zeros(roof.shape)
    for attempt in range(_BISECTIONS // 3):
        middle = (below + above) / 2 if attempt else above
        fits = program.evaluate(low + np.exp(middle)[..., None] * way) <= roof
        below, above = np.where(fits, middle, below), np.where(fits, above, middle)
    return low + np.exp(below)[..., None] * way


def quenched(
    mover: Hamiltonian, x: np.ndarray, beta: float, rng: np.random.Generator
) -> np.ndarray:
    """Rows of points after some moves in the lowest minimum's frame."""
    cell = np.zeros(len(x), int)
    rungs = Rungs(cell, np.zeros(len(x)), np.full(len(x), beta), np.full(len(x), _FIRST_STEP))
    return _run(mover, rungs, mover.at(cell, x), _QUENCH, rng)[0][-1].x


def _regrouped(
    mover: Hamiltonian, samples: Samples, steps: np.ndarray
) -> tuple[list[np.ndarray], np.ndarray]:
    """Join the leaky cells, and fit each frame to what it claims. Returns the pools and steps."""
    count = len(mover.frames)
    images = mover.images(*samples)
    owner = np.nan_to_num(mover.claims(images), nan=-np.inf).argmax(axis=0)
    pairs = (owner[:-1] * count + owner[1:]).ravel()
    hops = np.bincount(pairs, minlength=count**2).reshape(count, count)
    heir = np.arange(count)
    while True:
        away = hops * (1 - np.eye(count))
        leak = away.sum(axis=1) / np.maximum(hops.sum(axis=1), 1)
        if leak.max() < _LEAKY:
            break
        gone = np.argmax(leak)
        kept = np.argmax(away[gone])
        heir[heir == gone] = kept
        hops[kept] += hops[gone]
        hops[:, kept] += hops[:, gone]
        hops[gone] = hops[:, gone] = 0
    owner = heir[owner]
    half = np.broadcast_to(np.arange(mover.width) % 2 == 0, owner.shape)
    cells = np.unique(owner[-1])
    pools, frames = [samples.x[owner == k] for k in cells], []
    for k, pool in zip(cells, pools, strict=True):
        u = mover.gathered(mover.frames[k], pool, images[k][owner == k])
        frames.append(fitted(mover.frames[k], u, half[owner == k]))
    mover.use(frames)
    return pools, steps[cells]


def _with_loose(
    mover: Hamiltonian, pools: list[np.ndarray], steps: np.ndarray, loose: np.ndarray
) -> tuple[list[np.ndarray], np.ndarray]:
    """With one more cell, if some loose points lie outside all that there are."""
    loose = loose.reshape(-1, loose.shape[-1])
    images = mover.images(loose, mover.coordinates(loose))
    outside = np.ones(len(loose), bool)
    for k, (frame, pool) in enumerate(zip(mover.frames, pools, strict=True)):
        own = mover.images(pool, mover.coordinates(pool))[k]
        radius = np.quantile(squares(frame.standardised(own)), 0.99)
        outside &= squares(frame.standardised(images[k])) > _OUTLYING * radius
    if not outside.any():
        return pools, steps
    half = np.arange(outside.sum()) % 2 == 0
    mover.use([*mover.frames, fitted(mover.frames[0], images[0][outside], half)])
    return [*pools, loose[outside]], np.append(steps, steps[0])


def _by_cell(mover: Hamiltonian, x: np.ndarray) -> list[np.ndarray]:
    owner = mover.claims(mover.images(x, mover.coordinates(x))).argmax(axis=0)
    return [x[owner == k] for k in range(len(mover.frames))]


def _picked(points: np.ndarray, rows: int, width: int, rng: np.random.Generator) -> np.ndarray:
    return rng.choice(points, (rows, width))
