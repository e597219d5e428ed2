"""The kernel cases: one job each, as restride and each peer would best do it."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import torch

from tests.support import oracle

MEAN = np.array([123.675, 116.28, 103.53], np.float32)
STDDEV = np.array([58.395, 57.12, 57.375], np.float32)
OPEN_END = -(2**63)


@dataclass
class Case:
    dtype: str
    shape: tuple
    operations: list
    reference: Callable  # x -> the right answer
    numpy: list  # ways, each (x, out) -> None
    torch: list  # ways, each (x, out) -> None or a new tensor
    onnx: list = field(default_factory=list)  # nodes: (op, constant inputs, attributes)

    def make_input(self):
        pixels = np.random.default_rng(0).integers(0, 256, self.shape, np.uint8)
        return pixels.astype(self.dtype)


def copying(view):
    """The peer describes the result as a view, and copies that."""

    def run(x, out):
        source = view(x)
        out.reshape(source.shape)[...] = source

    return run


def onnx_slice(starts, ends, axes, steps):
    return "Slice", [np.array(v, np.int64) for v in (starts, ends, axes, steps)], {}


def sliced(dtype, shape, expression, index, node):
    ways = [copying(lambda x: x[index])]
    operations = [{"slice": {"expression": expression}}]
    return Case(dtype, shape, operations, lambda x: x[index], ways, ways, [node])


def flipped(dtype, shape, axis):
    def by_channel(x, out):
        for channel in range(3):
            mirrored = x[..., 2 - channel] if axis == 3 else np.flip(x[..., channel], axis)
            out[..., channel] = mirrored

    def select(x, out):
        torch.index_select(x, axis, torch.arange(shape[axis] - 1, -1, -1), out=out)

    return Case(
        dtype,
        shape,
        [{"reverse": {"axes": [axis]}}],
        lambda x: np.flip(x, axis),
        [copying(lambda x: np.flip(x, axis))] + [by_channel] * (shape[-1] == 3),
        [lambda x, out: torch.flip(x, [axis])] + [select] * (axis == 0),
        [onnx_slice([-1], [OPEN_END], [axis], [-1])],
    )


def sequences(dtype, shape, batch, seq):
    lengths = np.random.default_rng(1).integers(1, shape[seq] + 1, shape[batch])

    def by_row(x, out):
        source, target = x.swapaxes(0, batch), out.swapaxes(0, batch)
        for row, length in enumerate(lengths.tolist()):
            target[row, :length] = source[row, length - 1 :: -1]
            target[row, length:] = source[row, length:]

    def positions():
        time = np.arange(shape[seq], dtype=np.int32)
        mirrored = lengths.astype(np.int32)[:, None] - 1 - time
        index = np.where(mirrored >= 0, mirrored, time)
        return index if batch == 0 else index.T[..., None]

    def gather(x, out):
        torch.gather(x, seq, torch.from_numpy(positions()).long().expand(shape), out=out)

    fields = {"lengths": lengths.tolist(), "batch_axis": batch, "seq_axis": seq}
    return Case(
        dtype,
        shape,
        [{"reverse_sequence": fields}],
        lambda x: oracle.reverse_sequence(x, **fields),
        [by_row, lambda x, out: np.take_along_axis(x, positions(), seq)],
        [gather],
        [("ReverseSequence", [lengths], {"batch_axis": batch, "time_axis": seq})],
    )


def permuted(dtype, shape, axes, operation=None, split=None):
    split = split or shape
    return Case(
        dtype,
        shape,
        [operation or {"transpose": {"axes": axes}}],
        lambda x: x.reshape(split).transpose(axes),
        [copying(lambda x: x.reshape(split).transpose(axes))],
        [copying(lambda x: x.reshape(split).permute(axes))],
        [("Reshape", [np.array(split)], {}), ("Transpose", [], {"perm": axes})],
    )


def image_chain(batch=64):
    mean, stddev = MEAN[:, None, None], STDDEV[:, None, None]

    def window(x):
        return x[:, 16:240, 239:15:-1, ::-1].transpose(0, 3, 1, 2)

    def by_image(x, out):
        for image, target in zip(window(x), out, strict=True):
            target[...] = image
            target -= mean
            target /= stddev

    def in_torch(x, out):
        out.copy_(x[:, 16:240, 16:240].permute(0, 3, 1, 2).contiguous().flip([1, 3]))
        out.sub_(torch.from_numpy(mean)).div_(torch.from_numpy(stddev))

    return Case(
        "uint8",
        (batch, 256, 256, 3),
        [
            {"slice": {"expression": ":, 16:240, 16:240"}},
            {"reverse": {"axes": [2, 3]}},
            {"transpose": {"axes": [0, 3, 1, 2]}},
            {"cast": {"dtype": "DTYPE_FLOAT32"}},
            {"normalize": {"mean": MEAN.tolist(), "stddev": STDDEV.tolist(), "axis": 1}},
        ],
        lambda x: (window(x).astype(np.float32) - mean) / stddev,
        [by_image],
        [in_torch],
        [
            ("Transpose", [], {"perm": [0, 3, 1, 2]}),
            onnx_slice([-1, 16, 239], [OPEN_END, 240, 15], [1, 2, 3], [-1, 1, -1]),
            ("Cast", [], {"to": 1}),
            ("Sub", [mean], {}),
            ("Div", [stddev], {}),
        ],
    )


MATRIX, IMAGES = (4096, 4096), (64, 512, 512, 3)
CASES = {
    "crop": sliced(
        "float32",
        (64, 3, 256, 256),
        ":, :, 16:240, 16:240",
        np.s_[:, :, 16:240, 16:240],
        onnx_slice([16, 16], [240, 240], [2, 3], [1, 1]),
    ),
    "step2": sliced(
        "float32", MATRIX, "::2, ::2", np.s_[::2, ::2], onnx_slice([0, 0], MATRIX, [0, 1], [2, 2])
    ),
    "channel": sliced("uint8", IMAGES, "..., 1:2", np.s_[..., 1:2], onnx_slice([1], [2], [3], [1])),
    "flip_rows": flipped("float32", MATRIX, 0),
    "flip_last": flipped("float32", MATRIX, 1),
    "hflip_rgb": flipped("uint8", IMAGES, 2),
    "bgr_rgb": flipped("uint8", IMAGES, 3),
    "revseq_time": sequences("float32", (512, 96, 256), batch=1, seq=0),
    "revseq_tokens": sequences("int32", (100000, 128), batch=0, seq=1),
    "transpose": permuted("float32", MATRIX, [1, 0]),
    "hwc_chw": permuted("uint8", IMAGES, [0, 3, 1, 2]),
    "nc1hwc0": permuted(
        "float16",
        (32, 64, 112, 112),
        [0, 1, 3, 4, 2],
        {"to_format": {"format": "FORMAT_NC1HWC0"}},
        (32, 4, 16, 112, 112),
    ),
    "fractal_nz": permuted(
        "float16",
        (4096, 6144),
        [2, 0, 1, 3],
        {"to_format": {"format": "FORMAT_FRACTAL_NZ"}},
        (256, 16, 384, 16),
    ),
    "image_chain": image_chain(),
}
ROUND_TRIPS = {
    "rpc_flip_rows": CASES["flip_rows"],
    "rpc_bgr_rgb": CASES["bgr_rgb"],
    "rpc_image_chain": CASES["image_chain"],
    "rpc_small": flipped("float32", (32, 32), 0),
}
