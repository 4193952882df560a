"""A lower bound on the energy beyond the open sides of a box."""

import numpy as np

from jaxelm.proofs.boxes import Domain
from jaxelm.proofs.enclosure import Bounds, Energy

_ROUNDS, _AT_ONCE = 20, 256


def floor_outside(energy: Energy, domain: Domain, open_sides: np.ndarray, enough: float) -> float:
    """`open_sides` has a row for the low sides, and one for the high. Boxes are split until the
    bound is more than `enough`, or for a short while."""
    whole = np.where(open_sides, [[-np.inf], [np.inf]], [domain.low, domain.high])
    slabs = []
    for side, axis in np.argwhere(open_sides):
        slabs.append(whole.copy())
        slabs[-1][1 - side, axis] = domain[side][axis]
        whole[side, axis] = domain[side][axis]
    centre = domain.low + domain.width / 2

    def floors_of(boxes: np.ndarray) -> np.ndarray:
        """A box in which the energy falls towards a finite side becomes that side."""
        value, gradient = energy.over(Bounds(boxes[:, 0], boxes[:, 1]), 1)
        continuous = ~np.isnan(gradient.low).any(axis=1) & ~np.isnan(value.low)
        for side, falling in enumerate((gradient.low > 0, gradient.high < 0)):
            moved = falling & np.isfinite(boxes[:, side]) & continuous[:, None]
            boxes[:, 1 - side][moved] = boxes[:, side][moved]
        return np.fmax(energy.over(Bounds(boxes[:, 0], boxes[:, 1]), 0)[0].low, -np.inf)

    boxes = np.array(slabs)
    floors = floors_of(boxes)
    for _ in range(_ROUNDS):
        rows = np.argsort(floors)[:_AT_ONCE]
        if not len(rows := rows[floors[rows] <= enough]):
            break
        # Angles bring infinity within reach.
        angles = np.arctan((boxes[rows] - centre) / domain.width)
        along = np.arange(len(centre)) == np.argmax(np.ptp(angles, axis=1), axis=1)[:, None]
        cut = np.clip(
            centre + domain.width * np.tan(angles.mean(axis=1)), *boxes[rows].swapaxes(0, 1)
        )
        parts = np.array([boxes[rows]] * 2)
        parts[0, :, 1][along] = parts[1, :, 0][along] = cut[along]
        parts = np.concatenate(parts)
        floors = np.append(np.delete(floors, rows), floors_of(parts))
        boxes = np.concatenate([np.delete(boxes, rows, axis=0), parts])
    return float(floors.min())
