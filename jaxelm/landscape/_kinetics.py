"""Rates between minima by harmonic transition state theory, and what follows from them."""

import warnings
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxelm.arguments import checked_temperature
from jaxelm.landscape import _harmonic
from jaxelm.landscape._landscape import Landscape
from jaxelm.landscape._record import frozen
from jaxelm.landscape._stationary import Extent
from jaxelm.landscape._transitions import every_pass

_RANGE = 650.0
"""Flows whose log is so far below the greatest are beyond floating point."""
_NEGLIGIBLE = 600.0
"""The log of a share of the occupation that may then be cut off."""
_EXTENTS = {
    Extent.TREE: "This network was explored only as far as its tree needed, so routes may be "
    "missing and passages too slow. Explore with transitions=True, and this map as start_from.",
    Extent.UNFINISHED: "The search for transition states had not finished, so routes may be "
    "missing and passages too slow. Explore with transitions=True and a larger budget.",
}


class Kinetics:
    """A map's minima as the states of a Markov chain. Get one from `kinetics`.

    A source or a target is a list of minima, by their numbers. Passages may lead through minima
    that the map holds but does not list.

    Attributes:
        temperature: in the units of the energy.
        notes: why the figures may be off.
    """

    def __init__(self, landscape: Landscape, temperature: float) -> None:
        self.temperature = temperature
        self._view = landscape._view
        record = self._view.record
        passes = every_pass(record)[0]
        passes = passes.take(passes.ends[:, 0] != passes.ends[:, 1])
        self._weights = _harmonic.log_weights(record, temperature)
        flows = _harmonic.log_flows(record, passes, temperature)
        known = np.isfinite(flows + self._weights[passes.ends].sum(axis=1))
        if record.stationary is None or np.isnan(self._weights).all():
            raise ValueError(f"Rates need curvatures, and this map has none. {self._remedy()}")
        self._ends, self._flows = passes.ends[known], flows[known]
        notes = [_EXTENTS[record.stationary.extent]] if record.stationary.extent in _EXTENTS else []
        if record.cutoff < np.inf:
            notes.append(
                f"Routes through minima above energy {record.cutoff:.7g} are missing. Raise "
                "max_minima or max_energy."
            )
        listed = self._view.nodes
        wells = np.isnan(self._weights[listed]).sum()
        saddles = len(passes.take(~known).among(listed).ends)
        if wells or saddles:
            notes.append(
                f"{wells:,} minima and {saddles:,} passes have no harmonic rate, and are left out. "
                "They lie on a bound, a kink or flat ground, are only upper bounds, have too "
                "many symmetries to count, or were not reached in time."
            )
        self.notes = tuple(notes)

    def __repr__(self) -> str:
        title = (
            f"Harmonic kinetics of {len(self._view.nodes):,} minima and {len(self._ends):,} "
            f"transition states, at temperature {self.temperature:g}"
        )
        return "\n".join([title, *self.notes])

    @cached_property
    def rates(self) -> Any:
        """A SciPy sparse array: `rates[i, j]` is the rate of direct steps from minimum `i` to `j`.

        The diagonal is zero.
        """
        rates = np.exp(self._flows[:, None] - self._weights[self._ends])
        return self._matrix(rates)[self._view.nodes][:, self._view.nodes]

    @cached_property
    def occupation(self) -> np.ndarray:
        """Each minimum's harmonic share at equilibrium. Those that are not listed have the rest."""
        return frozen(_harmonic.shares(self._weights)[self._view.nodes])

    def first_passage(self, source: ArrayLike, target: ArrayLike) -> float:
        """The mean time to first reach the target, from equilibrium within the source.

        If some of the source has no known path there, it is `inf`, with a warning.
        """
        source, target = self._sets(source, target)
        known = _reaching(self._matrix(np.ones(self._ends.shape)), target)
        if len(stranded := source[~known[source]]):
            warnings.warn(
                f"No known transition states lead from minimum {self._view.labels[stranded[0]]} to "
                f"the target, so the passage never ends. That holds for {len(stranded):,} of the "
                f"source's {len(source):,} minima. Leave those out, or search for more.",
                stacklevel=2,
            )
            return np.inf
        links, log_unit = self._links(known)
        free = _reaching(links, target)
        free[target] = False
        known[target] = False
        heaviest = self._weights[known].max()
        cut_off = self._weights[known & ~free].max(initial=-np.inf)
        if not free[source].all() or cut_off > self._weights[source].max() - _NEGLIGIBLE:
            raise self._too_cold()
        times = _solved(links, free, target, np.exp(self._weights[free] - heaviest), size=0)
        with np.errstate(divide="ignore", over="ignore"):
            mean = _harmonic.shares(self._weights[source]) @ times[source]
            time = float(np.exp(np.log(mean) + heaviest - log_unit))
        if not 0 < time < np.inf:
            raise self._too_cold()
        return time

    def committor(self, source: ArrayLike, target: ArrayLike) -> np.ndarray:
        """For each minimum, the chance of reaching the target before the source.

        It is NaN, with a warning, for minima that lead to neither.
        """
        source, target = self._sets(source, target)
        both = np.append(source, target)
        links = self._links(_reaching(self._matrix(np.ones(self._ends.shape)), both))[0]
        free = _reaching(links, both)
        free[both] = False
        chances = _solved(links, free, both, links[free][:, target].sum(axis=1), size=1).clip(0, 1)
        chances[source], chances[target] = 0, 1
        chances = chances[self._view.nodes]
        if apart := int(np.isnan(chances).sum()):
            warnings.warn(
                f"{apart:,} minima have no known path to the source or the target, or one too slow "
                "for floating point. Their committors are NaN.",
                stacklevel=2,
            )
        return chances

    def _sets(self, source: ArrayLike, target: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Their nodes."""
        sets = []
        for name, given in (("source", source), ("target", target)):
            numbers = np.ravel(list(given) if isinstance(given, set) else given)
            if not len(numbers) or numbers.dtype.kind not in "iu":
                raise ValueError(f"{name} must list some minima by number, got {given!r:.60}.")
            numbers = np.unique([self._view.index(number) for number in numbers])
            if len(lacking := numbers[np.isnan(self._weights[self._view.nodes[numbers]])]):
                raise ValueError(
                    f"Minimum {lacking[0]} has no harmonic rates: it lies on a bound, a kink or "
                    "flat ground, has too many symmetries to count, or was not reached in time. "
                    f"Leave it out of the {name}."
                )
            sets.append(self._view.nodes[numbers])
        if len(shared := np.intersect1d(*sets)):
            raise ValueError(
                f"Minimum {self._view.labels[shared[0]]} is in both the source and the target. "
                "Leave it out of one."
            )
        return sets[0], sets[1]

    def _matrix(self, values: np.ndarray) -> Any:
        """Between all nodes, from two values for each saddle: from its first end, and back."""
        from scipy import sparse

        places = (self._ends.ravel(), self._ends[:, ::-1].ravel())
        matrix = sparse.csr_array((values.ravel(), places), shape=(len(self._weights),) * 2)
        matrix.eliminate_zeros()
        return matrix

    def _links(self, nodes: np.ndarray) -> tuple[Any, float]:
        """The flows among some nodes, in units of the greatest; and the log of that."""
        logs = np.where(nodes[self._ends[:, 0]], self._flows, -np.inf)
        log_unit = float(logs.max()) if np.isfinite(logs).any() else 0.0
        flows = np.where(logs > log_unit - _RANGE, np.exp(logs - log_unit), 0)
        return self._matrix(np.column_stack([flows, flows])), log_unit

    def _too_cold(self) -> ValueError:
        return ValueError(
            f"At temperature {self.temperature:g} this passage is beyond the range of floating "
            "point. Raise the temperature, which is in the units of the energy."
        )

    def _remedy(self) -> str:
        record = self._view.record
        if record.network.points.dtype.kind == "i":
            return "A discrete space has no harmonic rates."
        if not record.descent:
            return "Of imported maps, only those straight from read_pathsample have."
        return "If its minima are smooth, explore with transitions=True and this map as start_from."


def kinetics(landscape: Landscape, temperature: float) -> Kinetics:
    """The rates between a map's minima, by harmonic transition state theory.

    It assumes unit masses, Boltzmann's constant 1, barriers well above the temperature, and enough
    friction to settle in each well. It warns if the map may lack routes.
    """
    if not isinstance(landscape, Landscape):
        raise TypeError(f"Expected a Landscape, got {landscape!r:.80}. No problem is needed.")
    result = Kinetics(landscape, checked_temperature(temperature))
    for note in result.notes:
        warnings.warn(note, stacklevel=2)
    return result


def _reaching(links: Any, nodes: np.ndarray) -> np.ndarray:
    """Whether each node is linked to any of these, however indirectly."""
    from scipy.sparse import csgraph

    part = csgraph.connected_components(links, directed=False)[1]
    return np.isin(part, part[nodes])


def _solved(
    links: Any, free: np.ndarray, absorbing: np.ndarray, loads: np.ndarray, size: float
) -> np.ndarray:
    """The values of the free nodes, and NaN for all others."""
    from jaxelm.landscape._elimination import Chain, solve

    values, rows = np.full(len(free), np.nan), links[free]
    values[free] = solve(Chain(rows[:, free], rows[:, absorbing].sum(axis=1), loads), size)
    return values
