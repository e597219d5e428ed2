"""A proxy that cuts a silent call, and a reduction that takes longer than it allows."""

import grpc
import pytest

from tests.deploy import nginx
from tests.support import stock
from tests.support.long_calls import PATH, QUICK, SUM, Hold, X


def sum_through_nginx(folder, *flags):
    def call():
        return stock.to_array(stock.transform(stock.connect(address), {"path": PATH}, SUM))

    hold = Hold(folder)
    with (
        hold.servers(1, *flags) as [server],
        nginx.proxy(folder, [server.address], silence="1s") as address,
    ):
        return hold.run(call, seconds=2)


def test_the_heartbeat_keeps_the_call(tmp_path):
    assert sum_through_nginx(tmp_path, *QUICK) == X.sum()


def test_one_that_is_slower_than_the_timeout_does_not(tmp_path):
    with pytest.raises(grpc.RpcError) as caught:
        sum_through_nginx(tmp_path)
    assert caught.value.code() == grpc.StatusCode.UNAVAILABLE
