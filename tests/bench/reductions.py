"""Reductions and arithmetic in memory, planned and run, beside NumPy and PyTorch."""

import statistics

import numpy as np
import torch

from tests.bench import native, timing
from tests.bench.jobs import use_threads

SHAPE = (256, 256, 256)
AXES = {"first": 0, "last": 2, "all": None}
REDUCTIONS = {
    f"{name}_{dtype}_{place}": (name, dtype, axis)
    for name in ("sum", "mean", "std", "max")
    for dtype in ("float32", "int16")
    for place, axis in AXES.items()
}
CASES = [*REDUCTIONS, "subtract_multiply"]


def volume(dtype):
    return np.random.default_rng(0).normal(1000, 300, SHAPE).astype(dtype)


def by_torch(name, x, axis):
    """PyTorch has no mean or deviation of integers, so it may take the quicker of both floats."""
    dims = tuple(range(x.ndim)) if axis is None else axis
    if name in ("sum", "max"):
        return {"torch": lambda: (torch.sum if name == "sum" else torch.amax)(x, dims)}
    floats = [x.dtype] if x.is_floating_point() else [torch.float32, torch.float64]
    if name == "mean":
        return {f"torch/{to}": lambda to=to: x.mean(dims, dtype=to) for to in floats}
    return {f"torch/{to}": lambda to=to: x.to(to).std(dims, correction=0) for to in floats}


def reduction(name, dtype, axis, threads):
    x = volume(dtype)
    function = getattr(np, name)
    expected = np.asarray(function(x.astype(float), axis))
    out = np.empty_like(function(x, axis))
    axes = {"all_axes": True} if axis is None else {"axes": [axis]}
    operation = {"reduce": {"statistic": f"STATISTIC_{name.upper()}", **axes}}
    peers = {"numpy": lambda: function(x, axis), **by_torch(name, torch.from_numpy(x), axis)}
    return native.kernel(x, [operation], out, threads), out, peers, expected


def subtract_multiply():
    """A plane is taken from every plane, and each row is multiplied by one row."""
    a = volume("float32")
    b, c = a[0], a[1, 0]
    out = np.empty_like(a)
    parts = [{"source": 0, "operations": [{"slice": {"expression": at}}]} for at in ("0", "1, 0")]
    steps = [
        {"binary": {"function": f"BINARY_FUNCTION_{name}", "part": part}}
        for part, name in enumerate(["SUBTRACT", "MULTIPLY"])
    ]
    ta, tb, tc, tout = map(torch.from_numpy, (a, b, c, out))
    peers = {
        "numpy/fresh": lambda: (a - b) * c,
        "numpy/in_place": lambda: np.multiply(np.subtract(a, b, out), c, out),
        "torch/fresh": lambda: (ta - tb) * tc,
        "torch/in_place": lambda: torch.sub(ta, tb, out=tout).mul_(tc),
    }
    ours = native.batch(a, [*parts, {"source": 0, "operations": steps}], out)
    return ours, out, peers, (a - b) * c


def measure(name, threads, seconds):
    use_threads(threads)
    case = reduction(*REDUCTIONS[name], threads) if name in REDUCTIONS else subtract_multiply()
    ours, out, peers, expected = case
    ours()
    np.testing.assert_allclose(out, expected, 1e-7, err_msg="restride gave the wrong answer")
    for who, run in peers.items():
        np.testing.assert_allclose(run(), expected, 1e-4, err_msg=f"{who} gave the wrong answer")
    return timing.median_seconds({"restride": ours, **peers}, seconds)


def show_mean(results):
    timed = {result["case"]: result["seconds"] for result in results if result["case"] in CASES}
    speeds = {name: min(s["numpy"], s["torch"]) / s["restride"] for name, s in timed.items()}
    if speeds:
        slowest = min(speeds, key=speeds.get)
        print(
            f"geometric mean of {len(speeds)} cases of statistics and arithmetic: "
            f"{statistics.geometric_mean(speeds.values()):.2f} times the faster peer's speed, "
            f"least for {slowest} with {speeds[slowest]:.2f}"
        )
