"""Who watches a run: the user's callback, a terminal's bar, and a notebook's cell."""

import contextlib
import html
import math
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import jax
from tqdm import tqdm

from jaxelm.engine.run.status import Status, Watcher
from jaxelm.engine.runtime.budget import Budget
from jaxelm.engine.runtime.precision import user_has_64_bits
from jaxelm.engine.search import Goal
from jaxelm.landscape import Landscape
from jaxelm.landscape.internal import as_svg

TICK, SUSPICIOUS = 1.0, 10.0
"""Seconds between two redrawings, and in one call of a kernel before the bar says so."""
_FOR_USERS, _FOR_THE_CELL = 0.05, 0.02
"""The shares of the time that making maps may take."""


class Callback:
    """It hears of a new lowest minimum at once, and of the rest as often as is cheap.

    With a `pause`, it hears nothing for so many seconds at first, and after each map.
    """

    def __init__(
        self,
        function: Callable[[Landscape], bool | None] | None,
        share: float = _FOR_USERS,
        pause: float = 0.0,
    ) -> None:
        if not (function is None or callable(function)):
            raise TypeError(f"callback must be a function of the map, got {function!r:.60}.")
        self._function, self._share, self._pause = function, share, pause
        self._lowest, self._due, self._work = math.inf, time.monotonic() + pause, -1.0

    def call(self, landscape: Landscape) -> bool:
        """Under the user's own settings."""
        with jax.enable_x64(user_has_64_bits()):
            return bool(self._function and self._function(landscape))

    def watch(self, status: Status) -> bool:
        """A `Watcher`."""
        began, lower = time.monotonic(), status.energies[0] < self._lowest and not self._pause
        changed = status.ended or status.work > self._work
        if self._function is None or not (lower or (changed and began >= self._due)):
            return False
        landscape = status.landscape()
        self._lowest, self._work = min(self._lowest, status.energies[0]), status.work
        self._due = began + max((time.monotonic() - began) / self._share, self._pause)
        return self.call(landscape)


class _Cell:
    """An output of a notebook, to which a bar writes its line. The tree stands below that."""

    def __init__(self) -> None:
        self._handle: Any = None
        self._tree = ""

    def write(self, text: str) -> None:
        if line := text.strip():
            self._show(f"<pre>{html.escape(line)}</pre>{self._tree}", line)

    def flush(self) -> None:
        """Each line is sent as it comes."""

    def grow(self, landscape: Landscape) -> None:
        self._tree = as_svg(landscape)

    def clear(self) -> None:
        if self._handle is not None:
            self._show("", "")

    def _show(self, markup: str, text: str) -> None:
        shown = {"text/html": markup, "text/plain": text}
        if self._handle is None:
            self._handle = sys.modules["IPython.display"].display(shown, raw=True, display_id=True)
        else:
            self._handle.update(shown, raw=True)


def _cell() -> _Cell | None:
    shell = "IPython.display" in sys.modules and sys.modules["IPython"].get_ipython()
    return _Cell() if hasattr(shell, "kernel") else None


@contextlib.contextmanager
def progress_bar(shown: bool, cell: _Cell | None = None, **options: Any) -> Iterator[Any]:
    """A tqdm bar that clears itself. Output that is redirected gets none."""
    if cell := cell or _cell():
        options |= {"file": cell, "ascii": False, "ncols": 100, "delay": TICK, "mininterval": TICK}
    try:
        with tqdm(leave=False, disable=None if shown else True, **options) as bar:
            yield bar
    finally:
        if cell:
            cell.clear()


@contextlib.contextmanager
def showing_progress(shown: bool, budget: Budget) -> Iterator[Watcher]:
    """A watcher that draws a run's bar, and in a notebook its tree."""
    layout, cell = "{desc} {percentage:3.0f}% of budget |{bar}| {elapsed}{postfix}", _cell()
    alone = jax.process_count() == 1  # Making a map is a step that all processes must take.
    tree = Callback(cell.grow if cell and alone else None, _FOR_THE_CELL, TICK)
    with progress_bar(shown, cell, total=100, desc="Compiling", bar_format=layout) as bar:
        if bar.disable:
            yield lambda _: None
            return

        def show(status: Status) -> None:
            minima = f"{len(status.energies):,} minima, lowest {status.energies[0]:.7g}"
            bar.set_description_str(
                "Weighing" if status.goal is Goal.MASSES else "Exploring", refresh=False
            )
            bar.set_postfix_str(f"{minima}, {status.effort.steps:,} steps", refresh=False)
            tree.watch(status)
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
