"""The C++ client, as the command line, sends no token to another machine in the clear.

0.0.0.0 does not count as local, and yet leads to the test's own server.
"""

import socket
import subprocess

import pytest

from tests.support.certificates import Authority
from tests.support.processes import BIN, Server, cli, environment

OPTION = "--allow-plaintext-token"


@pytest.fixture(scope="module")
def token(tmp_path_factory):
    path = tmp_path_factory.mktemp("token") / "token"
    path.write_text("s3cret")
    return path


@pytest.fixture
def guarded(token):
    with Server("--token-file", token) as server:
        yield server


def not_local(server):
    return server.address.replace("127.0.0.1", "0.0.0.0")


def promote(address, *flags, **options):
    return cli("promote", "--shape", 2, "--server", address, "--deadline", "20s", *flags, **options)


def test_a_token_is_refused_however_it_is_given(guarded, token):
    for flags, env in [
        (["--token-file", token], {}),
        ([], {"RESTRIDE_TOKEN_FILE": str(token)}),
        (["--header", "Authorization: Bearer s3cret"], {}),
        (["--token-file", token], {"RESTRIDE_ALLOW_PLAINTEXT_TOKEN": "0"}),
        (["--token-file", token, f"{OPTION}=false"], {"RESTRIDE_ALLOW_PLAINTEXT_TOKEN": "1"}),
    ]:
        for address in [not_local(guarded), f"{guarded.address},{not_local(guarded)}"]:
            message = promote(address, *flags, env=env, status=1).stderr
            assert OPTION in message
            assert not_local(guarded) in message
            assert "s3cret" not in message
    assert not guarded.events("call")


def test_or_later_in_the_headers_of_one_call(guarded):
    def answer(address):
        command = [BIN / "test-caller", address, "20", "20"]
        options = {"capture_output": True, "text": True, "env": environment(), "timeout": 60}
        return subprocess.run(command, input="8 s3cret\n", **options).stdout

    assert answer(not_local(guarded)) == "INVALID_ARGUMENT INVALID_REQUEST\n"
    assert not guarded.events("call")
    assert answer(guarded.address) == "OK\n"


@pytest.mark.parametrize(
    "host",
    [
        "tensors.invalid",
        "localhost.invalid",
        "127.0.0.1.invalid",
        "dns:///tensors.invalid",
        "tensors.invalid:1?a.localhost",
    ],
)
def test_a_name_is_refused_before_any_connection(token, host):
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        url = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        env = {"grpc_proxy": url, "no_proxy": "", "no_grpc_proxy": ""}
        assert OPTION in promote(f"{host}:50051", "--token-file", token, env=env, status=1).stderr
        proxy.setblocking(False)
        with pytest.raises(BlockingIOError):
            proxy.accept()


def test_the_option_allows_it(guarded, token):
    ask = [not_local(guarded), "--token-file", token]
    promote(*ask, OPTION)
    for value in ["1", "true"]:
        promote(*ask, env={"RESTRIDE_ALLOW_PLAINTEXT_TOKEN": value})
    promote(*ask, f"{OPTION}=", status=2)
    promote(*ask, env={"RESTRIDE_ALLOW_PLAINTEXT_TOKEN": "perhaps"}, status=2)


def test_so_does_tls(token, tmp_path):
    authority = Authority(tmp_path)
    with Server("--token-file", token, *authority.issue("server").flags) as server:
        tls = ["--tls-ca", authority.cert, "--tls-server-name", "localhost"]
        promote(not_local(server), "--token-file", token, *tls)


@pytest.mark.parametrize(
    ("listen", "target"),
    [
        ("127.0.0.2:0", "127.0.0.2:{}"),
        ("127.0.0.1:0", "LocalHost:{}"),
        ("127.0.0.1:0", "dns:///localhost:{}"),
        ("[::1]:0", "[::1]:{}"),
        ("unix:FOLDER/socket", "unix:{}"),
    ],
)
def test_a_local_address_needs_neither(token, tmp_path, listen, target):
    with Server("--token-file", token, listen=listen.replace("FOLDER", str(tmp_path))) as server:
        promote(target.format(server.address.rpartition(":")[2]), "--token-file", token)


def test_a_health_check_goes_without_the_token(guarded, token):
    env = {"RESTRIDE_TOKEN_FILE": str(token), "RESTRIDE_SERVER": not_local(guarded)}
    assert cli("health", env=env).stdout == "SERVING\n"
