"""The version, and the workflow that publishes it."""

import json
import re
import runpy
from xml.etree import ElementTree

import pytest

from tests.deploy.tools import DOCKER, conda_environment, run
from tests.support.processes import BIN, REPOSITORY

VERSION = runpy.run_path(REPOSITORY / "client/python/src/restride/_version.py")["__version__"]


@pytest.mark.parametrize("program", ["restride", "restride-server"])
def test_the_programs_have_the_version(program):
    assert run(BIN / program, "--version").strip() == VERSION


def test_the_manifests_name_the_image_of_this_version():
    manifest = (DOCKER / "kubernetes/kustomization.yaml").read_text()
    assert re.findall(r"newTag: (.+)", manifest) == [VERSION]


def test_the_node_and_java_packages_have_the_version():
    assert json.loads((REPOSITORY / "client/node/package.json").read_text())["version"] == VERSION
    lock = json.loads((REPOSITORY / "client/node/package-lock.json").read_text())
    assert lock["version"] == lock["packages"][""]["version"] == VERSION
    pom = ElementTree.parse(REPOSITORY / "client/java/pom.xml")
    assert pom.findtext("{*}version") == VERSION


def test_the_changelog_starts_with_the_version():
    assert re.findall(r"^## (.+)", (REPOSITORY / "CHANGELOG.md").read_text(), re.M)[0] == VERSION


@pytest.mark.download
def test_actionlint_accepts_the_workflows():
    programs = conda_environment("actionlint", "actionlint", "shellcheck") / "bin"
    workflows = list(REPOSITORY.glob(".github/workflows/*.yml"))
    assert workflows
    assert not run(programs / "actionlint", "-shellcheck", programs / "shellcheck", *workflows)
