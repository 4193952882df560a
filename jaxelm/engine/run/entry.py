"""The entry point."""

import contextlib
import math
import numbers
import os
import warnings
import zlib
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxelm.arguments import check_max_time, checked_temperature, whole_number
from jaxelm.engine.run import preparation, sequel, translations, wording
from jaxelm.engine.run.checkpoint import Checkpoint
from jaxelm.engine.run.progress import Callback, showing_progress
from jaxelm.engine.run.regions import Region
from jaxelm.engine.run.run import Run
from jaxelm.engine.run.settings import Settings
from jaxelm.engine.run.state import Knowledge
from jaxelm.engine.run.status import Status, Stop, Watcher
from jaxelm.engine.run.unverified import FirstDescents
from jaxelm.engine.runtime.budget import Budget, Spent
from jaxelm.engine.runtime.precision import in_64_bits
from jaxelm.engine.runtime.program import Program
from jaxelm.engine.search import Wishes
from jaxelm.landscape import Landscape
from jaxelm.landscape.internal import is_infinite, view
from jaxelm.problem import Problem, flat_point
from jaxelm.spaces.geometry import Geometry

DEFAULT_PATIENCE, DEFAULT_LIMIT = 20.0, 60.0
"""With no budget: seconds after which a converged low part will do, and seconds at most."""
_GRACE = 2.0
"""Seconds for a first minimum, beside compiling, however few the budget has."""
_WIDENINGS = 2
"""How often the search may begin again in a wider region."""
_TABLE_RESERVE = 0.25
"""The share of the budget that is kept for finishing, if all transition states are wanted."""


def explore(
    problem: Problem,
    *,
    seed: int = 0,
    chains: int | None = None,
    temperature: float = 1.0,
    max_time: float | None = None,
    max_steps: int | None = None,
    max_evaluations: int | None = None,
    max_minima: int = 2000,
    max_energy: float | None = None,
    min_depth: float = 0.0,
    checkpoint: str | os.PathLike[str] | None = None,
    precision: str = "float64",
    progress: bool = True,
    stop_early: bool = True,
    start_from: Landscape | None = None,
    weigh: bool = True,
    barriers: bool = True,
    transitions: bool = False,
    around: Any = None,
    callback: Callable[[Landscape], bool | None] | None = None,
) -> Landscape:
    """Map a problem's minima, barriers, masses and volumes.

    The run works on minima, masses and barriers in turn until each has converged, as far as the
    budget allows; `report` says what has. With no budget it accepts a converged low part of the
    tree after 20 seconds, and ends after 60. Ctrl-C ends it too, and returns the map so far.

    Args:
        problem: what to map.
        seed: the same seed and `max_steps` give the same map on one machine.
        chains: how many Wang-Landau chains run at once, rounded to suit the devices.
            The default suits them and the energy's cost.
        temperature: defines `mass` and `log_z`. The search does not depend on it.
        max_time: seconds for the whole call, compilation included.
        max_steps: proposals, over all chains.
        max_evaluations: a hard limit on this call's evaluations of the energy, with or without its
            gradient. A product with the Hessian counts as three.
        max_minima: the lowest this many minima are listed; one pool holds the other basins.
        max_energy: higher minima are pooled, and `volume` counts only the space below it.
        min_depth: map only the basins that are at least this deep, as an energy. A minimum from
            which a lesser climb leads down joins the lower basin, with its mass, and is not kept.
        checkpoint: a file to keep the run in. The same call resumes from it, and a larger budget
            extends it. `max_steps` counts over all calls, and `max_time` is for this one.
        precision: "float32" makes the chains' descents faster on a GPU. Minima and saddles are
            still polished in float64.
        progress: show a bar in a terminal, and in a notebook the tree as it grows. Output that is
            redirected gets neither.
        stop_early: with False the run spends its whole budget, or 60 seconds if it has none.
        start_from: an earlier map of this problem, to go on from. Its minima, saddles and blind
            descents are kept; masses are sampled anew. The budget is for this call.
        weigh: with False the basins are not weighed. Masses are then those of the search's chains,
            which are unsettled, and there is no `log_z`.
        barriers: with False no barrier is sought, and the verdict is on the minima alone. On a
            costly energy the run then ends as soon as the masses are settled.
        transitions: with True the search goes on until the transition states among
            the listed minima stop growing. `kinetics` needs them all. For continuous spaces.
        around: one point. The map then holds only what its minimum leads to without rising above
            `max_energy`: first all the ways out of that minimum, and then those of the others.
            Nothing is weighed. For continuous spaces.
        callback: gets the map so far as it changes: first after the first descents, whose ends are
            not yet verified, and last the finished map. It ends the run by returning True.
    """
    options = dict(locals())
    return observe(options.pop("problem"), None, **options)[0]


