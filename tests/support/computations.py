"""Random statistics, arithmetic, warps, blurs and noise, as further makers for `chains`.

Where the contract allows more than one result, a server computes that one operation. Its answer is
checked against the bounds, and the chain then goes on from it. So every whole chain has one right
answer, bit for bit, and no tolerance reaches a later step.
"""

import functools
import math
import warnings

import numpy as np

from tests.support import bounds, chains, oracle, stock
from tests.support.bounds import Bounds
from tests.support.chains import random_array, some_axes

UNARY = ["negative", "abs", "sqrt", "exp", "log"]
BINARY = [*["add", "subtract", "multiply", "divide"] * 2, "power", "minimum", "maximum"]
STATISTICS = ["sum", "mean", "var", "std", "min", "max"]
NUMBERS = [0, 1, -1, 2, 3, 7, -100, 255, 10**6, 2**63, 0.5, 2.0, -0.0, 0.1, -2.75, 1e9, math.inf]


def is_float(dtype):
    return dtype.kind not in "biuc"


def is_filtered(dtype):
    return is_float(dtype) or dtype.name in ("uint8", "uint16", "int16")


def for_real_values(maker):
    """NumPy's warnings are about the very cases that are wanted."""

    @functools.wraps(maker)
    def quiet(self, rng, x, *more):
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            return None if x.dtype.kind == "c" else maker(self, rng, x, *more)

    return quiet


