"""Programs on several ranks of this machine."""

import socket

from interpreters import run_on_source


def torchrun(world_size, *arguments, **options):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    flags = [f"--nproc-per-node={world_size}", "--master-addr=127.0.0.1", f"--master-port={port}"]
    variables = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    return run_on_source("-m", "torch.distributed.run", *flags, *arguments, **variables, **options)
