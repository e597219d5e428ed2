"""Several tokens: their file, its reloading, and the folders that they are confined to."""

import json

import grpc
import h5py
import numpy as np
import pytest
import safetensors.numpy
import zarr

from restride.v1 import service_pb2 as pb
from tests.support import stock
from tests.support.processes import Server, cli, failed_start, wait_until

X = np.arange(6)


def bearing(token):
    return {"metadata": [("authorization", f"Bearer {token}")], "timeout": 20}


def passes(stub, token):
    try:
        stub.PromoteShapes(pb.PromoteShapesRequest(), **bearing(token))
    except grpc.RpcError as error:
        if stock.reason_of(error) != "BAD_TOKEN":
            raise
        return False
    return True


def read(stub, token, path, tensor=None):
    request = pb.TransformRequest(source={"file": {"path": path, "tensor": tensor}})
    return stock.to_array(stub.Transform(request, **bearing(token)))


def names(stub, token, path, **fields):
    reply = stub.ListTensors(pb.ListTensorsRequest(path=path, **fields), **bearing(token))
    return [entry.name for entry in reply.entries]


@pytest.mark.parametrize(
    "text",
    [
        "one red reds\ntwo blue .\nthree green .\n",
        "one red reds\rtwo blue ./\rthree green .\r",
        "\ufeff# teams\r\n\r\none\tred\t./reds/\r\n  two  blue . # all of it\r\nthree green .",
        "one red reds\none red reds/\n#four\ntwo blue .\nthree green . #\n",
    ],
)
def test_a_file_reads_the_same_however_it_is_saved(tmp_path, text):
    (tmp_path / "reds").mkdir()
    np.save(tmp_path / "reds/x.npy", X)
    (tmp_path / "tokens").write_bytes(text.encode())
    with Server("--token-file", tmp_path / "tokens", "--data-root", tmp_path) as server:
        stub = stock.connect(server.address)
        seen = [names(stub, token, "") for token in ["one", "two", "three"]]
        assert seen == [["x.npy"], ["reds", "tokens"], ["reds", "tokens"]]
        assert [(line["count"], line["without_folder"]) for line in server.events("tokens")] == [
            (3, 2)
        ]
        assert {call.get("client") for call in server.calls(3)} == {"red", "blue", "green"}
        assert not any(passes(stub, word) for word in ["red", "#", "#four", "four", "teams"])


def test_where_no_line_has_a_folder_every_token_reaches_the_root(tmp_path):
    (tmp_path / "tokens").write_text("one red\ntwo\n")
    with Server("--token-file", tmp_path / "tokens", "--data-root", tmp_path) as server:
        stub = stock.connect(server.address)
        assert [names(stub, token, "") for token in ["one", "two"]] == [["tokens"]] * 2
        assert {call.get("client") for call in server.calls(2)} == {"red", None}


@pytest.mark.parametrize("line", ["s3cret", "s3cret blues", "s3cret blue # blues"])
def test_where_one_has_every_line_needs_one(tmp_path, line):
    for lines, bad, good in [([line, "r red reds"], 1, 2), (["r red .", line], 2, 1)]:
        (tmp_path / "tokens").write_text("\n".join(lines))
        message = failed_start("--token-file", tmp_path / "tokens")
        assert f"line {bad}: it has no folder, and line {good} has one" in message
        assert "s3cret" not in message


@pytest.mark.parametrize("separator", ",;")
def test_the_rows_of_a_spreadsheet_are_not_taken_for_tokens(tmp_path, separator):
    (tmp_path / "tokens").write_text("token,name,folder\nr,red,reds\n".replace(",", separator))
    assert "CSV" in failed_start("--token-file", tmp_path / "tokens")
    (tmp_path / "tokens").write_text("a,b\nc;d\n")
    with Server("--token-file", tmp_path / "tokens") as server:
        assert passes(stock.connect(server.address), "a,b")


