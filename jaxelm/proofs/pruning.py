"""One step of the search: each box is dropped, narrowed, split, or shown to hold one point."""

from typing import NamedTuple

import numpy as np

from jaxelm.proofs import newton
from jaxelm.proofs.boxes import Boxes, Domain, joined, rows_of
from jaxelm.proofs.enclosure import Bounds, Energy
from jaxelm.proofs.intervals import EPSILON
from jaxelm.proofs.newton import Ball, applied, raised

OUTSIDE = 1e300
"""A box whose floor is higher has no finite energy."""
UNDEFINED, ROUGH, DEGENERATE = range(3)
"""Why a box is given up."""
_FINEST, _FINEST_ROUGH = 1e-12, 1e-5
"""As shares of the domain: no narrower box is split. The second holds where derivatives fail."""
_OLDEST = 100
"""For each dimension, how often a box may be examined."""
_SLIM = 1e-4
"""A side waits to be split while it is so much shorter than the longest."""
_ROOM = 16
"""A point's box is so many times as wide as its rounding."""
_FEW, _MOST_CUTS = 192, 6
"""So few boxes cost no more than one does, so they are cut several times."""


class Points(NamedTuple):
    """Stationary points, each the only one in its box."""

    x: np.ndarray
    radius: np.ndarray
    """It lies within this of `x`."""
    low: np.ndarray
    high: np.ndarray
    """With `low`, its box."""
    floor: np.ndarray
    top: np.ndarray
    """With `floor`, bounds on its energy."""
    falling: np.ndarray
    """0 for a minimum and 1 for a saddle, within its face."""
    axis: np.ndarray
    """Along which a saddle falls."""


class Pruned(NamedTuple):
    """What has become of some boxes."""

    boxes: Boxes
    points: Points
    stuck: Boxes
    reasons: np.ndarray


def prune(energy: Energy, domain: Domain, boxes: Boxes, ceiling: float) -> Pruned:
    """Those that lie wholly above the ceiling are dropped too."""
    ceiling = min(ceiling, OUTSIDE)
    if len(boxes.floor) > _FEW:  # Many go without a Hessian.
        value, gradient = energy.over(boxes.bounds, 1)
        boxes = boxes._replace(floor=np.fmax(boxes.floor, value.low))
        boxes = rows_of(boxes, ~_sloping(boxes, value, gradient) & (boxes.floor < ceiling))
    value, gradient, hessian = energy.over(boxes.bounds, 2)
    centre, free = boxes.bounds.middle, boxes.inward == 0
    at_centre, slope = energy.over(Bounds(centre, centre), 1)
    reach = boxes.bounds.radius * free
    continuous = ~np.isnan(value.low + gradient.low.max(axis=1))
    smooth = continuous & np.isfinite([*hessian]).all(axis=(0, 2, 3))
    smooth &= np.isfinite([*slope]).all(axis=(0, 2))

    # Centred forms.
    curving = np.where(smooth[:, None], applied(_size(hessian), reach), np.nan)
    gradient = _common(gradient, Ball(slope.middle, slope.radius + curving).bounds)
    change = np.fmin(_size(gradient), _size(slope) + curving / 2)
    change = np.where(continuous, np.sum(change * reach, axis=1), np.nan)
    value = _common(value, Ball(at_centre.middle, at_centre.radius + change).bounds)
    boxes = boxes._replace(floor=np.fmax(boxes.floor, value.low), age=boxes.age + 1)
    kept = ~_sloping(boxes, value, gradient) & (boxes.floor < ceiling)

    rows = np.flatnonzero(kept & smooth)
    found = newton.examine(
        boxes.bounds.rows(rows), free[rows], slope.rows(rows), hessian.rows(rows)
    )
    kept[rows[found.barren]] = False
    proven, points = _proven(
        domain, rows_of(boxes, rows), found, gradient.rows(rows), at_centre.rows(rows)
    )
    kept[rows[proven]] = False

    widths = (boxes.high - boxes.low) / domain.width
    closing = np.zeros(len(kept), bool)
    closing[rows] = found.shrinking & np.all(
        found.krawczyk.radius <= _reach(reach[rows], found, domain), axis=1
    )
    boxes.low[rows], boxes.high[rows] = _next(domain, found, closing[rows], free[rows])
    fine = widths.max(axis=1) < np.where(smooth, _FINEST, _FINEST_ROUGH)
    fine |= value.high - value.low <= 4 * EPSILON * np.abs(value.low)
    undefined = np.isnan(at_centre.low)
    stuck = (fine & ~closing) | undefined | (boxes.age > _OLDEST * energy.dim) | ~free.any(axis=1)
    reasons = np.select([undefined, smooth], [UNDEFINED, DEGENERATE], ROUGH)

    split = kept & ~stuck & ~closing
    parts = _split(rows_of(boxes, split), hessian.rows(split), domain)
    further = joined([rows_of(boxes, kept & ~stuck & closing), parts])
    return Pruned(further, points, rows_of(boxes, kept & stuck), reasons[kept & stuck])


