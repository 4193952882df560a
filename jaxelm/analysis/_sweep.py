"""Maps over a grid of data or hyperparameters."""

import itertools
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from jaxelm.engine import Stop, observe, progress_bar
from jaxelm.landscape import Landscape
from jaxelm.problem import Problem

_COLUMNS = ("minima", "lowest", "converged")


@dataclass(frozen=True, eq=False, repr=False)
class Sweep:
    """The maps of a sweep.

    Attributes:
        grid: the values of each parameter.
        landscapes: an array of maps, with one axis per parameter. A point that failed has None.
        failures: the error at each such point, by its values.
    """

    grid: dict[str, list[Any]]
    landscapes: np.ndarray
    failures: dict[tuple[Any, ...], Exception] = field(default_factory=dict)

    @property
    def table(self) -> dict[str, np.ndarray]:
        """Columns with a row per map: the parameters, `minima`, `lowest` and `converged`.

        `pandas.DataFrame(sweep.table)` takes it as it is.
        """
        rows = [
            (*values, 0, np.nan, False)
            if found is None
            else (*values, len(found), found.energies[0], found.converged)
            for values, found in zip(
                itertools.product(*self.grid.values()), self.landscapes.flat, strict=True
            )
        ]
        return dict(
            zip([*self.grid, *_COLUMNS], map(np.array, zip(*rows, strict=True)), strict=True)
        )

    def __repr__(self) -> str:
        columns = [
            [
                name,
                *(f"{value:.7g}" if isinstance(value, float) else str(value) for value in values),
            ]
            for name, values in self.table.items()
        ]
        columns = [[cell.rjust(max(map(len, column))) for cell in column] for column in columns]
        return "\n".join("  ".join(row) for row in zip(*columns, strict=True))


def sweep(
    build: Callable[..., Problem],
    grid: Mapping[str, Sequence[Any]],
    *,
    progress: bool = True,
    **options: Any,
) -> Sweep:
    """Explore `build(**parameters)` at every point of a grid.

    Problems that share their functions and the shapes of their data compile once. All are built
    before any is explored, so that a bad value is refused at once. If exploring fails at a point,
    a warning names it, and the other maps are kept.

    Args:
        build: returns a `Problem`, given one value of each parameter as keywords.
        grid: for each parameter, a list of numbers or names.
        progress: show a progress bar.
        options: passed to `explore`. A budget applies to each map.
    """
    axes = {name: list(values) for name, values in grid.items()}
    if not axes or not all(axes.values()) or any(np.ndim(v) for a in axes.values() for v in a):
        raise ValueError("grid must give each parameter a non-empty list of numbers or names.")
    if taken := set(axes) & set(_COLUMNS):
        raise ValueError(f"The table has a column {taken.pop()!r} already; rename that parameter.")
    _refuse_checkpoint(options)
    points = list(itertools.product(*axes.values()))
    problems = [build(**dict(zip(axes, values, strict=True))) for values in points]
    landscapes = np.empty([len(values) for values in axes.values()], object)
    failures = {}
    with progress_bar(progress, total=len(problems), desc="Sweeping") as bar:
        for place, values, problem in zip(
            np.ndindex(landscapes.shape), points, problems, strict=True
        ):
            try:
                landscapes[place] = one_of_several(problem, progress=False, **options)
            except Exception as error:  # The user's own functions may raise anything.
                failures[values] = error.with_traceback(None)
            bar.update()
    for values, failure in failures.items():
        point = ", ".join(f"{name}={value}" for name, value in zip(axes, values, strict=True))
        if all(found is None for found in landscapes.flat):
            failure.add_note(f"Raised at {point}, and every other point of the sweep failed too.")
            raise failure
        warnings.warn(f"The sweep has no map at {point}: {failure}", stacklevel=2)
    return Sweep(axes, landscapes, failures)


def one_of_several(problem: Problem, **options: Any) -> Landscape:
    """`explore`, for a caller that makes several maps. Ctrl-C then ends them all."""
    _refuse_checkpoint(options)
    found, stop = observe(problem, None, **options)
    if stop is Stop.INTERRUPTED:
        raise KeyboardInterrupt
    return found


def _refuse_checkpoint(options: dict[str, Any]) -> None:
    if options.get("checkpoint") is not None:
        raise ValueError(
            "A checkpoint holds one map, and this makes several. Call explore on each problem, "
            "with a path of its own."
        )
