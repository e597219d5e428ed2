"""A protection that is given but empty, as by an unset shell variable, is never taken for off."""

import re
import subprocess

import numpy as np
import pytest

from tests.support.processes import BIN, Server, cli, environment, failed_start

PROTECTIONS = ["--token-file", "--tls-cert", "--tls-key", "--tls-client-ca"]


def variable_of(flag):
    return "RESTRIDE_" + flag[2:].upper().replace("-", "_")


def server_flags():
    command = [BIN / "restride-server", "--help"]
    text = subprocess.run(command, capture_output=True, text=True, env=environment()).stdout
    flags = set(re.findall(r"^  (--[a-z-]+)", text, re.M)) - {"--version"}
    assert flags > set(PROTECTIONS)
    return sorted(flags)


def test_a_server_refuses_an_empty_flag():
    for flag in PROTECTIONS:
        message = failed_start(flag, "", status=2)
        assert f"{flag} ({variable_of(flag)}): the value is empty" in message
        assert flag in failed_start(f"{flag}=", status=2)
        assert "--t" in failed_start(f"{flag}=", "--threads=1")  # taken for a file's name
    assert "--listen" in failed_start("--listen", "", status=2)


def test_other_empty_settings_are_left_out():
    env = {variable_of(flag): "" for flag in server_flags() if flag not in PROTECTIONS}
    with Server("--log-format=json", "--metrics-listen", "", "--data-root", "", env=env) as server:
        assert cli("health", "--server", server.address).stdout == "SERVING\n"
    with Server("--log-format=json", env=env) as server:
        assert cli("health", "--server", server.address).stdout == "SERVING\n"


def test_a_server_refuses_an_empty_variable():
    for flag in PROTECTIONS:
        message = failed_start(status=2, env={variable_of(flag): ""})
        assert f"{flag} ({variable_of(flag)}): the value is empty" in message
    both = {"RESTRIDE_TLS_CERT": "", "RESTRIDE_TLS_KEY": ""}
    assert "RESTRIDE_TLS_CERT" in failed_start(status=2, env=both)


def test_a_flag_overrules_an_empty_variable(tmp_path):
    (token := tmp_path / "token").write_text("s3cret")
    env = {"RESTRIDE_TOKEN_FILE": ""}
    with Server("--token-file", token, env=env) as server:
        ask = ["promote", "--shape", 2, "--server", server.address]
        assert "UNAUTHENTICATED" in cli(*ask, status=1).stderr
        cli(*ask, "--token-file", token, env=env)
        cli("--token-file", token, *ask, env=env)


@pytest.mark.parametrize(
    "flag", ["--tls-ca", "--tls-cert", "--tls-key", "--tls-server-name", "--token-file", "--server"]
)
def test_the_command_line_refuses_an_empty_flag(server, flag):
    env = {"RESTRIDE_SERVER": server.address}
    for words in [["ls", flag, ""], [flag, "", "ls"], ["ls", f"{flag}=", "--json"]]:
        assert f"{flag}: the value is empty" in cli(*words, env=env, status=2).stderr


@pytest.mark.parametrize("flag", ["--tls-ca", "--token-file", "--allow-plaintext-token"])
def test_the_command_line_refuses_an_empty_variable_if_it_has_a_server(server, flag):
    env = {variable_of(flag): ""}
    message = cli("ls", "--server", server.address, env=env, status=2).stderr
    assert f"{variable_of(flag)} ({flag}): the value is empty" in message
    cli("promote", "--shape", 2, env={**env, "RESTRIDE_SERVER": ""})


def test_an_empty_version_does_not_take_any(tmp_path):
    np.save(tmp_path / "x.npy", [1])
    message = cli("show", tmp_path / "x.npy", "--source-version", "", status=2).stderr
    assert "--source-version: the value is empty" in message
