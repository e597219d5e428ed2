"""A remote tensor as a Dask array."""

import math
from typing import Any

import numpy as np

from restride import _batch, _chunk_grid
from restride._arguments import Shape
from restride._errors import invalid
from restride._lazy_tensor import LazyTensor, chain_of


def to_dask(tensor: LazyTensor, chunks: Any) -> Any:
    try:
        import dask.array
    except ImportError as error:
        raise ImportError("to_dask needs Dask: pip install 'dask[array]'") from error

    chain = chain_of(tensor)
    local_bytes = _batch.local_bytes(_batch.Batch([chain]).sources)
    is_local = isinstance(chain.source, np.ndarray) and not chain.operand_depth
    if is_local or local_bytes > _batch.MAX_INLINE_BYTES:
        raise invalid(
            "every block would upload the whole local array; pass that to dask.array.from_array, "
            "and run the chain in map_blocks"
        )
    if chunks is None:
        max_bytes = dask.utils.parse_bytes(dask.config.get("array.chunk-size"))
        max_elements, grid = max_bytes // tensor.dtype.itemsize, _chunk_grid.of(chain)
        if grid is None:
            chunks = _whole_rows(tensor.shape, max_elements)
        else:
            chunks = _whole_chunks(grid, max_elements)
    # Without `meta`, Dask would take the blocks for remote tensors, and fetch empty ones to see.
    meta = np.empty((0,) * tensor.ndim, tensor.dtype)
    return dask.array.from_array(tensor, chunks, fancy=False, meta=meta)


def _whole_chunks(grid: _chunk_grid.Grid, max_elements: int) -> tuple[Shape, ...]:
    """No two blocks decode the same chunk, so a block is at least one chunk."""
    chunk_elements = math.prod(max(1, min(axis.chunk, len(axis.positions))) for axis in grid)
    counts = _whole_rows(tuple(axis.chunk_count for axis in grid), max_elements // chunk_elements)
    return tuple(axis.blocks(count) for axis, count in zip(grid, counts, strict=True))


def _whole_rows(shape: Shape, max_elements: int) -> Shape:
    """Splits the outer axes. Dask would choose cubes, which are many short reads of a file."""
    chunks: list[int] = []
    for extent in reversed(shape):
        chunks.insert(0, max(1, min(extent, max_elements)))
        max_elements //= max(1, extent)
    return tuple(chunks)
