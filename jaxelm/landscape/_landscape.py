"""The map that `explore` returns."""

import dataclasses
import os
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxelm.arguments import checked_temperature
from jaxelm.landscape import _archive, _sites, _summary
from jaxelm.landscape._density import density_of_states
from jaxelm.landscape._difficulty import Difficulty
from jaxelm.landscape._network import UNVERIFIED
from jaxelm.landscape._record import Record, as_points
from jaxelm.landscape._report import Report
from jaxelm.landscape._saddle import saddle_of
from jaxelm.landscape._transitions import Transitions
from jaxelm.landscape._view import View
from jaxelm.landscape._weighed import is_uniform, judged

_LARGEST_MATRIX = 20_000


class Landscape:
    """An Energy Landscape Map: minima, the barriers between them, and their basins' sizes.

    It is immutable NumPy data. Get one from `explore`, `merge` or `load`. Minima are numbered
    from 0 in ascending order of energy, and errors are one standard error.
    """

    def __init__(self, record: Record) -> None:
        self._record = record
        self._view = View(record)

    def __reduce__(self) -> tuple[Any, ...]:
        record = self._record
        modelled = "sites" in record.layout
        return Landscape, (
            _sites.with_table(record, _sites.table_of(record)) if modelled else record,
        )

    def __len__(self) -> int:
        return len(self._view.nodes)

    def __repr__(self) -> str:
        return _summary.as_text(self._view)

    def _repr_html_(self) -> str:
        return _summary.as_html(self._view)

    @property
    def energies(self) -> np.ndarray:
        """The minima's energies, ascending."""
        return self._view.energies

    @property
    def minima(self) -> Any:
        """The minima, as the point pytree with a leading axis."""
        return as_points(self._record.layout, self._view.points)

    @property
    def log_product(self) -> np.ndarray:
        """For each minimum, the log of the product of its curvatures, without zero modes.

        It is NaN on a bound, a kink or flat ground, and wherever it is not known.
        """
        return self._view.wells.log_product

    @property
    def symmetry_order(self) -> np.ndarray:
        """For each minimum, how many operations of the symmetry leave it in place, such as the
        order of a cluster's point group; 0 if that is not known."""
        return self._view.wells.order

    @property
    def transitions(self) -> Transitions:
        """Every known transition state between listed minima, whether or not the tree uses it."""
        return self._view.transitions

    @property
    def report(self) -> Report:
        """What converged, up to which energy, and what to do if it did not."""
        return self._record.report

    @property
    def converged(self) -> bool:
        """Whether the map is vouched for, up to the energy `report.up_to`."""
        return self.report.converged

    @property
    def temperature(self) -> float:
        """The temperature that defines `mass`."""
        return self._record.temperature

    @property
    def mass(self) -> np.ndarray:
        """Each basin's share of the integral of `exp(-E / temperature)`."""
        return self._view.mass.share[:-1]

    @property
    def mass_error(self) -> np.ndarray:
        """The standard error of `mass`."""
        return self._view.mass.error[:-1]

    @property
    def volume(self) -> np.ndarray:
        """Each basin's share of the space, or of the part below `max_energy`; NaN if that is
        infinite."""
        return self._view.volume.share[:-1]

    @property
    def volume_error(self) -> np.ndarray:
        """The standard error of `volume`."""
        return self._view.volume.error[:-1]

    @property
    def pool_mass(self) -> float:
        """The mass of all basins that are not listed; it completes `mass` to 1."""
        return float(self._view.mass.share[-1])

    @property
    def pool_volume(self) -> float:
        """The volume of all basins that are not listed; it completes `volume` to 1."""
        return float(self._view.volume.share[-1])

    @property
    def log_z(self) -> float:
        """The log of the integral or sum of `exp(-E / temperature)` over the whole space.

        Symmetric copies count. It is NaN if the map was not weighed, and `inf` if the integral is.
        """
        return self._view.totals.log_z.value

    @property
    def log_z_error(self) -> float:
        """The standard error of `log_z`."""
        return self._view.totals.log_z.error

    @property
    def mean_energy(self) -> float:
        """The mean of the energy at the map's temperature."""
        return self._view.totals.mean_energy.value

    @property
    def mean_energy_error(self) -> float:
        """The standard error of `mean_energy`."""
        return self._view.totals.mean_energy.error

    @property
    def heat_capacity(self) -> float:
        """The variance of the energy, over the square of the temperature."""
        return self._view.totals.heat_capacity.value

    @property
    def heat_capacity_error(self) -> float:
        """The standard error of `heat_capacity`."""
        return self._view.totals.heat_capacity.error

    @property
    def temperature_range(self) -> tuple[float, float]:
        """The lowest and the highest temperature that the samples cover; NaN if not weighed."""
        thermal = self._record.thermal
        return (np.nan, np.nan) if thermal is None else (thermal.coldest, thermal.hottest)

    @property
    def samples(self) -> Any:
        """Some points from the later half of the chains' run, spread over all energies."""
        return as_points(self._record.layout, self._record.trace.samples)

    @property
    def difficulty(self) -> Difficulty:
        """The number of minima, the global basin's mass and volume, and the deepest trap."""
        edges = self._view.tree.escapes()[1:]
        depths = self._view.tree.heights[edges] - self.energies[1:]
        deepest = int(np.argmax(depths)) if len(depths) else None
        return Difficulty(
            len(self),
            self.report.up_to == np.inf and len(self) == len(self._view.labels),
            mass=float(self.mass[0]),
            mass_error=float(self.mass_error[0]),
            volume=float(self.volume[0]),
            volume_error=float(self.volume_error[0]),
            trap=None if deepest is None else deepest + 1,
            trap_depth=float(depths.max(initial=0)),
            trap_verified=deepest is None or bool(self._view.verified[edges[deepest]]),
        )

    def minimum(self, i: int) -> Any:
        """One minimum, as the energy takes it."""
        return as_points(self._record.layout, self._view.points[self._view.index(i)])

    def saddle(self, i: int, j: int) -> Any:
        """The point that sets `barrier(i, j)`: the top of the lowest known path between two minima.

        Under a symmetry it is any one image. In a continuous space, a barrier that is only a bound
        has none, and raises a `ValueError`.
        """
        i, j = self._view.index(i), self._view.index(j)
        if i == j:
            return self.minimum(i)
        return as_points(self._record.layout, saddle_of(self._view, i, j))

    def barrier(self, i: int, j: int) -> float:
        """The lowest known top of a path between two minima, as an absolute energy.

        It is `inf` when no path is known, and the minimum's own energy when `i == j`.
        """
        i, j = self._view.index(i), self._view.index(j)
        return float(
            self.energies[i] if i == j else self._view.tree.heights[self._view.tree.edge(i, j)]
        )

    def verified(self, i: int, j: int) -> bool:
        """Whether `barrier(i, j)` is the energy of a verified saddle, and not only a bound.

        For `i == j`, whether that minimum is verified, and not only the end of a descent.
        """
        i, j = self._view.index(i), self._view.index(j)
        if i == j:
            return bool(self._record.network.shapes[self._view.nodes[i]] != UNVERIFIED)
        return bool(self._view.verified[self._view.tree.edge(i, j)])

    def settled(self, i: int, j: int) -> bool:
        """Whether `barrier(i, j)` is unproven, but two independent searches both ended at it.

        That is only said in a discrete space, of barriers with too many states below them for a
        proof. It is still an upper bound, and `verified(i, j)` is then False.
        """
        i, j = self._view.index(i), self._view.index(j)
        return i != j and bool(self._view.settled[self._view.tree.edge(i, j)])

    def barriers(self, k: int | None = None) -> np.ndarray:
        """The dense matrix of barriers between the lowest `k` minima, or between all."""
        k = len(self) if k is None else self._view.count(k)
        if k > _LARGEST_MATRIX:
            raise MemoryError(
                f"The barriers of {k:,} minima would take {k * k * 8 / 2**30:.0f} GB. Give a k of "
                f"{_LARGEST_MATRIX:,} at most, or use barrier(i, j)."
            )
        return self._view.tree.restrict(np.arange(k)).matrix(self.energies[:k])

    def at_temperature(self, temperature: float) -> "Landscape":
        """The same map at another temperature, with `report.mass_converged` judged there.

        Outside `temperature_range`, masses are rough and `log_z` and its derivatives are refused.
        At `inf`, the masses of a bounded space are its volumes.
        """
        record = self._record._replace(temperature=checked_temperature(temperature))
        affected = record.thermal or record.region is not None or is_uniform(record)
        return Landscape(judged(record) if affected else record)

    def density_of_states(
        self, bins: int | ArrayLike | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Bin edges, and the log of the share of the space per unit of energy in each bin.

        Bins reach from the lowest minimum up to the energy below which 99% of the space lies. By
        default they are narrow where the mass is, and widen above that. `bins` may be a number of
        equal bins, or ascending edges. A bin without samples has `-inf`.
        """
        return density_of_states(self._record, bins)

    def lowest(self, k: int) -> "Landscape":
        """The map of the `k` lowest minima. The other basins join the pool."""
        if (k := self._view.count(k)) == len(self):
            return self
        return only(self, np.arange(k), f"Only the lowest {k:,} minima are listed here.")

    def simplify(self, min_depth: float) -> "Landscape":
        """The map without minima that a climb of less than `min_depth` leads down from.

        Each one's mass and volume go to the basin across its lowest pass.
        """
        if not min_depth >= 0:
            raise ValueError(f"min_depth must be an energy of at least 0, got {min_depth}.")
        note = f"Basins shallower than {min_depth:g} are counted with their neighbours here."
        return self._derive(self._record.network.owners(self._record.owner, min_depth), note)

    def plot(self, ax: Any = None, **options: Any) -> Any:
        """Draw the tree and return its Matplotlib `Axes`. See `jaxelm.plot.tree` for options."""
        from jaxelm import plot

        return plot.tree(self, ax, **options)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the map to one `.npz` file, at exactly this path. `jaxelm.load` reads it."""
        _archive.write(self._record, path)

    def _derive(self, owner: np.ndarray, note: str) -> "Landscape":
        report = dataclasses.replace(self.report, notes=(*self.report.notes, note))
        return Landscape(self._record._replace(owner=owner, report=report))


def load(path: str | os.PathLike[str]) -> Landscape:
    """Read a map written by `Landscape.save`."""
    return Landscape(_archive.read(path))


def view(landscape: Landscape) -> View:
    """What lies behind a map."""
    return landscape._view


def only(
    landscape: Landscape, numbers: np.ndarray, note: str = "Only some minima are listed here."
) -> Landscape:
    """The map of some minima. The other basins join the pool."""
    owner = landscape._record.owner
    kept = np.isin(owner, landscape._view.nodes[numbers])
    return landscape._derive(np.where(kept, owner, -1), note)
