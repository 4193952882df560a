"""Read a checkpoint of version 1 as the fields of version 2.

Version 1 is JSON in which a list is `[kind, ...]`, and whose arrays point into one block of bytes.
All that it knows is kept. Only the proposals that its chains had not yet settled are dropped.
"""

import json
import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from jaxelm.engine.atlas.leads import pair_keys
from jaxelm.engine.runtime.rows import hashes

_GROUPS, _CELL, _FIRST_LIMIT = 16, 1e-5, 128
_BANDS = {"Refiner": 8, "Ridges": 64}
"""All as they were in version 1."""

Fields = dict[str, Any]


def migrated(archive: Mapping[str, np.ndarray], gaussian_dim: int) -> dict[str, np.ndarray]:
    """The fields of version 2, for a problem whose Gaussians have this dimension."""
    old = _decode(json.loads(archive["state"].tobytes()), archive["bytes"])
    refiner = _leads(old) if "Refiner" in old else _floods(old)
    fields = _facts(old) | _atlas(old, gaussian_dim) | _explorer(old) | _census(old) | refiner
    return {
        name: np.asarray(value)
        for name, value in (fields | _checks(old)).items()
        if value is not None
    }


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


def _atlas(old: Any, dim: int) -> Fields:
    registry, passes = old["Registry"], old["Passes"]
    x = registry["nodes"]["x"]
    fits = list(registry["gaussians"].values())
    best = list(passes["best"].values())
    credits = np.concatenate(passes["_credits"])
    credits = credits[np.isfinite(credits[:, 2])]
    return {
        **_named("minima", registry["nodes"]),
        **_named("registry", registry, "ceiling steps lost blocked lowest_lost"),
        "registry.fitted": np.array(list(registry["gaussians"]), int),
        "registry.apart": _keys(registry["_apart"]),
        "gaussians.points": np.array([fit[0] for fit in fits], x.dtype).reshape(
            len(fits), x.shape[1]
        ),
        "gaussians.centers": np.reshape([fit[1] for fit in fits], (len(fits), dim)),
        "gaussians.factors": np.reshape([fit[2] for fit in fits], (len(fits), dim, dim)),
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


def _explorer(old: Any) -> Fields:
    sampler, learner, tally = old["Sampler"], old["Learner"], old["Tally"]
    x = sampler["chains"]["x"]
    rows = np.append(np.arange(len(sampler["listed"])), -1)
    tables = {
        "table": "table",
        "entered": "_open",
        "due": "_due",
        "visits": "visits",
        "target": "target",
    }
    rounds = tally["_points"]
    unused = "node slot proposal proposal_energy log_ratio target effort kind origin way wanted"
    return {
        **_named("effort", tally, "steps descents evaluations useful nonfinite"),
        **_named("explorer", sampler, "rng listed"),
        **_named("explorer", old["pilot"], "scale typical"),
        "explorer.sighted": tally["sighted"],
        "visited.x": np.concatenate([x[:0], *(points for points, _ in rounds)]),
        "visited.group": np.concatenate([np.zeros(0, int), *(groups for _, groups in rounds)]),
        "visited.age": np.repeat(
            np.arange(len(rounds))[::-1], [len(groups) for _, groups in rounds]
        ),
        # No run has this layout, so the chains are dealt out anew from their places.
        **_named("layout", {"devices": 0, "benches": 0, "rows": 0, "lanes": 0}),
        **_named("parked", sampler["chains"], "x energy"),
        "parked.group": np.arange(len(x)) % _GROUPS,
        **_named("parked", dict.fromkeys(unused.split(), np.zeros(len(x), int))),
        **_named(
            "lanes", dict.fromkeys(["at", "energy", "trial", "status", "evaluations"], np.zeros(0))
        ),
        **_named("ladder", learner["ladder"]),
        **_named("weights", learner, "trend _leaps diffusion _steps"),
        **{f"weights.{new}": learner[name][rows] for new, name in tables.items()},
        **_named("tuning", learner, "log_strides _walks"),
        **_named("tuning", sampler, "_success _hop_success _descent_length"),
        **_named("scouts", {name: np.roll(ways, 1) for name, ways in old["Scouts"].items()}),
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
        fields |= _named(f"blocks.{number}", block | {"compacted": 0}, "start trend_sum compacted")
        fields |= _named(f"cells.{number}", cells)
    return fields


def _leads(old: Any) -> Fields:
    refiner, saddles = old["Refiner"], old["SaddleSearch"]["_saddles"]
    width = old["Registry"]["nodes"]["features"].shape[1]
    cells = np.frombuffer(b"".join(saddles), np.int64).reshape(-1, width + 1)
    known = np.reshape(list(saddles.values()), (-1, 3))
    order = np.argsort(hashes(cells))
    tried = np.array(list(refiner["_tries"]), int).reshape(-1, 3)
    times = np.array(list(refiner["_tries"].values()), int)
    crossed = _by_node(old, {}, 0)
    np.bitwise_or.at(crossed, *_pairs(refiner["_crossed"]).T)
    return {
        **_named("leads", refiner, "_rng frontier _nodes_seen _nodes_paired"),
        "leads.savings": refiner["_credit"],
        "leads.queued": _keys(refiner["_queued"]),
        "leads.tried": np.sort(np.repeat(pair_keys(tried[:, :2], tried[:, 2]), times)),
        "leads.crossed": crossed,
        **_named("queue", refiner["_queue"]),
        "saddles.keys": hashes(cells)[order],
        "saddles.features": cells[order, :-1] * _CELL,
        "saddles.ends": known[order, :2].astype(int),
        "saddles.heights": known[order, 2],
    }


def _floods(old: Any) -> Fields:
    ridges = old["Ridges"]
    return {
        "floods.limits": _by_node(old, ridges["_limits"], _FIRST_LIMIT),
        "floods.given_up": _by_node(old, ridges["_given_up"], -np.inf),
        "floods.joined": _keys(ridges["_tried"]),
        "floods.scanned": ridges["_scanned"],
    }


def _checks(old: Any) -> Fields:
    run, judge = old["Run"], old["Judge"]
    checks = judge["_history"]
    verdict = dict(run["_verdict"] or {})
    if "Ridges" in old and verdict.get("obstacle") == "bound":
        verdict["obstacle"] = "unproven"
    return {
        "history.barrier": judge["_escape"],
        **_named("history", judge, "_changed_at _halves"),
        "history.steps": np.array([check[0] for check in checks], int),
        "history.minima": np.array([check[1] for check in checks], int).reshape(-1, 2),
        "history.distance": np.array([check[2] for check in checks], float),
        **_named("schedule", run, "_goal _finished _refined_at _mass_was_precise"),
        "schedule.seconds": old["seconds"],
        "schedule.wasted": old["Device"]["wasted"],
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
