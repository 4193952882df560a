"""Read a checkpoint of version 3 as the named fields of version 4. Its tuning is dropped."""

from collections.abc import Callable
from typing import Any

import numpy as np

from jaxelm.engine.database.candidates import WAITING
from jaxelm.engine.database.guesses import BOTH
from jaxelm.engine.database.saddles import TRACED, UNTRACED
from jaxelm.engine.run.fields import Stored, section
from jaxelm.engine.runtime.rows import padded
from jaxelm.engine.sampling.census import Block, Reweighting
from jaxelm.kernels.bins import Ladder
from jaxelm.landscape.internal import Census

_RENAMED = {
    "admission.scanned": "floods.scanned",
    "proofs.flood_sizes": "floods.limits",
    "guesses.frontier": "leads.frontier",
    "guesses.surprises": "closure.surprises",
    "effort.capacity": "effort.evaluations",
    "run.evaluations": "effort.useful",
    "run.seconds": "schedule.seconds",
}
Sketch = Callable[[np.ndarray], np.ndarray]
"""The sketched features of some points."""


def migrated(old: Stored, sketch: Sketch) -> dict[str, np.ndarray]:
    """Fields that have kept their name and meaning pass through."""
    gone = ("saddles.", "census.", *("verdict.",) * ("schedule.goal" in old))
    new: dict[str, Any] = {name: old[name] for name in old if not name.startswith(gone)}
    new |= {name: old[former] for name, former in _RENAMED.items() if former in old}
    new |= _named("admission", section(old, "registry"))
    new |= _named("edges", section(old, "transitions")) | _named("census", _census(old)._asdict())
    new |= _minima(old) | _saddles(old, sketch) | _draft(old, sketch) | _trails(old, sketch)
    return {name: np.asarray(value) for name, value in new.items()}


def _named(prefix: str, values: dict[str, Any]) -> dict[str, Any]:
    return {f"{prefix}.{name}": value for name, value in values.items()}


def _census(old: Stored) -> Census:
    blocks: list[Block] = []
    while block := section(old, f"blocks.{len(blocks)}"):
        blocks.append(Block(cells=Census(**section(old, f"cells.{len(blocks)}")), **block))
    ladder, counts = Ladder(**section(old, "census_ladder")), section(old, "census")
    return Reweighting(
        float(old["settings.max_energy"]), ladder=ladder, blocks=blocks, **counts
    ).census()


def _minima(old: Stored) -> dict[str, Any]:
    root = old["minima.root"]
    sighted = np.zeros(len(root), int)
    for name in {"explorer.sighted", "closure.sighted"} & set(old):
        node, group = np.nonzero(old[name])
        np.bitwise_or.at(sighted, root[node], 1 << group)
    for stops in filter(None, (section(old, f"stops.{half}") for half in (0, 1))):
        known = stops["node"] >= 0
        np.bitwise_or.at(sighted, root[stops["node"][known]], stops["sighted"][known])
    quiet = padded(old.get("closure.quiet", root[:0]), len(root))
    return {"minima.sighted": sighted, "minima.quiet": quiet}


def _saddles(old: Stored, sketch: Sketch) -> dict[str, Any]:
    if not len((found := section(old, "found")).get("heights", ())):
        return {}
    routes = found["waypoints"].reshape(len(found["heights"]), 3, -1)
    status = np.where(found["verified"], TRACED, UNTRACED)
    columns = {"ends": found["ends"], "energy": found["heights"], "routes": routes}
    return _named("saddles", columns | {"features": sketch(routes[:, 1]), "status": status})


def _points(x: np.ndarray, sketch: Sketch, **columns: np.ndarray) -> dict[str, Any]:
    return _named("candidates", columns | {"x": x, "features": sketch(x)})


def _draft(old: Stored, sketch: Sketch) -> dict[str, Any]:
    """The unverified finds in a cluster."""
    if not (bottoms := section(old, "bottoms")):
        return {}
    tops, node = section(old, "tops"), bottoms["node"]
    count, facts = len(tops["heights"]), {"tries": bottoms["ascents"], "sighted": 0 * node}
    links = {"ends": tops["ends"], "heights": tops["heights"], "verified": np.zeros(count, bool)}
    links |= {"starts": tops["sides"][:, 0], "waypoints": tops["sides"][:, 1]}
    links |= {"offsets": np.arange(count + 1), "halves": np.full(count, BOTH)}
    points = _points(bottoms["x"], sketch, energy=bottoms["energy"], node=node, **facts)
    return points | _named("links", links)


def _trails(old: Stored, sketch: Sketch) -> dict[str, Any]:
    """Those of the two halves in a discrete space. A state that both have met stays twice."""
    if "stops.0.x" not in old:
        return {}
    stops, legs = (
        [section(old, f"{name}.{half}") for half in (0, 1)] for name in ("stops", "legs")
    )
    legs[1]["ends"] = legs[1]["ends"] + len(stops[0]["x"])
    legs[1]["offsets"] = legs[1]["offsets"][1:] + legs[0]["offsets"][-1]
    halves = np.repeat([1, 2], [len(part["starts"]) for part in legs])
    points, links = ({k: np.concatenate([a[k], b[k]]) for k in a} for a, b in (stops, legs))
    x, node = points.pop("x"), points.pop("node").clip(WAITING)
    links |= {"verified": links["offered"], "waypoints": links["moves"], "halves": halves}
    return _points(x, sketch, node=node, **points) | _named("links", links)
