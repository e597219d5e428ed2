"""The loader's threads and calls: over replicas, and when the trainer or a server stops."""

import signal
import threading

import pytest
from class_folders import AUGMENT, by_index, write_classes
from interpreters import PROGRAMS, run_on_source

import restride
from restride.data import Computed, ImageFolder, Loader, _ahead
from tests.support.processes import Server, wait_until


def threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith("restride-loader")]


def test_killing_one_of_two_replicas_changes_no_bit(tmp_path):
    write_classes(tmp_path / "train", 120)
    with Server("--data-root", tmp_path) as first, Server("--data-root", tmp_path) as second:
        dataset = ImageFolder(restride.Client([first.address, second.address]), "train")
        expected = by_index(Loader(dataset, AUGMENT, 4, shuffle=True))
        for server in (first, second):
            assert any(call["method"] == "TransformBatch" for call in server.events("call"))
        batches = []
        for batch in Loader(dataset, AUGMENT, 4, shuffle=True):
            batches.append(batch)
            if len(batches) == 5:
                first.process.kill()
        assert by_index(batches) == expected


@pytest.mark.parametrize("how", ["break", "exception", "bad_sample"])
def test_leaving_a_loop_ends_the_calls(how):
    with Server() as frozen, restride.Client(frozen.address) as client:
        frozen.process.send_signal(signal.SIGSTOP)  # so no call ever ends by itself
        asked = []

        def sample(index, _):
            asked.append(index)
            if index == 0:
                wait_until(lambda: len(client._connection._replicas._visits) == 2)
                return {"x": 1 / (how != "bad_sample")}
            return {"x": client.tensor([index])}

        try:
            for _ in Loader(Computed(client, 1000, sample), prefetch=3):
                assert threads()
                if how == "break":
                    break
                raise ZeroDivisionError
        except ZeroDivisionError:
            assert how != "break"
        assert not threads() and not client._connection._replicas._visits
        assert max(asked) <= 3


def test_the_last_batch_ends_the_threads(client):
    batches = iter(Loader(Computed(client, 2, lambda *_: {})))
    assert [next(batches)["index"], next(batches)["index"]] == [0, 1]
    assert not threads()


@pytest.mark.parametrize("case", ["ctrl_c", "exit", "fork", "without_torch"])
def test_in_a_program_of_its_own(case):
    with Server() as server:
        if case in ("ctrl_c", "exit"):
            server.process.send_signal(signal.SIGSTOP)
        output = run_on_source(PROGRAMS / "loader_ends.py", server.address, case, seconds=30)
    assert output == "done\n"


def test_a_long_wait_warns(client, monkeypatch):
    monkeypatch.setattr(_ahead, "_LONG_WAIT_SECONDS", 0.01)
    with pytest.warns(UserWarning, match=r"still waiting for 127\.0\.0\.1") as warned:
        [_] = Loader(Computed(client, 1, lambda *_: {"x": wait_until(lambda: len(warned))}))
    assert warned[0].filename == __file__


def test_the_threads_send_the_trainers_headers():
    with Server() as server, restride.Client(server.address) as client:
        with restride.metadata({"x-request-id": "epoch-7"}):
            [_] = Loader(Computed(client, 1, lambda *_: {"x": client.tensor([1])}))
        assert "epoch-7" in server.calls(1)[0].values()
