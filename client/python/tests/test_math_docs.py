"""The how-tos about statistics and volumes, against NumPy and SciPy."""

import re
import shutil

import numpy as np
import pytest
from PIL import Image

from tests.support.processes import REPOSITORY, Server


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Server("--data-root", tmp_path) as running:
        yield running


def run_first_example(title, server):
    """Returns its variables."""
    section = (REPOSITORY / "docs/how-tos.md").read_text().split(f"\n## {title}")[1]
    code = re.search(r"^```python\n(.*?)^```", section, re.M | re.S)[1]
    exec(code.replace("localhost:50051", server.address), variables := {})
    return variables


def test_rotated_patches(server):
    nibabel, ndimage = pytest.importorskip("nibabel"), pytest.importorskip("scipy.ndimage")
    run_first_example("Cut image and label", server)
    loader = run_first_example("Train on rotated patches", server)["loader"]

    def warped(x, matrix, order):
        """The conversion that docs/operations.md gives, backwards."""
        turn = matrix[:, :3]
        offset = matrix[:, 3] - 0.5 + turn.sum(1) / 2
        inside = ndimage.affine_transform(
            np.ones(x.shape), turn, offset, (32,) * 3, None, 0, "grid-constant"
        )
        return inside * ndimage.affine_transform(x, turn, offset, (32,) * 3, None, order, "nearest")

    plain = []
    for batch in loader:
        for index, [image], label, matrix in zip(
            *map(batch.get, ["index", "image", "label", "matrix"]), strict=True
        ):
            x, y = (
                nibabel.load(f"scans/{index % 3}_{kind}.nii.gz").get_fdata()
                for kind in ("image", "label")
            )
            assert label.any()
            assert np.count_nonzero(label != warped(y, matrix, 0)) <= 1  # a tie
            expected = warped((x - x.mean()) / x.std(), matrix, 1)
            plain.append(np.allclose(image, expected, rtol=0, atol=1e-5))
            # After a wider blur, little is left of the sample's own blur and noise.
            smooth = [ndimage.gaussian_filter(each, 2).ravel() for each in (image, expected)]
            assert np.corrcoef(smooth)[0, 1] > 0.95
    assert len(plain) == 24 and 8 < sum(plain) < 24


def test_mean_and_deviation_of_a_data_set(server, tmp_path):
    photos = shutil.copytree(REPOSITORY / "docs/photos", tmp_path / "docs/photos")
    Image.new("RGB", (900, 31), "teal").save(photos / "strip.jpg")
    variables = run_first_example("Find a data set's mean", server)
    assert [call["method"] for call in server.calls(3)] == [
        "ListTensors",
        "Explain",
        "TransformBatch",
    ]
    pixels = np.concatenate([np.reshape(Image.open(p), (-1, 3)) for p in photos.glob("*.jpg")])
    np.testing.assert_allclose(variables["mean"], pixels.mean(0), rtol=1e-12)
    np.testing.assert_allclose(variables["std"], pixels.std(0), rtol=1e-10)
    assert server.metric("read_bytes_total") < 1.5 * sum(p.stat().st_size for p in photos.iterdir())
