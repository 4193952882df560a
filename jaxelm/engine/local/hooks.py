"""Check a problem's hooks against its energy, on the pilot's points.

A hook that is wrong gives a plausible map that is wrong, so each is refused with the point that
shows it. Passing proves nothing: only a sample is looked at.
"""

from typing import NoReturn

import jax
import numpy as np

from jaxelm.engine.local import Local, rules, states
from jaxelm.engine.local.pilot import Pilot
from jaxelm.engine.local.stationary import coordinates, place
from jaxelm.kernels import batches
from jaxelm.kernels.descent import BLOCKED, STALLED
from jaxelm.kernels.queries import IMPROVEMENTS, SLOPES
from jaxelm.landscape.internal import unflatten

_POINTS = (4, 64)
"""Limits on the points of each height. Costly energies, which have few lanes, get few."""
_BESIDE = 0.05
"""Zoomed: the share of the way back to its start at which a point lies beside its minimum."""
_SLACK = 100
"""In windows: energies that should be equal may differ by this much."""
_STEPS = 4
"""Of a problem's own descent, from each point."""
_MOVES = 64
"""Of each discrete state."""
_UPDATES = 16
"""Moves in a row, from each discrete state."""
_TILT = 1e-4
"""The greatest cosine between a zero mode and the gradient."""
_MATCHED, _MATCHING_STEPS, _MOST_MATCHED = 8, 30, 200
"""Points to whose invariants another's are matched, the steps for that, and the most dimensions."""
_DIFFERENCE, _SAME, _CHANGED = 1e-7, 1e-10, 1e-4
"""Zoomed: the step for the invariants' derivatives, and where they are equal and plainly not."""


