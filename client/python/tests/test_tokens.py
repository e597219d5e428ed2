"""Settings that are refused: a token in the clear, and what is given but empty."""

import asyncio
import pickle

import pytest

import restride
from tests.conformance.addresses import LOCAL, NOT_LOCAL
from tests.support.processes import Server

TOKEN = "q7Hk2vXw9s"
HEADERS = {"Authorization": f"Bearer {TOKEN}"}
ONLY_PYTHON_TAKES = {
    "local": ["unix-abstract:absent", "dns:///localhost", "ipv4:127.0.0.1:1", "ipv6:[::1]:1"],
    "not local": ["dns:///tensors.invalid", "ipv4:192.0.2.1:1", "::1:80", "127.0.0.1.:1"],
}

both_clients = pytest.mark.parametrize("kind", [restride.Client, restride.AsyncClient])


def refused():
    return pytest.raises(restride.InvalidArgumentError, match="allow_plaintext_token=True")


@both_clients
@pytest.mark.parametrize("address", NOT_LOCAL + ONLY_PYTHON_TAKES["not local"])
def test_a_token_in_the_clear_is_refused(kind, address):
    for secret in [{"token": TOKEN}, {"metadata": HEADERS}]:
        with refused() as caught:
            kind(address, **secret)
        assert repr(address.split(",")[-1]) in str(caught.value)
        assert TOKEN not in str(caught.value)
        kind(address, **secret, tls=restride.Tls())
        kind(address, **secret, allow_plaintext_token=True)
    kind(address, metadata={"team": "vision"})


def test_a_list_inside_one_address_is_not_judged_by_its_end():
    with refused():
        restride.Client(["ipv4:192.0.2.1:1,127.0.0.1:1"], token=TOKEN)


@pytest.mark.parametrize("address", LOCAL + ONLY_PYTHON_TAKES["local"])
def test_a_local_address_needs_no_tls(address):
    assert TOKEN not in repr(restride.Client(address, token=TOKEN))


def test_the_token_of_one_call_and_the_option(tmp_path):
    async def promote(**options):
        async with restride.AsyncClient(address, **options) as client:
            return await client.promote_shapes(2)

    (tmp_path / "tokens").write_text(TOKEN)
    with Server("--token-file", tmp_path / "tokens") as server:
        address = server.address.replace("127.0.0.1", "0.0.0.0")  # which Linux takes for loopback
        client = restride.Client(address)
        with restride.metadata(HEADERS):
            for each in (client, pickle.loads(pickle.dumps(client))):
                with refused():
                    each.promote_shapes(2)
            with refused():
                asyncio.run(promote())
            assert asyncio.run(promote(allow_plaintext_token=True)) == (2,)
        allowed = restride.Client(address, token=TOKEN, allow_plaintext_token=True)
        assert pickle.loads(pickle.dumps(allowed)).promote_shapes(2) == (2,)
        assert len(server.calls(2)) == 2


def test_text_does_not_turn_the_option_on():
    with pytest.raises(TypeError, match="allow_plaintext_token is 'false'"):
        restride.Client("tensors.invalid:1", token=TOKEN, allow_plaintext_token="false")


@both_clients
@pytest.mark.parametrize("name", ["token", "ca_file", "cert_file", "key_file", "server_name"])
def test_an_empty_setting_is_named(kind, name):
    settings = {"token": ""} if name == "token" else {"tls": restride.Tls(**{name: ""})}
    with pytest.raises(restride.InvalidArgumentError, match=f"{name} is empty"):
        kind("localhost:1", **settings)
