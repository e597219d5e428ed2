"""Prints the seconds until the first batch, and the peak memory. usage: million_files.py ADDRESS"""

import re
import sys
import time
from pathlib import Path

import restride
from restride import transforms as T
from restride.data import ImageFolder, Loader

start = time.monotonic()
dataset = ImageFolder(restride.Client(sys.argv[1]), "million")
loader = Loader(dataset, T.RandomResizedCrop(32), batch_size=256, shuffle=True)
batch = next(iter(loader))
seconds = time.monotonic() - start
assert len(dataset) == 1_000_000 and (batch["label"] == batch["index"] // 1000).all()
loader.state_dict()
print(seconds, 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]))
