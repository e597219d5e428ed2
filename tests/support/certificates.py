"""Throwaway certificates for loopback."""

import subprocess
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Identity:
    cert: Path
    key: Path

    @property
    def flags(self):
        return ["--tls-cert", self.cert, "--tls-key", self.key]


def make_identity(stem, *options):
    identity = Identity(stem.with_suffix(".crt"), stem.with_suffix(".key"))
    command = ["openssl", "req", "-x509", "-days", "2", "-nodes", "-newkey", "ec"]
    command += ["-pkeyopt", "ec_paramgen_curve:P-256"]
    files = ["-subj", f"/CN={stem.name}", "-out", identity.cert, "-keyout", identity.key]
    subprocess.run([*command, *files, *options], check=True, capture_output=True)
    return identity


class Authority:
    def __init__(self, directory, name="authority"):
        self._identity = make_identity(directory / name)
        self.cert = self._identity.cert

    def issue(self, name):
        return make_identity(
            self.cert.parent / name,
            *["-CA", self.cert, "-CAkey", self._identity.key],
            *["-addext", "subjectAltName=DNS:localhost,IP:127.0.0.1"],
            *["-addext", "basicConstraints=CA:FALSE"],
        )
