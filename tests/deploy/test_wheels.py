"""The wheels and the tar file that ./dev wheel has built, on this system."""

import email
import os
import platform
import re
import shutil
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

from tests.deploy.checks import check_programs, client_of
from tests.deploy.licences import COMMON_LICENCES, check_notices, named_sources, source_of
from tests.deploy.tools import run
from tests.deploy.wheels import JOB_OUTPUT, built, prepare_job
from tests.support import first_example, processes
from tests.support.certificates import Authority

pytestmark = pytest.mark.wheels

CLIENT, SERVER = "restride-*-py3-none-any.whl", "restride_server-*-py3-none-manylinux_*.whl"
# Those of the libraries that the manylinux policy lets a wheel take from the system.
SYSTEM_LIBRARY = r"/(ld-linux.*|libc|libgcc_s|libm|libresolv|libstdc\+\+|libz)\.so"


def metadata(pattern):
    with zipfile.ZipFile(built(pattern)) as wheel:
        [name] = [name for name in wheel.namelist() if name.endswith(".dist-info/METADATA")]
        return email.message_from_bytes(wheel.read(name))


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheels") / "an environment"
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    pip = (sys.executable, "-m", "pip", "--python", folder / "bin/python")
    run(*pip, "install", "--no-compile", built(CLIENT), built(SERVER))
    return folder


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tar")
    run("tar", "--extract", "--file", built("*.tar.gz"), "--directory", folder)
    [top] = folder.iterdir()
    return top.rename(folder / "another name")


def test_the_first_example_of_the_readme(venv, tmp_path):
    example = first_example.prepare(tmp_path)
    activated = {"PATH": str(venv / "bin"), "PYTHONPATH": None}
    first_example.check(run("python", example, cwd=tmp_path, env=activated))


def test_local_server_needs_no_activated_environment(venv, tmp_path):
    prepare_job(tmp_path)
    printed = run(venv / "bin/python", "job.py", cwd=tmp_path, env={"PATH": "/nonexistent"})
    assert printed.splitlines()[0] == JOB_OUTPUT


def test_the_commands_of_the_wheel(venv, tmp_path, monkeypatch):
    check_programs(venv, tmp_path, monkeypatch)


def test_the_command_is_the_program_and_not_its_parent(venv, monkeypatch):
    monkeypatch.setattr(processes, "BIN", venv / "bin")
    with processes.Server() as server:
        process = Path(f"/proc/{server.process.pid}")
        assert (process / "exe").resolve().match("restride_server/bin/restride-server")
        server.process.terminate()
        assert server.process.wait() == 0


def test_a_closed_pipe_ends_the_command_as_it_ends_the_program(venv, unpacked):
    reader, writer = os.pipe()
    os.close(reader)
    for prefix in (unpacked, venv):
        ended = subprocess.run([prefix / "bin/restride", "--help"], stdout=writer)
        assert ended.returncode == -signal.SIGPIPE
    os.close(writer)


def test_the_tar_file_runs_from_any_folder(unpacked, tmp_path, monkeypatch):
    check_programs(unpacked, tmp_path, monkeypatch)


def test_a_link_to_a_program_finds_its_libraries_and_its_helper(unpacked, tmp_path):
    prepare_job(tmp_path)
    (tmp_path / "link").symlink_to(unpacked / "bin/restride")
    run("./link", "slice", "volume.h5", "3", "-o", "plane.npy", cwd=tmp_path)
    assert np.array_equal(np.load(tmp_path / "plane.npy"), np.load(tmp_path / "volume.npy")[3])


def test_the_command_line_speaks_tls(unpacked, tmp_path, monkeypatch):
    monkeypatch.setattr(processes, "BIN", unpacked / "bin")
    authority = Authority(tmp_path)
    with processes.Server(*authority.issue("server").flags) as server:
        assert "SERVING" in client_of(server.address, tmp_path)(
            "health", "--tls-ca", authority.cert
        )


@pytest.mark.parametrize("program", ["restride", "restride-hdf5", "restride-server"])
def test_only_the_basic_libraries_come_from_the_system(unpacked, program):
    loaded = re.findall(r"=> (.+) \(0x", run("ldd", unpacked / "bin" / program))
    foreign = [path for path in loaded if not path.startswith(str(unpacked))]
    assert len(foreign) < len(loaded)
    assert not [path for path in foreign if not re.search(SYSTEM_LIBRARY, path)]


def test_a_build_on_debian_12_runs_on_ubuntu_22_04():
    if platform.libc_ver() != ("glibc", "2.36"):
        pytest.skip("a newer system's libraries need a newer glibc")
    assert "-manylinux_2_35_" in built(SERVER).name


def test_every_library_has_its_licence(venv, unpacked):
    notices = (unpacked / "THIRD-PARTY-NOTICES").read_text()
    libraries = {path.name for path in (unpacked / "lib").iterdir()}
    assert libraries == set(re.findall(r"^lib/(lib\S+\.so\S*)$", notices, re.M))
    assert set(map(source_of, libraries)) <= named_sources(notices)
    for name in check_notices(notices, libraries):
        assert (COMMON_LICENCES / name).read_text() in notices
    assert re.search(r"^expat=.*\ncompiled in$", notices, re.M)
    assert re.search(r"^ca-certificates=.*\nshare/restride/ca-certificates.crt$", notices, re.M)
    [installed] = venv.glob("lib/*/site-packages/restride_server-*/licenses/THIRD-PARTY-NOTICES")
    assert installed.read_text() == notices
    assert metadata(SERVER).get_all("License-File") == ["LICENSE", "THIRD-PARTY-NOTICES"]
    assert metadata(CLIENT).get_all("License-File") == ["LICENSE"]


def test_a_library_under_the_lgpl_can_be_replaced(unpacked, tmp_path, monkeypatch):
    prefix = shutil.copytree(unpacked, tmp_path / "copy")
    [ours] = prefix.glob("lib/libmicrohttpd-*")
    theirs = Path(run("c++", "-print-file-name=libmicrohttpd.so").strip())
    assert ours.read_bytes() != theirs.read_bytes()
    shutil.copyfile(theirs, ours)
    monkeypatch.setattr(processes, "BIN", prefix / "bin")
    with processes.Server() as server:
        assert str(ours) in Path(f"/proc/{server.process.pid}/maps").read_text()
        assert "SERVING" in client_of(server.address, tmp_path)("health")


def test_neither_wheel_makes_pip_look_for_the_other():
    assert metadata(SERVER).get_all("Requires-Dist") is None
    assert not [line for line in metadata(CLIENT).get_all("Requires-Dist") if "restride" in line]


def test_all_have_one_version(venv):
    version = run(venv / "bin/python", "-c", "import restride; print(restride.__version__)").strip()
    assert metadata(CLIENT)["Version"] == metadata(SERVER)["Version"] == version
    assert built("*.tar.gz").name.startswith(f"restride-{version}-")
    for command in ("restride", "restride-server"):
        assert run(venv / "bin" / command, "--version").strip() == version
