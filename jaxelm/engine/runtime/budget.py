"""What one call may spend, and has spent: seconds, evaluations of the energy, and work.

Every call of a kernel asks the budget, so no loop has to. Whoever changes lasting state does so
after the calls that it depends on, and so leaves it whole when `Spent` passes through.
"""

import contextlib
import math
import signal
import threading
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

_RESERVE = 0.05
"""The share of the seconds and of the evaluations that is kept for finishing."""
_FAREWELL = 0.7
"""Seconds for finishing after Ctrl-C, or after a watcher has asked to stop."""


class Spent(Exception):
    """Raised in place of work that may no longer begin."""


class Reading(NamedTuple):
    """What the processes of one run have to agree on."""

    elapsed: float
    interrupted: bool
    stopped: bool


class Budget:
    """With no arguments there is no limit.

    `work` is in gradients, with each kind of evaluation counted by its cost. No clock disturbs it,
    so it decides all but the end of a run. A `shared` budget moves on in time only when several
    processes `agree` on a reading.
    """

    def __init__(
        self, seconds: float = math.inf, evaluations: float = math.inf, shared: bool = False
    ) -> None:
        self.seconds = seconds
        self.most_evaluations = evaluations
        self.evaluations = 0
        self.work = 0.0
        self.reserve = _RESERVE
        self.grace = 0.0
        """Seconds, beside those of `compiling`, that it gives however few it has."""
        self.compiling = 0.0
        self.calling = False
        """Whether a kernel has been called, and has not yet returned."""
        self.metered = False
        """Whether the energy's calls are counted as they are made, and not foretold."""
        self.failure: Exception | None = None
        """What the energy has raised, while that is `keeping`."""
        self.deferred: Exception | None = None
        """What was raised inside a kernel, and is due in place of its result."""
        self._keeping = False
        self._started = self.checked_at = time.monotonic()
        self._signalled = self._stopped = False
        self._agreed = Reading(0.0, False, False) if shared else None
        self._deadline: float | None = None
        self._most_work = math.inf
        self._lock = threading.Lock()

    def reading(self) -> Reading:
        """This process's own."""
        return Reading(time.monotonic() - self._started, self._signalled, self._stopped)

    def agree(self, reading: Reading) -> None:
        """Go by this reading until the next."""
        self._agreed = reading

    def stop(self) -> None:
        """Let no more work begin."""
        self._stopped = True

    @property
    def counted(self) -> bool:
        """Whether evaluations are limited."""
        return self.most_evaluations < math.inf

    @property
    def bounded(self) -> bool:
        """Whether anything but the clock can refuse work now."""
        return self.counted or self.metered or self._most_work < math.inf

    @property
    def interrupted(self) -> bool:
        """Whether Ctrl-C was pressed."""
        return (self._agreed or self.reading()).interrupted

    @property
    def elapsed(self) -> float:
        """Seconds since the call began."""
        return (self._agreed or self.reading()).elapsed

    @property
    def spent(self) -> float:
        """The greater of the shares of its seconds and of its evaluations."""
        return max(self.elapsed / self.seconds, self.evaluations / self.most_evaluations)

    @property
    def left(self) -> float:
        """Seconds still free for work."""
        elapsed, interrupted, stopped = self._agreed or self.reading()
        if self._deadline is not None:
            return self._deadline - elapsed
        allowed = max((1 - self.reserve) * self.seconds, self.grace and self.grace + self.compiling)
        return 0.0 if interrupted or stopped else allowed - elapsed

    def check(self, seconds: float = 0.0) -> None:
        """Raise `Spent` unless more than so many seconds are left.

        A shared budget ignores `seconds`, since its processes would not agree on them.
        """
        self.checked_at = time.monotonic()
        if self.left <= (0 if self._agreed else seconds):
            raise Spent

    def require(self, evaluations: float) -> None:
        """Raise `Spent` unless there is time, and room for so many more."""
        self.check()
        if not self.metered:
            self._make_room(evaluations)

    def _make_room(self, evaluations: float) -> None:
        if (
            self.failure
            or self.evaluations + evaluations > (1 - self.reserve) * self.most_evaluations
        ):
            self.stop()
            raise Spent

    def pay(self, evaluations: int) -> None:
        """For one call of a metered energy."""
        self.check()
        self._make_room(evaluations)
        self.evaluations += evaluations

    @contextlib.contextmanager
    def noting_failure(self) -> Iterator[None]:
        """Around such calls; see `keeping`."""
        try:
            yield
        except Exception as error:
            if isinstance(error, Spent) or not self._keeping:
                raise
            self.failure = error
            self.stop()
            raise Spent from None

    @contextlib.contextmanager
    def keeping(self, name: str) -> Iterator[list[Any]]:
        """Let an exception of the energy end the budget, so that the block finishes as it then
        would. It is raised afterwards, with what was put into the list under this name."""
        self._keeping = True
        kept: list[Any] = []
        try:
            yield kept
        except Exception:
            if self.failure is None:
                raise
        if self.failure is not None:
            for result in kept:
                vars(self.failure)[name] = result
                self.failure.add_note(f"What jaxelm had found is this exception's `{name}`.")
            context = self.failure.__context__
            try:
                raise self.failure
            finally:  # Or it would seem to follow from what the spent budget had raised.
                self.failure.__context__ = context

    def raise_deferred(self) -> None:
        """If there is any."""
        error, self.deferred = self.deferred, None
        if error is not None:
            raise error

    def add(self, evaluations: float, work: float) -> None:
        """Count what has been done."""
        self.evaluations += 0 if self.metered else int(evaluations)
        self.work += work

    def spend(self, evaluations: float, work: float) -> None:
        """Count what is about to be done, if it may be."""
        with self._lock:
            self.require(evaluations)
            if self.work + work > self._most_work:
                self.work = self._most_work
                raise Spent
            self.add(evaluations, work)

    @contextlib.contextmanager
    def at_most(self, work: float) -> Iterator[None]:
        """End the block in silence once it has done so much work."""
        outer, self._most_work = self._most_work, min(self._most_work, self.work + work)
        try:
            yield
        except Spent:
            if self.work < self._most_work or self._most_work == outer:
                raise
        finally:
            self._most_work = outer

    @contextlib.contextmanager
    def overtime(self, seconds: float = math.inf) -> Iterator[None]:
        """Allow so many seconds from now, even after Ctrl-C. Evaluations stay limited."""
        outer, self._deadline = self._deadline, self.elapsed + seconds
        try:
            yield
        finally:
            self._deadline = outer

    @contextlib.contextmanager
    def finishing(self) -> Iterator[None]:
        """Allow all that is left, and at least the reserve."""
        elapsed, interrupted, stopped = self._agreed or self.reading()
        seconds, reserve = max(self.seconds - elapsed, self.reserve * elapsed), self.reserve
        self.reserve = 0.0
        try:
            with self.overtime(
                _FAREWELL if interrupted or (stopped and not self.counted) else seconds
            ):
                yield
        finally:
            self.reserve = reserve

    @contextlib.contextmanager
    def waiting_for_code(self) -> Iterator[None]:
        """Count the time in this block as that of `compiling`."""
        began = time.monotonic() - self.compiling
        try:
            yield
        finally:
            self.compiling = time.monotonic() - began

    @contextlib.contextmanager
    def catching_interrupts(self) -> Iterator[None]:
        """Let a first Ctrl-C end the time, so that no table is left half updated."""
        ours = threading.current_thread() is threading.main_thread()
        if not ours or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
            yield
            return

        def note(*_: Any) -> None:
            self._signalled = True
            signal.signal(signal.SIGINT, signal.default_int_handler)

        signal.signal(signal.SIGINT, note)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, signal.default_int_handler)


class Allowance:
    """Some work, counted from now."""

    def __init__(self, budget: Budget, work: float) -> None:
        self._budget = budget
        self._end = budget.work + work

    @property
    def left(self) -> float:
        """It is negative once that is overspent."""
        return self._end - self._budget.work
