"""The server's certificate and authorities, as they are issued, renewed and spoilt."""

import os
import re
import shutil
import subprocess
import time

import pytest

from tests.support.certificates import Authority, Identity
from tests.support.processes import Server, cli, failed_start, wait_until


def promote(server, *flags, status=0):
    return cli("promote", "--shape", 1, "--server", server.address, *flags, status=status)


def openssl(*arguments):
    subprocess.run(["openssl", *map(str, arguments)], check=True, capture_output=True)


def test_a_rotated_certificate_is_served_without_a_restart(tmp_path):
    old, new = Authority(tmp_path, "old"), Authority(tmp_path, "new")
    with Server(*old.issue("server").flags) as server:
        promote(server, "--tls-ca", old.cert, "--tls-server-name", "localhost")
        for flags in [[], ["--tls-ca", new.cert], ["--tls-ca", old.cert, "--tls-server-name", "x"]]:
            promote(server, *flags, "--deadline", "300ms", status=1)
        new.issue("server")
        wait_until(lambda: promote(server, "--tls-ca", new.cert, status=None).returncode == 0)


AES_128, AES_256 = "TLS_AES_128_GCM_SHA256", "TLS_AES_256_GCM_SHA384"
CHACHA = "TLS_CHACHA20_POLY1305_SHA256"


def cipher_chosen(server, *offered):
    command = ["openssl", "s_client", "-brief", "-alpn", "h2", "-connect", server.address]
    command += ["-ciphersuites", ":".join(offered)]
    result = subprocess.run(command, input=b"", capture_output=True, timeout=20, check=False)
    return re.search(rb"Ciphersuite: (\w+)", result.stderr)[1].decode()


def test_the_quickest_cipher_is_chosen(tmp_path):
    with Server(*Authority(tmp_path).issue("server").flags, env={"OPENSSL_CONF": os.devnull}) as it:
        assert cipher_chosen(it, AES_256, CHACHA, AES_128) == AES_128
        assert cipher_chosen(it, CHACHA, AES_128) == CHACHA
        assert cipher_chosen(it, AES_256) == AES_256


@pytest.mark.parametrize("setting", [f"Ciphersuites = {AES_256}", "Options = -ServerPreference"])
def test_the_configuration_of_openssl_decides_the_cipher(tmp_path, setting):
    file = tmp_path / "openssl.cnf"
    file.write_text(
        f"openssl_conf = a\n[a]\nssl_conf = b\n[b]\nsystem_default = c\n[c]\n{setting}\n"
    )
    with Server(*Authority(tmp_path).issue("server").flags, env={"OPENSSL_CONF": str(file)}) as it:
        assert cipher_chosen(it, AES_256, AES_128) == AES_256


def test_bad_certificates_stop_the_start(tmp_path):
    authority = Authority(tmp_path)
    ours, other = authority.issue("server"), authority.issue("other")
    locked = tmp_path / "locked.key"
    encrypt = [
        "openssl",
        "pkey",
        "-aes128",
        "-passout",
        "pass:1234",
        "-in",
        ours.key,
        "-out",
        locked,
    ]
    subprocess.run(encrypt, check=True)
    for flags, words in [
        (["--tls-cert", ours.cert], "--tls-key"),
        (["--tls-client-ca", authority.cert], "--tls-cert"),
        (["--tls-cert", ours.key, "--tls-key", ours.cert], "no PEM certificate"),
        (["--tls-cert", ours.cert, "--tls-key", other.key], "does not match"),
        (["--tls-cert", ours.cert, "--tls-key", locked], "unencrypted"),
        (["--tls-cert", ours.cert, "--tls-key", tmp_path / "missing"], "No such file"),
        ([*ours.flags, "--tls-client-ca", ours.key], "--tls-client-ca"),
    ]:
        assert words in failed_start(*flags)


def test_a_half_replaced_pair_keeps_the_last_good_one(tmp_path):
    old, new = Authority(tmp_path, "old"), Authority(tmp_path, "new")
    served, renewed = old.issue("server"), new.issue("renewed")
    failing = 'reload_failing{flag="tls-cert"}'
    with Server(*served.flags) as server:
        shutil.copy(renewed.cert, served.cert)
        [warning] = wait_until(lambda: server.events("not reloaded"))
        assert "does not match" in warning["cause"]
        assert server.metric(failing) == 1
        time.sleep(1.2)  # in which gRPC looks at its files
        promote(server, "--tls-ca", old.cert, "--deadline", "5s")

        shutil.copy(renewed.key, served.key)
        wait_until(lambda: server.events("reloaded"))
        assert server.metric(failing) == 0
        wait_until(lambda: promote(server, "--tls-ca", new.cert, status=None).returncode == 0)