@pytest.mark.parametrize("rest", ["", "# old team\n"])
def test_deleting_the_last_token_revokes_it(tmp_path, rest):
    (file := tmp_path / "tokens").write_text("old team")
    with Server("--token-file", file) as server:
        stub = stock.connect(server.address)
        file.write_text(rest)
        wait_until(lambda: server.events("not reloaded"))
        assert passes(stub, "old") == (rest == "")  # as while it is saved on a busy disk
        wait_until(lambda: not passes(stub, "old"))
        assert not passes(stub, "")
        assert server.metric('reload_failing{flag="token-file"}') == 1
        file.write_text("old team")
        wait_until(lambda: passes(stub, "old"))


def test_a_file_of_one_word_is_that_token(tmp_path):
    (tmp_path / "token").write_text("\n#word\n")
    with Server("--token-file", tmp_path / "token") as server:
        stub = stock.connect(server.address)
        assert passes(stub, "#word")
        assert not passes(stub, "word")
        assert "that word is the token" in server.log()
        (tmp_path / "token").write_text("#another")
        wait_until(lambda: passes(stub, "#another"))


def test_the_heading_that_deleting_the_last_token_leaves_is_no_token(tmp_path):
    (tmp_path / "tokens").write_text("#teams\nr red red\n")
    with Server("--token-file", tmp_path / "tokens") as server:
        (tmp_path / "tokens").write_text("#teams\n")
        wait_until(lambda: server.events("not reloaded"))
        assert not passes(stock.connect(server.address), "#teams")


def test_a_health_check_in_the_server_s_own_environment(tmp_path):
    (tmp_path / "tokens").write_text("one red\ntwo blue\n")
    env = {"RESTRIDE_TOKEN_FILE": str(tmp_path / "tokens")}
    with Server(env=env) as server:
        assert cli("health", "--server", server.address, env=env).stdout == "SERVING\n"


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (b"secret team my data", "space"),
        (b"secret team /data", "relative"),
        (b"secret team /", "relative"),
        (b"secret team a/../..", "relative"),
        (b"secret \xe9quipe", "UTF-8"),
        (b"secret\xc2\xa0team", "ASCII"),
        (b"secret team\xc2\xa0folder", "plain space"),
        (b"secret team\vfolder", "plain space"),
        (b"secret team #general", "starts with #"),
        (b"secret #1 folder", "starts with #"),
        (b"secret teams/a", "slash"),
        (b"secret ./a", "slash"),
        (b"secret teams/a a", "slash"),
        (b"TOKEN NAME", "heading"),
        (b"first another", "earlier line"),
    ],
)
def test_a_bad_line_is_named_and_not_quoted(tmp_path, line, words):
    (tmp_path / "tokens").write_bytes(b"first team\n\n" + line)
    message = failed_start("--token-file", tmp_path / "tokens")
    assert "line 3" in message
    assert words in message
    assert "secret" not in message
    assert "first" not in message


def test_a_bad_edit_adds_no_token(tmp_path):
    file, failing = tmp_path / "tokens", 'reload_failing{flag="token-file"}'
    file.write_text("old team")
    with Server("--token-file", file) as server:
        stub = stock.connect(server.address)
        edits = [
            lambda: file.write_text("new a b c\nold team"),
            lambda: file.write_text("new team\nold a/b"),
        ]
        for count, edit in enumerate(edits):
            edit()
            wait_until(lambda count=count: len(server.events("not reloaded")) > count)
            assert (passes(stub, "old"), passes(stub, "new"), passes(stub, "")) == (1, 0, 0)
            assert server.metric(failing) == 1
        assert "line 1" in server.events("not reloaded")[0]["cause"]
        file.write_text("new team")
        wait_until(lambda: server.events("reloaded"))
        assert (passes(stub, "old"), passes(stub, "new"), server.metric(failing)) == (0, 1, 0)


def test_a_bad_edit_still_revokes(tmp_path):
    (file := tmp_path / "tokens").write_text("kept a\ndeleted b\ncommented c\n")
    with Server("--token-file", file) as server:
        stub = stock.connect(server.address)
        file.write_text("new a/b\nkept deleted\n# commented c\n")
        wait_until(lambda: server.events("not reloaded"))
        assert [passes(stub, t) for t in ["kept", "deleted", "commented", "new"]] == [1, 0, 0, 0]


