"""The blocking client and its tensor."""

from __future__ import annotations

import functools
import pickle
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, SupportsIndex, TypeVar, overload

from numpy.typing import DTypeLike

from restride import _collections, _dask, _dlpack, _files, _maps, _pictures, _queries, _transfer
from restride._arguments import Integers, Shape
from restride._arrays import Array
from restride._base_client import BaseClient
from restride._connection import Call
from restride._dtypes import Dtype, DtypeLike
from restride._files import Entry
from restride._indexing import Index
from restride._lazy_tensor import LazyTensor, chain_of
from restride._mapped import Mapped
from restride._queries import Explanation, FormatInfo
from restride._settings import PathLike
from restride._transfer import Progress

if TYPE_CHECKING:
    import dask.array
    from torch import Tensor
    from typing_extensions import Self

_Name = TypeVar("_Name")


class RemoteTensor(LazyTensor):
    """A tensor that a server computes, in one call, when `numpy` or `numpy.asarray` asks for it.

    Get one from `Client.tensor`, `open` or `decode`. It is immutable and can be pickled.
    """

    def numpy(self, *, out: Array | None = None, progress: Progress | None = None) -> Array:
        """Fetches the result.

        Args:
            out: An array of the result's shape and dtype, to fill and return instead of a new one.
                After an error its content is undefined.
            progress: Called with the size of each piece of the result as it arrives. The sizes
                add up to `nbytes`, whatever is retried.
        """
        return _transfer.fetch(Call(self._connection), self._chain, out, progress)

    def torch(self, out: Tensor | None = None, progress: Progress | None = None) -> Tensor:
        """As `numpy`, but into a PyTorch tensor. `out` may be in pinned or shared memory."""
        return _transfer.fetch_torch(Call(self._connection), self._chain, out, progress)

    def explain(self) -> Explanation:
        """Asks the server how it would compute the result. No tensor data moves."""
        return _queries.explain(Call(self._connection), self._chain)

    def to_dask(self, chunks: Any = None) -> dask.array.Array:
        """A Dask array whose every block fetches its own window of a tensor from `Client.open`.

        By default a block is whole stored chunks, or else whole rows, up to Dask's
        `array.chunk-size`. `chunks` may instead be anything that `dask.array.from_array` takes.
        """
        return _dask.to_dask(self, chunks)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a remote tensor cannot become an array without a copy")
        array = self.numpy()
        return array if dtype is None else array.astype(dtype, copy=False)

    def __dlpack__(self, *, copy: bool | None = None, **options: Any) -> Any:
        if copy is False:
            raise BufferError("a remote tensor cannot be exported without a copy")
        return _dlpack.export(self.numpy(), **options)

    def __dask_tokenize__(self) -> bytes:
        # Without the client's identity, so that a name is the same in every run.
        return pickle.dumps((self._connection.settings, self._chain))


