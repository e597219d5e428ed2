"""Saves Fashion-MNIST, from the folder that is its argument, as class folders in ./fashion."""

import gzip
import sys
from pathlib import Path

import numpy as np
from PIL import Image


def read(name, header_bytes):
    return np.frombuffer(gzip.open(Path(sys.argv[1], name)).read(), np.uint8, offset=header_bytes)


for part in ("train", "t10k"):
    pictures = read(f"{part}-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28)
    for i, label in enumerate(read(f"{part}-labels-idx1-ubyte.gz", 8)):
        folder = Path("fashion", part, str(label))
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pictures[i]).save(folder / f"{i}.png")
