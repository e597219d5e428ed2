"""The examples of docs/loader.md, of which the training run is opt-in."""

import os
import re
import shutil
import statistics
import sys

import numpy as np
import pytest
from class_folders import write_classes
from interpreters import PROGRAMS, run_on_source
from ranks import torchrun
from test_web_dataset import numbered, write_tar

from tests.support.processes import BIN, REPOSITORY, Server

FASHION_MNIST = os.environ.get("RESTRIDE_FASHION_MNIST", "/usr/share/datasets/fashion-mnist")


def write_programs(folder, address):
    """A block that starts with a file's name is that file, and the others are examples.py."""
    page = (REPOSITORY / "docs/loader.md").read_text().replace("localhost:50051", address)
    for block in re.findall(r"^```python\n(.*?)^```", page, re.M | re.S):
        named = re.match(r"# (\w+\.py)", block)
        with open(folder / (named[1] if named else "examples.py"), "a") as file:
            file.write(block)


def test_examples(tmp_path):
    write_classes(tmp_path / "imagenet/train", 20)
    for shard in range(2):
        write_tar(tmp_path / f"shards/{shard:03}.tar", numbered(range(4 * shard, 4 * shard + 4)))
    np.save(tmp_path / "tokens.npy", np.arange(1000, dtype=np.uint16))
    with Server("--data-root", tmp_path) as server:
        write_programs(tmp_path, server.address)
        run_on_source("examples.py", cwd=tmp_path)


@pytest.mark.torch
def test_the_moved_script_trains(tmp_path):
    shutil.copytree(REPOSITORY / "docs/photos", tmp_path / "docs/photos")
    write_programs(tmp_path, "unused:1")
    with open(tmp_path / "moved.py", "a") as file:
        file.write("print(tuple(images.shape), labels.dtype, loader.state_dict()['epoch'])")
    path = f"{BIN}{os.pathsep}{os.environ['PATH']}"
    assert run_on_source("moved.py", cwd=tmp_path, PATH=path) == "(3, 3, 64, 64) torch.int64 1\n"


@pytest.mark.large
def test_fashion_mnist_on_two_ranks_and_then_on_one(tmp_path):
    def accuracies(output):
        return list(map(float, re.findall(r"accuracy (\S+)", output)))

    with Server("--data-root", tmp_path) as server:
        examples = REPOSITORY / "docs/examples"
        train = (examples / "train_fashion.py").read_text()
        (tmp_path / "train.py").write_text(train.replace("localhost:50051", server.address))
        run_on_source(examples / "unpack_fashion.py", FASHION_MNIST, cwd=tmp_path, seconds=600)
        assert not accuracies(torchrun(2, "train.py", 200, cwd=tmp_path, seconds=600))
        [ours] = accuracies(torchrun(1, "train.py", cwd=tmp_path, seconds=600))
    peer = PROGRAMS / "fashion_by_torchvision.py"
    theirs = accuracies(run_on_source(peer, 4, cwd=tmp_path, seconds=1800))
    print(f"accuracy {ours}, and with torchvision's loader {theirs}", file=sys.stderr)
    # Student's t for three degrees of freedom and p = 0.05, for one more sample.
    assert abs(ours - statistics.mean(theirs)) < 3.18 * 1.25**0.5 * statistics.stdev(theirs)
