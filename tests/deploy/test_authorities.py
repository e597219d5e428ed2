"""Whom the image and the tar file trust when they read a bucket. These tests need root."""

import os
import shutil
import ssl

import pytest

from tests.deploy.tools import DOCKER, run
from tests.deploy.wheels import built
from tests.support.buckets import FolderBucket
from tests.support.certificates import Authority
from tests.support.processes import BIN

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


def check_trust(bundle, command, directory):
    """`command` is the command line, on a system where `bundle` has the only authorities."""
    assert len(ssl.create_default_context(cafile=bundle).get_ca_certs()) > 100
    (directory / "objects").mkdir()
    (directory / "objects/found").touch()
    authority = Authority(directory)
    with FolderBucket(directory / "objects", authority) as bucket:
        by_name = bucket.endpoint.replace("127.0.0.1", "localhost")
        env = bucket.env(AWS_CA_BUNDLE=None, SSL_CERT_FILE=None, AWS_ENDPOINT_URL=by_name)
        listing = [*command, "ls", bucket.url()]
        assert "certificate" in run(*listing, env=env, succeeds=False)
        assert not bucket.requests()
        with bundle.open("a") as file:
            file.write(authority.cert.read_text())
        assert "found" in run(*listing, env=env)


@pytest.mark.large
def test_the_images_files_have_the_systems_authorities(tmp_path):
    root = tmp_path / "root"
    (root / "usr/bin").mkdir(parents=True)
    shutil.copy(BIN / "restride", root / "usr/bin")
    run(DOCKER / "assemble-root.sh", root)
    bundle = root / "etc/ssl/certs/ca-certificates.crt"
    check_trust(bundle, ["chroot", root, "/usr/bin/restride"], tmp_path)


@pytest.mark.wheels
def test_the_tar_file_has_authorities_for_a_system_without_any(tmp_path):
    run("tar", "--extract", "--strip-components=1", "--file", built("*.tar.gz"), cwd=tmp_path)
    hide = 'mount --types tmpfs none /etc/ssl && exec "$@"'
    command = ["unshare", "--mount", "sh", "-c", hide, "sh", tmp_path / "bin/restride"]
    check_trust(tmp_path / "share/restride/ca-certificates.crt", command, tmp_path)
