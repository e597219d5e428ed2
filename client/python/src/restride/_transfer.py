"""Runs chains on a server, and joins the replies of all attempts into arrays."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from restride import _arrays, _dtypes, _overlap, _places, _requests, _torch, _wire
from restride._arrays import Array
from restride._chain import Chain, File
from restride._connection import Call, Reply, Request
from restride._errors import DataLossError, invalid, misfit
from restride._requests import Job
from restride._steps import Spec
from restride.v1.batch_pb2 import SampleReport

Progress = Callable[[int], object]


def fetch(call: Call, chain: Chain, out: Array | None, progress: Progress | None) -> Array:
    [job] = _requests.jobs([chain])
    if out is not None:
        _check_out(out, job)
    is_direct = out is not None and out.flags.c_contiguous and out.dtype.isnative
    result = out if out is not None and is_direct else np.empty(*chain.result)
    with _places.explained(job):
        _fill(call, job, [np.asarray(result)], {}, progress)
    if out is None or is_direct:
        return result
    out[...] = result
    return out


def fetch_torch(call: Call, chain: Chain, out: Any, progress: Progress | None) -> Any:
    if out is None:
        _torch.load()  # before any data moves
        return _torch.from_array(fetch(call, chain, None, progress))
    fetch(call, chain, _torch.to_writable_array(out), progress)
    return out


def fetch_all(
    call: Call,
    names: Sequence[Any] | None,
    chains: Sequence[Chain],
    as_torch: bool,
    progress: Progress | None,
) -> list[Any]:
    if as_torch:
        _torch.load()
    results: list[Array] = []
    versions: dict[File, str] = {}
    for job in _requests.jobs(chains):
        outputs = [np.empty(*chain.result) for chain in job.results]
        with _places.explained(job, (names or range(len(chains)))[len(results) :]):
            _fill(call, job, outputs, versions, progress)
        results += outputs
    return list(map(_torch.from_array, results)) if as_torch else results


def _check_out(out: Array, job: Job) -> None:
    if not isinstance(out, np.ndarray):
        raise TypeError(f"out is a {type(out).__name__}; it must be a NumPy array")
    if np.ma.is_masked(out):
        raise invalid("out has masked elements, which would hide the result; give out.data")
    shape, dtype = job.results[0].result
    if out.shape != shape or _dtypes.canonical(out.dtype) != dtype:
        raise invalid(f"out is {out.dtype} {out.shape}, but the result is {dtype} {shape}")
    if not out.flags.writeable:
        raise invalid("out is read-only")
    if _overlap.repeats_elements(out):
        raise invalid("several elements of out share their memory, so it cannot hold the result")
    if any(isinstance(x, np.ndarray) and _overlap.may_overwrite(out, x) for x in job.sources):
        raise invalid("out overlaps the input, which is still being read when the result arrives")


def _fill(
    call: Call,
    job: Job,
    outputs: Sequence[Array],
    versions: dict[File, str],
    progress: Progress | None,
) -> None:
    """Fills dense `outputs` with the results of chains."""

    def destinations(specs: Sequence[Spec]) -> Iterable[Array]:
        if specs != [chain.result for chain in job.results]:
            raise misfit()
        return map(_arrays.bytes_of, outputs)

    Transfer(job, destinations, versions, progress).run(call)


class Transfer:
    """Receives one job's results, and adds to `versions` those that later requests must demand.

    `destinations` is told once what the results are, and gives the arrays of bytes that the data
    fills one after another.
    """

    def __init__(
        self,
        job: Job,
        destinations: Callable[[Sequence[Spec]], Iterable[Array]],
        versions: dict[File, str],
        progress: Progress | None = None,
    ) -> None:
        self.reports: dict[int, SampleReport] = {}  # by sample, of all attempts
        self._job = job
        self._destinations = destinations
        self._versions = versions
        self._progress = progress
        self._specs: list[Spec] | None = None  # until the first header
        self._unfilled: Iterator[Array] = iter(())
        self._filling: Array = np.empty(0, np.uint8)  # the rest of the current destination
        self._size = 0
        self._received = 0
        self._expects_header = True

    def run(self, call: Call) -> None:
        call.run(self._begin_attempt, self._on_reply, lambda: self._received)
        if self._expects_header or self._received < self._size:
            raise DataLossError("the server sent less data than the result has")

    def _begin_attempt(self) -> Request:
        self._expects_header = True
        return self._job.transform(self._received, self._versions)

    def _on_reply(self, message: Reply) -> None:
        fields, data = _wire.decode_reply(message, self._job.reply_type)
        if self._expects_header:
            if fields is None or not fields.HasField("header"):
                raise DataLossError("the server's reply does not start with a header")
            self._on_header(fields.header)
            self._expects_header = False
        for report in getattr(fields, "reports", ()):
            self.reports[report.sample] = report
        self._received += len(data)
        if self._received > self._size:
            raise DataLossError("the server sent more data than its header announced")
        # NumPy copies without the GIL, which the uploading thread needs.
        rest = np.frombuffer(data, np.uint8)
        while len(rest):
            output = self._filling if len(self._filling) else next(self._unfilled)
            output[: len(rest)] = rest[: len(output)]
            self._filling, rest = output[len(rest) :], rest[len(output) :]
        if self._progress is not None and data:
            self._progress(len(data))

    def _on_header(self, header: Any) -> None:
        sources = self._job.sources
        results, versions = self._job.read_header(header)
        specs = [_spec_of(result) for result in results]
        self._size = sum([spec.nbytes for spec in specs])
        if (len(versions), header.byte_count) != (len(sources), self._size - self._received):
            raise misfit()
        if self._specs is None:
            self._specs, self._unfilled = specs, iter(self._destinations(specs))
        elif specs != self._specs:
            raise misfit()
        for source, version in zip(sources, versions, strict=True):
            if isinstance(source, File) and not source.has_version:
                self._versions.setdefault(source, version)


def _spec_of(result: Any) -> Spec:
    shape, dtype = tuple(result.shape), _dtypes.from_wire(result.dtype)
    if dtype is None or min(shape, default=0) < 0:
        raise misfit()
    return Spec(shape, dtype)
