"""Go, Node and Java wait for a reduction that sends only empty messages."""

import numpy as np
import pytest

from tests.conformance.drivers import Driver
from tests.conformance.messages import chain, file, has_data
from tests.support.long_calls import PATH, QUICK, SUM, Hold, X, statuses


@pytest.fixture(scope="module")
def hold(tmp_path_factory: pytest.TempPathFactory) -> Hold:
    return Hold(tmp_path_factory.mktemp("held"))


@pytest.mark.parametrize("method", ["TransformBatch", "Stream"])
def test_one_attempt_is_enough(driver: Driver, hold: Hold, method: str) -> None:
    with hold.servers(2, *QUICK) as servers:
        driver.connect(",".join(server.address for server in servers), connectTimeout=0.5)
        response = hold.run(lambda: driver.call(method, chain(file(PATH), SUM)), seconds=0.8)
        assert has_data(response, np.array(X.sum()))
        assert statuses(servers) == ["OK"]
