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

    points = draw(problem, landscape, count, basin=basin, seed=seed)
    arrays = unflatten(view(landscape).record.layout, flat_batch(problem.space, points))
    stats = {
        "basin": locate(problem, landscape, points),
        "lp": -evaluate(problem, points) / landscape.temperature,
    }
    groups: dict[str, Any] = {
        group: {name: np.asarray(values)[None] for name, values in parts.items()}
        for group, parts in (("posterior", named_parts(arrays)), ("sample_stats", stats))
    }
    # Version 1 takes the groups as one argument.
    return arviz.from_dict(**groups) if arviz.__version__ < "1" else arviz.from_dict(groups)
