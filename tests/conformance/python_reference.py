"""Saves two recipes as JSON, and what the Python package gets for them.

It takes a server's address and a folder with job.json, which has the arguments of `map`. It is a
program because the tests import stock stubs, whose package has the same name.
"""

import json
import sys
from pathlib import Path

import numpy as np

import restride
from restride import transforms as T

RECIPES = [
    T.Compose(
        [
            T.RandomResizedCrop((24, 32)),
            T.RandomHorizontalFlip(),
            T.RandomAffine(20, translate=(0.1, 0.1), fill=128),
            T.ColorJitter(0.4, 0.4, 0.4, 0.1),
            T.RandAugment(),
            T.ToTensor(),
            T.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
            T.RandomErasing(value="random"),
        ]
    ),
    # An odd number of bytes, so that the floats of later samples are not aligned in the reply.
    T.Compose([T.RandomCrop(15, padding=4), T.RandomGrayscale(0.5), T.GaussianBlur(5)]),
]


def main(address: str, folder: Path) -> None:
    for place, recipe in enumerate(RECIPES):
        (folder / f"recipe-{place}.json").write_text(recipe.to_json())
    job = json.loads((folder / "job.json").read_text())
    mapped = restride.Client(address).map(RECIPES, **job, on_error="zero", trace=True)
    np.savez(folder / "results.npz", *mapped.values, *mapped.masks)
    np.save(folder / "matrices.npy", mapped.matrices)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