def observe(problem: Problem, watcher: Watcher | None, **options: Any) -> tuple[Landscape, Stop]:
    """`explore`, with why it ended. A `watcher` sees every step, in place of a bar."""
    defaults = explore.__kwdefaults__ or {}
    if unknown := options.keys() - defaults.keys():
        raise TypeError(f"explore has no argument {min(unknown)!r}.")
    options = defaults | options
    settings, wishes, budget = _settings(**options), _wishes(problem, **options), _budget(**options)
    callback = Callback(options["callback"])
    file = None if options["checkpoint"] is None else Checkpoint(options["checkpoint"])
    held = file.held() if file else contextlib.nullcontext()
    drawn = watcher is None and options["progress"] and jax.process_index() == 0
    with (
        held,
        showing_progress(drawn, budget) as bar,
        budget.catching_interrupts(),
        budget.keeping("landscape") as kept,
        in_64_bits(),
    ):

        def watch(status: Status) -> bool:
            return bool((watcher or bar)(status)) | callback.watch(status)

        start = (
            None if options["around"] is None else flat_point(problem, options["around"], "around")
        )
        if start is not None:
            with budget.overtime():
                problem = translations.declared(problem, start, budget)
        landscape, stop = _runs(
            problem, settings, wishes, budget, file, options["start_from"], watch, start
        )
        kept.append(landscape)
    if stop is not Stop.ASKED:
        callback.call(landscape)
    if is_infinite(view(landscape).record):
        warnings.warn(landscape.report.notes[-1], stacklevel=3)
    return landscape, stop


def _runs(
    problem: Problem,
    settings: Settings,
    wishes: Wishes,
    budget: Budget,
    file: Checkpoint | None,
    earlier: Landscape | None,
    watcher: Watcher,
    start: np.ndarray | None,
) -> tuple[Landscape, Stop]:
    """One run, and another for each time that its map outgrows the region."""
    region, seed, first = None, settings.seed, FirstDescents(settings, wishes, watcher)
    budget.grace = _GRACE
    for widenings in range(_WIDENINGS, -1, -1):
        try:
            known = _opened(problem, settings, wishes, budget, file, earlier, region, first, start)
            database = known.database
            if not len(database.minima.ranked):
                assert database.pilot is not None
                return first.last_resort(database.local, database.pilot.ends), _stop(budget, first)
        except Spent:
            return _cut_short(budget, first, earlier)
        budget.grace = 0.0
        seed = seed if earlier is None else sequel.fresh_seed(seed, earlier)
        earlier, stop, region = Run(known, wishes, seed, file, watcher).go(widenings > 0)
        if region is None:
            break
        wishes = wishes._replace(steps=wishes.steps - earlier.report.steps)
        first = FirstDescents(settings, wishes, lambda _: None)
    assert earlier is not None
    return earlier, stop


def _opened(
    problem: Problem,
    settings: Settings,
    wishes: Wishes,
    budget: Budget,
    file: Checkpoint | None,
    earlier: Landscape | None,
    region: Region | None,
    first: FirstDescents,
    start: np.ndarray | None,
) -> Knowledge:
    """With a `region`, it goes on from an `earlier` run of the same call, not from the file."""
    with budget.overtime():
        program = Program(problem, budget, settings.float32, descending=True)
        program.layout = program.lay_out(settings.chains, wishes.steps)
        preparation.require_memory(program, settings)
        if earlier is not None:
            sequel.check(program, earlier, whole=True)
        if start is not None:
            start = preparation.centre_on(program, start)
        preparation.require_time(program)
        if file is not None and region is None and (known := file.read(program, settings)):
            return known
    widened = region is not None
    region = preparation.enter_region(program, settings, region, earlier, first.note, start)
    database = preparation.first_look(program, settings, wishes, first.note, start)
    known = Knowledge(settings, database, region, evaluations=budget.evaluations)
    if earlier is not None:
        nodes = sequel.take_over(database, earlier)
        if widened:
            sequel.keep_weighing(database, earlier, nodes)
        known.earlier_runs = np.array(view(earlier).record.runs, str)
    return known


