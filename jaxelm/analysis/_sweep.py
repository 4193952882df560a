"""Maps over a grid of data or hyperparameters."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxelm.engine import explore, interrupted, progress_bar
from jaxelm.landscape import Landscape
from jaxelm.problem import Problem

_COLUMNS = ("minima", "lowest", "converged")


@dataclass(frozen=True, eq=False, repr=False)
class Sweep:
    """The maps of a sweep.

    Attributes:
        grid: the values of each parameter.
        landscapes: an array of maps, with one axis per parameter.
    """

    grid: dict[str, list[Any]]
    landscapes: np.ndarray

    @property
    def table(self) -> dict[str, np.ndarray]:
        """Columns with a row per map: the parameters, `minima`, `lowest` and `converged`.

        `pandas.DataFrame(sweep.table)` takes it as it is.
        """
        rows = [
            (*values, len(found), found.energies[0], found.converged)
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
    before any is explored, so that a bad value is refused at once.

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
    problems = [
        build(**dict(zip(axes, values, strict=True)))
        for values in itertools.product(*axes.values())
    ]
    landscapes = np.empty([len(values) for values in axes.values()], object)
    with progress_bar(total=len(problems), desc="Sweeping", disable=not progress) as bar:
        for place, problem in zip(np.ndindex(landscapes.shape), problems, strict=True):
            landscapes[place] = one_of_several(problem, progress=False, **options)
            bar.update()
    return Sweep(axes, landscapes)


def one_of_several(problem: Problem, **options: Any) -> Landscape:
    """`explore`, for a caller that makes several maps. Ctrl-C then ends them all."""
    if options.get("checkpoint") is not None:
        raise ValueError(
            "A checkpoint holds one map, and this makes several. Call explore on each problem, "
            "with a path of its own."
        )
    found = explore(problem, **options)
    if interrupted(found):
        raise KeyboardInterrupt
    return found
