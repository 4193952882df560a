"""The fields of a checkpoint, version 3: each one's stored name, and its place in a `RunState`.

A rename in the code changes only the right-hand side. A `*` stands for the number of an item of a
list, and a field whose value is None is left out.
"""

import enum
import json
import re
import types
import typing
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from jaxelm.engine.barriers import RefinerState
from jaxelm.engine.barriers.continuous import SaddlesState
from jaxelm.engine.barriers.discrete import RidgesState
from jaxelm.engine.local.rules import rule_from
from jaxelm.engine.run.state import RunState
from jaxelm.kernels.descent import Rule


def _group(name: str, place: str, columns: str) -> dict[str, str]:
    """Fields that share a prefix. A column is `stored`, or else `stored=attribute`."""
    pairs = (column.partition("=") for column in columns.split())
    return {f"{name}.{stored}": f"{place}.{attribute or stored}" for stored, _, attribute in pairs}


_LEADS = "nodes ends top halves"
_CENSUS = "group node energy log_volume"
_LADDER = "base width growth bend"
_HALF = "refiner.trails.halves.*"
_LEGS = "ends heights offered=verified offsets moves=waypoints"
_CHAINS = """x=place.x energy=place.energy node=place.node slot=place.slot group=place.group
    proposal=proposal.x proposal_energy=proposal.energy log_ratio=proposal.log_ratio
    target=proposal.target effort=proposal.effort kind origin way wanted"""

FIELDS = {
    **_group("problem", "identity", "described bounds"),
    **_group("settings", "settings", "seed chains max_minima max_energy precision"),
    **_group("region", "region", "corners beyond critical encloses"),
    **_group("descent", "pilot.rule", "tolerance noise cap limit zoom roof metric"),
    **_group("pilot", "pilot", "scale typical starts energies"),
    **_group("pilot_ends", "pilot.ends", "x energy status"),
    **_group("minima", "atlas.registry.nodes", "x energy features shape radius found_at root"),
    **_group("registry", "atlas.registry", "fitted apart ceiling steps lost blocked lowest_lost"),
    **_group("gaussians", "atlas.registry.gaussians", "points centers factors"),
    **_group("transitions", "atlas.passes.transitions", "ends heights verified offsets waypoints"),
    **_group("found", "atlas.passes.saddles", "ends heights verified offsets waypoints"),
    **_group("credits", "atlas.passes.credits", "ends heights halves"),
    **_group("proofs", "atlas.passes", "sealed agreed"),
    **_group("crossings", "atlas.crossings", _LEADS),
    **_group("effort", "explorer.effort", "steps descents nonfinite"),
    **_group("effort", "explorer.effort", "evaluations=capacity useful=evaluations"),
    **_group("explorer", "explorer", "rng listed sighted scale typical"),
    **_group("visited", "explorer.visited", "x group age"),
    **_group("layout", "explorer.layout", "devices benches rows lanes"),
    **_group("benches.*", "explorer.chains.benches.*", _CHAINS),
    **_group("parked", "explorer.chains.parked", _CHAINS),
    **_group("lanes", "explorer.chains.lanes", "at energy trial status evaluations memory.*"),
    **_group("ladder", "explorer.learner.ladder", _LADDER),
    **_group(
        "weights", "explorer.learner", "trend table entered due visits target leaps diffusion steps"
    ),
    **_group("tuning", "explorer.tuning", "log_strides walks success hop_success descent_length"),
    **_group("scouts", "explorer.scouts", "tries finds"),
    **_group("census", "estimator", "bands samples"),
    **_group("census_ladder", "estimator.ladder", _LADDER),
    **_group("blocks.*", "estimator.blocks.*", "start trend_sum compacted"),
    **_group("cells.*", "estimator.blocks.*.cells", _CENSUS),
    **_group("uniform", "estimator.uniform", _CENSUS),
    **_group("prospector", "prospector", "rng turns batches fruitful overspent"),
    **_group("walkers", "prospector.walkers", "x energy lowest idle kick"),
    **_group("draft", "prospector.draft", "rows"),
    **_group("bottoms", "prospector.draft.bottoms", "x energy cast node ascents"),
    **_group("tops", "prospector.draft.tops", "ends heights sides"),
    **_group("history", "history", "barrier changed_at steps minima distance halves"),
    **_group("schedule", "schedule", "goal finished refined_at mass_was_precise seconds wasted"),
    **_group(
        "verdict",
        "schedule.verdict",
        "vouched whole proof obstacle stuck unseen flatness gelman_rubin distance",
    ),
}
REFINER_FIELDS: dict[type[RefinerState], dict[str, str]] = {
    SaddlesState: {
        **_group(
            "leads", "refiner", "rng queued tried crossed frontier savings nodes_seen nodes_paired"
        ),
        **_group("closure", "refiner", "overspent"),
        **_group("closure", "refiner.closure", "quiet sighted surprises"),
        **_group("queue", "refiner.queue", _LEADS),
        **_group("saddles", "refiner.search.seen", "keys features ends heights"),
    },
    RidgesState: {
        **_group("floods", "refiner", "limits given_up joined scanned"),
        **_group("trails", "refiner.trails", "turn overspent"),
        **_group("half.*", _HALF, "rng walkers barrier stood"),
        **_group("half.*", f"{_HALF}.trails", "made"),
        **_group("stops.*", f"{_HALF}.trails.stops", "x energy key node tries sighted"),
        **_group("legs.*", f"{_HALF}.trails.legs", "starts"),
        **_group("legs.*", f"{_HALF}.trails.legs.table", _LEGS),
    },
}
PASSING = ("allowance", "in_doubt", "reach", "inbox")
"""Attributes that are set anew for each step, and so are not stored."""


