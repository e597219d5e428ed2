"""Training recipes, by `map` and by the libraries that they come from."""

import cv2
import numpy as np
import timm.data
import torch
import torchvision
from PIL import Image
from torchvision.transforms import InterpolationMode, v2

from restride import transforms
from tests.bench.job import Job, as_arrays, identical
from tests.bench.jobs import use_threads as use_threads
from tests.bench.jobs import write_photos
from tests.support import stock, traces

TRACED_SAMPLES = 4  # of each round


def read_picture(path):
    picture = Image.open(path)
    return picture if picture.mode == "RGB" else picture.convert("RGB")


def read_tensor(path):
    return torchvision.io.decode_jpeg(torchvision.io.read_file(path))


def recipe_job(root, client, count, recipes, readers):
    """Each local way reads a file once and applies all of `recipes`, with draws of its own."""
    names, converted = write_photos(root, count), [transforms.convert(each) for each in recipes]
    stub = stock.connect(*client._connection.settings.addresses)
    examples = [recipe(read_picture(root / names[0])).numpy() for recipe in recipes]

    def locally(read):
        def run(_seeds):
            batches = [np.empty((count, *x.shape), x.dtype) for x in examples]
            outputs = list(map(torch.from_numpy, batches))
            for i, name in enumerate(names):
                picture = read(str(root / name))
                for output, recipe in zip(outputs, recipes, strict=True):
                    output[i] = recipe(picture)
            return batches

        return run

    def follows_pillow(batches, seeds):
        """Some samples are run again for their trace, which is checked step by step."""
        picks = np.argsort(seeds)[:TRACED_SAMPLES]
        paths = [names[i] for i in picks]
        chains = client.map(converted, paths, seeds[picks], trace=True).operations
        pixels = [np.asarray(read_picture(root / path)) for path in paths]
        return all(
            identical(traces.check_steps(stub, x, operations), value)
            for batch, of_recipe in zip(batches, chains, strict=True)
            for x, operations, value in zip(pixels, of_recipe, batch[picks], strict=True)
        )

    def check(who, result, seeds):
        batches = as_arrays(result)
        specs = [(batch.dtype, batch.shape) for batch in batches]
        fits = specs == [(x.dtype, (count, *x.shape)) for x in examples]
        return fits and (who in readers or follows_pillow(batches, seeds))

    return Job(
        lambda rng: [rng.integers(0, 1 << 63, count)],
        {"restride_python": lambda seeds: client.map(converted, names, seeds).values},
        {who: locally(read) for who, read in readers.items()},
        check=check,
    )


def randaugment(root, client):
    recipe = timm.data.create_transform(
        224, is_training=True, auto_augment="rand-m9-mstd0.5-inc1", interpolation="bicubic"
    )
    return recipe_job(root, client, 256, [recipe], {"timm": read_picture})


def dino(root, client):
    def crop(size, area, blur_chance, *more):
        return v2.Compose(
            [
                v2.RandomResizedCrop(size, area, interpolation=InterpolationMode.BICUBIC),
                v2.RandomHorizontalFlip(),
                v2.RandomApply([v2.ColorJitter(0.4, 0.4, 0.2, 0.1)], 0.8),
                v2.RandomGrayscale(0.2),
                v2.RandomApply([v2.GaussianBlur(9)], blur_chance),
                *more,
                v2.PILToTensor(),
            ]
        )

    large = [crop(224, (0.32, 1), 1.0), crop(224, (0.32, 1), 0.1, v2.RandomSolarize(128, 0.2))]
    recipes = large + [crop(96, (0.05, 0.32), 0.5)] * 8
    return recipe_job(
        root, client, 64, recipes, {"pillow": read_picture, "torchvision": read_tensor}
    )


def phone(root, client):
    size, names = (224, 224), write_photos(root, 8, (4032, 3024), jitter=0)
    recipe, paths = transforms.Resize(size), [str(root / name) for name in names]

    def by_pillow(path):
        picture = Image.open(path)
        picture.draft("RGB", size)
        return picture.resize(size, Image.BILINEAR)

    def by_opencv(path):
        pixels = cv2.imread(path, cv2.IMREAD_REDUCED_COLOR_8)
        return cv2.cvtColor(cv2.resize(pixels, size), cv2.COLOR_BGR2RGB)

    def each(way):
        return lambda: np.stack([way(path) for path in paths])

    return Job(
        lambda _: [],
        {"restride_python": lambda: client.map(recipe, names, draft=True).values},
        {"pillow": each(by_pillow), "opencv": each(by_opencv)},
        looser={"opencv": lambda a, b: np.abs(a - b.astype(int)).mean() < 2},  # does not antialias
    )


JOBS = {f"job_{job.__name__}": job for job in [randaugment, dino, phone]}