def test_an_authority_that_is_added_is_trusted_and_names_its_clients(tmp_path):
    old, new = Authority(tmp_path, "old"), Authority(tmp_path, "new")
    trusted = tmp_path / "trusted.pem"
    shutil.copy(old.cert, trusted)
    flags = ["--tls-ca", old.cert, *new.issue("trainer").flags, "--deadline", "300ms"]
    with Server(*old.issue("server").flags, "--tls-client-ca", trusted) as server:
        promote(server, *flags, status=1)
        trusted.write_text(old.cert.read_text() + new.cert.read_text())
        wait_until(lambda: promote(server, *flags, status=None).returncode == 0)
        assert server.calls(1)[0]["client"] == "trainer"


def test_files_from_the_start_of_time_and_a_pair_in_one_file(tmp_path):
    authority = Authority(tmp_path)
    pair = authority.issue("server")
    both = tmp_path / "both.pem"
    both.write_text(pair.key.read_text() + pair.cert.read_text())
    for identity in [pair, Identity(both, both)]:
        for path in [identity.cert, identity.key]:
            os.utime(path, (0, 0))  # as Nix and reproducible images have them
        with Server(*identity.flags) as server:
            promote(server, "--tls-ca", authority.cert, "--deadline", "5s")


def test_what_else_the_two_files_hold_is_left_out(tmp_path):
    authority = Authority(tmp_path)
    pair, old = authority.issue("server"), authority.issue("old")
    pair.cert.write_text(old.key.read_text() + pair.cert.read_text() + "\0")
    pair.key.write_text(old.cert.read_text() + pair.key.read_text())
    with Server(*pair.flags) as server:
        promote(server, "--tls-ca", authority.cert, "--deadline", "5s")


def test_a_file_that_is_cut_short_after_its_first_certificate(tmp_path):
    authority = Authority(tmp_path)
    pair, client, trusted = (
        authority.issue("server"),
        authority.issue("a"),
        tmp_path / "trusted.pem",
    )
    whole = authority.cert.read_text()
    trusted.write_text(whole + whole[:200])
    with Server(*pair.flags, "--tls-client-ca", trusted) as server:
        assert server.events("some client authorities are left out")
        trusted.write_text(whole + whole[:300])
        pair.cert.write_text(pair.cert.read_text() + whole[:200])
        wait_until(lambda: len(server.events("not reloaded")) == 2)
        assert all("certificate 2" in line["cause"] for line in server.events("not reloaded"))
        promote(server, "--tls-ca", authority.cert, *client.flags, "--deadline", "5s")


def test_a_key_that_openssl_would_not_serve_stops_the_start(tmp_path):
    pair = Identity(tmp_path / "server.crt", tmp_path / "server.key")
    files = ["-subj", "/CN=server", "-out", pair.cert, "-keyout", pair.key]
    openssl("req", "-x509", "-nodes", "-newkey", "rsa:512", *files)
    assert "too small" in failed_start(*pair.flags)


def test_a_client_with_a_wrong_token_is_named_by_its_certificate(tmp_path):
    authority = Authority(tmp_path)
    (tmp_path / "token").write_text("right")
    flags = ["--tls-client-ca", authority.cert, "--token-file", tmp_path / "token"]
    with Server(*authority.issue("server").flags, *flags) as server:
        promote(server, "--tls-ca", authority.cert, *authority.issue("late").flags, status=1)
        assert [server.calls(1)[0][key] for key in ("client", "reason")] == ["late", "BAD_TOKEN"]


def test_the_expiry_is_exported_and_warned_of(tmp_path):
    pair = Authority(tmp_path).issue("server")
    expiry = "certificate_expiry_timestamp_seconds"
    with Server(*pair.flags) as server:
        assert server.metric(expiry) == pytest.approx(time.time() + 2 * 86400, abs=600)
        spent = tmp_path / "spent.crt"
        openssl("x509", "-in", pair.cert, "-signkey", pair.key, "-days", 0, "-out", spent)
        pair.cert.write_text(pair.cert.read_text() + spent.read_text())  # as an intermediate
        wait_until(lambda: server.events("the certificate has expired"))
        assert server.metric(expiry) == pytest.approx(time.time(), abs=600)
        assert not server.events("the certificate expires soon")


@pytest.mark.parametrize(
    ("kind", "warns"),
    [
        ("ed25519", True),
        ("ec -pkeyopt ec_paramgen_curve:P-521", True),
        ("ec -pkeyopt ec_paramgen_curve:P-384", False),
        ("rsa:2048", False),
    ],
)
def test_a_key_that_clients_cannot_use_is_warned_of(tmp_path, kind, warns):
    pair = Identity(tmp_path / "server.crt", tmp_path / "server.key")
    files = ["-subj", "/CN=server", "-out", pair.cert, "-keyout", pair.key]
    openssl("req", "-x509", "-nodes", "-newkey", *kind.split(), *files)
    with Server(*pair.flags) as server:
        assert ("this kind of key" in server.log()) == warns
