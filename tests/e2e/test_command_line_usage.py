"""Typos, help, the order of flags, errors as JSON, and a wrong guess about TLS."""

import contextlib
import json
import re
import shlex
import socket
import ssl
import threading

import numpy as np
import pytest

from tests.support.certificates import Authority
from tests.support.processes import Server, cli

pytestmark = pytest.mark.usefixtures("shared_folder")


def run(line, **options):
    return cli(*shlex.split(line), **options)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (
            "reverse x.npy --axs 1 -o y.npy",
            '"--axs" is not a flag of reverse. Did you mean --axes?',
        ),
        ("transform x.npy --transpoes 1,0 -o y.npy", "Did you mean --transpose?"),
        ("transform x.npy --ouptut=y.npy", '"--ouptut" is not a flag of transform. Did you mean'),
        ("transform x.npy --Expand_Dims 0 -o y.npy", "Did you mean --expand-dims?"),
        ("transform x.npy --concat 0 -o y.npy", "Did you mean --concatenate?"),
        ("transform x.npy --crop 2,2 -o y.npy", "Did you mean --center-crop?"),
        ("slice x.npy --begin -1 --stpe -2 -o y.npy", "Did you mean --step?"),
        ("ls -json", "Did you mean --json?"),
        ("ls --frobnicate", '"--frobnicate" is not a flag of ls.\n'),
        ("slice x.npy : --cast f16 -o y.npy", "slice. These have it: transform, explain, show."),
        ("--tensors ls", "It goes after: ls."),
        ("--sever unix:none ls", '"--sever" is not a flag of restride. Did you mean --server?'),
        ("slcie x.npy", '"slcie" is not a subcommand. Did you mean slice?'),
        ("--deadline 1s shwo x.npy", '"shwo" is not a subcommand. Did you mean show?'),
        ("help tranform", "Did you mean transform?"),
        ("frobnicate", "These are: slice, reverse,"),
        ("ls '--\x1b[2J'", r'"--\x1b[2J" is not a flag'),
    ],
)
def test_a_typo_gets_the_nearest_name(line, message):
    result = run(line, status=2)
    assert message in result.stderr
    assert "quotes" not in result.stderr
    assert not result.stdout


def test_only_a_stray_value_gets_the_advice_about_quotes():
    errors = run("slice x.npy [0, 1] -o y.npy", status=2).stderr
    assert '"1]" is an argument too many. Put quotes' in errors
    assert "restride help slice" in errors


def test_help():
    overview = run("help").stdout
    assert overview == run("--help").stdout
    names = re.findall(r"^  ([a-z-]+)  ", overview.split("Subcommands:")[1], re.M)
    assert {"slice", "show", "help", "completion"} < set(names)
    for name in names:
        assert f"Usage: restride {name}" in (text := run(f"help {name}").stdout)
        assert text == run(f"{name} --help").stdout


def test_shared_flags_may_come_first(server, shared_folder):
    np.save("x.npy", [1])
    line = f"--server {server.address} --header x-request-id:ls --json ls {shared_folder.name}"
    listing = json.loads(run(line, env={"RESTRIDE_SERVER": "unix:none"}).stdout)
    assert [entry["name"] for entry in listing["entries"]] == ["x.npy"]
    line = f"--header=x-request-id:early --server={server.address} ls absent --header a:b"
    assert '(request "early")' in run(line, status=1).stderr
    run(f"--server unix:none ls --server {server.address}", env={"RESTRIDE_SERVER": "unix:none"})
    assert run(f"--server {server.address} help ls").stdout == run("help ls").stdout


def test_a_flag_overrules_the_environment(tmp_path):
    authority = Authority(tmp_path)
    (token := tmp_path / "token").write_text("s3cret-token")
    env = {"RESTRIDE_SERVER": "unix:none", "RESTRIDE_TLS_CA": "none", "RESTRIDE_TOKEN_FILE": "none"}
    with Server(*authority.issue("server").flags, "--token-file", token) as server:
        flags = f"--server {server.address} --tls-ca {authority.cert} --token-file {token}"
        for line in [f"{flags} promote --shape 2", f"promote --shape 2 {flags}"]:
            assert run(line, env=env).stdout == "shape: [2]\n"


