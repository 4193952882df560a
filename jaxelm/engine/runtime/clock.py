"""When work has to stop: the time is up, or Ctrl-C was pressed.

Every call of a kernel looks at the clock, so no loop has to. Whoever changes lasting state does so
after the calls that it depends on, and so leaves it whole when `OutOfTime` passes through.
"""

import contextlib
import math
import signal
import threading
import time
from collections.abc import Iterator
from typing import Any

_OVERTIME = 0.04
"""As a share of the time, or of what has been used if that is more."""
_LONGEST_OVERTIME = 4.0
"""Seconds. Whoever has pressed Ctrl-C is waiting."""


class OutOfTime(Exception):
    """Raised in place of work that may no longer begin."""


class Clock:
    """The time of one call. With no arguments there is no limit.

    A `shared` clock moves only when several processes `agree` on a reading.
    """

    def __init__(self, seconds: float = math.inf, shared: bool = False) -> None:
        self.seconds = seconds
        self.reserve = 0.0
        """Seconds kept back for finishing the map."""
        self.withheld = 0.0
        """Seconds kept back for a later stage of the run."""
        self._started = time.monotonic()
        self.calling = False
        """Whether a kernel has been called, and has not yet returned."""
        self.checked_at = self._started
        """When the clock was last looked at, by `time.monotonic`."""
        self._signalled = False
        self._agreed = (0.0, False) if shared else None
        self._deadline: float | None = None

    def reading(self) -> tuple[float, bool]:
        """This process's own `elapsed` and `interrupted`."""
        return time.monotonic() - self._started, self._signalled

    def agree(self, elapsed: float, interrupted: bool) -> None:
        """Go by this reading until the next."""
        self._agreed = (elapsed, interrupted)

    @property
    def interrupted(self) -> bool:
        """Whether Ctrl-C was pressed."""
        return (self._agreed or self.reading())[1]

    @property
    def elapsed(self) -> float:
        """Seconds since the call began."""
        return (self._agreed or self.reading())[0]

    @property
    def left(self) -> float:
        """Seconds still free for work."""
        if self._deadline is not None:
            return self._deadline - self.elapsed
        return (
            0.0 if self.interrupted else self.seconds - self.reserve - self.withheld - self.elapsed
        )

    def check(self, needed: float = 0.0) -> None:
        """Raise `OutOfTime` unless more than so many seconds are left.

        A shared clock ignores `needed`, since its processes would not agree on it.
        """
        self.checked_at = time.monotonic()
        if self.left <= (0 if self._agreed else needed):
            raise OutOfTime

    @contextlib.contextmanager
    def allowing(self, seconds: float = math.inf) -> Iterator[None]:
        """Allow so many seconds from now, whatever the limit is and even after Ctrl-C."""
        outer = self._deadline
        self._deadline = self.elapsed + seconds
        try:
            yield
        finally:
            self._deadline = outer

    @contextlib.contextmanager
    def limited(self, seconds: float) -> Iterator[None]:
        """Allow no more than so many seconds from now."""
        outer = self.withheld
        self.withheld += self.left - seconds if self.left > seconds else 0.0
        try:
            yield
        finally:
            self.withheld = outer

    @contextlib.contextmanager
    def at_most(self, seconds: float) -> Iterator[None]:
        """Allow so many seconds from now, and end the block in silence when they are spent."""
        with self.allowing(seconds), contextlib.suppress(OutOfTime):
            yield

    @contextlib.contextmanager
    def overtime(self) -> Iterator[None]:
        """Allow a little more than the time, for the work that a map can least do without.

        The block ends in silence when that is spent. Each has an allowance of its own, or listing
        the first minima could leave none for joining them.
        """
        left = max(self.left, 0)
        extra = min(_OVERTIME * (self.elapsed + left), _LONGEST_OVERTIME)
        with self.at_most(left + extra):
            yield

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
