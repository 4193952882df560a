"""The density of states, from the tempered samples where they reach and the chains' above that."""

import numpy as np
from numpy.typing import ArrayLike

from jaxelm.landscape._census import Census
from jaxelm.landscape._record import Record

_SHOWN = 0.99
"""The share of the space that the bins cover."""
_BULK = 0.999
"""The share of the mass that lies in the narrow bins."""
_NARROW, _NARROW_BINS = 0.25, (10, 400)
"""Their width in units of the temperature, and limits on their number."""
_WIDE_BINS = 40


def density_of_states(
    record: Record, bins: int | ArrayLike | None
) -> tuple[np.ndarray, np.ndarray]:
    """See `Landscape.density_of_states`."""
    cells = shares_of_space(record)
    if not len(cells.energy):
        raise ValueError("This map has no samples. Run explore with a larger budget.")
    bottom = record.network.energies[0]
    top = max(_quantile(cells.energy, cells.log_volume, _SHOWN), bottom)
    if bins is None:
        edges = _default_edges(cells, bottom, top, record.temperature)
    else:
        edges = np.histogram_bin_edges([], bins, (bottom, top))
    totals = np.full(len(edges) + 1, -np.inf)
    np.logaddexp.at(totals, np.searchsorted(edges, cells.energy, side="right"), cells.log_volume)
    return edges, totals[1:-1] - np.log(np.diff(edges))


def shares_of_space(record: Record) -> Census:
    """Cells whose `log_volume` is a share of the whole space."""
    chains, thermal = record.census, record.thermal
    if thermal is None:
        return _scaled(chains, 0.0)
    tempered = thermal.cells._replace(log_volume=thermal.cells.log_volume - thermal.log_size)
    seam = reach(record)
    tempered = Census(*(column[tempered.energy <= seam] for column in tempered))
    rest = 1 - np.exp(tempered.log_volume).sum()
    chains = Census(*(column[(chains.energy > seam) & (rest > 0)] for column in chains))
    return Census.join([tempered, _scaled(chains, np.log(rest) if rest > 0 else 0.0)])


def reach(record: Record) -> float:
    """The energy up to which the tempered samples measure volume."""
    thermal = record.thermal
    if thermal is None or np.isinf(thermal.hottest):
        return -np.inf if thermal is None else np.inf
    energy = thermal.cells.energy
    return _quantile(energy, thermal.cells.log_volume - energy / thermal.hottest, 0.5)


def _default_edges(cells: Census, bottom: float, top: float, temperature: float) -> np.ndarray:
    """Narrow bins where the mass lies, and then bins that widen geometrically."""
    rise = cells.energy - bottom
    bulk = max(_quantile(rise, cells.log_volume - rise / temperature, _BULK), 0)
    bulk = max(min(bulk + temperature, top - bottom), bulk) or temperature
    count = int(np.clip(bulk / (_NARROW * temperature), *_NARROW_BINS))
    width = bulk / count
    # Half a bin lower, so that the lowest level of a discrete spectrum is in the middle of one.
    edges = width * (np.arange(count + 2) - 0.5)
    if top - bottom >= edges[-1]:
        edges = np.append(edges, np.geomspace(edges[-1], top - bottom + width, _WIDE_BINS + 1)[1:])
    return np.unique(bottom + edges)


def _scaled(cells: Census, log_total: float) -> Census:
    return cells._replace(
        log_volume=cells.log_volume + log_total - np.logaddexp.reduce(cells.log_volume)
    )


def _quantile(values: np.ndarray, logs: np.ndarray, share: float) -> float:
    weights = np.exp(logs - logs.max())
    return float(np.quantile(values, share, weights=weights, method="inverted_cdf"))
