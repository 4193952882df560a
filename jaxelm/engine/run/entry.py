"""The entry point."""

import contextlib
import math
import os
import warnings
from typing import Any

import jax

from jaxelm.arguments import check_max_time, checked_temperature, whole_number
from jaxelm.engine.run import unverified
from jaxelm.engine.run.checkpoint import Checkpoint
from jaxelm.engine.run.epochs import OnEpoch
from jaxelm.engine.run.progress import showing_progress
from jaxelm.engine.run.schedule import Run
from jaxelm.engine.run.settings import Budget, Settings
from jaxelm.engine.runtime.clock import Clock
from jaxelm.engine.runtime.precision import in_64_bits
from jaxelm.landscape import Landscape
from jaxelm.landscape.internal import is_infinite, view
from jaxelm.problem import Problem
from jaxelm.spaces.geometry import Geometry

DEFAULT_PATIENCE, DEFAULT_LIMIT = 20.0, 60.0
"""With no budget: seconds after which a converged low part will do, and seconds at most."""


def explore(
    problem: Problem,
    *,
    seed: int = 0,
    chains: int | None = None,
    temperature: float = 1.0,
    max_time: float | None = None,
    max_steps: int | None = None,
    max_minima: int = 2000,
    max_energy: float | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    precision: str = "float64",
    progress: bool = True,
    stop_early: bool = True,
    start_from: Landscape | None = None,
    weigh: bool = True,
    transitions: bool = False,
) -> Landscape:
    """Map a problem's minima, barriers, masses and volumes.

    The run searches until the whole tree has converged, and then weighs the basins, as far as the
    budget allows; `report` says what has converged. With no budget it accepts a converged low
    part after 20 seconds, weighs for up to 20, and ends after 60. Ctrl-C ends it too, and returns
    the map so far.

    Args:
        problem: what to map.
        seed: the same seed and `max_steps` give the same map on one machine.
        chains: how many Wang-Landau chains run at once, rounded to suit the devices.
            The default suits them and the energy's cost.
        temperature: defines `mass` and `log_z`. The search does not depend on it.
        max_time: seconds for the whole call, compilation included.
        max_steps: proposals, over all chains.
        max_minima: the lowest this many minima are listed; one pool holds the other basins.
        max_energy: higher minima are pooled, and `volume` counts only the space below it.
        checkpoint: a file to keep the run in. The same call resumes from it, and a larger budget
            extends it. `max_steps` counts over all calls, and `max_time` is for this one.
        precision: "float32" makes the chains' descents faster on a GPU. Minima and saddles are
            still polished in float64.
        progress: show a progress bar on standard error, or in the notebook.
        stop_early: with False the run spends its whole budget, or 60 seconds if it has none.
        start_from: an earlier map of this problem, to go on from. Its minima, passes and blind
            descents are kept; masses are sampled anew. The budget is for this call.
        weigh: with False the run ends with the search. Masses are then those of its chains, which
            are unsettled, and there is no `log_z`.
        transitions: with True the search goes on after the tree, until the transition states among
            the listed minima stop growing. `kinetics` needs them all. For continuous spaces.
    """
    return observe(
        problem,
        None,
        seed=seed,
        chains=chains,
        temperature=temperature,
        max_time=max_time,
        max_steps=max_steps,
        max_minima=max_minima,
        max_energy=max_energy,
        checkpoint=checkpoint,
        precision=precision,
        progress=progress,
        stop_early=stop_early,
        start_from=start_from,
        weigh=weigh,
        transitions=transitions,
    )


def observe(problem: Problem, on_epoch: OnEpoch | None, **options: Any) -> Landscape:
    """`explore`, calling `on_epoch` after each round and each epoch in place of drawing a bar."""
    options = {**(explore.__kwdefaults__ or {}), **options}
    max_time, max_steps = options["max_time"], options["max_steps"]
    check_max_time(max_time)
    if options["transitions"] and Geometry(problem.space).discrete:
        raise ValueError(
            "transitions=True needs a continuous space. A discrete one has no saddles."
        )
    settings = _settings(**options)
    unbudgeted = max_time is None and max_steps is None
    budget = Budget(
        temperature=checked_temperature(options["temperature"]),
        steps=math.inf if max_steps is None else whole_number(max_steps, "max_steps"),
        patience=DEFAULT_PATIENCE if unbudgeted else math.inf,
        stop_early=bool(options["stop_early"]),
        weigh=bool(options["weigh"]),
        transitions=bool(options["transitions"]),
    )
    clock = Clock(DEFAULT_LIMIT if unbudgeted else max_time or math.inf, jax.process_count() > 1)
    file = None if options["checkpoint"] is None else Checkpoint(options["checkpoint"])
    held = file.held() if file else contextlib.nullcontext()
    drawn = on_epoch is None and options["progress"] and jax.process_index() == 0
    with held, showing_progress(drawn, clock) as show, clock.catching_interrupts(), in_64_bits():
        landscape = _go(
            problem, settings, budget, clock, file, options["start_from"], on_epoch or show
        )
    if is_infinite(landscape.temperature, view(landscape).record.critical):
        warnings.warn(landscape.report.notes[-1], stacklevel=3)
    return landscape


def _go(
    problem: Problem,
    settings: Settings,
    budget: Budget,
    clock: Clock,
    file: Checkpoint | None,
    earlier: Landscape | None,
    on_epoch: OnEpoch,
) -> Landscape:
    """One run, and another for each time that its map outgrows the region."""
    region = None
    while True:
        try:
            run = Run(problem, settings, budget, clock, file, earlier, region)
        except unverified.NoMinimum as failure:
            atlas, ends = failure.args
            return unverified.lowest_ends(atlas, ends, budget.temperature)
        earlier = run.go(on_epoch)
        if (region := run.wider) is None:
            return earlier
        steps = budget.steps - earlier.report.steps
        budget = budget._replace(steps=steps, widenings=budget.widenings - 1)


def _settings(
    seed: int,
    chains: int | None,
    max_minima: int,
    max_energy: float | None,
    precision: str,
    **_: Any,
) -> Settings:
    if max_energy is not None and math.isnan(max_energy):
        raise ValueError("max_energy is NaN; give an energy, or None for no limit.")
    if precision not in ("float64", "float32"):
        raise ValueError(f"precision must be 'float64' or 'float32', got {precision!r}.")
    return Settings(
        seed=whole_number(seed, "seed", 0),
        chains=None if chains is None else max(2, whole_number(chains, "chains")) // 2 * 2,
        max_minima=whole_number(max_minima, "max_minima"),
        max_energy=math.inf if max_energy is None else float(max_energy),
        precision=precision,
    )
