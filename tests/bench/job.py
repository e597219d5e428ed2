"""What a job is. Its function writes its files into `root`, which the client's server reads."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np


def as_arrays(result):
    """Of an array, a PyTorch tensor or a list or dict of them. A bfloat16 becomes its bits."""
    if isinstance(result, dict):
        result = [result[name] for name in sorted(result)]
    if isinstance(result, list):
        return [array for item in result for array in as_arrays(item)]
    if str(result.dtype) == "torch.bfloat16":
        import torch

        result = result.view(torch.int16)
    return [np.asarray(result)]


def identical(actual, expected):
    return actual.dtype == expected.dtype and np.array_equal(actual, expected)


@dataclass
class Job:
    draw: Callable  # a random generator -> the arguments of every way
    remote: dict[str, Callable]  # by the contender's name, which starts with "restride_python"
    local: dict[str, Callable]  # the first is the reference
    agrees: Callable = identical  # (actual, expected) -> bool, for each array of a result
    looser: dict[str, Callable] = field(default_factory=dict)  # `agrees` for inexact contenders
    # In place of the reference, if each way has draws of its own: (who, result, *arguments) -> bool
    check: Callable | None = None


def write_noise(path, dtype, shape):
    """Returns the .npy file, mapped."""
    rng = np.random.default_rng(0)
    file = np.lib.format.open_memmap(path, "w+", dtype, shape)
    for block in np.array_split(file.reshape(-1), 64):
        if file.dtype.kind == "f":
            rng.random(dtype=dtype, out=block)
        else:
            block.view(np.uint8)[:] = np.frombuffer(rng.bytes(block.nbytes), np.uint8)
    file.flush()
    # Without the subclass, whose every view costs a microsecond or two.
    return np.asarray(np.load(path, mmap_mode="r"))
