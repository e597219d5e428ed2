"""One attempt at a call, as bytes over gRPC. No other module touches grpcio."""

import contextlib
import ctypes
import os
import threading
import time
import weakref
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import grpc

from restride._cancellation import Cancellation
from restride._errors import from_status
from restride._settings import Settings

_SERVICE = "/restride.v1.TensorTransformService/"
_REASON_KEY = "restride-reason"
_FOREVER_SECONDS = 1e9  # gRPC takes a timeout that overflows its clock for one that has passed

_opened: "weakref.WeakSet[grpc.Channel]" = weakref.WeakSet()
_grpc_started = False
_grpc_inherited = False


class Attempt(NamedTuple):
    address: str
    method: str
    request: bytes
    deadline: float  # on the clock of time.monotonic, which all of a machine's processes share


class Channels:
    """A channel to each address, opened on first use. Thread-safe."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._metadata = (("authorization", f"Bearer {settings.token}"),) if settings.token else ()
        self._lock = threading.Lock()
        self._channels: dict[str, grpc.Channel] = {}

    def exchange(
        self, attempt: Attempt, chunks: Iterator[bytes] | None, cancellation: Cancellation
    ) -> Generator[bytes, None, None]:
        """Sends the request and then any chunks, while it yields the replies."""
        channel: Any = self._channel(attempt.address)
        method = _SERVICE + attempt.method
        seconds = attempt.deadline - time.monotonic()
        timeout = seconds if seconds < _FOREVER_SECONDS else None
        admitted = threading.Event()
        if chunks is None:
            # A unary reply is a stream of one, and only a stream can be cancelled.
            call = channel.unary_stream(method)(attempt.request, timeout, self._metadata)
        else:
            messages = _upload(attempt.request, admitted, chunks)
            call = channel.stream_stream(method)(messages, timeout, self._metadata)
        try:
            cancellation.interrupt_with(call.cancel)
            if chunks is not None:
                call.initial_metadata()
                admitted.set()
            # Not chained to our own error, which Dask would then fail to pickle.
            with contextlib.suppress(grpc.RpcError):
                yield from call
        finally:
            call.cancel()
            admitted.set()
        if call.code() != grpc.StatusCode.OK:
            # A call that was cancelled here may never have read its trailers.
            trailers = () if call.cancelled() else call.trailing_metadata() or ()
            raise from_status(call.code().name, call.details(), dict(trailers).get(_REASON_KEY))

    def close(self) -> None:
        if grpc_is_inherited():
            return
        with self._lock:
            while self._channels:
                self._channels.popitem()[1].close()

    def _channel(self, address: str) -> grpc.Channel:
        global _grpc_started
        _grpc_started = True  # before the lock, so that no forked child ever waits for it
        with self._lock:
            if address not in self._channels:
                self._channels[address] = _open(address, self._settings)
                _opened.add(self._channels[address])
            return self._channels[address]


def grpc_is_inherited() -> bool:
    """Whether this process is a fork of one that had used gRPC, which then may hang here."""
    return _grpc_inherited


def _upload(header: bytes, admitted: threading.Event, chunks: Iterator[bytes]) -> Iterator[bytes]:
    yield header
    # Until the server has memory for the call, chunks would only pile up in its buffers.
    admitted.wait()
    yield from chunks


def _open(address: str, settings: Settings) -> grpc.Channel:
    options: list[tuple[str, int | str]] = [
        ("grpc.lb_policy_name", "round_robin"),
        ("grpc.enable_retries", 0),  # ours can resume, and gRPC's would buffer
        ("grpc.initial_reconnect_backoff_ms", 100),
        ("grpc.max_reconnect_backoff_ms", 1000),
        # Despite its name, this is how long one attempt to connect may take.
        ("grpc.min_reconnect_backoff_ms", int(1000 * max(0.1, min(settings.connect_timeout, 60)))),
        # Follows replicas as they come and go; the default is 30 s.
        ("grpc.dns_min_time_between_resolutions_ms", 1000),
        # Notices a server that vanishes in mid-call without closing the connection.
        ("grpc.keepalive_time_ms", 20_000),
        ("grpc.http2.max_pings_without_data", 0),
        # Reads replies on the calling thread, instead of starting another for every call.
        ("SingleThreadedUnaryStream", 1),
    ]
    tls = settings.tls
    if tls is None:
        return grpc.insecure_channel(address, options)
    if tls.server_name:
        options.append(("grpc.ssl_target_name_override", tls.server_name))
    files = (tls.ca_file, tls.key_file, tls.cert_file)
    pems = [None if file is None else Path(file).read_bytes() for file in files]
    return grpc.secure_channel(address, grpc.ssl_channel_credentials(*pems), options)


def _after_fork_in_child() -> None:
    global _grpc_inherited
    _grpc_inherited = _grpc_started
    # Collecting a channel closes it, which waits for threads that only the parent has. So these
    # must outlive even the interpreter's shutdown.
    for channel in _opened:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(channel))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork_in_child)
