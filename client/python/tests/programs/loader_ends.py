"""A loader in a program that ends in various ways. usage: loader_ends.py ADDRESS CASE"""

import os
import signal
import sys
import threading

import numpy as np

import restride
from restride import transforms as T
from restride.data import Computed, Loader

address, case = sys.argv[1:]
client = restride.Client(address)


def sample(index, _):
    if case == "ctrl_c" and index == 3:
        os.kill(os.getpid(), signal.SIGINT)
    return {"x": client.tensor([index]) if index else 0}


loader = Loader(Computed(client, 10, sample))
if case == "ctrl_c":
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    try:
        list(loader)
    except KeyboardInterrupt:
        assert not [t for t in threading.enumerate() if t.name.startswith("restride-loader")]
        assert not client._connection._replicas._visits
        print("done")
elif case == "exit":
    batches = iter(loader)
    next(batches)  # and the calls of the next ones never end
    print("done")
elif case == "fork":
    batches = iter(loader)
    next(batches), next(batches)
    if not (child := os.fork()):
        batches.close()
        os._exit(len(list(loader)))
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 10
    assert len(list(batches)) == 8
    print("done")
else:
    sys.modules["torch"] = None  # so that importing it fails
    dataset = Computed(client, 2, lambda *_: {"image": np.full((2, 2, 3), 51, np.uint8)})
    [batch] = Loader(dataset, T.ToTensor(), 2, finish_locally=True)
    assert np.array_equal(batch["image"], np.full((2, 3, 2, 2), 0.2, np.float32))
    try:
        Loader(dataset, device="cpu")
    except ImportError as error:
        assert "pip install torch" in str(error)
        print("done")
