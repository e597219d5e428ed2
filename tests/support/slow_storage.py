"""Storage on which each open and read takes 10 ms, and some may never end."""

import subprocess
from pathlib import Path

import numpy as np

# As in slow_storage.cc, which explains them.
COUNTS = ["reads", "opens", "lookups", "read_turns", "turns", "stalled", "stall_from"]


class SlowStorage:
    """`env` slows a program down, and the names in COUNTS tell what it has done."""

    def __init__(self, folder):
        source = Path(__file__).with_suffix(".cc")
        build = ["c++", "-std=c++20", "-shared", "-fPIC", source, "-o", folder / "slow.so"]
        subprocess.run(build, check=True)
        self._counts = np.memmap(folder / "counts", np.int64, "w+", shape=len(COUNTS))
        self.env = {
            "LD_PRELOAD": f"{folder}/slow.so",
            "SLOW_STORAGE": f"{folder}/counts",
            "ASAN_OPTIONS": "verify_asan_link_order=0",
        }

    def __getattr__(self, name):
        return int(self._counts[COUNTS.index(name)])

    def reset(self):
        self._counts[: COUNTS.index("stalled")] = 0

    def stall(self, from_offset):
        """Blocks reads past that offset, in files with "stuck" in their paths. "failing" fails."""
        self._counts[-1] = from_offset + 1

    def recover(self):
        self._counts[-1] = 0