def check(local: Local, pilot: Pilot) -> None:
    """Raise a ValueError for the first hook that contradicts the energy."""
    program, hooks = local.program, local.program.hooks
    checks = {
        "descent": _descent,
        "incremental": _incremental,
        "changes": _changes,
        "excursion": _excursion,
        "symmetry": _symmetry,
        "zero_modes": _zero_modes,
        "invariants": _invariants,
    }
    given = [check for name, check in checks.items() if getattr(hooks, name) is not None]
    if not given:
        return
    # In a wide space only points among the wells can show what matters there.
    count = int(np.clip(program.lanes // 2, *_POINTS))
    high, low = pilot.starts[:count], pilot.ends.x[:count]
    if not local.geometry.discrete:
        low = low + _BESIDE * local.rule.zoom * (high - low)
    x = local.geometry.wrap(np.concatenate([low, high]))
    energy = program.evaluate(x)
    for check_one in given:
        check_one(local, x[np.isfinite(energy)], energy[np.isfinite(energy)])


def _descent(local: Local, x: np.ndarray, energy: np.ndarray) -> None:
    """The descent's own kernel stops where a step climbs, so only a failure needs another."""
    program = local.program
    lax = rules.limited(local.rule, _STEPS)._replace(noise=np.float64(_SLACK * local.window))
    ends = local.descender.descend(lax, x)
    for row in np.flatnonzero(np.isin(ends.status, (STALLED, BLOCKED)))[: min(_POINTS)]:
        before = ends.energy[row]
        after = program.evaluate(program.answer(IMPROVEMENTS, ends.x[row, None])[1])[0]
        if np.isfinite(after) and after > before:
            _refuse(
                local,
                f"descent climbs: it takes the energy from {before:.9g} to {after:.9g}",
                ends.x[row],
                "It must return a point that is no higher, such as its argument when a step fails.",
            )


def _incremental(local: Local, x: np.ndarray, energy: np.ndarray) -> None:
    """Along random walks, which also try moves that are not allowed and so change nothing."""
    program, geometry = local.program, local.geometry
    moves = np.random.default_rng(0).integers(len(geometry.lattice.sites), size=(len(x), _UPDATES))
    claimed = np.array(states.profiles(program, x, list(moves)))
    way = [x]
    for move in moves.T:
        way.append(states.tried(geometry, way[-1], move))
    true = program.evaluate(np.stack(way, axis=1))
    # What is kept need not survive a state without a finite energy.
    finite = np.cumprod(np.isfinite(true), axis=1) > 0
    size = np.abs(np.where(finite, true, 0)).max(axis=1, keepdims=True)
    off = ~(np.abs(claimed - np.where(finite, true, 0)) <= _SLACK * local.window_at(size))
    if (wrong := np.argwhere((finite & off).T)).size:
        step, row = wrong[0]
        _refuse(
            local,
            f"incremental disagrees with the energy: after begin and {step} moves it gives "
            f"{claimed[row, step]:.9g}, where the energy is {true[row, step]:.9g}",
            way[step][row],
            "Its update must keep what begin would return there. Correct it, or leave it out.",
        )
    assert program.hooks.incremental is not None
    if program.hooks.incremental.changes and not program.hooks.changes:
        _changes(local, x, energy)


def _excursion(local: Local, x: np.ndarray, energy: np.ndarray) -> None:
    x = x[: min(_POINTS)]
    ways = states.excursions(local.program, np.random.default_rng(0), x)
    inside = local.program.confine(np.concatenate(ways))[0].reshape(ways.shape[:2])
    if (wrong := np.argwhere(~inside)).size:
        _refuse(
            local,
            f"excursion leaves the space: it returns {shown(local, ways[tuple(wrong[0])])}",
            x[wrong[0, 0]],
            "Every state that it returns must lie in the space.",
        )


def _changes(local: Local, x: np.ndarray, energy: np.ndarray) -> None:
    program = local.program
    claimed = states.changes(program, x)[1]
    order = np.random.default_rng(0).random(claimed.shape) + np.isinf(claimed)
    moves = np.argsort(order, axis=1)[:, :_MOVES]
    rows, columns = np.nonzero(np.isfinite(np.take_along_axis(claimed, moves, axis=1)))
    moves = moves[rows, columns]
    reached = states.moved(local.geometry, x[rows], moves)
    after = program.evaluate(reached)
    size = np.maximum(np.abs(energy[rows]), np.abs(after))
    errors = np.abs(after - energy[rows] - claimed[rows, moves])
    if (wrong := np.flatnonzero(errors > _SLACK * local.window_at(size))).size:
        k = wrong[0]
        _refuse(
            local,
            f"changes disagrees with the energy: it gives {claimed[rows[k], moves[k]]:.9g} for the "
            f"move to {shown(local, reached[k])}, where the energy changes by "
            f"{after[k] - energy[rows[k]]:.9g}",
            x[rows[k]],
            "It must return the new energy minus the old. Correct it, or leave it out.",
        )


def _symmetry(local: Local, x: np.ndarray, energy: np.ndarray) -> None:
    images = _images(local, x)
    after = local.program.evaluate(images)
    if (wrong := np.argwhere(_unequal(local, after, energy))).size:
        turn, row = wrong[0]
        _refuse(
            local,
            f"symmetry changes the energy from {energy[row]:.9g} to {after[turn, row]:.9g}: it "
            f"returns {shown(local, images[turn, row])}",
            x[row],
            "It may return only points of the same energy. Correct it, or leave it out.",
        )


def _zero_modes(local: Local, x: np.ndarray, energy: np.ndarray) -> None:
    program, unit = local.program, local.geometry.unit
    gradient, modes = program.answer(SLOPES, x)[1] * unit, program.map(batches.zero_modes, x) / unit
    slopes = np.sum(modes * gradient[:, None], axis=-1) / (np.linalg.norm(modes, axis=-1) + 1e-300)
    steepness = np.linalg.norm(gradient, axis=-1)
    visible = np.abs(slopes) * local.rule.zoom > _SLACK * local.window_at(energy)[:, None]
    if (wrong := np.argwhere(visible & (np.abs(slopes) > _TILT * steepness[:, None]))).size:
        row, mode = wrong[0]
        _refuse(
            local,
            f"zero_modes is not flat: along its direction {mode} the energy has "
            f"{abs(slopes[row, mode]) / steepness[row]:.2g} of its steepest slope",
            x[row],
            "It may return only directions in which the energy cannot change.",
        )


def _invariants(local: Local, x: np.ndarray, energy: np.ndarray) -> None:
    program, zoom = local.program, local.rule.zoom
    features, images = program.fingerprint(x), _images(local, x)[0]
    gaps = np.linalg.norm(program.fingerprint(images) - features, axis=1)
    if (wrong := np.flatnonzero(gaps > _CHANGED * (zoom + np.abs(features).max(axis=1)))).size:
        _refuse(
            local,
            f"invariants differs for the equivalent point {shown(local, images[wrong[0]])}",
            x[wrong[0]],
            "Points that the symmetry relates must have the same invariants.",
        )
    if local.geometry.dim > _MOST_MATCHED or program.thrifty or local.geometry.home is not None:
        return
    # Rolled coordinates relabel particles, and so begin where a too generous sorting would end.
    ours = x[:_MATCHED]
    others = [np.roll(ours, 1, axis=0), -ours, *(np.roll(ours, k, axis=1) for k in (1, 2, 3))]
    rows = np.tile(np.arange(len(ours)), len(others))
    twins, gaps = _matching(local, program.confine(np.concatenate(others))[1], features[rows])
    after = program.evaluate(twins)
    unequal = np.isfinite(after) & _unequal(local, after, energy[rows], _SLACK)
    if (wrong := np.flatnonzero(unequal & (gaps < _SAME * zoom))).size:
        k = wrong[0]
        _refuse(
            local,
            f"invariants equates different energies: it is the same for {shown(local, twins[k])}, "
            f"of energy {after[k]:.9g}, as for energy {energy[rows[k]]:.9g}",
            x[rows[k]],
            "Add entries that tell such points apart, or leave it out.",
        )


def _matching(local: Local, x: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Move each point until it has some features, by Levenberg and Marquardt's method.

    Returns the points, and how far their features still miss.
    """
    program, dim = local.program, local.geometry.dim
    step = _DIFFERENCE * local.rule.zoom

    def misses(u: np.ndarray) -> np.ndarray:
        features = program.fingerprint(place(program, u.reshape(-1, dim)))
        return np.nan_to_num(features).reshape(len(u), -1, wanted.shape[1]) - wanted[:, None]

    u = coordinates(program, x)
    damping = np.full(len(u), 1e-3)
    miss = misses(u)
    for _ in range(_MATCHING_STEPS):
        jacobian = (misses(u[:, None] + step * np.eye(dim)) - miss) / step
        normal = jacobian @ jacobian.mT
        ridge = damping * np.trace(normal, axis1=1, axis2=2) + 1e-100
        move = np.linalg.solve(normal + ridge[:, None, None] * np.eye(dim), jacobian @ miss.mT)
        trial = misses(u - move[..., 0])
        better = np.sum(trial**2, axis=(1, 2)) < np.sum(miss**2, axis=(1, 2))
        u[better] -= move[better, :, 0]
        miss[better] = trial[better]
        damping = np.maximum(damping * np.where(better, 0.1, 10), 1e-12)
    return place(program, u), np.linalg.norm(miss[:, 0], axis=1)


def _images(local: Local, x: np.ndarray) -> np.ndarray:
    """For each of a few turns, every point's image nearest to another point."""
    return np.stack([local.program.align(x, np.roll(x, turn, axis=0)) for turn in (1, len(x) // 2)])


def _unequal(local: Local, a: np.ndarray, b: np.ndarray, slack: float = 1) -> np.ndarray:
    return ~(np.abs(a - b) <= slack * _SLACK * local.window_at(b))


def shown(local: Local, x: np.ndarray, digits: int = 9) -> str:
    """A flat point as its user would write it."""

    def text(leaf: np.ndarray) -> str:
        return " ".join(
            np.array2string(leaf, precision=digits, separator=", ", threshold=60).split()
        )

    arrays = jax.tree.map(lambda leaf: leaf[0], unflatten(local.geometry.layout(), x[None]))
    return str(jax.tree.map(text, arrays)).replace("'[", "[").replace("]'", "]")


def _refuse(local: Local, fault: str, x: np.ndarray, remedy: str) -> NoReturn:
    raise ValueError(f"The problem's {fault}, at the point {shown(local, x)}. {remedy}")