def _size(bounds: Bounds) -> np.ndarray:
    return np.maximum(-bounds.low, bounds.high)


def _common(a: Bounds, b: Bounds) -> Bounds:
    """The second counts only where it is known."""
    return Bounds(np.where(b.low > a.low, b.low, a.low), np.where(b.high < a.high, b.high, a.high))


def _sloping(boxes: Boxes, value: Bounds, gradient: Bounds) -> np.ndarray:
    """Whether the energy is continuous, and falls along some coordinate that is free to move so."""
    down = (gradient.low > 0) & (boxes.inward <= 0) | (gradient.high < 0) & (boxes.inward >= 0)
    return down.any(axis=1) & (value.low > -np.inf) & ~np.isnan(gradient.low).any(axis=1)


def _rounding(found: newton.Findings, domain: Domain) -> np.ndarray:
    return found.rounding + EPSILON * domain.width


def _reach(reach: np.ndarray, found: newton.Findings, domain: Domain) -> np.ndarray:
    """Krawczyk's box takes the place of one that it is so much narrower than."""
    return np.maximum(reach / 4, 4 * _ROOM * _rounding(found, domain))


def _next(domain: Domain, found: newton.Findings, closing: np.ndarray, free: np.ndarray) -> Bounds:
    """A box may close in on a point at its own edge, so the next has room around that."""
    radius = (2 * found.krawczyk.radius + _ROOM * _rounding(found, domain)) * free
    wide = np.clip(found.krawczyk.middle + np.array([-radius, radius]), *domain.searched)
    return Bounds(*np.where(closing[:, None], wide, found.narrowed))


def _proven(
    domain: Domain, boxes: Boxes, found: newton.Findings, gradient: Bounds, value: Bounds
) -> tuple[np.ndarray, Points]:
    """Those that hold just one point, which is known as closely as rounding allows."""
    (x, radius), inner, rounding = found.krawczyk, found.krawczyk.bounds, _rounding(found, domain)
    inside = (inner.low > boxes.low) & (inner.high < boxes.high) & (radius <= 3 * rounding)
    rising = np.where(boxes.inward > 0, gradient.low, -gradient.high) > 0
    proven = np.where(boxes.inward == 0, inside, rising).all(axis=1)
    proven &= (found.falling >= 0) & ~found.barren
    radius = raised(radius + 2 * EPSILON * np.abs(x)) * (boxes.inward == 0)
    energy = Ball(value.middle, value.radius + found.gap).bounds
    points = Points(x, radius, boxes.low, boxes.high, *energy, found.falling, found.axis)
    return proven, rows_of(points, proven)


def _split(boxes: Boxes, hessian: Bounds, domain: Domain) -> Boxes:
    """Across the side along which the gradient changes most, or else across the longest."""
    sizes = _size(hessian) + hessian.radius
    for cut in range(_MOST_CUTS):
        if cut and len(boxes.floor) >= _FEW:
            break
        widths = boxes.high - boxes.low
        shares = widths / domain.width
        scores = applied(sizes, widths) * widths
        usable = np.isfinite(scores).all(axis=1) & (scores.max(axis=1, initial=0) > 0)
        scores = np.where(usable[:, None], scores, shares)
        scores *= shares > _SLIM * shares.max(axis=1, keepdims=True)
        boxes, sizes = boxes.halved(np.argmax(scores, axis=1)), np.concatenate([sizes, sizes])
    return boxes
