"""Signs of life on standard error, from a job that turns out to be slow."""

import sys
import time

_QUIET_SECONDS = 2.0
_SECONDS_BETWEEN_LINES_ON_A_TERMINAL = 0.2
_SECONDS_BETWEEN_LINES_IN_A_LOG = 10.0


class Progress:
    """A context. If anything was shown, its end shows the last text."""

    def __init__(self) -> None:
        self._due = time.monotonic() + _QUIET_SECONDS
        self._text = ""
        self._is_shown = False

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *exception: object) -> None:
        if self._is_shown:
            print(self._text, file=sys.stderr, flush=True)

    def show(self, text: str) -> None:
        self._text = f"restride: {text}"
        if time.monotonic() < self._due or sys.stderr is None:
            return
        if sys.stderr.isatty():
            end, pause = "\r", _SECONDS_BETWEEN_LINES_ON_A_TERMINAL
        else:
            end, pause = "\n", _SECONDS_BETWEEN_LINES_IN_A_LOG
        print(self._text, end=end, file=sys.stderr, flush=True)
        self._due, self._is_shown = time.monotonic() + pause, True
