"""Host names. Every look-up goes to a DNS server of the test's."""

import restride
from tests.conformance.name_server import name_server


def test_empty_look_ups_are_soon_repeated(server):
    with name_server("127.0.0.1") as dns:
        dns.empty_answers = 5  # which gRPC's pauses would spread over 12 s or more
        address = f"dns://{dns.address}/my_service.invalid:{server.address.split(':')[1]}"
        with restride.Client(address, connect_timeout=11) as client:
            assert client.promote_shapes(2) == (2,)
