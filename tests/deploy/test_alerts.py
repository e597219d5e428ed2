"""The alert rules, against promtool and a real server's metrics."""

import re
import shutil
from pathlib import Path

import pytest

from tests.deploy.tools import DOCKER, run
from tests.support.certificates import Authority
from tests.support.processes import REPOSITORY, Server

CASES = Path(__file__).parent / "alert_cases.yaml"


@pytest.fixture(scope="module")
def rules():
    """A plain rule file, made as the docs say."""
    return run("sed", "1,/^spec:/d", DOCKER / "kubernetes/monitoring/alerts.yaml")


def test_the_alerts_fire_when_they_should_and_only_then(rules, tmp_path):
    (tmp_path / "rules.yaml").write_text(rules)
    run("promtool", "check", "rules", "--lint-fatal", tmp_path / "rules.yaml")
    run("promtool", "test", "rules", shutil.copy(CASES, tmp_path))


def test_every_alert_has_a_case_and_is_documented(rules):
    alerts = set(re.findall(r"alert: (\w+)", rules))
    assert alerts == set(re.findall(r'alertname="(\w+)"', CASES.read_text()))
    page = (REPOSITORY / "docs/deploying.md").read_text()
    assert alerts == set(re.findall(r"`(Restride\w+)`", page))


def test_a_server_has_every_series_that_the_rules_use(rules, tmp_path):
    with Server(*Authority(tmp_path).issue("server").flags, "--data-root", tmp_path) as server:
        page = server.metrics_text()
    selectors = re.findall(r"(restride_\w+)(?:\{(.*?)\})?", rules)
    assert selectors
    for name, matchers in selectors:
        series = "\n".join(re.findall(rf"^{name}[ {{].*", page, re.M))
        assert series, name
        for label, values in re.findall(r'(\w+)=~?"(.*?)"', matchers):
            for value in values.split("|"):
                assert f'{label}="{value}"' in series
    for label in set(re.findall(r"\$labels\.(\w+)", rules)) - {"instance"}:
        assert f'{label}="' in page