def test_a_file_that_stays_away_revokes_all(tmp_path):
    (file := tmp_path / "tokens").write_text("old team")
    with Server("--token-file", file) as server:
        stub = stock.connect(server.address)
        file.rename(tmp_path / "aside")
        wait_until(lambda: server.events("not reloaded"))
        assert passes(stub, "old")  # as while an editor saves it
        wait_until(lambda: not passes(stub, "old"))
        assert (passes(stub, ""), server.metric('reload_failing{flag="token-file"}')) == (0, 1)
        (tmp_path / "aside").rename(file)
        wait_until(lambda: passes(stub, "old"))


@pytest.fixture(scope="module")
def teams(tmp_path_factory):
    """A stub and the root, in which red has tried every way to blue's files."""
    root = tmp_path_factory.mktemp("teams")
    red, blue = root / "red", root / "blue"
    red.mkdir()
    blue.mkdir()
    np.save(red / "own.npy", X)
    np.save(blue / "hidden.npy", X)
    safetensors.numpy.save_file({"hidden": X}, blue / "hidden.safetensors")
    zarr.create_group(blue / "store.zarr").create_array("hidden", data=X)
    with h5py.File(blue / "hidden.h5", "w") as file:
        file["hidden"] = X

    (red / "link").symlink_to("../blue")
    (red / "absolute").symlink_to(blue)
    (red / "mine.npy").symlink_to(red / "own.npy")
    (red / "file.npy").symlink_to("../blue/hidden.npy")
    index = {"weight_map": {"hidden": "link/hidden.safetensors"}}
    (red / "model.safetensors.index.json").write_text(json.dumps(index))
    zarr.create_group(red / "group.zarr")
    (red / "group.zarr/theirs").symlink_to("../../blue/store.zarr")
    zarr.create_array(red / "chunks.zarr", shape=X.shape, dtype=X.dtype)
    (red / "chunks.zarr/c").symlink_to("../../blue/store.zarr/hidden/c")
    with h5py.File(red / "outer.h5", "w") as file:
        file["x"] = h5py.ExternalLink("../blue/hidden.h5", "hidden")

    tokens = tmp_path_factory.mktemp("secrets") / "tokens"
    tokens.write_text("r red red\nb blue blue\ng green green\nall admin .")
    with Server("--token-file", tokens, "--data-root", root) as server:
        yield stock.connect(server.address), root


@pytest.mark.parametrize(
    ("path", "tensor"),
    [
        ("link/hidden.npy", None),
        ("file.npy", None),
        ("absolute/hidden.npy", None),
        ("model.safetensors.index.json", "hidden"),
        ("group.zarr", "theirs/hidden"),
        ("chunks.zarr", None),
    ],
)
def test_what_leads_to_another_team_is_refused_though_it_has_just_been_read(teams, path, tensor):
    stub, _ = teams
    stock.assert_same(read(stub, "all", f"red/{path}", tensor), X)
    with stock.refused("PERMISSION_DENIED", reason="OUTSIDE_DATA_ROOT"):
        read(stub, "r", path, tensor)


def test_a_team_learns_no_name_of_another(teams):
    stub, root = teams
    stock.assert_same(read(stub, "r", "own.npy"), X)
    stock.assert_same(read(stub, "r", "mine.npy"), X)
    assert "hidden.npy" in names(stub, "b", "")
    assert not {"link", "absolute", "file.npy"} & set(names(stub, "r", ""))
    assert names(stub, "r", "group.zarr", tensors=True) == ["theirs"]
    with stock.refused("FAILED_PRECONDITION", "external link"):
        read(stub, "r", "outer.h5", "x")
    for folder in ["../blue", "../absent", "link", "absolute", str(root / "blue")]:
        for name in ["", "/hidden.npy", "/absent.npy"]:
            for ask in [read, names]:
                with stock.refused("PERMISSION_DENIED", reason="OUTSIDE_DATA_ROOT"):
                    ask(stub, "r", folder + name)


def test_a_folder_may_come_later_than_its_token(teams):
    stub, root = teams
    with stock.refused("FAILED_PRECONDITION", "folder of this token", reason="NO_DATA_ROOT"):
        names(stub, "g", "")
    (root / "green").mkdir()
    assert names(stub, "g", "") == []
