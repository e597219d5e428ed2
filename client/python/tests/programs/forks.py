"""Forks in the midst of calls. usage: forks.py ADDRESS, of a server that has forks.npy"""

import asyncio
import multiprocessing
import os
import sys
import threading

import numpy as np

import restride

LARGE = np.arange(1 << 20).reshape(1024, -1)


def use(client, aio, tensor):
    assert tensor[::-1].numpy().tolist() == [2, 1, 0]
    assert np.array_equal(client.reverse(LARGE, 1), LARGE[:, ::-1])
    assert client.promote_shapes() == ()
    assert asyncio.run(aio.promote_shapes((2, 1), 3)) == (2, 3)
    sources = [client.tensor(LARGE), "missing.jpg"]
    mapped = client.map(restride.transforms.RandomVerticalFlip(1), sources, on_error="zero")
    assert np.array_equal(mapped.values[0, ..., 0], LARGE[::-1])
    assert mapped.errors[1].path == "missing.jpg" and mapped.errors[1].request_id
    try:
        client.open("missing.npy")
    except restride.NotFoundError as error:
        assert error.reason == "FILE_NOT_FOUND"
    else:
        raise AssertionError("a missing file was opened")


def in_child(method, function, *arguments):
    child = multiprocessing.get_context(method).Process(target=function, args=arguments)
    child.start()
    child.join()
    assert child.exitcode == 0


def use_here_and_in_a_grandchild(*handles):
    use(*handles)
    in_child("fork", use, *handles)
    use(*handles)


def use_after_the_relay_is_killed(*handles):
    use(*handles)
    relay = restride._relay._relay._process
    relay.kill()
    relay.wait()
    use(*handles)


def main(address):
    client, aio = restride.Client(address), restride.AsyncClient(address)
    in_child("fork", client.promote_shapes)  # before gRPC has started
    handles = client, aio, client.open("forks.npy")
    use(*handles)
    in_child("spawn", use, *handles)

    # A child that leaves through the interpreter's shutdown, which collects what it inherited.
    if (pid := os.fork()) == 0:
        use(*handles)
        client.close()
        sys.exit()
    assert os.waitpid(pid, 0)[1] == 0

    done = threading.Event()

    def keep_grpc_busy():
        while not done.wait(0.002):
            client.promote_shapes()

    busy = threading.Thread(target=keep_grpc_busy, daemon=True)
    busy.start()
    in_child("fork", use_here_and_in_a_grandchild, *handles)
    in_child("fork", use_after_the_relay_is_killed, *handles)
    assert busy.is_alive()
    done.set()
    busy.join()
    use(*handles)


if __name__ == "__main__":
    main(*sys.argv[1:])
