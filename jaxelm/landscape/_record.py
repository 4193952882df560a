"""Everything that a landscape stores."""

import math
from typing import Any, NamedTuple

import numpy as np

from jaxelm.landscape._census import Census
from jaxelm.landscape._network import Network
from jaxelm.landscape._report import Report
from jaxelm.landscape._stationary import Stationary
from jaxelm.landscape._thermal import Thermal
from jaxelm.links import Translated, link_from


class Trace(NamedTuple):
    """How the two halves of the chains approached each other, for the diagnostic plots."""

    steps: np.ndarray
    minima: np.ndarray
    """Per check, the number found by each half."""
    distance: np.ndarray
    barriers: np.ndarray
    """Each half's last barrier matrix of the lowest minima; NaN for those it did not find."""
    samples: np.ndarray
    """Points that the chains visited."""
    halves: np.ndarray
    """Which half of the chains visited each."""
    probes: np.ndarray = np.zeros((0, 0))
    probe_energies: np.ndarray = np.zeros(0)
    """With `probes`, some points far from the minima, by which a map knows its energy."""

    @classmethod
    def empty(cls, points: np.ndarray) -> "Trace":
        """For a map that no chains made, with points like these."""
        none = np.zeros(0, int)
        return cls(none, np.zeros((0, 2)), np.zeros(0), np.zeros((2, 0, 0)), points[:0], none)


class Record(NamedTuple):
    """The contents of a landscape and of its archive."""

    network: Network
    owner: np.ndarray
    """For each node, the node that is listed for it, or -1. A listed node owns itself."""
    census: Census
    uniform: Census
    """Counts of independent uniform points, as a census."""
    trace: Trace
    report: Report
    layout: dict[str, Any]
    """The structure of a point."""
    descent: dict[str, Any]
    """The numbers that define the descent, and so the basins."""
    temperature: float
    max_energy: float
    cutoff: float
    """Minima above this energy were left in the pool even if they were seen."""
    thermal: Thermal | None = None
    """The tempered samples, if the basins were weighed."""
    critical: float = math.inf
    """In an unbounded space, the temperature from which the mass is infinite."""
    finite_volume: bool = True
    """Whether the space below `max_energy` is."""
    stationary: Stationary | None = None
    """The transition states and curvatures, unless the map has only its tree."""
    barriers: bool = True
    """Whether they were sought. If not, the verdict is on the minima alone."""
    mass_note: int | None = None
    """Which of the report's notes is about the masses."""
    runs: tuple[str, ...] = ()
    """Names for the streams of samples in it. Maps that share one are not independent."""
    masses: tuple[float, ...] = ()
    """Of the atoms, if the points are clusters."""
    pinned: bool = False
    """Whether those turn about the origin, as on a sphere, and not about their centres."""
    sites: tuple[str, ...] = ()
    """Their names in the model's order, if the energy is a model's posterior."""
    around: bool = False
    """Whether it holds only what one minimum leads to. Its verdict is then on that alone."""
    advice: str = ""
    """The one thing that would do most for the minima and barriers."""
    mass_advice: str = ""

    @property
    def region(self) -> np.ndarray | None:
        """The corners of the part of an unbounded space that was searched."""
        return np.array(self.descent["region"]) if "region" in self.descent else None

    def relabel(self, numbers: np.ndarray) -> "Record":
        """With node `i` of all its samples and transition states renamed `numbers[i]`."""
        return self._replace(
            census=self.census.relabel(numbers),
            uniform=self.uniform.relabel(numbers),
            thermal=self.thermal and self.thermal.relabel(numbers),
            stationary=self.stationary and self.stationary.relabel(numbers),
        )


def layout_size(layout: dict[str, Any]) -> int:
    """The length of a flat point."""
    if "parts" in layout:
        return sum(layout_size(part) for part in layout["parts"])
    return math.prod(layout["shape"])


def as_points(layout: dict[str, Any], flat: np.ndarray) -> Any:
    """One flat point or a matrix of them, as the problem takes them if the layout knows how."""
    if rebuild := getattr(layout, "rebuild", None):
        return rebuild(frozen(flat.copy()))
    return unflatten(layout, flat) if flat.ndim == 2 else _first(unflatten(layout, flat[None]))


def _first(points: Any) -> Any:
    if isinstance(points, np.ndarray):
        return points[0]
    if isinstance(points, dict):
        return {name: _first(part) for name, part in points.items()}
    return type(points)(map(_first, points))


def unflatten(layout: dict[str, Any], flat: np.ndarray) -> Any:
    """A matrix of flat points as a read-only pytree with a leading axis."""
    if isinstance(layout, Translated):
        return unflatten(layout["sites"], layout.sites(flat))
    if layout.get("dtype", "float64") != "float64":  # Of a transition state, it may be unknown.
        flat = np.nan_to_num(flat)
    if layout.get("dtype") == "text":
        return frozen(np.array(["".join(map(chr, row)) for row in flat.astype(int).tolist()]))
    if "parts" not in layout:
        array = flat.reshape(len(flat), *layout["shape"]).astype(layout["dtype"])
        array = array[..., 0] if layout.get("paired") else array
        array = link_from(layout["link"]).value(array) if "link" in layout else array
        return frozen(array / layout["divisor"] if "divisor" in layout else array)
    ends = np.cumsum([layout_size(part) for part in layout["parts"]])
    members = map(unflatten, layout["parts"], np.split(flat, ends[:-1], axis=1))
    if layout["container"] == "dict":
        return dict(zip(layout["names"], members, strict=True))
    return list(members) if layout["container"] == "list" else tuple(members)


def frozen(array: np.ndarray) -> np.ndarray:
    """The same array, made read-only."""
    array.setflags(write=False)
    return array
