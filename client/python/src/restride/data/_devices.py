"""Where batches go: to NumPy, or to a device of PyTorch's."""

from typing import Any

import numpy as np

from restride import _torch
from restride._arguments import Shape
from restride._arrays import Array
from restride._dtypes import Dtype
from restride._errors import invalid


class Device:
    """NumPy, and the steps of an array's way to any device. It is thread-safe."""

    is_accelerator = False

    def allocate(self, shape: Shape, dtype: Dtype) -> Array:
        """Memory to receive into."""
        return np.empty(shape, dtype)

    def send(self, array: Array) -> Any:
        """On a fetching thread."""
        return array

    def receive(self, sent: Any) -> Any:
        """On the trainer's thread. What it is given belongs to it."""
        return sent

    def cast(self, x: Any, dtype: Dtype) -> Any:
        with np.errstate(all="ignore"):
            return x.astype(dtype)

    def constant(self, array: Array) -> Any:
        """A small array, to compute with."""
        return array


class _TorchDevice(Device):
    def __init__(self, device: Any) -> None:
        self._device = device
        self.is_accelerator = device.type != "cpu"

    def send(self, array: Array) -> Any:
        return _torch.from_array(array)

    def receive(self, sent: Any) -> Any:
        return sent.to(self._device)

    def cast(self, x: Any, dtype: Dtype) -> Any:
        torch = _torch.load()
        if x.dtype == torch.float64 and dtype == np.float16:
            # PyTorch would round twice, by way of float32.
            return self.constant(super().cast(x.cpu().numpy(), dtype))
        return x.to(getattr(torch, dtype.name))

    def constant(self, array: Array) -> Any:
        return _torch.from_array(array).to(self._device)


class _CudaDevice(_TorchDevice):
    """Copies from pinned memory on a stream of its own, beside the trainer's work."""

    def __init__(self, device: Any) -> None:
        self._cuda = _torch.load().cuda
        if not self._cuda.is_available():
            raise RuntimeError(f"device is {str(device)!r}, but PyTorch finds no GPU")
        self._stream = self._cuda.Stream(device)
        super().__init__(self._stream.device)  # a thread's own current device is the first

    def allocate(self, shape: Shape, dtype: Dtype) -> Array:
        torch = _torch.load()
        with self._cuda.device(self._device):
            pinned = torch.empty(shape, dtype=getattr(torch, dtype.name), pin_memory=True)
        return _torch.to_writable_array(pinned)

    def send(self, array: Array) -> Any:
        with self._cuda.stream(self._stream):
            sent = _torch.from_array(array).to(self._device, non_blocking=True)
            copied = self._cuda.Event(blocking=True)  # sleeps, where others spin
            copied.record()
            # PyTorch does not know that `array` is its pinned memory, and would reuse it too soon.
            copied.synchronize()
        return sent

    def receive(self, sent: Any) -> Any:
        # Or its memory could take the next copy while the trainer's kernels still read it.
        sent.record_stream(self._cuda.current_stream(self._device))
        return sent

    def constant(self, array: Array) -> Any:
        # On the trainer's stream, the copy would wait for all of the trainer's work.
        return self.receive(self.send(array))


def checked(device: Any) -> Any:
    """None, or a `torch.device`."""
    if device is None:
        return None
    try:
        return _torch.load().device(device)
    except RuntimeError as error:
        raise invalid(f"device is {device!r}: {error}") from None


def find(device: Any) -> Device:
    """Call it on the trainer's thread, whose current GPU is the one that "cuda" means."""
    if device is None:
        return Device()
    return _CudaDevice(device) if device.type == "cuda" else _TorchDevice(device)
