"""What the commands in the released `command-line.md` must give, by NumPy and Pillow."""

import re
from pathlib import Path

import ml_dtypes
import numpy as np
from PIL import Image


def model_input(photo):
    size = [256 * extent // min(photo.size) for extent in photo.size]
    left, top = (round((extent - 224) / 2) for extent in size)
    crop = photo.resize(size, Image.BILINEAR).crop((left, top, left + 224, top + 224))
    return np.float32(crop).transpose(2, 0, 1) * np.float32(1 / 255)


def answers(x):
    """By words that only one command has: the arrays that it writes, its JSON, or its text.

    An array stands for a file's only one, and a list for all of them, in the order of their names.
    A string is a part of the text, and a pattern all of it.
    """
    photos = [Image.open(path) for path in sorted(Path("docs/photos").glob("*.jpg"))]
    greys = [photo.convert("L").resize((128, 96), Image.BICUBIC) for photo in photos]
    rows = [np.concatenate([row[:n][::-1], row[n:]]) for row, n in zip(x, [3, 1, 2], strict=True)]
    padded = np.pad(x, [(0, 0), (0, 8), (0, 8), (0, 0)])
    windows = [padded[:, i : i + 16, j : j + 16] for i, j in [(0, 0), (8, 4), (24, 24)]]
    return {
        "[..., 8:24, ::-1]": x[..., 8:24, ::-1],
        "--strides -2": x[:, ::-2],
        "--size 1,16,16,-1": x[:1, 8:24, 8:24],
        "--view-shape": np.lib.stride_tricks.as_strided(x.ravel()[9:], (4, 4), (4, 12)),
        "--axes 1,-1": x[:, ::-1, :, ::-1],
        "reverse-sequence": np.stack(rows),
        "promote": {"shape": [8, 7, 6], "dtype": "float64"},
        "infer-format": {
            "base_format": "NCHW",
            "storage_format": "NC1HWC0",
            "storage_shape": [2, 3, 7, 7, 16],
        },
        "--cast bf16": x[:, 8:24].transpose(0, 3, 1, 2).astype(ml_dtypes.bfloat16),
        "explain": "shape: [2, 34, 34, 3]\n",
        "show y.safetensors": "shape: [3, 3, 16, 32]\ndtype: bfloat16\n",
        "ls y.safetensors": "9216  tensor  bfloat16[3, 3, 16, 32]\n",
        "health": re.compile("SERVING\n"),
        "show x.npy": f"{x[0, :2, :4, 0]}\n",
        "--take": np.stack([x[2, :, ::-1], x[0]]).clip(None, 4096),
        "--windows": np.stack(windows),
        "x.npy x.npy": x[[1, 0, 1, 0]],
        "--all-tensors": [np.ones(4, "f4"), np.ones((4, 4), "f4")],
        "--tensor weight": [np.ones(16, "f4"), np.ones((16, 4), "f4")],
        "--resize-shorter": np.stack([model_input(photo) for photo in photos]),
        "96,128:cubic": np.hstack(greys),
        "| restride show -": "shape: [2, 32, 32, 3]\ndtype: float32\n",
        "gunzip": "float32[32, 32]\n",
        "| wc -c": re.compile(r"\d{5,6}\n"),
        "--server": "x.npy",
    }
