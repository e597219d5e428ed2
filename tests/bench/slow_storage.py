"""A batch of pictures from storage where each open and read takes 10 ms, and from a quick disk."""

import tempfile
from pathlib import Path

import numpy as np

import restride
from tests.bench import timing
from tests.bench.jobs import write_photos
from tests.support.processes import Server
from tests.support.slow_storage import SlowStorage

CASE = "slow_storage"


def fetch(client, names):
    """Resizes, crops and normalises them."""
    photos = client.open_files(names)
    x = restride.stack([photo.resize(shorter=256).center_crop((224, 224)) for photo in photos])
    x = x.transpose(0, 3, 1, 2).astype("float32").normalize([124, 116, 104], [58, 57, 57], axis=1)
    return x.numpy()


def measure(seconds):
    with tempfile.TemporaryDirectory() as root:
        names, env = write_photos(Path(root), 256), SlowStorage(Path(root)).env
        with Server("--data-root", root) as quick, Server("--data-root", root, env=env) as slow:
            near, far = restride.Client(quick.address), restride.Client(slow.address)
            if not np.array_equal(fetch(near, names), fetch(far, names)):
                raise AssertionError("the two gave different answers")
            ways = {"quick": lambda: fetch(near, names), "slow": lambda: fetch(far, names)}
            return {"seconds": timing.median_seconds(ways, seconds)}
