"""Uses each kind of library that the wheel carries, where only the two wheels are installed."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np

import restride

COMMANDS = Path(sys.executable).parent


def check(client, expected, path, **options):
    actual = client.open(path, **options)[2:, ::-1].numpy()
    np.testing.assert_array_equal(actual, np.load(expected)[2:, ::-1], strict=True)
    return path


tls = {"tls_cert": "server.crt", "tls_key": "server.key"}
with restride.local_server(data_root=".", **tls) as address:
    trust = restride.Tls(ca_file="authority.crt", server_name="localhost")
    with restride.Client(address, tls=trust) as client:
        print(
            check(client, "photo.npy", "photo.jpg"),
            check(client, "volume.npy", "volume.h5", tensor="scan"),
            check(client, "volume.npy", "volume.zarr"),
        )

subprocess.run([COMMANDS / "restride", "slice", "volume.h5", "3", "-o", "plane.npy"], check=True)
np.testing.assert_array_equal(np.load("plane.npy"), np.load("volume.npy")[3], strict=True)
os.remove("plane.npy")
