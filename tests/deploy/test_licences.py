"""The licences in the image's files, and the archive of the libraries' sources."""

import shutil
import tarfile

import pytest

from tests.deploy.licences import check_root, source_of
from tests.deploy.tools import DOCKER, run
from tests.support.processes import BIN, REPOSITORY


def fetch(folder, notices, **options):
    (folder / "notices").write_text(notices)
    command = [REPOSITORY / "dev", "library-sources", folder / "sources.tar", folder / "notices"]
    return run(*command, **options)


def test_a_root_for_the_image_has_the_licences(tmp_path):
    (tmp_path / "usr/bin").mkdir(parents=True)
    for program in ("restride", "restride-hdf5", "restride-server"):
        shutil.copy(BIN / program, tmp_path / "usr/bin")
    run(DOCKER / "assemble-root.sh", tmp_path)
    check_root(tmp_path)


def test_notices_that_name_no_package_are_refused(tmp_path):
    assert "names of source packages" in fetch(tmp_path, "Some text\n", succeeds=False)


@pytest.mark.download
def test_the_archive_has_the_source_with_the_patches_of_debian(tmp_path):
    source = source_of("libkeyutils.so.1")
    fetch(tmp_path, f"Some text\n{source}\nlib/libkeyutils.so.1\n")
    with tarfile.open(tmp_path / "sources.tar") as archive:
        names = archive.getnames()
    assert f"library-sources/{source.replace('=', '_')}.dsc" in names
    for part in (".orig.tar.", ".debian.tar."):
        assert any(part in name for name in names)


@pytest.mark.download
def test_one_missing_source_leaves_no_archive(tmp_path):
    notices = f"{source_of('libkeyutils.so.1')}\nlibmicrohttpd=0.0-0\n"
    assert "libmicrohttpd" in fetch(tmp_path, notices, succeeds=False)
    assert not (tmp_path / "sources.tar").exists()