def test_a_foreign_dtype_keeps_its_quotes_and_loses_terminal_codes(shared_folder):
    np.savez("text.npz", x=["abc"])
    assert 'x  dtype "<U3", [1]' in run("ls text.npz").stdout
    header = json.dumps({"x": {"dtype": "\x1b[2J", "shape": [1], "data_offsets": [0, 1]}}).encode()
    (shared_folder / "odd").write_bytes(len(header).to_bytes(8, "little") + header + b"0")
    assert "x  ?[2J[1]" in run("ls odd").stdout


@pytest.mark.parametrize(
    ("line", "status", "code", "reason", "words"),
    [
        ("show absent.npy --json", 1, "NOT_FOUND", "FILE_NOT_FOUND", '"absent.npy"'),
        ("show x --take absent.npy:0 --json", 1, "NOT_FOUND", "FILE_NOT_FOUND", "--take"),
        ("ls --json --server unix:none --deadline 50ms", 1, "DEADLINE_EXCEEDED", None, "unix:none"),
        ("show x --cast nope --json", 2, "INVALID_ARGUMENT", "INVALID_REQUEST", '"nope"'),
        ("ls --tensros --json", 2, "INVALID_ARGUMENT", "INVALID_REQUEST", "mean --tensors?"),
        ("slcie --json", 2, "INVALID_ARGUMENT", "INVALID_REQUEST", "mean slice?"),
        ("--json slice x.npy :", 2, "INVALID_ARGUMENT", "INVALID_REQUEST", "--output"),
        ("--json", 2, "INVALID_ARGUMENT", "INVALID_REQUEST", "subcommand"),
    ],
)
def test_errors_are_json_too(line, status, code, reason, words):
    result = run(line, status=status)
    error = json.loads(result.stdout)["error"]
    assert words in (message := error.pop("message"))
    assert error == {"code": code, "reason": reason, "request_id": None}
    assert result.stderr.startswith(f"restride: {code}: " if status == 1 else "restride: ")
    assert message in result.stderr
    plain = run(line.replace("--json", ""), status=status)
    assert not plain.stdout


def test_an_error_has_the_id_that_the_server_logged(server):
    result = run(f"show remote:absent.npy --json --server {server.address}", status=1)
    error = json.loads(result.stdout)["error"]
    assert f'"{error["request_id"]}"' in server.log()
    assert error["reason"] == "FILE_NOT_FOUND"


def test_a_value_that_looks_like_the_flag_is_not_it():
    assert not run("show --tensor --json", status=2).stdout


def failure(address, *flags):
    return cli("health", "--server", address, "--deadline", "100ms", *flags, status=1).stderr


@pytest.mark.parametrize("kind", ["port", "name", "mutual", "socket file"])
def test_a_plain_text_call_to_a_tls_port_says_so(tmp_path, kind):
    authority = Authority(tmp_path)
    flags = ["--tls-client-ca", authority.cert] if kind == "mutual" else []
    listen = "unix:tls.sock" if kind == "socket file" else "127.0.0.1:0"
    with Server(*authority.issue("server").flags, *flags, listen=listen) as server:
        address = server.address.replace(
            "127.0.0.1", "localhost" if kind == "name" else "127.0.0.1"
        )
        assert f"{address} expects TLS, and this call was in plain text" in failure(address)
        if kind == "port":
            result = cli("ls", "--json", "--server", f"unix:none,{address}", status=1)
            error = json.loads(result.stdout)["error"]
            assert error["code"] == "UNAVAILABLE"
            assert error["message"].startswith(f"{address} expects TLS")
            stranger = Authority(tmp_path, "other")
            assert not re.search("(expects|speak) TLS", failure(address, "--tls-ca", stranger.cert))


def test_a_proxy_that_takes_only_tls_1_3_is_recognised(tmp_path):
    identity = Authority(tmp_path).issue("server")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    context.load_cert_chain(identity.cert, identity.key)

    def serve():
        while listener.fileno() >= 0:
            with contextlib.suppress(OSError):
                listener.accept()[0].close()

    with context.wrap_socket(socket.create_server(("127.0.0.1", 0)), server_side=True) as listener:
        listener.settimeout(0.1)
        threading.Thread(target=serve, daemon=True).start()
        assert "expects TLS" in failure(f"127.0.0.1:{listener.getsockname()[1]}")


def test_tls_to_a_plain_text_port_says_so(server, tmp_path):
    assert "does not speak TLS" in failure(server.address, "--tls-ca", Authority(tmp_path).cert)


def test_a_port_that_is_closed_or_silent_gets_no_hint():
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{port.getsockname()[1]}"
        assert "TLS" not in failure(address)
        port.listen()
        assert "TLS" not in failure(address)
