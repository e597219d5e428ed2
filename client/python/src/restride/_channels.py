"""Channels and calls, as bytes over gRPC. No other module touches grpcio."""

import contextlib
import ctypes
import os
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import grpc
import numpy as np

from restride._addresses import is_local, is_wildcard
from restride._errors import InvalidArgumentError
from restride._metadata import Headers
from restride._settings import Settings, Tls, check_tls

_SERVICE = "/restride.v1.TensorTransformService/"
_REASON_KEY = "restride-reason"
_REQUEST_ID_KEY = "x-request-id"
_TIMING_KEY = "server-timing"
_SECONDS_BETWEEN_LOOKS_AT_FILES = 1.0
FOREVER_SECONDS = 1e9  # gRPC takes a timeout that overflows its clock for one that has passed

_opened: "weakref.WeakSet[grpc.Channel]" = weakref.WeakSet()
_grpc_started = False
_grpc_inherited = False

CallFailure = grpc.RpcError
CODE_NAMES: dict[int, str] = {code.value[0]: code.name for code in grpc.StatusCode}


class Trailers(NamedTuple):
    """What the service says at the end of an attempt."""

    reason: str | None
    request_id: str | None
    timing: str | None  # as in "queued;dur=0.1, reading;dur=2.5", in milliseconds


class Credentials:
    """What the files of `Tls` held when they last fitted together. Not thread-safe."""

    def __init__(self, tls: Tls | None) -> None:
        self._tls = tls
        self._pems: list[bytes | None] = []  # read on first use
        self._read_at = 0.0

    def renewed(self, now: float) -> bool:
        """Whether they have changed since the last time."""
        if self._tls is None or (
            self._pems and now - self._read_at < _SECONDS_BETWEEN_LOOKS_AT_FILES
        ):
            return False
        self._read_at, former = now, self._pems
        files = (self._tls.ca_file, self._tls.key_file, self._tls.cert_file)
        with contextlib.suppress(*((OSError, InvalidArgumentError) if former else ())):
            pems = [None if file is None else Path(file).read_bytes() for file in files]
            if former and pems != former:
                check_tls(self._tls)
            self._pems = pems
        return self._pems != former

    def for_grpc(self) -> grpc.ChannelCredentials:
        return grpc.ssl_channel_credentials(*self._pems)


class HealthCheck:
    def __init__(self, future: Any) -> None:
        self._future = future

    def done(self) -> bool:
        return bool(self._future.done())

    def timed_out(self) -> bool:
        return bool(self._future.code() == grpc.StatusCode.DEADLINE_EXCEEDED)

    def answered(self) -> bool:
        """Even a refusal shows that something is there."""
        return not self.timed_out() and self._future.code() != grpc.StatusCode.UNAVAILABLE


class Channel:
    """Unless it is `apart`, it may share its connections with others of the process."""

    def __init__(
        self, address: str, settings: Settings, credentials: Credentials, apart: bool = False
    ) -> None:
        _keep_reply_buffers_on_the_heap()
        options = [*_options(address, settings), ("grpc.use_local_subchannel_pool", int(apart))]
        self._channel: Any = (
            grpc.insecure_channel(address, options)
            if settings.tls is None
            else grpc.secure_channel(address, credentials.for_grpc(), options)
        )
        _opened.add(self._channel)

    def start(
        self, method: str, request: bytes | Iterator[bytes], seconds: float, headers: Headers
    ) -> Any:
        # A unary reply is a stream of one, and only a stream can be cancelled.
        is_upload = not isinstance(request, bytes)
        kind = self._channel.stream_stream if is_upload else self._channel.unary_stream
        timeout = seconds if seconds < FOREVER_SECONDS else None
        return kind(_SERVICE + method)(request, timeout, headers)

    def check_health(self, seconds: float) -> HealthCheck:
        check = self._channel.unary_unary("/grpc.health.v1.Health/Check")
        return HealthCheck(check.future(b"", seconds))

    def close(self) -> None:
        self._channel.close()


def status_of(call: Any) -> tuple[str, str, Trailers]:
    """Of a call that has ended: the code's name, the message and the trailers."""
    # A call that was cancelled here may never have read its trailers.
    trailers = dict(() if call.cancelled() else call.trailing_metadata() or ())
    ours = Trailers(*map(trailers.get, (_REASON_KEY, _REQUEST_ID_KEY, _TIMING_KEY)))
    return call.code().name, call.details(), ours


def may_use_grpc() -> bool:
    """False in a fork of a process that had used gRPC, which then may hang here.

    Ask before taking any lock that guards gRPC, so that no forked child ever waits for one.
    """
    global _grpc_started
    _grpc_started = True
    return not _grpc_inherited


def grpc_is_inherited() -> bool:
    return _grpc_inherited


def _keep_reply_buffers_on_the_heap() -> None:
    """Otherwise glibc hands the pages of one reply back and faults them in for the next.

    That doubles the cost of receiving. glibc keeps twice as much spare as the largest block that
    it has freed, so this does what any temporary array would, and overrides no explicit setting.
    """
    np.empty(16 << 20, np.uint8)


def _options(address: str, settings: Settings) -> list[tuple[str, int | str]]:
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
        # The header of a large batch, or a page of long names, is more than the default of 4 MiB.
        ("grpc.max_receive_message_length", 64 << 20),
        # To a proxy, loopback would mean its own machine.
        ("grpc.enable_http_proxy", int(not (is_local(address) or is_wildcard(address)))),
        # Reads replies on the calling thread, instead of starting another for every call.
        ("SingleThreadedUnaryStream", 1),
    ]
    if settings.tls and settings.tls.server_name:
        options.append(("grpc.ssl_target_name_override", settings.tls.server_name))
    return options


def _after_fork_in_child() -> None:
    global _grpc_inherited
    _grpc_inherited = _grpc_started
    # Collecting a channel closes it, which waits for threads that only the parent has. So these
    # must outlive even the interpreter's shutdown.
    for channel in _opened:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(channel))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork_in_child)
