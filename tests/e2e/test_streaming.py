import itertools
import queue
import threading

import grpc
import numpy as np
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from restride.v1 import service_pb2 as pb
from tests.support import stock
from tests.support.processes import MIB, Server, cli, wait_until

ENDLESS = {"broadcast": {"shape": [2**39]}}


def test_stock_stubs_may_write_64_mib_before_they_read(stub):
    x = np.random.default_rng(0).random((4096, 4096), np.float32)
    written = threading.Event()

    def messages():
        yield from stock.upload_messages(x, {"reverse": {"axes": [1]}})
        written.set()

    replies = stub.TransformUpload(messages())
    assert written.wait(60)
    stock.assert_same(stock.to_array(replies), x[:, ::-1])


def test_chunks_of_any_size_may_start_in_the_header_s_message(stub):
    x = np.random.default_rng(0).random(2_200_000)
    data = x.tobytes()
    header = {"input": stock.spec(x), "operations": [{"reverse": {"all_axes": True}}]}
    cuts = [3, 3, 4, 16 * MIB - 20, len(data), len(data)]
    messages = [pb.TransformUploadRequest(header=header, data=data[:3])]
    messages += [pb.TransformUploadRequest(data=data[a:b]) for a, b in itertools.pairwise(cuts)]
    stock.assert_same(stock.to_array(stub.TransformUpload(iter(messages))), x[::-1])


@pytest.mark.parametrize("shape", [(), (0, 3), (100, 100)])
def test_a_small_or_empty_result_is_one_message(stub, shape):
    x = np.ones(shape, np.float32)
    for replies in [stock.transform(stub, x), stock.upload(stub, x)]:
        [reply] = replies
        stock.assert_same(stock.to_array([reply]), x)


def test_with_overlap_output_comes_before_the_upload_ends(stub):
    x = np.random.default_rng(0).integers(0, 256, (8, MIB), np.uint8)
    header, *chunks = stock.upload_messages(x, {"reverse": {"axes": [1]}}, overlap=True)
    outbox = queue.Queue()
    outbox.put(header)
    replies = stub.TransformUpload(iter(outbox.get, None), timeout=60)
    replies.initial_metadata()  # admitted, before any data
    outbox.put(chunks[0])
    first = next(replies)
    for message in [*chunks[1:], None]:
        outbox.put(message)
    stock.assert_same(stock.to_array([first, *replies]), x[:, ::-1])


def test_overlap_reserves_only_a_window(stub):
    def memory(axis, overlap):
        spec = {"dtype": "DTYPE_FLOAT32", "shape": [65536, 32768]}
        chain = [{"reverse": {"axes": [axis]}}]
        return stub.Explain(
            pb.ExplainRequest(spec=spec, operations=chain, overlap=overlap)
        ).memory_bytes

    assert memory(1, overlap=True) < 16 * MIB
    assert memory(1, overlap=False) > 2**33
    assert memory(0, overlap=True) > 2**33


def test_work_stops_when_a_call_is_cancelled_or_late():
    with Server() as server:
        stub = stock.connect(server.address)
        replies = stock.transform(stub, np.ones(1, np.uint8), ENDLESS)
        next(replies)
        replies.cancel()
        server.calls(1)
        request = pb.TransformRequest(
            source=stock.inline(np.ones(1, np.uint8)), operations=[ENDLESS]
        )
        with pytest.raises(grpc.RpcError) as caught:
            for _ in stub.Transform(request, timeout=0.3):
                pass
        assert caught.value.code() == grpc.StatusCode.DEADLINE_EXCEEDED
        assert len(server.calls(2)) == 2
        assert all(call["status"] != "OK" for call in server.events("call"))
        wait_until(lambda: server.metric("reserved_bytes") == 0)


def test_standard_health(server):
    health = health_pb2_grpc.HealthStub(grpc.insecure_channel(server.address))
    for service in ["", "restride.v1.TensorTransformService"]:
        reply = health.Check(health_pb2.HealthCheckRequest(service=service))
        assert reply.status == reply.SERVING


def rows_of(path, shape, dtype):
    """Writes a .npy file in which an element depends on its row and its column."""
    x = np.lib.format.open_memmap(path, "w+", dtype, shape)
    columns = np.arange(shape[1]) % 251
    for row in range(shape[0]):
        x[row] = columns + row * 7 % 4093
    x.flush()
    return x


def assert_same_rows(path, expected):
    actual = np.load(path, mmap_mode="r")
    assert actual.shape == expected.shape
    for at in range(0, len(actual), 1024):
        assert np.array_equal(actual[at : at + 1024], expected[at : at + 1024])


@pytest.mark.large
def test_a_tensor_of_more_than_2_to_the_32_elements_goes_up_and_comes_back(tmp_path):
    x = rows_of(tmp_path / "x.npy", (70_001, 65_537), np.uint8)
    with Server("--memory-budget", "6GiB") as server:
        arguments = ["--axes", "all", "-o", tmp_path / "y.npy", "--server", server.address]
        cli("reverse", tmp_path / "x.npy", *arguments)
    assert_same_rows(tmp_path / "y.npy", x[::-1, ::-1])
    for file in tmp_path.iterdir():
        file.unlink()


@pytest.mark.large
def test_8_gib_pass_through_a_budget_of_256_mib(tmp_path):
    x = rows_of(tmp_path / "x.npy", (65536, 32768), np.float32)
    with Server("--memory-budget", "256MiB") as server:
        arguments = ["--axes", "-1", "-o", tmp_path / "y.npy", "--server", server.address]
        cli("reverse", tmp_path / "x.npy", *arguments)
        print(f"peak resident: {server.peak_resident_bytes() // MIB} MiB")
        assert server.peak_resident_bytes() < 512 * MIB
    assert_same_rows(tmp_path / "y.npy", x[:, ::-1])
    for file in tmp_path.iterdir():
        file.unlink()
