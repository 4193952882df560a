"""Energy Landscape Maps of any JAX energy: minima, barrier trees, basin mass and volume."""

from typing import TYPE_CHECKING

from jaxelm.lazy import on_demand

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

__getattr__ = on_demand(
    __name__,
    dict.fromkeys(__all__, "analysis")
    | dict.fromkeys(("aog", "formats", "learners", "models", "plot", "spaces"), "")
    | dict.fromkeys(("Landscape", "load", "kinetics"), "landscape")
    | dict.fromkeys(("Problem", "Incremental"), "problem")
    | dict.fromkeys(("explore", "exact", "use_all_cores"), "engine"),
)


def __dir__() -> list[str]:
    return __all__