def _stop(budget: Budget, first: FirstDescents) -> Stop:
    return Stop.INTERRUPTED if budget.interrupted else Stop.ASKED if first.asked else Stop.BUDGET


def _cut_short(
    budget: Budget, first: FirstDescents, earlier: Landscape | None
) -> tuple[Landscape, Stop]:
    """The best that there is, if the budget has run out before the rounds."""
    stop = _stop(budget, first)
    if earlier is not None:
        return earlier, stop
    if first.begun:
        return first.landscape(wording.on_stop(stop), wording.LONGER * (stop is Stop.BUDGET)), stop
    if budget.interrupted:
        raise KeyboardInterrupt
    name = "max_evaluations" if budget.counted else "max_time"
    raise ValueError(f"The budget ran out before a first descent could begin. Raise {name}.")


def _wishes(problem: Problem, **options: Any) -> Wishes:
    flags = {
        name: bool(options[name]) for name in ("stop_early", "weigh", "barriers", "transitions")
    }
    if flags["transitions"] and Geometry(problem.space).discrete:
        raise ValueError(
            "transitions=True needs a continuous space. A discrete one has no saddles."
        )
    if flags["transitions"] and not flags["barriers"]:
        raise ValueError("transitions=True seeks saddles, so it cannot go with barriers=False.")
    fine = flags["transitions"] or options["around"] is not None or not flags["barriers"]
    if options["min_depth"] and fine:
        raise ValueError(
            "min_depth joins minima over their barriers, so it cannot go with barriers=False, "
            "transitions=True or around. Leave one out, or use simplify on the finished map."
        )
    if options["around"] is not None:
        if Geometry(problem.space).discrete or not flags["barriers"]:
            raise ValueError("around seeks saddles, so it needs a continuous space, and barriers.")
        flags |= {"around": True, "weigh": False, "transitions": True}
    steps = options["max_steps"]
    return Wishes(
        temperature=checked_temperature(options["temperature"]),
        steps=math.inf if steps is None else whole_number(steps, "max_steps"),
        patience=DEFAULT_PATIENCE if _unbudgeted(**options) else math.inf,
        **flags,
    )


def _unbudgeted(max_time: Any, max_steps: Any, max_evaluations: Any, **_: Any) -> bool:
    return max_time is None and max_steps is None and max_evaluations is None


def _budget(**options: Any) -> Budget:
    check_max_time(options["max_time"])
    seconds = DEFAULT_LIMIT if _unbudgeted(**options) else options["max_time"] or math.inf
    most = options["max_evaluations"]
    most = math.inf if most is None else whole_number(most, "max_evaluations")
    budget = Budget(seconds, most, jax.process_count() > 1)
    tabulated = options["transitions"] or options["around"] is not None
    budget.reserve = _TABLE_RESERVE if tabulated else budget.reserve
    return budget


def _settings(
    seed: int,
    chains: int | None,
    max_minima: int,
    max_energy: float | None,
    precision: str,
    around: Any,
    min_depth: float,
    **_: Any,
) -> Settings:
    if max_energy is not None and math.isnan(max_energy):
        raise ValueError("max_energy is NaN; give an energy, or None for no limit.")
    if not (isinstance(min_depth, numbers.Real) and 0 <= float(min_depth) < math.inf):
        raise ValueError(f"min_depth must be a finite energy of at least 0, got {min_depth!r}.")
    if precision not in ("float64", "float32"):
        raise ValueError(f"precision must be 'float64' or 'float32', got {precision!r}.")
    return Settings(
        seed=whole_number(seed, "seed", 0),
        chains=None if chains is None else max(2, whole_number(chains, "chains")) // 2 * 2,
        max_minima=whole_number(max_minima, "max_minima"),
        max_energy=math.inf if max_energy is None else float(max_energy),
        precision=precision,
        around=_name_of(around),
        min_depth=float(min_depth),
    )


def _name_of(point: Any) -> str:
    leaves = [np.asarray(leaf).tobytes() for leaf in jax.tree.leaves(point)]
    return f"<the point with checksum {zlib.crc32(b''.join(leaves)):08x}>" if leaves else "None"
