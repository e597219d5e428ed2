"""The process behind `ForeignBucket`: a relay that makes a store show a folder.

Before it passes a request on, it uploads or deletes the objects that the request could see. It
changes no byte in either direction, so the store checks the signature that the client made.
"""

import contextlib
import itertools
import socket
import sys
import threading

import botocore.config
import botocore.session

from tests.support import bucket_folder

LARGEST_OBJECT = 256 << 20  # Larger files are sparse ones, which a store would fill in.


class Mirror:
    def __init__(self, folder, bucket, port):
        self.folder, self.bucket = folder, bucket
        self.versions = {}
        self.lock = threading.Lock()
        config = botocore.config.Config(request_checksum_calculation="when_required", proxies={})
        self.client = botocore.session.get_session().create_client(
            "s3", endpoint_url=f"http://127.0.0.1:{port}", config=config
        )
        self.client.meta.events.register("before-send.s3", self.send_at_once)
        self.client.create_bucket(Bucket=bucket)

    @staticmethod
    def send_at_once(request, **_):
        request.headers.pop("Expect", None)

    def update(self, key):
        status = bucket_folder.object_status(self.folder, key)
        if key.endswith("/") and next(bucket_folder.keys(self.folder, key, True), None) == key:
            if key not in self.versions:
                self.client.put_object(Bucket=self.bucket, Key=key)
                self.versions[key] = "marker"
        elif status and status.st_size <= LARGEST_OBJECT:
            if self.versions.get(key) != bucket_folder.version(status):
                with open(f"{self.folder}/{key}", "rb") as file:
                    self.client.put_object(Bucket=self.bucket, Key=key, Body=file.read())
                self.versions[key] = bucket_folder.version(status)
        elif self.versions.pop(key, None):
            self.client.delete_object(Bucket=self.bucket, Key=key)

    def prepare(self, target):
        _, key, query = bucket_folder.parse_target(target)
        with self.lock:
            keys = [key]
            if "list-type" in query:
                prefix = query.get("prefix", "")
                present = bucket_folder.keys(self.folder, prefix, markers=True)
                if query.get("max-keys") == "1":  # It asks only whether there is any.
                    present = itertools.islice(present, 2)
                keys = {*present, *(key for key in self.versions if key.startswith(prefix))}
            for key in keys:
                with contextlib.suppress(UnicodeError, FileNotFoundError):  # no key; just deleted
                    self.update(key)


def pass_answers(store, client):
    with contextlib.suppress(OSError):
        while data := store.recv(1 << 18):
            client.sendall(data)
        client.shutdown(socket.SHUT_WR)


def relay(client, mirror, port):
    with client, socket.create_connection(("127.0.0.1", port)) as store:
        for end in (client, store):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        threading.Thread(target=pass_answers, args=(store, client), daemon=True).start()
        with contextlib.suppress(OSError), client.makefile("rb") as lines:
            while head := b"".join(itertools.takewhile(bytes.strip, lines)):  # Reads have no body.
                mirror.prepare(head.split(b" ")[1].decode("latin-1"))
                store.sendall(head + b"\r\n")
        with contextlib.suppress(OSError):
            store.shutdown(socket.SHUT_RDWR)


def accept(listener, *arguments):
    while True:
        threading.Thread(target=relay, args=(listener.accept()[0], *arguments), daemon=True).start()


def main(folder, bucket, port):
    mirror = Mirror(folder, bucket, port)
    listener = socket.create_server(("127.0.0.1", 0), backlog=2048)
    threading.Thread(target=accept, args=(listener, mirror, int(port)), daemon=True).start()
    print(listener.getsockname()[1], flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    main(*sys.argv[1:])
