"""The entry point."""

import math
import os

import jax

from jaxelm.engine.budget import DEFAULT_LIMIT, DEFAULT_PATIENCE, Budget
from jaxelm.engine.checkpoint import Checkpoint
from jaxelm.engine.progress import progress_bar
from jaxelm.engine.run import Run
from jaxelm.engine.settings import Settings
from jaxelm.landscape import Landscape
from jaxelm.landscape._landscape import checked_temperature
from jaxelm.problem import Problem
from jaxelm.spaces._base import whole_number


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
) -> Landscape:
    """Map a problem's minima, barriers, masses and volumes.

    The run ends when the whole map has converged or the budget is spent; `report` then says
    what part has converged. With no budget it accepts a converged low part after 20 seconds,
    and ends after 60. Ctrl-C ends it too, and returns the map so far.

    Args:
        problem: what to map.
        seed: the same seed and `max_steps` give the same map on one machine.
        chains: how many Wang-Landau chains run at once, rounded to suit the devices.
            The default suits them and the energy's cost.
        temperature: defines `mass`. The search does not depend on it.
        max_time: seconds for the whole call, compilation included.
        max_steps: proposals, over all chains.
        max_minima: the lowest this many minima are listed; one pool holds the other basins.
        max_energy: higher minima are pooled, and `volume` counts only the space below it.
        checkpoint: a file to keep the run in. The same call resumes from it, and a larger budget
            extends it. `max_steps` counts over all calls, and `max_time` is for this one.
        precision: "float32" makes the chains' descents faster on a GPU. Minima and saddles are
            still polished in float64.
        progress: show a progress bar on standard error, or in the notebook.
    """
    if max_time is not None and not max_time > 0:
        raise ValueError(f"max_time must be a positive number of seconds, got {max_time}.")
    if max_energy is not None and math.isnan(max_energy):
        raise ValueError("max_energy is NaN; give an energy, or None for no limit.")
    if precision not in ("float64", "float32"):
        raise ValueError(f"precision must be 'float64' or 'float32', got {precision!r}.")
    settings = Settings(
        whole_number(seed, "seed", 0),
        None if chains is None else max(2, whole_number(chains, "chains")) // 2 * 2,
        checked_temperature(temperature),
        whole_number(max_minima, "max_minima"),
        math.inf if max_energy is None else float(max_energy),
        precision,
    )
    steps = math.inf if max_steps is None else whole_number(max_steps, "max_steps")
    unbudgeted = max_time is None and max_steps is None
    seconds = DEFAULT_LIMIT if unbudgeted else max_time or math.inf
    budget = Budget(seconds, steps, shared=jax.process_count() > 1)
    file = None if checkpoint is None else Checkpoint(checkpoint)

    layout = "{desc} {percentage:3.0f}% of budget |{bar}| {elapsed}{postfix}"
    bar = progress_bar(
        total=100,
        desc="Compiling",
        bar_format=layout,
        disable=not progress or jax.process_index() > 0,
    )

    def show(run: Run) -> None:
        tally, registry = run.sampler.tally, run.registry
        lowest = registry.nodes.energy[registry.ranked[0]]
        bar.set_description_str("Exploring", refresh=False)
        text = f"{len(registry.ranked):,} minima, lowest {lowest:.7g}, {tally.steps:,} steps"
        bar.set_postfix_str(text, refresh=False)
        bar.update(
            min(100, 100 * max(budget.elapsed / budget.seconds, tally.steps / steps)) - bar.n
        )

    with bar, budget.catching_interrupts(), jax.enable_x64(True):
        run = Run(problem, settings, budget, file)
        return run.go(DEFAULT_PATIENCE if unbudgeted else math.inf, show)
