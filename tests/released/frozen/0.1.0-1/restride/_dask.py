"""A remote tensor as a Dask array."""

from typing import Any

import numpy as np

from restride._arguments import Shape
from restride._errors import invalid
from restride._lazy_tensor import LazyTensor, chain_of


def to_dask(tensor: LazyTensor, chunks: Any) -> Any:
    try:
        import dask.array
    except ImportError as error:
        raise ImportError("to_dask needs Dask: pip install 'dask[array]'") from error

    if isinstance(chain_of(tensor).source, np.ndarray):
        raise invalid(
            "every block would upload the whole local array; pass that to dask.array.from_array, "
            "and run the chain in map_blocks"
        )
    if chunks is None:
        max_bytes = dask.utils.parse_bytes(dask.config.get("array.chunk-size"))
        chunks = _whole_rows(tensor.shape, max_bytes // tensor.dtype.itemsize)
    # Without `meta`, Dask would take the blocks for remote tensors, and fetch empty ones to see.
    meta = np.empty((0,) * tensor.ndim, tensor.dtype)
    return dask.array.from_array(tensor, chunks, fancy=False, meta=meta)


def _whole_rows(shape: Shape, max_elements: int) -> Shape:
    """Splits the outer axes. Dask would choose cubes, which are many short reads of a file."""
    chunks: list[int] = []
    for extent in reversed(shape):
        chunks.insert(0, max(1, min(extent, max_elements)))
        max_elements //= max(1, extent)
    return tuple(chunks)
