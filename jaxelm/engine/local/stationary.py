"""Converge on minima and saddles by Newton's method."""

from functools import partial
from typing import NamedTuple

import numpy as np

from jaxelm.engine.local.interface import Local
from jaxelm.engine.runtime.driver import Drive
from jaxelm.engine.runtime.program import Program
from jaxelm.engine.runtime.rows import put, take
from jaxelm.engine.runtime.sizes import on_cpu, power_of_two
from jaxelm.kernels import batches
from jaxelm.kernels.descent import Rule
from jaxelm.kernels.newton import (
    DENSE,
    Newton,
    RoughNewton,
    Search,
    Site,
    ThriftyNewton,
    flat_below,
)
from jaxelm.kernels.queries import PRODUCTS

_PRODUCTS = 64
"""About the most Hessian-vector products that a step costs."""
_CLIMBING_STEPS, _FALLING_STEPS = 40, 100
"""The most steps of a search for a saddle, and for a minimum."""
_STEPS_PER_FOLD = 2
"""More steps for each factor of e in the zoom, by which the trust radius may have to grow."""
_FIRST_RADIUS, _FALLING_RADIUS = 0.02, 0.005
"""Of a search for a saddle, and for a minimum; in the smooth chart, zoomed."""
_UNEVEN = 1e-6
"""Differences lose a curvature that is less than this share of the greatest."""
_PUSH_OFF = (1e-7, 2e-3)
"""Limits on how far from a saddle its two descents begin. The first is zoomed."""


class Climbed(NamedTuple):
    """The outcome of saddle searches."""

    energy: np.ndarray
    """Of the stationary point that was reached, which falls away along one axis at most; or inf."""
    sided: np.ndarray
    """Whether it does fall away on both sides. A pass across a plateau does not."""
    routes: np.ndarray
    """Three points: a little way down one side, the saddle, a little way down the other."""


def newton_lanes(program: Program, lanes: int = 0) -> int:
    """Searches that cost as much as a batch of descents; each multiplies the Hessian by as many
    vectors as it has axes."""
    lanes = lanes or program.lanes
    searches = 2 * lanes / min(program.geometry.dim, _PRODUCTS)
    return power_of_two(searches, 2 if lanes >= 8 else 1, max(1, lanes // 4))


def newton_width(program: Program) -> int:
    """Searches in one batch."""
    return newton_lanes(program, program.width)


def newton_work(program: Program) -> int:
    """What one step of one search costs, in steps of a descent."""
    return 4 + 3 * min(program.geometry.dim, _PRODUCTS)


def prepare(local: Local) -> Drive:
    """Begin to compile Newton's method, which is returned, and the changes of chart."""
    program = local.program
    x = program.reference[None]
    u = np.empty((1, local.geometry.dim))
    if local.geometry.dim > DENSE and on_cpu():
        program.prepare_query(PRODUCTS, 2)
    program.prepare(batches.place, u, lanes=program.wide)
    program.prepare(batches.coordinates, x)
    search, shared = Search(x, u, np.empty(1)), _shared(local, False, 1)
    return program.prepare_step(_step(local), search, shared=shared, lanes=newton_width(program))


def _step(local: Local, exact: bool = False) -> type[Newton]:
    program = local.program
    if program.thrifty:
        return ThriftyNewton
    return Newton if exact or local.geometry.dim > DENSE or program.budget.metered else RoughNewton


def coordinates(program: Program, x: np.ndarray) -> np.ndarray:
    """Coordinates in the smooth chart."""
    return program.map(batches.coordinates, x)[0]


def place(program: Program, u: np.ndarray) -> np.ndarray:
    """Points from their coordinates in the smooth chart, with any leading axes."""
    points = program.map(batches.place, u.reshape(-1, u.shape[-1]), lanes=program.wide)
    return points.reshape(*u.shape[:-1], points.shape[-1])


def flat_curvature(local: Local, site: Site) -> np.ndarray:
    """For each site, in a column: the curvature below which it cannot be told from zero."""
    tolerance = local.rule.tolerance * local.rule.stretch(site.energy)
    return flat_below(site.curvatures, tolerance[:, None])


def expansion(local: Local, x: np.ndarray) -> Site:
    """The energy's second-order expansion at each point."""
    return newton_search(local, _from_rest(local, x), False, steps=1)[1]


def fall(
    local: Local, x: np.ndarray, steps: int = 0, exact: bool = False
) -> tuple[np.ndarray, Site, np.ndarray]:
    """`newton_search` for the minimum below each point."""
    return newton_search(local, _from_rest(local, x), False, steps, exact)


def _from_rest(local: Local, x: np.ndarray) -> Search:
    generic = np.random.default_rng(0).normal(size=local.geometry.dim)
    mode = np.tile(generic / np.linalg.norm(generic), (len(x), 1))
    return Search(x, mode, np.full(len(x), _FALLING_RADIUS * local.rule.zoom))


def find_saddles(local: Local, around: np.ndarray) -> Climbed:
    """Converge on a first-order saddle from each top of a path; see `lines.polyline_tops`."""
    program, zoom = local.program, local.rule.zoom
    ahead, behind = np.split(coordinates(program, np.concatenate(around[1:])), 2)
    mode = ahead - behind
    mode /= np.linalg.norm(mode, axis=1, keepdims=True) + 1e-300
    search = Search(around[0], mode, np.full(len(mode), _FIRST_RADIUS * zoom))
    _, site, done = newton_search(local, search, climb=True)
    noise = local.noise_at(site.energy)
    reach = np.sqrt(2 * local.window_at(site.energy) / np.maximum(-site.curvatures[:, 0], noise))
    reach = np.nan_to_num(reach).clip(min(_PUSH_OFF) * zoom, max(_PUSH_OFF))
    offsets = (reach[:, None] * site.axes[:, 0])[:, None] * np.array([[-1.0], [0.0], [1.0]])
    routes = place(program, site.coords[:, None] + offsets)
    falls = program.evaluate(routes[:, ::2]) < (site.energy - noise)[:, None]
    return Climbed(np.where(done, site.energy, np.inf), done & falls.all(axis=1), routes)


def newton_search(
    local: Local, search: Search, climb: bool, steps: int = 0, exact: bool = False
) -> tuple[np.ndarray, Site, np.ndarray]:
    """Step until the expansion promises nothing more. Returns points, sites and success.

    Unless it is to be `exact`, curvatures come from differences wherever those can be trusted.
    """
    usual = _CLIMBING_STEPS if climb else _FALLING_STEPS
    shared = _shared(local, climb, steps or usual - int(_STEPS_PER_FOLD * np.log(local.rule.zoom)))
    run = partial(local.program.search, shared=shared, lanes=newton_width(local.program))
    if (step := _step(local, exact)) is not RoughNewton:
        return run(step, search)
    _, site, done = found = run(RoughNewton, search)
    sizes = np.abs(site.curvatures)
    doubted = ~(sizes.min(axis=1) > _UNEVEN * sizes.max(axis=1)) & (done | (steps == 1))
    if len(rows := np.flatnonzero(doubted | (~done & (not climb and not steps)))):
        put(found, rows, run(Newton, take(search, rows)))
    return found


def _shared(local: Local, climb: bool, steps: int) -> tuple[Rule, np.bool_, np.int32]:
    return local.plain_rule, np.bool_(climb), np.int32(steps)
