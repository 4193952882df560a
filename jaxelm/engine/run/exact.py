"""Maps with a proof: by visiting every state, or by interval arithmetic."""

import contextlib
import math

import numpy as np

from jaxelm import proofs
from jaxelm.arguments import check_max_time, checked_temperature
from jaxelm.engine.run import assembly, preparation, stationary
from jaxelm.engine.run.entry import DEFAULT_LIMIT
from jaxelm.engine.run.enumeration import enumerated
from jaxelm.engine.run.judge import Verdict, proven_part
from jaxelm.engine.run.settings import Settings
from jaxelm.engine.run.state import Knowledge
from jaxelm.engine.run.status import Stop
from jaxelm.engine.runtime.budget import Budget, Spent
from jaxelm.engine.runtime.precision import in_64_bits
from jaxelm.engine.runtime.program import Program
from jaxelm.engine.search import Coverage, Demand, Obstacle, Wishes
from jaxelm.engine.search.continuous import proving
from jaxelm.foreign import Foreign
from jaxelm.landscape import Landscape
from jaxelm.problem import Problem
from jaxelm.spaces.geometry import Geometry

_MOST_MINIMA = 100_000
_RESERVE = 0.1
"""The share of the time that is kept for tracing the last saddles, and for the map."""
_INSTEAD = "Use explore, which needs no proof."


def exact(
    problem: Problem, *, temperature: float = 1.0, max_time: float | None = None
) -> Landscape:
    """A map with a proof that no minimum is missing, and that no barrier is lower.

    A discrete space has every state visited, so its masses are exact too. It may have 2**21 states,
    and 2**27 states times moves, at most.

    A continuous space gets every minimum and every saddle by interval arithmetic, and no masses. It
    may be made of boxes, tori and unbounded arrays, in up to 12 dimensions. If the time runs out,
    or a kink or a flat place is in the way, the map is proven up to `report.up_to`. If one of those
    or an operation without a rule leaves nothing to prove, a `ValueError` names it.

    Args:
        problem: what to map.
        temperature: defines `mass` and `log_z`.
        max_time: seconds for a continuous space; by default 60. Ctrl-C ends the proof too.
    """
    temperature = checked_temperature(temperature)
    check_max_time(max_time)
    if not isinstance(problem, Problem):
        raise TypeError(f"Expected a jaxelm.Problem(energy, space), got {problem!r:.80}.")
    geometry = Geometry(problem.space)
    if geometry.discrete:
        return enumerated(problem, temperature)
    if isinstance(problem.energy, Foreign):
        raise ValueError(f"There is no proof for an energy that JAX cannot trace. {_INSTEAD}")
    if geometry.sides() is None:
        raise ValueError(
            f"There is no proof on {problem.space!r:.80}: it is not made of boxes, tori and "
            "unbounded arrays. Write the energy in such coordinates, or use explore."
        )
    if geometry.dim > proving.MOST_ASKED:
        raise ValueError(
            f"A proof takes at most {proving.MOST_ASKED} dimensions, and the space has "
            f"{geometry.dim:,}. {_INSTEAD}"
        )
    budget = Budget(max_time or DEFAULT_LIMIT)
    budget.reserve = _RESERVE
    with budget.catching_interrupts(), in_64_bits():
        return _proven(problem, Wishes(temperature, steps=0, weigh=False), budget)


def _proven(problem: Problem, wishes: Wishes, budget: Budget) -> Landscape:
    settings = Settings(0, None, _MOST_MINIMA, math.inf, "float64")
    with budget.overtime():  # The scales and a first minimum, however little time there is.
        program = Program(problem, budget, descending=True)
        try:
            energy = proving.energy_of(program)
        except proofs.Unsupported as fault:
            raise ValueError(f"There is no proof for an energy with {fault}. {_INSTEAD}") from None
        region = preparation.enter_region(program, settings, None, None, lambda *_: None)
        database = preparation.first_look(program, settings, wishes, lambda *_: None)
    search = proving.Proving(database, wishes, np.random.default_rng(0))
    search.energy, stop = energy, Stop.FINISHED
    try:
        _work_off(search)
    except Spent:
        stop = Stop.INTERRUPTED if budget.interrupted else Stop.BUDGET
        search.proof.limit(proofs.Obstruction(search.proof.queue.floor))
    with budget.finishing():
        with contextlib.suppress(Spent):
            _work_off(search)
        coverage = search.cover(Coverage())
        verdict = _verdict(search, coverage)
        if not len(database.listed()) or (stop is Stop.FINISHED and not verdict.vouched):
            why = search.obstruction() or _unproven(stop)
            raise ValueError(f"There is no proof, since {why}. {_INSTEAD}")
        table = stationary.table(database, wishes, verdict.whole)
    known = Knowledge(settings, database, region, evaluations=budget.evaluations)
    known.verdict, known.seconds = verdict, budget.elapsed
    notes = coverage.notes
    if stop is Stop.FINISHED and not verdict.whole:
        notes += (f"It goes no higher, since {search.obstruction() or _unproven(stop)}.",)
    with budget.overtime():
        return assembly.landscape(known, wishes, stop, assembly.Extras(table=table, notes=notes))


def _work_off(search: proving.Proving) -> None:
    while search.step(Demand(math.inf)):
        pass


def _unproven(stop: Stop) -> str:
    if stop is Stop.FINISHED:
        return "some minima are too alike for a map to tell apart, or no path joins them"
    return "max_time ran out before a minimum was found"


def _verdict(search: proving.Proving, coverage: Coverage) -> Verdict:
    database = search.database
    listed, local = database.listed(), database.local
    energies, barriers = database.minima.nodes.energy[listed], database.edges.escapes()[listed]
    count, whole = proven_part(energies, barriers, coverage, database.cutoff(), local.window)
    obstacle = Obstacle.NONE if whole else Obstacle.UNREACHED
    return Verdict(count, whole, obstacle, False, 0.0, np.nan, np.nan, np.nan, count > 0)
