"""How the time of a call from Python follows the number of things in it, building it included.

A case writes its files into the folder `name`. It gives a function to time, and that one's result.
"""

import contextlib
import functools
import os
import tempfile
from pathlib import Path

import numpy as np
import safetensors.numpy

import restride
from restride import transforms as T
from tests.bench import timing
from tests.bench.jobs import write_photos
from tests.support.processes import MIB, Server


def table(root, client, name):
    x = np.arange(100_000 * 16, dtype=np.int32).reshape(-1, 16)
    np.save(root / name / "table.npy", x)
    return x, client.open(f"{name}/table.npy")


def parts(root, client, name, count):
    x, t = table(root, client, name)
    ids = np.random.default_rng(0).choice(len(x), count, replace=False).tolist()
    return lambda: restride.stack([t[i] for i in ids]).numpy(), x[ids]


def indices(root, client, name, count):
    x, t = table(root, client, name)
    ids = np.random.default_rng(0).integers(0, len(x), count)
    return lambda: t[ids].numpy(), x[ids]


def tensors_in_a_file(root, client, name, count):
    x = np.arange(count * 16, dtype=np.int32).reshape(count, 16)
    path = f"{name}/model.safetensors"
    safetensors.numpy.save_file({f"{i:06}": row for i, row in enumerate(x)}, root / path)
    return lambda: list(client.fetch(client.open_tensors(path)).values()), x


def files_in_a_folder(root, client, name, count):
    names = [f"{i:06}" for i in range(count)]
    for file in names:
        os.mknod(root / name / file)
    return lambda: [entry.name for entry in client.list_tensors(name)], names


SMALLER_COUNTS = {parts: 1600, indices: 100_000, tensors_in_a_file: 2000, files_in_a_folder: 20_000}


def report_samples(seconds, count=256):
    """Each size has a server of its own, whose peak memory is then that size's."""
    crop = [T.RandomResizedCrop(224), T.RandomHorizontalFlip()]
    recipe = T.Compose([*crop, T.TrivialAugmentWide(), T.PILToTensor()])
    with contextlib.ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        originals = write_photos(root, count)
        names = [f"{copy}-{name}" for copy in range(10) for name in originals]
        for name, original in zip(names, originals * 10, strict=True):
            os.link(root / original, root / name)
        servers, contenders = {}, {}
        for size, paths in [("small", originals), ("large", names)]:
            servers[size] = stack.enter_context(Server("--data-root", root))
            client, seeds = restride.Client(servers[size].address), np.arange(len(paths)) % count
            contenders[size] = functools.partial(client.map, recipe, paths, seeds)
        small, large = (run().values for run in contenders.values())
        if not all(np.array_equal(tenth, small) for tenth in np.split(large, 10)):
            raise AssertionError("samples gave the wrong answer")
        times = timing.median_seconds(contenders, seconds)
        peaks = [server.peak_resident_bytes() / MIB for server in servers.values()]
    print(
        f"{'samples':18} {count} take {times['small'] * 1e3:.1f} ms, and ten times as many "
        f"{times['large'] / times['small']:.1f} times the time; the server's memory is "
        f"{peaks[0]:.0f} and {peaks[1]:.0f} MiB",
        flush=True,
    )


def report(seconds):
    report_samples(seconds)
    for case, count in SMALLER_COUNTS.items():
        with tempfile.TemporaryDirectory() as root, Server("--data-root", root) as server:
            client, contenders = restride.Client(server.address), {}
            for name, factor in [("small", 1), ("large", 10)]:
                Path(root, name).mkdir()
                contenders[name], expected = case(Path(root), client, name, count * factor)
                if not np.array_equal(contenders[name](), expected):
                    raise AssertionError(f"{case.__name__} gave the wrong answer")
            # Ten in a row, or the median would hide that some pay for a full garbage collection.
            small = contenders.pop("small")
            contenders["ten small"] = lambda small=small: [len(small()) for _ in range(10)]
            times = timing.median_seconds(contenders, seconds)
            times["small"] = times["ten small"] / 10
        print(
            f"{case.__name__:18} {count} take {times['small'] * 1e3:.1f} ms, and ten times as many "
            f"{times['large'] / times['small']:.1f} times the time",
            flush=True,
        )
