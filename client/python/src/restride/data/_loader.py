"""The loader: epochs, the place in them, and what to do about bad samples."""

import contextlib
import functools
import time
import warnings
from collections.abc import Generator, Iterator, Mapping, Sequence
from typing import Any, SupportsIndex

from restride import _maps
from restride._connection import Call
from restride._errors import Error, invalid
from restride.data import _devices, _habits, _state
from restride.data._ahead import Ahead, default_depth
from restride.data._batches import Batches, Fetched, Pictures
from restride.data._dataset import Dataset, whole_number
from restride.data._order import Order
from restride.data._schedule import Ranks, Schedule, Step
from restride.data._state import Identity, Place
from restride.v1.recipe_pb2 import Recipe

_MOST_BAD_IN_A_ROW = 100


class Loader:
    """Batches of a data set, as dicts of its fields and `index`. docs/loader.md has the rules.

    Use it from one thread at a time. It can be pickled.

    Attributes:
        dataset: As given.
        batch_size: Likewise.
        skipped: The error of each sample that this rank has left out, by its index.
        waited_seconds: How long the trainer has spent asking for batches, in all epochs.
        server_seconds: How long their calls were "queued", "reading", "computing" and waiting for
            the "peer". Calls overlap, so the sum may be more than the time that has passed.
    """

    batch_sampler = None  # Lightning reads it from whatever has a `sampler`

    def __init__(
        self,
        dataset: Dataset,
        recipe: Any = None,
        batch_size: SupportsIndex = 1,
        shuffle: bool = False,
        seed: SupportsIndex = 0,
        drop_last: bool = False,
        rank: SupportsIndex | None = None,
        world_size: SupportsIndex | None = None,
        on_error: str = "raise",
        device: Any = None,
        prefetch: SupportsIndex | None = None,
        *,
        as_tuple: Sequence[str] | None = None,
        finish_locally: bool | None = None,
        **options: Any,
    ) -> None:
        """Checks the arguments. It makes no call.

        Args:
            dataset: One of `restride.data`.
            recipe: For `image` and `mask`: anything that `Client.map` takes, or a list for several
                views. None only decodes them.
            batch_size: Of one rank.
            shuffle: True gives each epoch an order of its own.
            seed: Decides the orders and the draws. It must be the same on all ranks.
            drop_last: True leaves out the samples that do not fill a last step of all ranks.
            rank: None: that of `torch.distributed` when an epoch starts, or 0 if it is not set up.
            world_size: Likewise, or 1.
            on_error: "raise", or "skip" to leave bad samples out of their batch.
            device: None gives NumPy's arrays, and a device of PyTorch's gives tensors there.
            prefetch: Batches that are fetched ahead, each by its own call. None: two for each of
                the client's addresses, and at least four.
            as_tuple: The fields to give as a tuple in place of the dict. With
                `("image", "label")`, a loop can be `for images, labels in loader`.
            finish_locally: Whether the recipe's last casts, scalings and erasures run here, so
                that bytes travel. None: only on an accelerator. The values are the same.
            options: `mask_fill`, and those of `Client.open`.
        """
        _habits.refuse(dataset, recipe, options)
        if isinstance(as_tuple, str) or not isinstance(as_tuple, Sequence | None):
            raise TypeError(f"as_tuple is {as_tuple!r}; give names, such as ('image', 'label')")
        if on_error not in ("raise", "skip"):
            raise invalid(f"on_error is {on_error!r}; it must be 'raise' or 'skip'")
        self.dataset = dataset
        self.batch_size = whole_number("batch_size", batch_size, 1)
        self.skipped: dict[int, Error] = {}
        self.waited_seconds = 0.0
        self.server_seconds: dict[str, float] = {}
        self._shuffle, self._drop_last = bool(shuffle), bool(drop_last)
        self._seed = whole_number("seed", seed, 0, bits=64)
        self._rank = None if rank is None else whole_number("rank", rank, 0)
        self._world_size = None if world_size is None else whole_number("world_size", world_size, 1)
        self._skips = on_error == "skip"
        self._as_tuple = None if as_tuple is None else tuple(as_tuple)
        self._device = _devices.checked(device)
        if prefetch is None:
            prefetch = default_depth(dataset._connection)
        self._prefetch = whole_number("prefetch", prefetch, 1)
        if finish_locally is None:
            finish_locally = self._device is not None and self._device.type != "cpu"
        self._pictures = Pictures(
            Recipe() if recipe is None else recipe, recipe is not None, finish_locally, options
        )
        self._next = Place(0, 0)  # where the next `iter` starts
        self._is_chosen = False  # whether `set_epoch` has named that epoch
        self._given = self._next  # the end of the last batch that was given out
        self._loops = 0  # that are under way
        if (rank is None) == (world_size is None):
            len(self)  # refuses too few samples

    def __len__(self) -> int:
        """The steps of a whole epoch, also after resuming in the middle of one."""
        return len(self._schedule(0))

    def __iter__(self) -> Generator[Any, None, None]:
        asked_at = time.perf_counter()
        chosen = start = self._next
        if start.position and not self._is_chosen and not self._schedule(start.position):
            start = Place(start.epoch + 1, 0)
        schedule = self._schedule(start.position)
        if not len(self):
            warnings.warn(
                f"there is no batch: {len(self.dataset)} samples do not fill one step, and "
                "drop_last is set",
                stacklevel=2,
            )
        order = Order(len(self.dataset), self._shuffle, self._seed, start.epoch)
        batches = Batches(self.dataset._columns, self._pictures, _devices.find(self._device))

        def fetch(call: Call, step: Step) -> tuple[Fetched, int, Mapping[str, float]]:
            indices = order.indices(step.positions)
            return batches.fetch(call, indices, order.seeds(indices)), step.end, call.server_seconds

        def use_up_epoch() -> None:
            if self._next is chosen:  # or the user has meanwhile chosen another
                self._next, self._is_chosen = Place(start.epoch + 1, 0), False

        bad_in_a_row: dict[int, Error] = {}
        ahead = Ahead(self.dataset._connection, fetch, schedule, self._prefetch)
        with self._loop_from(start), ahead as results:
            for fetched, end, server_seconds in results:
                for phase, seconds in server_seconds.items():
                    self.server_seconds[phase] = self.server_seconds.get(phase, 0.0) + seconds
                self._judge(fetched, bad_in_a_row)
                ready = [self._shaped(batches.deliver(fetched))] if fetched.names else []
                del fetched  # so that the trainer alone decides how long a batch takes memory
                self._given = Place(start.epoch, end)
                if ready:
                    self.waited_seconds += time.perf_counter() - asked_at
                    yield ready.pop()
                    asked_at = time.perf_counter()
                    use_up_epoch()  # not before, since one batch may be a peek
        use_up_epoch()

    @property
    def sampler(self) -> "Loader":
        """Itself, for Lightning and other code that calls `loader.sampler.set_epoch`."""
        return self

    def set_epoch(self, epoch: SupportsIndex) -> None:
        """Chooses the epoch of the next `iter`. That of a state just loaded keeps its place."""
        epoch = whole_number("epoch", epoch, 0)
        position = self._next.position if epoch == self._next.epoch else 0
        self._next = self._given = Place(epoch, position)
        self._is_chosen = True

    def state_dict(self) -> dict[str, int]:
        """The place after the last batch that was given out. It is the same on all ranks."""
        return _state.encode(self._given, self._identity)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next `iter` go on from `state`, with any batch size and number of ranks."""
        self._next = self._given = _state.decode(state, self._identity)
        self._is_chosen = False

    @functools.cached_property
    def _identity(self) -> Identity:
        return Identity(self._seed, self._shuffle, len(self.dataset), self.dataset._fingerprint())

    @contextlib.contextmanager
    def _loop_from(self, start: Place) -> Iterator[None]:
        """A peek from within another loop leaves the state as it was."""
        given, chosen = self._given, self._next
        self._given = start
        self._loops += 1
        try:
            yield
        finally:
            self._loops -= 1
            if self._loops and self._next is chosen:
                self._given = given

    def _shaped(self, batch: dict[str, Any]) -> dict[str, Any] | tuple[Any, ...]:
        if self._as_tuple is None:
            return batch
        if unknown := [name for name in self._as_tuple if name not in batch]:
            fields = ", ".join(map(repr, batch))
            raise invalid(f"as_tuple names {unknown[0]!r}, and the batch has {fields}")
        return tuple(batch[name] for name in self._as_tuple)

    def _ranks(self) -> Ranks:
        return Ranks.find(self._rank, self._world_size)

    def _schedule(self, position: int) -> Schedule:
        count = len(self.dataset)
        return Schedule(count, position, self.batch_size, self._ranks(), self._drop_last)

    def _judge(self, fetched: Fetched, bad_in_a_row: dict[int, Error]) -> None:
        """Raises or warns about a batch's bad samples, and keeps `bad_in_a_row` current."""
        if not fetched.errors:
            bad_in_a_row.clear()
            return
        summary = _maps.summary(fetched.errors, len(fetched.indices))
        if not self._skips:
            raise summary
        self.skipped.update(fetched.errors)
        for index in fetched.indices.tolist():
            if index not in fetched.errors:
                bad_in_a_row.clear()
                continue
            bad_in_a_row[index] = fetched.errors[index]
            if len(bad_in_a_row) == _MOST_BAD_IN_A_ROW:
                run = _maps.summary(bad_in_a_row, _MOST_BAD_IN_A_ROW)
                raise _because("too many samples in a row are bad to skip", run)
        if not fetched.names and self._ranks().world_size > 1:
            raise _because("a batch has no good sample, and the other ranks would wait", summary)
        warnings.warn(f"skipping bad samples: {summary}", stacklevel=3)


def _because(cause: str, error: Error) -> Error:
    error.args = (f"{cause}: {error}",)
    return error