class Makers:
    def __init__(self, stub):
        self.stub = stub
        self.computing = [self.reduce] * 4 + [self.with_number] * 3 + [self.unary] * 2
        self.computing += [self.histogram, self.warp, self.warp, self.blur, self.add_noise]
        self.everything = chains.EVERYTHING + self.computing

    def settled(self, operation, allowed, x, *operand):
        """Returns what a maker does."""
        if not isinstance(allowed, Bounds):
            return operation, allowed
        alone = {"binary": {**operation["binary"], "part": 0}} if operand else operation
        parts = [{"source": 1}] * len(operand) + [{"source": 0, "operations": [alone]}]
        try:
            [actual] = stock.to_arrays(stock.transform_batch(self.stub, [x, *operand], parts))
            allowed.check(actual)
        except Exception as error:
            inputs = [f"{each.dtype}{each.shape}" for each in (x, *operand)]
            raise AssertionError(f"{operation} on {inputs}") from error
        return operation, actual

    @for_real_values
    def reduce(self, rng, x, keep_dims=False):
        statistic = rng.choice(STATISTICS)
        keep_dims, skip_nan = keep_dims or rng.random() < 0.4, rng.random() < 0.4
        fields = {"statistic": f"STATISTIC_{statistic.upper()}"}
        fields |= {"keep_dims": keep_dims, "skip_nan": skip_nan}
        if rng.random() < 0.15:
            fields["all_axes"] = True
        else:
            fields["axes"] = some_axes(
                rng, x.ndim, min(x.ndim, rng.choice([0, *[1, 1, 1, 2] * 3, 3]))
            )
        axes = tuple(fields.get("axes", range(x.ndim)))
        if statistic in ("var", "std"):
            fields["ddof"] = rng.choice([0, 0, 0, 1, 1, 0.5, 3])
        if statistic in ("min", "max"):
            if any(x.shape[axis] == 0 for axis in axes):
                return None
            function = getattr(np, "nan" * skip_nan + statistic)
            allowed = oracle.ufunc(functools.partial(function, axis=axes, keepdims=keep_dims), x)
            if is_float(x.dtype):
                allowed = Bounds.within_ulps(allowed, 0)
        elif statistic == "sum" and not is_float(x.dtype):
            allowed = np.asarray(x.sum(axes, keepdims=keep_dims))
        elif math.prod(n for n in x.shape if n) > chains.MAX_ELEMENTS:
            return None  # an empty tensor can have a large result
        else:
            dtype = x.dtype if is_float(x.dtype) else np.dtype(np.float64)
            ddof = fields.get("ddof", 0)
            allowed = bounds.moment(x, statistic, axes, keep_dims, skip_nan, ddof, dtype)
        return self.settled({"reduce": fields}, allowed, x)

    @for_real_values
    def histogram(self, rng, x):
        low = rng.choice([0, -128, -100.0, 0.5, rng.uniform(-300, 300)])
        high = low + rng.choice([0, 1, 255, 256, 65536, 1e12, rng.uniform(0, 500)])
        bins = rng.choice([1, 2, 10, 51, 256, 1000])
        values = x.astype(np.float32) if oracle.is_small_float(x.dtype) else x
        try:
            counts, edges = np.histogram(values, bins, (float(low), float(high)))
        except (ValueError, IndexError):
            return None  # the dtype cannot tell the edges apart
        if not np.isfinite(edges).all():
            return None
        return {"histogram": {"bins": bins, "low": low, "high": high}}, counts

    @for_real_values
    def unary(self, rng, x):
        name = rng.choice(UNARY)
        if name == "negative" and x.dtype == bool:
            return None
        allowed = oracle.ufunc(getattr(np, name), x)
        if name in ("exp", "log"):
            allowed = Bounds.within_ulps(allowed, 4)
        return self.settled({"unary": {"function": f"UNARY_FUNCTION_{name.upper()}"}}, allowed, x)

    def with_number(self, rng, x):
        number = rng.choice(NUMBERS)
        kind = "float" if isinstance(number, float) else "uint" if number >= 2**63 else "int"
        return self.binary(rng, x, number, {"number": {f"{kind}_value": number}})

    @for_real_values
    def binary(self, rng, x, other, operand):
        """`operand` has the fields that name `other`."""
        name, is_first = rng.choice(BINARY), rng.random() < 0.4
        arrays = [other] if isinstance(other, np.ndarray) else []
        try:
            allowed = oracle.ufunc(getattr(np, name), x, other, swapped=is_first)
        except (TypeError, ValueError, OverflowError):
            return None
        if allowed.dtype.kind == "c":
            return None
        if name == "power" and allowed.dtype.kind == "i" and np.any((x if is_first else other) < 0):
            return None  # which NumPy lets pass if the result is empty
        if is_float(allowed.dtype) and name in ("power", "minimum", "maximum"):
            allowed = Bounds.within_ulps(allowed, 4 if name == "power" else 0)
        fields = {"function": f"BINARY_FUNCTION_{name.upper()}", "operand_first": is_first}
        return self.settled({"binary": fields | operand}, allowed, x, *arrays)

    @for_real_values
    def warp(self, rng, x):
        if x.ndim < 2 or x.size == 0:
            return None
        axes = some_axes(rng, x.ndim, rng.randint(2, min(x.ndim, 3)))
        extents = np.array(x.shape)[axes]
        size = [rng.choice([n, n, rng.randint(1, n + 3)]) for n in extents.tolist()]
        if x.size // extents.prod() * math.prod(size) > chains.MAX_ELEMENTS:
            return None
        # In 64ths, so that every position is exact, and many fall on edges and centres.
        steps = rng.choice([1, 2, 64, 64])
        turn = np.eye(len(axes)) + [[rng.uniform(-0.7, 0.7) for _ in axes] for _ in axes]
        shift = extents / 2 - turn @ size / 2 + [rng.uniform(-1, 1) for _ in axes]
        matrix = np.round(np.c_[turn, shift] * steps) / steps
        fill = random_array(rng, x.dtype, [1])
        method = "linear" if is_filtered(x.dtype) and rng.random() < 0.75 else "nearest"
        fields = {"matrix": matrix.ravel().tolist(), "size": size, "axes": axes}
        fields["method"] = f"RESIZE_METHOD_{method.upper()}"
        fields["fill"] = [{"raw_value": fill.tobytes()}]
        model = bounds.linear_warp if method == "linear" else oracle.nearest_warp
        return self.settled({"warp": fields}, model(x, matrix, size, axes, fill), x)

    @for_real_values
    def blur(self, rng, x):
        if x.ndim == 0 or x.size == 0 or not is_filtered(x.dtype):
            return None
        axes = some_axes(rng, x.ndim, rng.randint(1, x.ndim))
        sigmas = [rng.choice([0, 0.5, 1, rng.uniform(0.1, 3)]) for _ in axes]
        operation = {"blur": {"sigma": sigmas, "axes": axes}}
        return self.settled(operation, bounds.blur(x, sigmas, axes), x)

    @for_real_values
    def add_noise(self, rng, x):
        """Only the seed and the flat position decide the noise, so a row of zeros shows it."""
        if not is_float(x.dtype):
            return None
        seed, stddev = rng.getrandbits(64), rng.choice([1, 0.01, rng.uniform(0, 50)])
        unit = {"add_noise": {"stddev": 1, "seed": seed}}
        noise = stock.to_array(stock.transform(self.stub, np.zeros(x.size + 1), unit))
        assert abs(noise.mean()) < 6 / noise.size**0.5 and noise.any()
        result = np.asarray(bounds.wide(x) + stddev * noise[:-1].reshape(x.shape))
        result = result if x.dtype == np.float64 else result.astype(np.float32)
        return {"add_noise": {"stddev": stddev, "seed": seed}}, oracle.cast(result, x.dtype)

    def random_expression(self, rng, x):
        """Arithmetic between tensors. Returns what `chains.random_batch` does."""
        sources, parts, values = [x], [], {}
        start, operations = {"source": 0}, []

        def add_part(start, operations, value):
            parts.append({**start, "operations": operations})
            values[len(parts) - 1] = value
            return len(parts) - 1

        def broadcasting_source():
            shape = [rng.choice([n, n, 1]) if n != 1 else rng.choice([1, 3]) for n in x.shape]
            shape = rng.choice([shape, shape, shape[rng.randint(0, x.ndim) :], [2, *shape]])
            sources.append(random_array(rng, rng.choice([x.dtype, None]), shape))
            flips, value = chains.random_chain(
                rng, sources[-1], rng.randint(0, 1), [chains.reverse]
            )
            return add_part({"source": len(sources) - 1}, flips, value)

        for _ in range(rng.randint(1, 4)):
            more, x = chains.random_chain(rng, x, rng.choice([0, 0, 1, 2]), self.everything)
            operations += more
            if rng.random() < 0.5 and 2 * math.prod(n if n != 1 else 3 for n in x.shape) < 10**5:
                operand = broadcasting_source()
            else:
                start, operations = {"part": add_part(start, operations, x)}, []
                operand = rng.choice([start["part"], *values])
                if rng.random() < 0.7 and (made := self.reduce(rng, x, True)):
                    operand = add_part(start, [made[0]], made[1])
            other = values[operand]
            pairs = zip(x.shape[::-1], other.shape[::-1], strict=False)
            shared = math.prod(a for a, b in pairs if a == b and a)
            if x.size * other.size <= chains.MAX_ELEMENTS * shared and (
                made := self.binary(rng, x, other, {"part": operand})
            ):
                operations.append(made[0])
                x = made[1]
        more, x = chains.random_chain(rng, x, rng.choice([0, 0, 1, 2]), self.everything)
        add_part(start, operations + more, x)
        return sources, parts, values
