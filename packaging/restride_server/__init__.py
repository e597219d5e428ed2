"""The programs of restride. They lie in bin/, from where they find their libraries and helper."""

import os
import signal
import sys
from typing import NoReturn

# Not pathlib, whose import would delay every command.
BIN = os.path.join(os.path.dirname(os.path.abspath(__file__)), "bin")


def run_command_line() -> NoReturn:
    _become("restride")


def run_server() -> NoReturn:
    _become("restride-server")


def _become(name: str) -> NoReturn:
    # Python ignores these two, and a program would inherit that.
    for number in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(number, signal.SIG_DFL)
    os.execv(os.path.join(BIN, name), [name, *sys.argv[1:]])
