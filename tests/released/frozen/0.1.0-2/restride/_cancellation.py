"""How one thread stops a call that runs on another."""

import threading
from collections.abc import Callable


class Cancellation:
    def __init__(self) -> None:
        self._event = threading.Event()
        self._interrupt: Callable[[], object] = lambda: None

    def cancel(self) -> None:
        self._event.set()
        self._interrupt()

    def is_cancelled(self) -> bool:
        return self._event.is_set()

    def interrupt_with(self, interrupt: Callable[[], object]) -> None:
        """Says how to end the attempt now under way. It may be called twice, or after the end."""
        self._interrupt = interrupt
        if self.is_cancelled():
            interrupt()

    def sleep(self, seconds: float) -> None:
        self._event.wait(seconds)
