"""What a server keeps back although it lies under the data root: hidden files, and its secrets."""

import json
import os
import shutil
import threading

import grpc
import numpy as np
import pytest
import safetensors.numpy
import zarr

from restride.v1 import service_pb2 as pb
from tests.support import stock
from tests.support.certificates import Authority
from tests.support.processes import Server, cli, wait_until

X = np.arange(6)


def read(stub, token=None, **file):
    request = pb.TransformRequest(source={"file": file})
    metadata = [("authorization", f"Bearer {token}")] if token else []
    return stock.to_array(stub.Transform(request, metadata=metadata, timeout=60))


def read_bytes(stub, path, token=None, offset=0):
    raw = {"shape": [-1], "offset": offset}
    return read(stub, token, path=path, dtype="DTYPE_UINT8", raw=raw).tobytes()


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A stub and its root, which is itself in a hidden folder."""
    root = tmp_path_factory.mktemp("home") / ".project"
    for folder in [".git/refs", "data/deep"]:
        (root / folder).mkdir(parents=True)
    for path in [".env", ".git/config", "data/.netrc"]:
        (root / path).write_text("PASSWORD=s3cret")
    (root / "data/x.y.bin").write_text("public")
    for link, target in [
        ("env.bin", ".env"),
        ("data/chain.bin", "../env.bin"),
        ("refs", ".git/refs"),
        ("deep", "data/deep"),
        (".alias", "data/x.y.bin"),
    ]:
        (root / link).symlink_to(target)
    with Server("--data-root", root) as server:
        yield stock.connect(server.address), root


@pytest.mark.parametrize(
    "path",
    [
        ".env",
        "./.env",
        "data/../.env",
        ".git//config",
        "data/.netrc",
        "env.bin",
        "data/chain.bin",
        "refs/../config",
    ],
)
def test_a_raw_read_refuses_a_hidden_file(project, path):
    for offset in [0, 1]:
        with stock.refused("PERMISSION_DENIED", path, "hidden", reason="OUTSIDE_DATA_ROOT"):
            read_bytes(project[0], path, offset=offset)


@pytest.mark.parametrize(
    "path", ["data/x.y.bin", "./data/x.y.bin", ".git/../data/x.y.bin", "deep/../x.y.bin", ".alias"]
)
def test_only_where_the_file_lies_counts(project, path):
    assert read_bytes(project[0], path) == b"public"


def test_a_link_that_keeps_switching_opens_no_way(project):
    stub, root = project
    done = threading.Event()

    def switch():
        while not done.is_set():
            for target in [".env", "data/x.y.bin"]:
                (root / "next").symlink_to(target)
                (root / "next").replace(root / "switching")

    seen = set()
    (root / "switching").symlink_to(".env")
    thread = threading.Thread(target=switch)
    thread.start()
    try:
        for _ in range(300):
            try:
                seen.add(read_bytes(stub, "switching"))
            except grpc.RpcError as error:
                seen.add(stock.reason_of(error))
    finally:
        done.set()
        thread.join()
    assert b"PASSWORD=s3cret" not in seen
    assert "OUTSIDE_DATA_ROOT" in seen


def test_a_hidden_cache_opens_by_header(project):
    stub, root = project
    model = root / ".cache/huggingface/hub/models--a--b"
    (model / "blobs").mkdir(parents=True)
    (model / "snapshots/1").mkdir(parents=True)
    safetensors.numpy.save_file({"x": X}, model / "blobs/0a1b")
    (model / "snapshots/1/model.safetensors").symlink_to("../../blobs/0a1b")
    zarr.create_array(root / ".cache/x.zarr", data=X, zarr_format=2, compressors=None)
    for path in [str(model.relative_to(root) / "snapshots/1"), ".cache/x.zarr"]:
        stock.assert_same(read(stub, path=path), X)


def test_no_error_quotes_a_hidden_file(project):
    stub, root = project
    (root / ".config.json").write_text('{"s3cret": "s3cret", s3cret}')
    (root / "env.jpg").symlink_to(".env")
    for path in [".env", ".config.json", "env.jpg"]:
        for ask in [
            lambda path: read(stub, path=path, picture={"mode": "PICTURE_MODE_L"}),
            lambda path: stub.ListTensors(pb.ListTensorsRequest(path=path)),
        ]:
            with pytest.raises(grpc.RpcError) as caught:
                ask(path)
            assert stock.reason_of(caught.value) == "FILE_UNREADABLE"
            assert "s3cret" not in caught.value.details()
            assert "PASSWORD" not in caught.value.details()


def test_the_command_line_reads_its_user_s_hidden_files(project, server, tmp_path):
    for flags in [[], ["--server", server.address]]:
        raw = ["--dtype", "uint8", "--shape", "-1"]
        cli("transform", project[1] / ".env", *raw, *flags, "-o", tmp_path / "out.bin")
        assert (tmp_path / "out.bin").read_text() == "PASSWORD=s3cret"


def assert_withheld(stub, token, *paths):
    for path in paths:
        with stock.refused("PERMISSION_DENIED", "own key or token", reason="OUTSIDE_DATA_ROOT"):
            read_bytes(stub, path, token)


def passes(stub, token):
    try:
        return read_bytes(stub, "plain.bin", token) is not None
    except grpc.RpcError as error:
        assert stock.reason_of(error) == "BAD_TOKEN"
        return False


def test_the_key_and_the_tokens_are_served_under_no_name(tmp_path):
    authority = Authority(tmp_path)
    identity = authority.issue("server")
    (tokens := tmp_path / "tokens").write_text("s3cret admin\n")
    (tmp_path / "plain.bin").write_text("as long as it")
    with Server("--data-root", tmp_path, "--token-file", tokens, *identity.flags) as server:
        credentials = grpc.ssl_channel_credentials(authority.cert.read_bytes())
        channel = grpc.secure_channel(server.address, credentials)
        stub = stock.service_pb2_grpc.TensorTransformServiceStub(channel)
        assert read_bytes(stub, "plain.bin", "s3cret") == b"as long as it"
        for secret in [tokens, identity.key]:
            name, size = secret.name, secret.stat().st_size
            os.link(secret, tmp_path / f"{name}.hard")
            (tmp_path / f"{name}.soft").symlink_to(name)
            shutil.copy(secret, tmp_path / f"{name}.copy")
            assert_withheld(stub, "s3cret", name, f"{name}.hard", f"{name}.soft", f"{name}.copy")

            store = tmp_path / f"{name}.zarr"
            layout = {"shape": size, "chunks": (size,), "compressors": None}
            zarr.create_array(store, dtype="u1", zarr_format=2, **layout)
            (store / "0").symlink_to(f"../{name}")
            index = tmp_path / "model.safetensors.index.json"
            index.write_text(json.dumps({"weight_map": {"x": name}}))
            for path in [store.name, index.name]:
                with stock.refused("PERMISSION_DENIED", "own key or token"):
                    read(stub, "s3cret", path=path)


def test_nor_during_or_after_a_rotation(tmp_path):
    (tokens := tmp_path / "tokens").write_text("first\n")
    (tmp_path / "plain.bin").touch()
    with Server("--data-root", tmp_path, "--token-file", tokens) as server:
        stub = stock.connect(server.address)
        tokens.rename(tmp_path / "tokens.1")
        tokens.write_text("first\nsecond\n")
        assert_withheld(stub, "first", "tokens", "tokens.1")
        wait_until(lambda: passes(stub, "second"))
        tokens.rename(tmp_path / "tokens.2")
        tokens.write_text("second\n")
        wait_until(lambda: not passes(stub, "first"))
        assert_withheld(stub, "second", "tokens", "tokens.1", "tokens.2")
        # As when another file is given the inode of one that was deleted.
        (tmp_path / "tokens.1").write_text("plain\n")
        assert read_bytes(stub, "tokens.1", "second") == b"plain\n"


def test_nor_from_a_kubernetes_secret(tmp_path):
    def publish(version, text):
        (tmp_path / version).mkdir()
        (tmp_path / version / "tokens").write_text(text)
        os.link(tmp_path / version / "tokens", tmp_path / f"link{version}")
        (tmp_path / "..data_tmp").symlink_to(version)
        (tmp_path / "..data_tmp").replace(tmp_path / "..data")

    publish("..1", "first\n")
    (tmp_path / "tokens").symlink_to("..data/tokens")
    with Server("--data-root", tmp_path, "--token-file", tmp_path / "tokens") as server:
        stub = stock.connect(server.address)
        publish("..2", "first\nsecond\n")
        assert_withheld(
            stub, "first", "tokens", "..data/tokens", "..1/tokens", "link..1", "link..2"
        )
