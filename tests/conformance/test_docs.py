"""The commands and programs of docs/other-languages.md, in new projects outside the checkout."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
from google.protobuf import json_format

from restride.v1 import recipe_pb2
from restride.v1 import service_pb2 as pb
from tests.conformance.messages import file, picture
from tests.support import stock
from tests.support.processes import REPOSITORY, Server, environment

PAGE = (REPOSITORY / "docs/other-languages.md").read_text()
PHOTOS = REPOSITORY / "docs/photos"


def blocks(text: str) -> list[tuple[str, str]]:
    return re.findall(r"^```(\w*)\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def section(language: str) -> str:
    return PAGE.split(f"\n## {language.title()}\n")[1].split("\n## ")[0]


def clone(language: str, folder: Path) -> Path:
    """What a fresh clone has for one language."""
    command = ["git", "ls-files", "-co", "--exclude-standard", "proto", f"client/{language}"]
    for name in subprocess.check_output(command, cwd=REPOSITORY, text=True).splitlines():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(REPOSITORY / name, folder / name)
    return folder


def maven_repository(folder: Path) -> Path:
    """Shares the user's downloads through links, but keeps what is installed under io/restride."""
    users = Path.home() / ".m2/repository"
    (folder / "io").mkdir(parents=True)
    for path in [*users.glob("*"), *users.glob("io/*")]:
        if (name := str(path.relative_to(users))) not in ("io", "io/restride"):
            (folder / name).symlink_to(path)
    return folder


def augmented(server: Server, project: Path) -> np.ndarray:
    """What stock stubs get for the first program's request."""
    recipe = json_format.Parse((project / "recipe.json").read_text(), recipe_pb2.Recipe())
    sources = [file("cat.jpg"), picture((project / "photo.jpg").read_bytes())]
    samples = [{"picture": {"source": place}, "seed": place + 1} for place in (0, 1)]
    batch = {"sources": sources, "map": {"recipes": [recipe], "samples": samples}}
    request = pb.TransformBatchRequest(batch=batch)
    [stacked] = stock.to_arrays(stock.connect(server.address).TransformBatch(request))
    assert stacked.shape == (2, 3, 224, 224)
    return stacked


def test_the_page_has_no_other_code() -> None:
    assert blocks(PAGE)[1:] == [b for name in ("go", "node", "java") for b in blocks(section(name))]


def test_a_new_project(language: str, server: Server, data_root: Path, tmp_path: Path) -> None:
    project, checkout = tmp_path / "project", clone(language, tmp_path / "clone")
    project.mkdir()
    shutil.copy(PHOTOS / "cat.jpg", data_root)
    shutil.copy(PHOTOS / "coffee.jpg", project / "photo.jpg")
    (project / "recipe.json").write_text(blocks(PAGE)[0][1])
    signals = np.random.default_rng(0).standard_normal((2, 10_000), "float32")
    np.save(data_root / "a.npy", signals[0])
    np.save(data_root / "b.npy", signals[1])
    commands = ""
    for tag, text in blocks(section(language)):
        if tag == "sh":
            commands += text
        else:  # its first line is a comment with its name
            path = project / text.split()[1]
            path.parent.mkdir(exist_ok=True)
            path.write_text(text)

    env = environment(RESTRIDE=str(checkout), RESTRIDE_SERVER=server.address)
    if language == "go" and (old_go := " -modfile=go1.19.mod") in f" {os.getenv('GOFLAGS')}":
        env["GOFLAGS"] = f" {env['GOFLAGS']}".replace(old_go, "")
        commands = re.findall(r"`(cp .*go1\.19\.mod.*?)`", PAGE)[0] + "\n" + commands
    if language == "node":
        env |= {"npm_config_audit": "false", "npm_config_prefer_offline": "true"}  # to save time
        # The packed types must accept the programs too.
        tsc = "$RESTRIDE/client/node/node_modules/.bin/tsc"
        commands += (
            f"{tsc} --noEmit --checkJs --strict false --module nodenext --types node *.mjs\n"
        )
    if language == "java":
        local = maven_repository(tmp_path / "maven")
        env["MAVEN_OPTS"] = f"{os.getenv('MAVEN_OPTS', '')} -Dmaven.repo.local={local}"
    result = subprocess.run(
        ["bash", "-ec", commands], cwd=project, env=env, capture_output=True, text=True, timeout=600
    )
    assert result.returncode == 0, result.stdout + result.stderr

    windows = np.stack([signal[at : at + 1024] for signal in signals for at in (0, 500, 8000)])
    printed = re.findall(r"\[([\d, n]+)\] (\S+)$", result.stdout, re.MULTILINE)
    expected = {"augmented.bin": augmented(server, project), "windows.bin": windows}
    for (name, x), (shape, first) in zip(expected.items(), printed, strict=True):
        np.testing.assert_array_equal(np.fromfile(project / name, "float32"), x.ravel())
        assert tuple(map(int, re.findall(r"\d+", shape))) == x.shape
        assert np.float32(first) == x.flat[0]
