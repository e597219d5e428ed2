"""The commands and programs of docs/other-languages.md, in new projects outside the checkout."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from tests.support.processes import REPOSITORY, Server, environment

PAGE = (REPOSITORY / "docs/other-languages.md").read_text()
PHOTO = sorted((REPOSITORY / "docs/photos").glob("*.jpg"))[0]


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


def model_input() -> np.ndarray:
    photo = ImageOps.exif_transpose(Image.open(PHOTO)).convert("RGB")
    size = [256 * extent // min(photo.size) for extent in photo.size]
    left, top = (round((extent - 224) / 2) for extent in size)
    crop = photo.resize(size, Image.Resampling.BILINEAR).crop((left, top, left + 224, top + 224))
    mean, stddev = np.float32([[123.675, 116.28, 103.53], [58.395, 57.12, 57.375]])
    return ((np.asarray(crop, "float32") - mean) / stddev).transpose(2, 0, 1)


def test_the_page_has_no_other_code() -> None:
    assert blocks(PAGE) == [b for name in ("go", "node", "java") for b in blocks(section(name))]


def test_a_new_project(language: str, server: Server, data_root: Path, tmp_path: Path) -> None:
    project, checkout = tmp_path / "project", clone(language, tmp_path / "clone")
    project.mkdir()
    shutil.copy(PHOTO, project / "photo.jpg")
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
    expected = {"input.bin": model_input(), "windows.bin": windows}
    for (name, x), (shape, first) in zip(expected.items(), printed, strict=True):
        np.testing.assert_array_equal(np.fromfile(project / name, "float32"), x.ravel())
        assert tuple(map(int, re.findall(r"\d+", shape))) == x.shape
        assert np.float32(first) == x.flat[0]
