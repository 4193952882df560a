"""Read a checkpoint of version 1 as the fields of version 3 that hold what it knows.

Version 1 is JSON in which a list is `[kind, ...]`, and whose arrays point into one block of bytes.
"""

import json
import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from jaxelm.engine.database.guesses import pair_keys

_FIRST_FLOOD = 128
_BANDS = {"Refiner": 8, "Ridges": 64}
"""Both as they were in version 1."""

Fields = dict[str, Any]


def migrated(archive: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Its saddles off the tree were stored without their points, and so are found anew."""
    old = _decode(json.loads(archive["state"].tobytes()), archive["bytes"])
    fields = _facts(old) | _database(old) | _chains(old) | _census(old) | _checks(old)
    fields |= _named("leads", old["Refiner"], "frontier") if "Refiner" in old else _floods(old)
    return {name: np.asarray(value) for name, value in fields.items() if value is not None}


def _named(prefix: str, values: Mapping[str, Any], names: str = "") -> Fields:
    """Some attributes, or all, each without any leading underscore."""
    return {f"{prefix}.{name.lstrip('_')}": values[name] for name in names.split() or values}


def _facts(old: Any) -> Fields:
    pilot = old["pilot"]
    return {
        **_named("problem", old["problem"]),
        **_named("settings", old["settings"], "seed chains max_minima max_energy precision"),
        **_named("descent", pilot["rule"]),
        **_named("pilot", pilot, "scale typical starts"),
        **_named("pilot_ends", pilot["ends"]),
        "pilot.energies": old["energies"],
    }


def _database(old: Any) -> Fields:
    registry, passes = old["Registry"], old["Passes"]
    x = registry["nodes"]["x"]
    gaussians = zip(*registry["gaussians"].values(), strict=True)
    best = list(passes["best"].values())
    credits = np.concatenate(passes["_credits"])
    credits = credits[np.isfinite(credits[:, 2])]
    return {
        **_named("minima", registry["nodes"]),
        **_named("registry", registry, "ceiling steps lost blocked lowest_lost"),
        "registry.fitted": np.array(list(registry["gaussians"]), int),
        "registry.apart": _keys(registry["_apart"]),
        **_named("gaussians", dict(zip(("points", "centers", "factors"), gaussians, strict=False))),
        "transitions.ends": _pairs(passes["best"]),
        "transitions.heights": np.array([one["height"] for one in best], float),
        "transitions.verified": np.array([one["verified"] for one in best], bool),
        "transitions.offsets": np.cumsum([0, *(len(one["route"]) for one in best)]),
        "transitions.waypoints": np.concatenate([x[:0], *(one["route"] for one in best)]),
        "credits.ends": credits[:, :2].astype(int),
        "credits.heights": credits[:, 2],
        "credits.halves": credits[:, 3].astype(int),
        "proofs.sealed": _by_node(old, passes["_sealed"], -np.inf),
        **_named("crossings", old["Crossings"]["_leads"]),
    }


def _chains(old: Any) -> Fields:
    tally = old["Tally"]
    rounds, none = tally["_points"], old["Registry"]["nodes"]["x"][:0]
    ages = np.repeat(np.arange(len(rounds))[::-1], [len(groups) for _, groups in rounds])
    return {
        **_named("effort", tally, "steps descents evaluations useful nonfinite"),
        "explorer.sighted": tally["sighted"],
        "visited.x": np.concatenate([none, *(points for points, _ in rounds)]),
        "visited.group": np.concatenate([np.zeros(0, int), *(groups for _, groups in rounds)]),
        "visited.age": ages,
    }


def _census(old: Any) -> Fields:
    tally = old["Tally"]
    fields = {
        "census.bands": next(bands for kind, bands in _BANDS.items() if kind in old),
        "census.samples": tally["steps"],
        **_named("census_ladder", tally["_ladder"]),
        **_named("uniform", tally["uniform"]),
    }
    for number, block in enumerate(tally["_blocks"]):
        parts = block["parts"]
        cells = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        fields |= _named(f"blocks.{number}", block, "start trend_sum")
        fields |= _named(f"cells.{number}", cells)
    return fields


def _floods(old: Any) -> Fields:
    ridges = old["Ridges"]
    limits = _by_node(old, ridges["_limits"], _FIRST_FLOOD)
    return {"floods.limits": limits, "floods.scanned": ridges["_scanned"]}


def _checks(old: Any) -> Fields:
    run, judge = old["Run"], old["Judge"]
    checks = judge["_history"]
    verdict = {"proof": False, **run["_verdict"]} if run["_verdict"] else {}
    if "Ridges" in old and verdict.get("obstacle") == "bound":
        verdict["obstacle"] = "unproven"
    return {
        "history.barrier": judge["_escape"],
        **_named("history", judge, "_changed_at _halves"),
        "history.steps": np.array([check[0] for check in checks], int),
        "history.minima": np.array([check[1] for check in checks], int).reshape(-1, 2),
        "history.distance": np.array([check[2] for check in checks], float),
        **_named("schedule", run, "_goal"),
        "schedule.seconds": old["seconds"],
        **_named("verdict", verdict),
    }


def _pairs(pairs: Iterable[tuple[int, int]]) -> np.ndarray:
    return np.array(list(pairs), int).reshape(-1, 2)


def _keys(pairs: Iterable[tuple[int, int]]) -> np.ndarray:
    return np.sort(pair_keys(_pairs(pairs)))


def _by_node(old: Any, values: dict[int, Any], default: float) -> np.ndarray:
    column = np.full(len(old["Registry"]["nodes"]["x"]), default)
    column[list(values)] = list(values.values())
    return column


def _decode(code: Any, blob: np.ndarray) -> Any:
    """Records become dicts of their fields, and a random generator its state as text."""
    if not isinstance(code, list):
        return code
    kind, *rest = code
    if kind in ("array", "scalar"):
        dtype, start, *shape = rest
        return np.frombuffer(blob.data, dtype, math.prod(shape), start).reshape(shape).copy()[()]
    if kind == "bytes":
        return bytes.fromhex(rest[0])
    if kind == "generator":
        return json.dumps(rest[0])
    if kind not in ("list", "tuple", "set", "dict", "Counter"):
        return {name: _decode(part, blob) for name, part in rest[0].items()}
    parts = tuple(_decode(part, blob) for part in rest)
    return dict(zip(parts[::2], parts[1::2], strict=True)) if kind in ("dict", "Counter") else parts