class Client(BaseClient):
    """A client of one or more restride servers. It is thread-safe, and can be pickled or forked.

    An input `x` is anything that NumPy or DLPack can view as an array, or a remote tensor. `out`
    and `progress` are as in `RemoteTensor.numpy`.
    """

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Disconnects. Later calls, also by this client's tensors, raise ValueError."""
        self._connection.close()

    def tensor(self, x: Any) -> RemoteTensor:
        """Starts a chain on local data, which is neither copied nor read before the fetch."""
        return RemoteTensor(self._connection, chain_of(x))

    def decode(
        self, data: Any, mode: str = "RGB", orient: bool | None = None, *, draft: bool = False
    ) -> RemoteTensor:
        """Starts a chain on the bytes of a picture, with the options of `open`.

        It makes no call and reads only the header, so damaged pixels are an error of the fetch.
        """
        return RemoteTensor(self._connection, _pictures.decode(data, mode, orient, draft))

    def open(
        self,
        path: PathLike,
        *,
        tensor: str | None = None,
        dtype: DtypeLike | None = None,
        shape: Integers | None = None,
        offset: int = 0,
        any_version: bool = False,
        mode: str = "RGB",
        orient: bool | None = None,
        draft: bool = False,
    ) -> RemoteTensor:
        """Starts a chain on a file under the server's data root. Reads fail once it changes.

        Args:
            path: A .npy, .npz, .safetensors, HDF5, NIfTI, picture or raw file, or the folder of
                a Zarr store or a checkpoint, relative to the data root.
            tensor: Its name, or its path inside the store, if there are several. In a tar, the
                member to which the other arguments apply.
            dtype: For a raw file, whose byte order it gives too, and for bfloat16 and float8 in a
                .npy file.
            shape: For a raw file, which is row-major. One extent may be -1, for as much as the
                file has now.
            offset: Bytes before the first element of a raw file.
            any_version: Lets the tensor outlive changes to the file, such as appends. Its shape
                stays as it is now, and each fetch still reads one version. For Zarr, a version
                covers only the metadata.
            mode: For a picture, which is height, width and channels. "RGB", "RGBA" and "L" give 3,
                4 and 1 channels of uint8, and "unchanged" the file's own samples.
            orient: False ignores a picture's orientation, in EXIF or XMP. True and None apply it,
                but with None, `map` refuses a picture that needs turning and has a mask.
            draft: Lets a JPEG be decoded at a half, a quarter or an eighth of its size, if the
                chain begins with a resize, or a crop and a resize, that still shrinks it then.
                Shapes and indices stay those of the full picture.
        """
        options = _files.Options(tensor, dtype, shape, offset, any_version, mode, orient, draft)
        [chain] = _files.open_files(Call(self._connection), [path], options)
        return RemoteTensor(self._connection, chain)

    def open_files(
        self,
        paths: Iterable[PathLike],
        *,
        tensor: str | None = None,
        dtype: DtypeLike | None = None,
        shape: Integers | None = None,
        offset: int = 0,
        any_version: bool = False,
        mode: str = "RGB",
        orient: bool | None = None,
        draft: bool = False,
    ) -> list[RemoteTensor]:
        """`open` for each path, in one call."""
        options = _files.Options(tensor, dtype, shape, offset, any_version, mode, orient, draft)
        chains = _files.open_files(Call(self._connection), paths, options)
        return [RemoteTensor(self._connection, chain) for chain in chains]

    def open_tensors(self, path: PathLike) -> Mapping[str, RemoteTensor]:
        """All tensors of a file, a Zarr store or a checkpoint by name, with no call for each."""
        wrap = functools.partial(RemoteTensor, self._connection)
        return _files.open_tensors(Call(self._connection), path, wrap)

    @overload
    def fetch(  # type: ignore[overload-overlap]
        self,
        tensors: Mapping[_Name, Any],
        progress: Progress | None = None,
        *,
        as_torch: bool = False,
    ) -> dict[_Name, Any]: ...

    @overload
    def fetch(
        self, tensors: Iterable[Any], progress: Progress | None = None, *, as_torch: bool = False
    ) -> list[Any]: ...

    def fetch(
        self,
        tensors: _collections.Tensors,
        progress: Progress | None = None,
        *,
        as_torch: bool = False,
    ) -> Any:
        """Fetches a list or dict of tensors of any shapes, in one call, as a list or dict.

        The results are arrays, or PyTorch's tensors with `as_torch`. More tensors than one request
        can hold take several calls.
        """
        names, chains = _collections.names_and_chains(self._connection, tensors)
        results = _transfer.fetch_all(Call(self._connection), names, chains, as_torch, progress)
        return _collections.named(names, results)

    def map(
        self,
        recipe: Any,
        sources: Iterable[Any],
        seeds: Iterable[SupportsIndex] | None = None,
        masks: Iterable[Any] | None = None,
        on_error: str = "raise",
        trace: bool = False,
        *,
        mask_fill: float = 255,
        **options: Any,
    ) -> Mapped:
        """Applies a recipe to each source, and stacks the results.

        More samples than one request can hold take several calls.

        Args:
            recipe: Anything that `restride.transforms.convert` takes. A list of them gives a list
                of results, each with its own draws.
            sources: Paths under the data root, the bytes of pictures, or lazy tensors of
                height, width and channels.
            seeds: For each source, an integer from 0 to 2**64 - 1 that decides its draws. None:
                new ones.
            masks: For each source, another that follows its geometry and keeps its own numbers.
            on_error: For samples that are missing, damaged or unfit for the recipe. "raise" raises
                an `Error` whose `errors` has them all, and "zero" gives zeros in their places.
            trace: Also gives the operations that each sample drew, and their matrix.
            mask_fill: What a mask gets where its picture is filled.
            options: Those of `open`, for paths and bytes; a lazy tensor stays as it was opened.
                Masks take only `orient`, without which a picture that has a mask and needs turning
                is a bad sample.
        """
        plan = _maps.Plan(recipe, on_error, trace, mask_fill, **options)
        return _maps.run(Call(self._connection), plan, sources, seeds, masks)

    def slice(
        self, x: Any, index: Index, *, out: Array | None = None, progress: Progress | None = None
    ) -> Array:
        """`x[index]` for an index such as `numpy.s_[..., ::-1]`."""
        return self.tensor(x)[index].numpy(out=out, progress=progress)

    def reverse(
        self,
        x: Any,
        axes: Integers | None,
        *,
        out: Array | None = None,
        progress: Progress | None = None,
    ) -> Array:
        """`numpy.flip(x, axes)`."""
        return self.tensor(x).reverse(axes).numpy(out=out, progress=progress)

    def reverse_sequence(
        self,
        x: Any,
        lengths: Integers,
        *,
        batch_axis: SupportsIndex,
        seq_axis: SupportsIndex,
        out: Array | None = None,
        progress: Progress | None = None,
    ) -> Array:
        """For each index b of `batch_axis`, reverses the first `lengths[b]` items of `seq_axis`."""
        result = self.tensor(x).reverse_sequence(lengths, batch_axis=batch_axis, seq_axis=seq_axis)
        return result.numpy(out=out, progress=progress)

    def promote_shapes(self, *shapes: Integers) -> Shape:
        """The shape that all of `shapes` broadcast to."""
        return _queries.promote_shapes(Call(self._connection), shapes)

    def promote_dtypes(self, *dtypes: DtypeLike, rules: str = "torch") -> Dtype:
        """The dtype of an elementwise operation, by the rules of "torch" or "numpy"."""
        return _queries.promote_dtypes(Call(self._connection), dtypes, rules)

    def infer_format(
        self,
        shape: Integers,
        dtype: DtypeLike | None = None,
        format: str = "ND",
        *,
        query: str | None = None,
        base_shape: Integers = (),
        has_data: bool = True,
    ) -> FormatInfo:
        """The formats and storage shape that torch_npu would give a new tensor.

        Args:
            shape: The logical extents.
            dtype: Needed only for a storage shape in the FRACTAL_NZ family.
            format: The format that is asked for.
            query: The name of a single rule to apply instead, such as "storage_shape".
            base_shape: For "format_when_contiguous": the logical extents of the view's storage.
            has_data: For the same rule: False if that storage is a null pointer.
        """
        call = Call(self._connection)
        return _queries.infer_format(call, shape, dtype, format, query, base_shape, has_data)

    def list_tensors(self, path: PathLike = "") -> list[Entry]:
        """All entries of a directory under the data root, or the tensors in a file, by name.

        Of a tar, its members, in its own order.
        """
        return _files.list_tensors(Call(self._connection), path)
