"""The project compiled in other ways than ./dev compiles it. Each test takes minutes."""

import re

import pytest

from tests.deploy.checks import build_consumer, check_consumer, check_programs
from tests.deploy.tools import BUILD, cmake_build, conda_environment, run
from tests.support.processes import REPOSITORY, Server

CONDA_PACKAGES = (
    "blosc cli11 cmake cxx-compiler giflib isa-l libabseil libdeflate libgrpc libhwy libjpeg-turbo "
    "libmicrohttpd libpng libprotobuf libwebp libzip lz4-c ninja nlohmann_json openssl pkg-config "
    "prometheus-cpp zlib zstd expat libcurl"
)


def check_build(name, directory, monkeypatch, *options, launcher=()):
    """Builds, installs and moves the project, uses all of it, and returns where it is."""
    build = BUILD / name
    cmake_build(REPOSITORY, build, "-DRESTRIDE_BUILD_TESTS=OFF", *options, launcher=launcher)
    run(*launcher, "cmake", "--install", build, "--prefix", directory / "first")
    prefix = (directory / "first").rename(directory / "moved")
    check_programs(prefix, directory, monkeypatch)
    consumer = build_consumer(directory, f"-Drestride_ROOT={prefix}", launcher=launcher)
    check_consumer(consumer / "in_process")
    with Server() as server:
        check_consumer(consumer / "remote", server.address)
    return prefix


@pytest.mark.large
def test_fetch_content_builds_the_kernels_without_grpc(tmp_path):
    build = build_consumer(
        tmp_path,
        f"-DRESTRIDE_GIT_URL={REPOSITORY.as_uri()}",
        f"-DRESTRIDE_GIT_TAG={run('git', 'rev-parse', 'HEAD', cwd=REPOSITORY).strip()}",
        "-DRESTRIDE_BUILD_SERVICE=OFF",
        "-DCMAKE_DISABLE_FIND_PACKAGE_gRPC=ON",
        "-DCMAKE_DISABLE_FIND_PACKAGE_Protobuf=ON",
    )
    check_consumer(build / "in_process")
    run("cmake", "--install", build, "--prefix", tmp_path / "prefix")
    assert not (tmp_path / "prefix").exists(), "restride added to its parent's install rules"


@pytest.mark.large
def test_shared_libraries(tmp_path, monkeypatch):
    prefix = check_build("shared", tmp_path, monkeypatch, "-DBUILD_SHARED_LIBS=ON")
    loaded = run("ldd", prefix / "bin/restride")
    for library in ("restride", "restride_client", "restride_wire"):
        assert re.search(rf"lib{library}\.so\.\d+\.\d+ => {re.escape(str(prefix))}/", loaded)


@pytest.mark.download
def test_the_current_grpc_of_conda_forge(tmp_path, monkeypatch):
    conda = conda_environment("grpc", *CONDA_PACKAGES.split())
    launcher = ("micromamba", "run", "--prefix", conda, "env", f"CMAKE_PREFIX_PATH={conda}")
    prefix = check_build(
        "current-grpc", tmp_path, monkeypatch, "-DRESTRIDE_HDF5=OFF", launcher=launcher
    )
    assert f"{conda}/lib/libgrpc++" in run("ldd", prefix / "bin/restride-server")
