"""A progress bar for terminals and notebooks."""

import contextlib
import threading
import time
import warnings
from collections.abc import Iterator
from typing import Any

from jaxelm.engine.run.status import Status, Watcher
from jaxelm.engine.runtime.budget import Budget
from jaxelm.engine.search import Goal

TICK, SUSPICIOUS = 1.0, 10.0
"""Seconds between two redrawings, and in one call of a kernel before the bar says so."""


def progress_bar(**options: Any) -> Any:
    """A tqdm bar that clears itself."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "IProgress not found")  # The text bar serves as well.
        from tqdm.auto import tqdm
    return tqdm(leave=False, **options)


@contextlib.contextmanager
def showing_progress(shown: bool, budget: Budget) -> Iterator[Watcher]:
    """A watcher that draws a run's bar."""
    if not shown:
        yield lambda _: None
        return
    layout = "{desc} {percentage:3.0f}% of budget |{bar}| {elapsed}{postfix}"
    with progress_bar(total=100, desc="Compiling", bar_format=layout) as bar:

        def show(status: Status) -> None:
            minima = f"{len(status.energies):,} minima, lowest {status.energies[0]:.7g}"
            bar.set_description_str(
                "Weighing" if status.goal is Goal.MASSES else "Exploring", refresh=False
            )
            bar.set_postfix_str(f"{minima}, {status.effort.steps:,} steps", refresh=False)
            bar.update(100 * status.spent - bar.n)

        def tick() -> None:
            while not ended.wait(TICK):
                if budget.calling and (waited := time.monotonic() - budget.checked_at) > SUSPICIOUS:
                    bar.set_description_str(
                        f"Waiting {waited:.0f} s for the energy or a hook to return; "
                        "has it a loop that never ends?"
                    )
                bar.refresh()

        ended = threading.Event()
        ticker = threading.Thread(target=tick, name="jaxelm progress", daemon=True)
        ticker.start()
        try:
            yield show
        finally:
            ended.set()
            ticker.join()
