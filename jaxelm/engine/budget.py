"""When a run has to stop: the clock, the step count, or Ctrl-C."""

import contextlib
import math
import signal
import threading
import time
from collections.abc import Iterator
from typing import Any

DEFAULT_PATIENCE, DEFAULT_LIMIT = 20.0, 60.0
"""With no budget: seconds after which a converged low part will do, and seconds at most."""


class Budget:
    """The limits of one call. With no arguments there are none."""

    def __init__(
        self, seconds: float = math.inf, steps: float = math.inf, shared: bool = False
    ) -> None:
        self.started, self.seconds, self.steps = time.monotonic(), seconds, steps
        self.reserve = 0.0
        """Seconds kept back for finishing the map."""
        self._signalled = False
        self._agreed = (0.0, False) if shared else None
        """The last reading that several processes agreed on."""

    def reading(self) -> tuple[float, bool]:
        """This process's own `elapsed` and `interrupted`."""
        return time.monotonic() - self.started, self._signalled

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
        """Seconds still free for searching."""
        return 0.0 if self.interrupted else self.seconds - self.reserve - self.elapsed

    @property
    def spent(self) -> bool:
        """Whether searching must stop now."""
        return self.left <= 0

    @contextlib.contextmanager
    def catching_interrupts(self) -> Iterator[None]:
        """Let a first Ctrl-C end the budget, so that no table is left half updated."""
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
