"""Energy Landscape Maps of any JAX energy: minima, barrier trees, basin mass and volume."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jaxelm import aog, formats, learners, models, plot, spaces
    from jaxelm.analysis import (
        connect,
        descend,
        distance,
        draw,
        embed,
        evaluate,
        extend,
        hybrid,
        locate,
        merge,
        normal_modes,
        path,
        sensitivity,
        sweep,
        track,
    )
    from jaxelm.engine import exact, explore, use_all_cores
    from jaxelm.landscape import Landscape, kinetics, load
    from jaxelm.problem import Incremental, Problem

__all__ = [
    "Incremental",
    "Landscape",
    "Problem",
    "aog",
    "connect",
    "descend",
    "distance",
    "draw",
    "embed",
    "evaluate",
    "exact",
    "explore",
    "extend",
    "formats",
    "hybrid",
    "kinetics",
    "learners",
    "load",
    "locate",
    "merge",
    "models",
    "normal_modes",
    "path",
    "plot",
    "sensitivity",
    "spaces",
    "sweep",
    "track",
    "use_all_cores",
]

# Names load on first use, so that reading a saved map or asking for --help does not import JAX.
_HOMES = {
    "Landscape": "landscape",
    "load": "landscape",
    "kinetics": "landscape",
    "Problem": "problem",
    "Incremental": "problem",
    "explore": "engine",
    "exact": "engine",
    "use_all_cores": "engine",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'jaxelm' has no attribute {name!r}")
    if name in ("aog", "formats", "learners", "models", "plot", "spaces"):
        return importlib.import_module(f"jaxelm.{name}")
    return getattr(importlib.import_module(f"jaxelm.{_HOMES.get(name, 'analysis')}"), name)


def __dir__() -> list[str]:
    return __all__
