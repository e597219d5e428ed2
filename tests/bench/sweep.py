"""Many kinds of loop against NumPy, to find the cliffs that fourteen cases would miss."""

import functools
import math
import random

import numpy as np

from tests.bench import native, timing

DTYPES = ["uint8", "float16", "float32", "float64", "complex128"]
EXTENTS = [2, 3, 4, 5, 7, 8, 13, 16, 31, 64, 100, 257, 1024]
LEAST_BYTES, MOST_BYTES = 1 << 20, 48 << 20
MOST_INDICES = 1_000_000


def random_step(rng, x):
    """An operation that NumPy does as a view, so that its whole chain is one copy too."""
    kind = rng.choice(["slice", "reverse", "transpose", "broadcast"])
    if kind == "slice":
        texts = [rng.choice([":", ":", "1:", ":-1", "::2", "::3", "::-2"]) for _ in x.shape]
        index = [slice(*(int(n) if n else None for n in text.split(":"))) for text in texts]
        return {"slice": {"expression": ",".join(texts)}}, x[tuple(index)]
    axes = rng.sample(range(x.ndim), x.ndim)
    if kind == "reverse":
        axes = axes[: rng.randint(1, x.ndim)]
        return {"reverse": {"axes": axes}}, np.flip(x, axes)
    if kind == "transpose":
        return {"transpose": {"axes": axes}}, x.transpose(axes)
    shape = [rng.choice(EXTENTS[:9]) if extent == 1 else extent for extent in x.shape]
    return {"broadcast": {"shape": shape}}, np.broadcast_to(x, shape)


def random_ending(rng, part, view):
    """A copy of the view, a gather from it, or a join: its parts, shape, NumPy's way, and words."""
    kind, axis = rng.choice(["copy"] * 4 + ["gather", "join"]), rng.randrange(view.ndim)
    if kind == "copy" or view.size == 0:
        return [part], view.shape, lambda out: np.copyto(out, view), ""
    shape = list(view.shape)
    if kind == "gather":
        shape[axis] = min(shape[axis], MOST_INDICES)
        indices = np.random.default_rng(0).integers(view.shape[axis], size=shape[axis])
        part["operations"].append(
            {"gather": {"arrays": [{"axis": axis, "indices": indices.tolist()}]}}
        )
        # In the default mode NumPy would write to a buffer first.
        in_numpy = functools.partial(np.take, view, indices, axis, mode="clip")
        return [part], shape, in_numpy, f", gathered along {axis}"
    count = rng.choice([2, 3, 8])
    shape[axis] *= count
    parts = [*[part] * count, {"concatenate": {"parts": range(count), "axis": axis}}]
    in_numpy = functools.partial(np.concatenate, [view] * count, axis)
    return parts, shape, in_numpy, f", {count} joined along {axis}"


def unaligned(rng, shape, dtype, data):
    """An array that starts on an element, but not on a vector."""
    start = rng.randrange(4)
    return data.view(dtype)[start : start + math.prod(shape)].reshape(shape)


def random_cases(count):
    rng = random.Random(0)
    source = np.random.default_rng(0).integers(0, 120, MOST_BYTES + 64, np.uint8)
    target = np.zeros_like(source)
    while count > 0:
        dtype = np.dtype(rng.choice(DTYPES))
        shape = [rng.choice([1, *EXTENTS]) for _ in range(rng.randint(0, 3))]
        elements = int(2 ** rng.uniform(20, 25.5)) // dtype.itemsize
        shape.insert(rng.randint(0, len(shape)), max(elements // math.prod(shape), 1))
        if math.prod(shape) * dtype.itemsize > MOST_BYTES:
            continue
        x = view = unaligned(rng, shape, dtype, source)
        operations = []
        for _ in range(rng.randint(1, 3)):
            operation, view = random_step(rng, view)
            operations.append(operation)
        parts, shape, in_numpy, words = random_ending(
            rng, {"source": 0, "operations": operations}, view
        )
        if LEAST_BYTES <= math.prod(shape) * dtype.itemsize <= MOST_BYTES:
            count -= 1
            steps = [stride // x.itemsize for stride in view.strides]
            description = f"{dtype}{view.shape}, input strides {steps}{words}"
            yield x, parts, in_numpy, unaligned(rng, shape, dtype, target), description


def measure_one(x, parts, in_numpy, out, description):
    contenders = {"restride": native.batch(x, parts, out), "numpy": lambda: in_numpy(out)}
    expected = np.empty_like(out)
    in_numpy(expected)
    timing.check("restride", contenders["restride"], out, expected)
    seconds = timing.median_seconds(contenders, 0.05)
    return seconds["numpy"] / seconds["restride"], description


def report(count):
    results = sorted(measure_one(*case) for case in random_cases(count))
    mean = math.exp(np.mean([math.log(ratio) for ratio, _ in results]))
    print(f"{count} cases; speed as a multiple of NumPy's: geometric mean {mean:.2f}, ten worst:")
    for ratio, description in results[:10]:
        print(f"{ratio:6.2f}  {description}")