def encode(state: RunState) -> dict[str, np.ndarray]:
    """The state's fields by their stored names. Its chains must be on the host."""
    stored = {}
    for name, place in (FIELDS | REFINER_FIELDS[type(state.refiner)]).items():
        for number, value in _values(state, place.split("."), ""):
            if isinstance(value, np.random.Generator):
                value = json.dumps(value.bit_generator.state)
            elif isinstance(value, enum.Enum):
                value = value.value
            elif isinstance(value, int) and abs(value) >= 2**63:  # A seed may be any size.
                value = str(value)
            stored[name.replace("*", number)] = np.asarray(value)
    return stored


def decode(stored: Mapping[str, np.ndarray]) -> RunState:
    """The inverse of `encode`."""
    refiner = RidgesState if "floods.limits" in stored else SaddlesState
    places = FIELDS | REFINER_FIELDS[refiner]
    tree: dict[str, Any] = {}
    for name in stored.keys() - {"header"}:
        number = "".join(re.findall(r"(?<=\.)\d+", name))
        *path, last = places[re.sub(r"(?<=\.)\d+", "*", name)].replace("*", number).split(".")
        branch = tree
        for part in path:
            branch = branch.setdefault(part, {})
        branch[last] = stored[name]
    return _build(RunState, tree, {RefinerState: refiner})


def _values(holder: Any, path: list[str], number: str) -> Iterator[tuple[str, Any]]:
    if holder is None:
        return
    if not path:
        yield number, holder
    elif path[0] == "*":
        for place, item in enumerate(holder):
            yield from _values(item, path[1:], str(place))
    else:
        yield from _values(getattr(holder, path[0]), path[1:], number)


def _build(kind: Any, stored: Any, kinds: dict[Any, Any]) -> Any:
    """A value of an annotated type, from an array or from a dict of its parts."""
    kind = kinds.get(kind, kind)
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is types.UnionType and type(None) in arguments:
        return None if stored is None else _build(arguments[0], stored, kinds)
    if origin in (list, tuple):
        return origin(_build(arguments[0], stored[str(k)], kinds) for k in range(len(stored or ())))
    if kind is Rule:
        return rule_from(stored)
    if isinstance(stored, dict):
        hints = {
            name: hint for name, hint in typing.get_type_hints(kind).items() if name not in PASSING
        }
        return kind(**{name: _build(hint, stored.get(name), kinds) for name, hint in hints.items()})
    if stored is None:
        raise KeyError("a field is missing")
    if kind is np.random.Generator:
        rng = np.random.default_rng(0)
        rng.bit_generator.state = json.loads(str(stored))
        return rng
    if kind is float:
        return np.float64(stored)
    plain = kind in (int, bool, str) or isinstance(kind, enum.EnumType)
    return kind(stored.item()) if plain else stored[()]
