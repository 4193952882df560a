"""A low path between two points, without a map."""

import contextlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxelm.arguments import check_max_time, whole_number
from jaxelm.engine.session import Budget, Found, Session, Spent, find_route, in_64_bits
from jaxelm.problem import Problem, flat_point

DEFAULT_TIME = 60.0


@dataclass(frozen=True, eq=False, repr=False)
class Route:
    """A path of straight segments. `plot.path` draws it.

    Attributes:
        points: a batch, from `a` to the image of `b` that is nearest to `a`.
        energies: theirs.
        barrier: the highest energy on the path, between its points too. It is an absolute energy.
        verified: whether the top is a verified saddle. Otherwise `barrier` is only an upper bound.
            Either way, a lower path could run elsewhere.
        minima: the numbers of the points that are minima.
        saddles: the numbers of those that are saddles.
        note: what is known, in words.
        evaluations: of the energy, in the search for it.
        atoms: from `from_ase`, their `species`, and any `cell` and `periodic` axes.
    """

    points: Any
    energies: np.ndarray
    barrier: float
    verified: bool
    minima: np.ndarray
    saddles: np.ndarray
    note: str
    evaluations: int
    atoms: dict[str, Any] | None = None

    def __repr__(self) -> str:
        return (
            f"Route from energy {self.energies[0]:.7g} to {self.energies[-1]:.7g}, with its "
            f"barrier at {self.barrier:.7g}. Points: {len(self.energies):,}; "
            f"minima: {len(self.minima):,}; saddles: {len(self.saddles):,}.\n{self.note}"
        )


def connect(
    problem: Problem,
    a: Any,
    b: Any,
    *,
    max_time: float | None = None,
    max_evaluations: int | None = None,
) -> Route:
    """Find a low path between two points, and the minima and saddles on it.

    It needs no map, and its memory is linear in the dimension. Where the energy has too many kinks
    for saddles, as a ReLU network's has, it lowers the path until the time is up or an end is its
    highest point. Ctrl-C returns the path so far.

    Args:
        problem: on a continuous space.
        a: one point, not a batch, such as `landscape.minimum(0)` or a trained model.
        b: another. Under the problem's symmetry, its image nearest to `a` is taken. Atoms from
            `from_ase` keep their numbers, which say how they are to move.
        max_time: seconds at most; 60 if there is no other limit. Compiling, and checking the path,
            may overrun it.
        max_evaluations: a hard limit on the calls of the energy, with or without its gradient.
    """
    check_max_time(max_time)
    most = np.inf if max_evaluations is None else whole_number(max_evaluations, "max_evaluations")
    budget = Budget(max_time or (DEFAULT_TIME if np.isinf(most) else np.inf), most)
    with in_64_bits(), budget.catching_interrupts(), budget.keeping("route") as kept:
        try:
            session, start, end = _ends(problem, a, b, budget)
            found = find_route(session, start, end)
        except Spent:
            raise ValueError(
                f"max_evaluations={most} is too few to scan even the straight line. Raise it."
            ) from None
        x, rows = session.geometry.arcs(found.x)
        energies = np.interp(np.arange(len(x)), rows, found.energy)
        with budget.overtime(), contextlib.suppress(Spent):
            energies = session.evaluate(x) if len(x) > len(rows) else found.energy
        route = Route(
            points=session.geometry.unravel(x),
            energies=energies,
            barrier=found.barrier,
            verified=bool(found.verified),
            minima=rows[found.minima],
            saddles=rows[found.saddles],
            note=_note(found, session.thrifty),
            evaluations=budget.evaluations,
            atoms=session.geometry.layout().get("atoms"),
        )
        kept.append(route)
    return route


def _note(found: Found, thrifty: bool) -> str:
    if found.verified:
        note = "Its top is a verified saddle."
    elif np.isinf(found.barrier):
        note = "No way was found round the places where the energy is not finite."
    elif found.at_an_end:
        note = "Its top is one of its ends, so no path is lower."
    elif found.verified is None:
        note = "Its top is a saddle, but the check for a second way down from it was left out."
    else:
        note = "Its top is only an upper bound, and no verified saddle."
    if not found.finished and not found.at_an_end:
        note += " The search was cut short, and a larger budget may lower it."
    if thrifty:
        note += " To spare evaluations, it was scanned coarsely and no other route was sought."
    return note


def _ends(
    problem: Problem, a: Any, b: Any, budget: Budget
) -> tuple[Session, np.ndarray, np.ndarray]:
    with budget.overtime():
        session = Session(problem, budget)
        if session.geometry.discrete:
            raise ValueError(
                "connect needs a continuous space. In a discrete one, use explore and then "
                "jaxelm.path."
            )
        start, end = (
            session.placed(flat_point(problem, *end), end[1]) for end in ((a, "a"), (b, "b"))
        )
        geometry = session.geometry
        if geometry.home is None:
            return session, start, session.align(end, start)
        return (
            session,
            start,
            _laid_on(end, start) if geometry.contained else geometry.shift(end, start),
        )


def _laid_on(x: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Some atoms, moved and turned as one body."""
    x, goal = x.reshape(-1, 3), reference.reshape(-1, 3)
    x, middle = x - x.mean(axis=0), goal.mean(axis=0)
    left, _, right = np.linalg.svd(x.T @ (goal - middle))
    left[:, -1] *= np.linalg.det(left @ right)
    return np.ravel(x @ left @ right + middle)
