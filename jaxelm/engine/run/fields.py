"""The named fields of a checkpoint, version 4: each one's stored name, and its place in the code.

A rename in the code changes only the right-hand side.
"""

import enum
from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxelm.engine.local.descents import Ends
from jaxelm.engine.local.pilot import Pilot
from jaxelm.engine.local.rules import rule_from
from jaxelm.engine.run.judge import Verdict
from jaxelm.engine.run.regions import Region
from jaxelm.engine.run.settings import Settings
from jaxelm.engine.run.state import Knowledge
from jaxelm.engine.search import Obstacle
from jaxelm.landscape.internal import Census, Laws, Points, Thermal

Stored = Mapping[str, np.ndarray]


def _group(name: str, place: str, columns: str) -> dict[str, str]:
    """Fields that share a prefix. A column is `stored`, or else `stored=attribute`."""
    pairs = (column.partition("=") for column in columns.split())
    return {f"{name}.{stored}": f"{place}{attribute or stored}" for stored, _, attribute in pairs}


_CENSUS, _PATHS = "group node energy log_volume", "ends heights verified offsets waypoints"
_OPENING = {
    **_group("settings", "settings.", "seed chains max_minima max_energy precision around"),
    **_group("settings", "settings.", "min_depth"),
    **_group("region", "region.", "corners beyond critical encloses"),
    **_group("descent", "database.pilot.rule.", "tolerance noise cap limit zoom roof metric"),
    **_group("pilot", "database.pilot.", "scale typical starts energies"),
    **_group("pilot_ends", "database.pilot.ends.", "x energy status"),
}
"""What a database is opened with."""
_CONTENTS = {
    **_group("minima", "database.minima.nodes.", "x energy features shape radius found_at root"),
    **_group("minima", "database.minima.nodes.", "sighted quiet"),
    **_group("admission", "database.minima.", "fitted ceiling lost blocked lowest_lost scanned"),
    **_group("admission", "database.minima.", "apart steps"),
    **_group("gaussians", "database.minima.gaussians.", "points centers factors"),
    **_group("edges", "database.edges.table.", _PATHS),
    **_group("credits", "database.edges.credits.", "ends heights halves"),
    **_group("proofs", "database.edges.", "sealed agreed flood_sizes"),
    **_group("saddles", "database.saddles.", "ends energy features routes status"),
    **_group("candidates", "database.candidates.points.", "x energy features node tries sighted"),
    **_group("candidates", "database.candidates.", "copied"),
    **_group("links", "database.candidates.links.paths.", _PATHS),
    **_group("links", "database.candidates.links.", "starts halves"),
    **_group("crossings", "database.crossings.", "nodes ends top halves"),
    **_group("guesses", "database.", "frontier surprises"),
    **_group("admission", "database.", "slow_work origin drained tried"),
    **_group("effort", "database.samples.effort.", "steps descents nonfinite"),
    **_group("effort", "database.samples.effort.", "capacity useful=evaluations"),
    **_group("effort", "database.samples.", "supported pooled undecided"),
    **_group("visited", "database.samples.visited.", "x group age"),
    **_group("uniform", "database.samples.uniform.", _CENSUS),
    **_group("census", "database.samples.census.", _CENSUS),
    **_group("weighed", "database.samples.thermal.cells.", _CENSUS),
    **_group("thermal", "database.samples.thermal.", "groups coldest hottest log_size mixed"),
    **_group("thermal", "database.samples.thermal.", "undecided"),
    **_group("points", "database.samples.thermal.points.", "x node energy log_volume"),
    **_group("laws", "database.samples.thermal.laws.", "centres axes temperature log_mass"),
    **_group("laws", "database.samples.thermal.laws.", "home corners"),
    **_group("history", "history.", "barrier changed_at steps minima distance halves"),
    **_group("verdict", "verdict.", "vouched whole proof obstacle stuck unseen"),
    **_group("verdict", "verdict.", "flatness gelman_rubin distance"),
    **_group("run", "", "barriers evaluations seconds earlier_runs"),
}


def encode(known: Knowledge) -> dict[str, np.ndarray]:
    """By their stored names. What is None is left out."""
    stored = {}
    for name, place in (_OPENING | _CONTENTS).items():
        value: Any = known
        for part in place.split("."):
            value = getattr(value, part, None)
        value = value.value if isinstance(value, enum.Enum) else value
        if value is not None:  # A seed may be any size.
            stored[name] = np.asarray(str(value) if name == "settings.seed" else value)
    return stored


def opening(stored: Stored) -> tuple[Settings, Region | None, Pilot]:
    """What a database is opened with."""
    given, region = section(stored, "settings"), section(stored, "region")
    given.update(seed=int(given["seed"]), chains=given.get("chains"))
    settings = Settings(**given)
    ends = Ends(**section(stored, "pilot_ends"))
    pilot = Pilot(rule_from(section(stored, "descent")), ends=ends, **section(stored, "pilot"))
    return settings, Region(**region) if region else None, pilot


def restore(known: Knowledge, stored: Stored) -> None:
    """Put the contents into a new database. What is missing stays empty."""
    if "verdict.whole" in stored:
        verdict = section(stored, "verdict")
        known.verdict = Verdict(**verdict)._replace(obstacle=Obstacle(verdict["obstacle"]))
    if "thermal.groups" in stored:
        cells = Census(**section(stored, "weighed"))
        points, laws = section(stored, "points"), section(stored, "laws")
        known.database.samples.thermal = Thermal(cells, **section(stored, "thermal"))._replace(
            points=Points(**points) if points else None, laws=Laws(**laws) if laws else None
        )
    for name, place in _CONTENTS.items():
        if name in stored and not name.startswith("verdict"):
            _put(known, place.split("."), _plain(stored[name]))
    minima = known.database.minima
    minima.ranked = minima.nodes.ranked()[: minima.capacity]


def section(stored: Stored, prefix: str) -> dict[str, Any]:
    """The fields of one group, by their own names."""
    names = (name for name in stored if name.rpartition(".")[0] == prefix)
    return {name.rpartition(".")[2]: _plain(stored[name]) for name in names}


def _plain(array: np.ndarray) -> Any:
    return array if array.ndim else array.item()


def _put(holder: Any, path: list[str], value: Any) -> Any:
    """Returns the holder, which is a new one if it is a tuple."""
    new = _put(getattr(holder, path[0]), path[1:], value) if path[1:] else value
    if isinstance(holder, tuple):
        return holder._replace(**{path[0]: new})  # type: ignore[attr-defined]
    setattr(holder, path[0], new)
    return holder
