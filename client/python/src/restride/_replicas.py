"""The servers of a client: whose turn it is, and which of them seem frozen.

docs/protocol.md has the rules.
"""

import contextlib
import random
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from restride._channels import Channel, Credentials, HealthCheck
from restride._settings import Settings

_PASSED_OVER_SECONDS = 1.0
_SECONDS_BETWEEN_RECONNECTIONS = 1.0
_SILENT_SECONDS_BEFORE_CHECKS = 1.0
_HEALTH_CHECK_SECONDS = 2.0
_TICK_SECONDS = 0.2
_IDLE_TICKS_BEFORE_END = 2


@dataclass(eq=False)
class _Link:
    """A channel to one server.

    It is doubted while it is new in place of another, and for good once it has left a health check
    unanswered.
    """

    channel: Channel
    doubted: bool = False
    answered_at: float = 0.0


@dataclass(eq=False)
class _Replica:
    address: str
    link: _Link | None = None  # opened on first use
    passed_over_until: float = 0.0
    reconnected_at: float = 0.0
    next_look_up_at: float = 0.0


@dataclass(eq=False)
class Visit:
    """One attempt at one server. Its own threads keep `silent_since` current."""

    replica: _Replica
    link: _Link
    patience: float
    abandon: Callable[[], object] = field(default=lambda: None)
    silent_since: float | None = None  # None unless it waits for the server
    abandoned: bool = False


class Replicas:
    """Thread-safe. While it is in use, a thread of its own watches the visits."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._lock = threading.Lock()  # guards the rest, and every link and replica
        self._credentials = Credentials(settings.tls)
        self._replicas = [_Replica(address) for address in settings.addresses]
        # A random start spreads out clients that call only once, and disturbs no seeded program.
        self._turn = random.SystemRandom().randrange(len(self._replicas))
        self._visits: set[Visit] = set()
        self._checks: dict[_Link, HealthCheck] = {}
        self._idle_ticks: int | None = None  # None while no thread watches
        self._closed = threading.Event()

    def begin(self, patience: float) -> Visit:
        """A visit to the next server, which is abandoned if that freezes for `patience` seconds."""
        with self._lock:
            now = time.monotonic()
            if self._credentials.renewed(now):
                for replica in self._replicas:
                    if replica.link:
                        self._reconnect(replica, replica.link.doubted)
            replica = self._next(now)
            visit = Visit(replica, self._link(replica), patience)
            if self._idle_ticks is None:
                threading.Thread(target=self._watch, name="restride", daemon=True).start()
            self._idle_ticks = 0
            self._visits.add(visit)
            return visit

    def end(self, visit: Visit) -> None:
        with self._lock:
            self._visits.discard(visit)

    def pass_over(self, visit: Visit, unanswered: bool) -> None:
        """After a failure. A timeout that is too short for any health check ends `unanswered`."""
        with self._lock:
            replica, now = visit.replica, time.monotonic()
            replica.passed_over_until = now + _PASSED_OVER_SECONDS
            is_due = now - replica.reconnected_at >= _SECONDS_BETWEEN_RECONNECTIONS
            if unanswered and is_due and replica.link is visit.link:
                self._reconnect(replica, doubted=True)

    def look_up_again(self, visit: Visit) -> None:
        """After a name has led to no server.

        gRPC waits for up to 120 s after a look-up that found nothing, and only a new channel
        does not. After a slow failure the old one is kept for a while, since it now fails fast.
        """
        with self._lock:
            replica, now = visit.replica, time.monotonic()
            waited = now - (visit.silent_since or now)
            if waited >= _SECONDS_BETWEEN_RECONNECTIONS:
                replica.next_look_up_at = max(replica.next_look_up_at, now + 2 * waited)
            elif now >= replica.next_look_up_at and replica.link is visit.link:
                replica.next_look_up_at = now + _SECONDS_BETWEEN_RECONNECTIONS
                self._reconnect(replica, doubted=True)

    def close(self) -> None:
        """Ends the visits too."""
        self._closed.set()
        with self._lock:
            links = {*self._checks, *(visit.link for visit in self._visits)}
            for link in links.union(filter(None, (replica.link for replica in self._replicas))):
                link.channel.close()
            for replica in self._replicas:
                replica.link = None
            self._checks.clear()
            self._visits.clear()

    def _next(self, now: float) -> _Replica:
        def drawbacks(turn: int) -> tuple[bool, float]:
            replica = self._replicas[turn % len(self._replicas)]
            return bool(replica.link and replica.link.doubted), max(replica.passed_over_until, now)

        if len(self._replicas) == 1:
            return self._replicas[0]
        turn = min(range(self._turn, self._turn + len(self._replicas)), key=drawbacks)
        self._turn = turn + 1
        return self._replicas[turn % len(self._replicas)]

    def _link(self, replica: _Replica) -> _Link:
        if replica.link is None:
            replica.link = _Link(Channel(replica.address, self._settings, self._credentials))
        return replica.link

    def _reconnect(self, replica: _Replica, doubted: bool) -> None:
        """Running visits go on, and the old channel ends with the last of them."""
        channel = Channel(replica.address, self._settings, self._credentials, apart=True)
        replica.link, replica.reconnected_at = _Link(channel, doubted), time.monotonic()

    def _watch(self) -> None:
        while not self._closed.wait(_TICK_SECONDS):
            with self._lock:
                idle = 0 if self._visits else (self._idle_ticks or 0) + 1
                self._idle_ticks = idle if idle < _IDLE_TICKS_BEFORE_END else None
                # Such as a lack of threads for a check, which the next tick may have.
                with contextlib.suppress(RuntimeError):
                    self._finish_checks()
                    self._inspect(time.monotonic())
                if self._idle_ticks is None:
                    return

    def _finish_checks(self) -> None:
        for link, check in list(self._checks.items()):
            if not check.done():
                continue
            del self._checks[link]
            if check.answered():
                link.doubted, link.answered_at = False, time.monotonic()
            elif check.timed_out() and not link.doubted:
                link.doubted = True
                for replica in self._replicas:
                    if replica.link is link:
                        self._reconnect(replica, doubted=True)

    def _inspect(self, now: float) -> None:
        wanted = {r.link for r in self._replicas if r.link and r.link.doubted}
        for visit in self._visits:
            silence = now - (visit.silent_since or now)
            if silence < _SILENT_SECONDS_BEFORE_CHECKS:
                continue
            if not visit.link.doubted:
                wanted.add(visit.link)
                continue
            others = {self._link(replica) for replica in self._replicas} - {visit.link}
            wanted |= others
            if silence >= visit.patience and any(
                now - other.answered_at < _SILENT_SECONDS_BEFORE_CHECKS for other in others
            ):
                visit.abandoned = True
                visit.abandon()
        for link in wanted - self._checks.keys():
            self._checks[link] = link.channel.check_health(_HEALTH_CHECK_SECONDS)
