"""`cmake --install` and the Debian packages, from the build that is already there."""

import shutil

import pytest

from tests.deploy.checks import build_consumer, check_consumer, check_programs
from tests.deploy.test_release import VERSION
from tests.deploy.tools import BUILD, run
from tests.support.processes import REPOSITORY, Server


def files_under(*directories):
    return {
        str(path.relative_to(directory))
        for directory in directories
        for path in directory.rglob("*")
        if path.is_file()
    }


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Moved after it is installed, so that an absolute path in it would break."""
    directory = tmp_path_factory.mktemp("install")
    run("cmake", "--install", BUILD, "--prefix", directory / "first")
    return (directory / "first").rename(directory / "moved")


@pytest.fixture(scope="module")
def debs(tmp_path_factory):
    directory = tmp_path_factory.mktemp("debs")
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", directory, cwd=directory)
    return {deb.name.split("_")[0]: deb for deb in directory.glob("*.deb")}


def test_only_the_public_headers_are_installed(prefix):
    public = files_under(REPOSITORY / "lib/include", REPOSITORY / "client/cpp/include")
    assert files_under(prefix / "include") == public


def test_the_installed_contract_compiles(prefix, tmp_path):
    root = prefix / "share/restride/proto"
    run("protoc", f"--proto_path={root}", f"--python_out={tmp_path}", *files_under(root))
    assert (tmp_path / "restride/v1/service_pb2.py").exists()


def test_the_package_does_not_point_into_the_checkout(prefix):
    files = list(prefix.rglob("*.cmake"))
    assert files
    assert not [file for file in files if str(REPOSITORY) in file.read_text()]


def test_programs_link_against_the_installed_package(prefix, tmp_path):
    build = build_consumer(tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")
    check_consumer(build / "in_process")
    with Server() as server:
        check_consumer(build / "remote", server.address)


def test_the_kernels_component_needs_no_grpc(prefix, tmp_path):
    build = build_consumer(
        tmp_path,
        f"-DCMAKE_PREFIX_PATH={prefix}",
        "-DRESTRIDE_COMPONENTS=kernels",
        "-DCMAKE_DISABLE_FIND_PACKAGE_gRPC=ON",
        "-DCMAKE_DISABLE_FIND_PACKAGE_Protobuf=ON",
    )
    check_consumer(build / "in_process")


@pytest.mark.parametrize(("asked", "found"), [("0.1", True), (VERSION, True), ("0.999", False)])
def test_find_package_accepts_earlier_versions(prefix, tmp_path, asked, found):
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.25)
        project(asker LANGUAGES CXX)
        find_package(restride {asked} QUIET COMPONENTS kernels PATHS {prefix} NO_DEFAULT_PATH)
        message(STATUS "found: ${{restride_FOUND}} of ${{restride_CONSIDERED_VERSIONS}}")
    """)
    assert f"found: {found:d} of {VERSION}" in run(
        "cmake", "-S", tmp_path, "-B", tmp_path / "build"
    )


def test_a_missing_component_is_named(prefix, tmp_path):
    with pytest.raises(AssertionError, match="no component 'server'"):
        build_consumer(tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}", "-DRESTRIDE_COMPONENTS=server")


def test_the_runtime_deb_alone_does_the_job(debs, tmp_path, monkeypatch):
    run("dpkg-deb", "--extract", debs["restride"], tmp_path)
    check_programs(tmp_path / "usr", tmp_path, monkeypatch)


def test_the_runtime_deb_has_the_licences_of_what_is_compiled_in(debs):
    listing = run("dpkg-deb", "--contents", debs["restride"])
    for package in ("libcli11-dev", "libhdf5-dev", "nlohmann-json3-dev"):
        assert f"./usr/share/doc/restride/copyright.{package}\n" in listing


def test_the_debs_hold_all_that_is_installed(debs, prefix, tmp_path):
    for deb in debs.values():
        run("dpkg-deb", "--extract", deb, tmp_path)
    assert files_under(tmp_path / "usr") == files_under(prefix)


@pytest.mark.skipif(not shutil.which("apt-get"), reason="needs apt")
def test_apt_can_satisfy_the_dependencies(debs):
    depends = run("dpkg-deb", "--field", debs["restride"], "Depends")
    assert all(name in depends for name in ("libgrpc++", "libcurl4", "ca-certificates"))
    plan = run("apt-get", "install", "--simulate", "--reinstall", *debs.values())
    assert "Inst restride " in plan
    assert "Inst librestride-dev " in plan
