"""S3 stores that we did not write. All but moto check signatures, and must be on the PATH."""

import contextlib
import socket
import sys
import tempfile
from pathlib import Path

from tests.support.buckets import ACCESS_KEY, SECRET_KEY, Bucket
from tests.support.processes import wait_until


def free_ports(count):
    with contextlib.ExitStack() as stack:
        bound = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in bound]


def moto(ports):
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", ports[0]]
    return command, {"MOTO_SERVICE": "s3"}


def minio(ports):
    env = {"MINIO_ROOT_USER": ACCESS_KEY, "MINIO_ROOT_PASSWORD": SECRET_KEY}
    env |= dict.fromkeys(["MINIO_UPDATE", "MINIO_CALLHOME_ENABLE", "MINIO_BROWSER"], "off")
    return ["minio", "server", "--quiet", "--address", f"127.0.0.1:{ports[0]}", "data"], env


def seaweedfs(ports):
    """It takes its key from AWS's variables."""
    services = ["s3", "master", "volume", "filer"]
    names = [f"{service}.port{kind}" for service in services for kind in ("", ".grpc")]
    command = ["weed", "server", "-s3", "-dir=data", "-ip=127.0.0.1", "-master.telemetry=false"]
    command += [f"-{name}={port}" for name, port in zip(names, ports, strict=True)]
    command += ["-s3.port.iceberg=0", "-s3.localSocket=s3", "-filer.localSocket=filer"]
    return [*command, "-volume.max=100", "-master.volumeSizeLimitMB=1000"], {}


# Each gives its command and environment, to serve S3 on the first of eight free ports.
STORES = {store.__name__: store for store in [moto, minio, seaweedfs]}


class ForeignBucket(Bucket):
    """The store lies behind a relay that uploads whatever a request could see."""

    def __init__(self, folder, store="moto"):
        super().__init__()
        self.folder = Path(folder).resolve()
        try:
            self._start_module("bucket_mirror", self.folder, self.name, self._start_store(store))
        except BaseException:
            self.close()
            raise

    def _start_store(self, store):
        home = Path(self.enter_context(tempfile.TemporaryDirectory()))
        (home / "data").mkdir()
        ports, log = free_ports(8), home / "log"
        command, env = STORES[store](ports)
        with log.open("w") as file:
            env = {"HOME": str(home), **env}
            process = self._start(*command, env=env, cwd=home, stdout=file, stderr=file)

        def listens():
            assert process.poll() is None, log.read_text()[-4000:]
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", ports[0])) == 0

        wait_until(listens, seconds=120)
        return ports[0]
