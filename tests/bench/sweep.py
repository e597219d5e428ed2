"""Many kinds of loop against NumPy, to find the cliffs that fourteen cases would miss."""

import math
import random

import numpy as np

from tests.bench import native, timing

DTYPES = ["uint8", "float16", "float32", "float64", "complex128"]
EXTENTS = [2, 3, 4, 5, 7, 8, 13, 16, 31, 64, 100, 257, 1024]
LEAST_BYTES, MOST_BYTES = 1 << 20, 48 << 20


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
        if LEAST_BYTES <= view.nbytes <= MOST_BYTES:
            count -= 1
            yield x, operations, view, unaligned(rng, view.shape, dtype, target)


def measure_one(x, operations, view, out):
    contenders = {
        "restride": native.kernel(x, operations, out),
        "numpy": lambda: np.copyto(out, view),
    }
    timing.check("restride", contenders["restride"], out, view)
    seconds = timing.median_seconds(contenders, 0.05)
    steps = [stride // x.itemsize for stride in view.strides]
    return seconds["numpy"] / seconds["restride"], f"{x.dtype}{view.shape}, input strides {steps}"


def report(count):
    results = sorted(measure_one(*case) for case in random_cases(count))
    mean = math.exp(np.mean([math.log(ratio) for ratio, _ in results]))
    print(f"{count} cases; speed as a multiple of NumPy's: geometric mean {mean:.2f}, ten worst:")
    for ratio, description in results[:10]:
        print(f"{ratio:6.2f}  {description}")
