"""Draws as ArviZ takes them."""

from typing import TYPE_CHECKING, Any

import numpy as np

from jaxelm.landscape import Landscape
from jaxelm.landscape.internal import named_parts, unflatten, view

if TYPE_CHECKING:
    from jaxelm.problem import Problem


def to_arviz(
    problem: "Problem",
    landscape: Landscape,
    count: int = 1000,
    *,
    basin: int | None = None,
    seed: int = 0,
) -> Any:
    """The points of `jaxelm.draw` as one chain of an ArviZ `posterior`. A bare array is "x".

    A model's has its deterministic sites too, and there is a `log_likelihood` for LOO. For ArviZ 1,
    a "/" in a name becomes ".".

    `sample_stats` has each draw's `basin`, which is -1 if unlisted, and its log density `lp` up to
    a constant. The draws are shuffled, so judge them by `report.mass_converged`, and not by ArviZ's
    diagnostics of chains.
    """
    try:
        import arviz
    except ImportError:
        raise ImportError("This needs ArviZ. Install it, or jaxelm's `arviz` extra.") from None
    from jaxelm.analysis import draw, evaluate, locate  # The other formats need no JAX.
    from jaxelm.problem import flat_batch
    from jaxelm.spaces.geometry import Geometry

    points = draw(problem, landscape, count, basin=basin, seed=seed)
    groups: dict[str, Any] = {}
    if model := Geometry(problem.space).model:
        deterministic, likelihood = model.each("derived", (count,), points)
        groups["posterior"] = points | deterministic
        groups |= {"log_likelihood": likelihood} if likelihood else {}
    else:
        flat = flat_batch(problem.space, points)
        groups["posterior"] = named_parts(unflatten(view(landscape).record.layout, flat))
    lone = len(view(landscape).record.owner) == len(landscape) == 1 and not landscape.pool_mass
    groups["sample_stats"] = {
        "basin": np.zeros(count, int) if lone else locate(problem, landscape, points),
        "lp": -evaluate(problem, points) / landscape.temperature,
    }
    # Version 1 takes the groups as one argument, and keeps "/" for paths in its tree.
    slash = "/" if (old := arviz.__version__ < "1") else "."
    groups = {
        group: {name.replace("/", slash): np.asarray(rows)[None] for name, rows in parts.items()}
        for group, parts in groups.items()
    }
    return arviz.from_dict(**groups) if old else arviz.from_dict(groups)
