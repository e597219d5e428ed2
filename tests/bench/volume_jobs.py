"""A training patch of a compressed scan, by restride and by nibabel with PyTorch."""

import nibabel
import numpy as np
import torch
from scipy import ndimage
from scipy.spatial.transform import Rotation

from tests.bench.job import Job
from tests.bench.stored_jobs import volume

SHAPE, SIDE = (256, 256, 160), 128


def use_threads(count):
    torch.set_num_threads(count)


def draw(rng):
    """nnU-Net's rotation and scale, about a centre that would keep an upright patch inside."""
    turn = Rotation.from_euler("xyz", rng.uniform(-30, 30, 3), degrees=True).as_matrix()
    linear = turn * rng.uniform(0.7, 1.4)
    centre = rng.uniform(SIDE / 2, np.array(SHAPE) - SIDE / 2)
    return [np.c_[linear, centre - linear.sum(axis=1) * SIDE / 2]]


def positions(matrix):
    """Of the patch's voxels, along a last axis. This is quicker than `affine_grid`."""
    steps, at = torch.from_numpy(matrix.T.astype(np.float32, "C")), torch.arange(SIDE) + 0.5
    first, second, third = (at[:, None] * step for step in steps[:3])
    rows = (first + steps[3])[:, None] + second
    return (rows.repeat(1, 1, SIDE) + third.reshape(-1)).reshape(SIDE, SIDE, SIDE, 3)


def patches(root, client):
    path = root / "scan.nii.gz"
    scan = volume(max(SHAPE))[: SHAPE[2]].T
    nibabel.save(nibabel.Nifti1Image(scan, np.eye(4)), path)
    v = client.open(path.name)
    scores = (scan - scan.mean()) / scan.std()

    def by_restride(matrix):
        return ((v - v.mean()) / v.std()).astype("float32").warp(matrix, size=(SIDE,) * 3).numpy()

    def by_pytorch(matrix):
        # The volume stays in the file's order, and only the patch is divided.
        x = torch.from_numpy(np.asarray(nibabel.load(path).dataobj).T).float()
        flat = x.sub_(x.mean()).view(-1)
        std = (flat.dot(flat) / len(flat)).sqrt()
        to_grid = matrix * 2 / np.array(SHAPE)[:, None] - [0, 0, 0, 1]
        grid = positions(to_grid)[None]
        patch = torch.nn.functional.grid_sample(x[None, None], grid, align_corners=False)
        return patch[0, 0].div_(std).numpy()

    def check(who, patch, matrix):
        at = positions(matrix).numpy()
        depth = np.minimum(at, SHAPE - at).min(axis=-1)
        expected = ndimage.map_coordinates(
            scores, np.moveaxis(at, -1, 0) - 0.5, order=1, mode="nearest"
        )
        # PyTorch blends its zeros in, within half a voxel of the edge.
        compared = np.abs(depth) > (0.501 if who == "pytorch" else 0.001)
        return np.abs(patch - expected * (depth > 0))[compared].max() < 0.005

    return Job(draw, {"restride_python": by_restride}, {"pytorch": by_pytorch}, check=check)


JOBS = {"job_patches": patches}
