"""The C++ and Python clients as processes that tests keep for many calls.

The arguments are ADDRESS TIMEOUT CONNECT_TIMEOUT [CA CERTIFICATE KEY]. For each line `SIZE TOKEN`,
a caller sends that many bytes, asks for them back, and prints OK or the status and its reason.
The token `none` sends no header, which without TLS could go only to a local address.
"""

import contextlib
import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from tests.support.processes import BIN, REPOSITORY, environment

COMMANDS = {
    "cpp": [BIN / "test-caller"],
    "python": [sys.executable, "-m", __name__, "here"],
    "forked python": [sys.executable, "-m", __name__, "forked"],
}


class Caller(subprocess.Popen):
    def __init__(self, kind, address, timeout=60, connect_timeout=3, tls=()):
        arguments = map(str, [address, timeout, connect_timeout, *tls])
        env = environment(PYTHONPATH=f"{REPOSITORY}/client/python/src:{REPOSITORY}")
        super().__init__([*COMMANDS[kind], *arguments], stdin=-1, stdout=-1, text=True, env=env)

    def call(self, size=10, token="none"):
        print(size, token, file=self.stdin, flush=True)
        return self.stdout.readline().strip()


@contextlib.contextmanager
def all_callers(address, **settings):
    """Yields a function that runs `job(caller)` for every kind at once, and lists the results."""
    with contextlib.ExitStack() as stack, ThreadPoolExecutor(len(COMMANDS)) as pool:
        callers = [stack.enter_context(Caller(kind, address, **settings)) for kind in COMMANDS]
        yield lambda job: list(pool.map(job, callers))


def main(place, address, timeout, connect_timeout, *tls):
    import numpy as np

    import restride

    client = restride.Client(
        address,
        timeout=float(timeout),
        connect_timeout=float(connect_timeout),
        tls=restride.Tls(ca_file=tls[0], cert_file=tls[1], key_file=tls[2]) if tls else None,
    )

    def serve(lines):
        for size, token in map(str.split, lines):
            x = np.arange(int(size)).astype(np.uint8)
            headers = {} if token == "none" else {"authorization": f"Bearer {token}"}
            try:
                with restride.metadata(headers):
                    print("OK" if np.array_equal(client.tensor(x).numpy(), x) else "wrong bytes")
            except restride.Error as error:
                print(error.code, error.reason or "")
            sys.stdout.flush()

    if place == "here":
        return serve(sys.stdin)
    with contextlib.suppress(restride.Error):  # it only has to have started gRPC
        restride.Client("unix:/dev/null", timeout=0.01).promote_shapes()
    with open(os.dup(0)) as lines:
        child = multiprocessing.get_context("fork").Process(target=serve, args=[lines])
        child.start()
        child.join()


if __name__ == "__main__":
    main(*sys.argv[1:])
