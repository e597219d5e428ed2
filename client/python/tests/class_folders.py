"""Small pictures in class folders, for the tests of data sets and the loader."""

import io

import numpy as np
from PIL import Image

from restride import transforms as T

AUGMENT = T.Compose([T.RandomResizedCrop(8), T.RandomHorizontalFlip(), T.PILToTensor()])


def pixels(number, shape=(12, 16, 3)):
    return np.random.default_rng(number).integers(0, 256, shape, np.uint8)


def png(array):
    file = io.BytesIO()
    Image.fromarray(array).save(file, "PNG")
    return file.getvalue()


def write_files(folder, names):
    """The file at each place holds `pixels(place)`, whatever its name says."""
    for number, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(png(pixels(number)))


def write_classes(folder, count, per_class=10):
    """Returns the names, in the order of the data set."""
    names = [f"class{i // per_class:02}/{i:04}.png" for i in range(count)]
    write_files(folder, names)
    return names


def indices_of(batches):
    return [batch["index"].tolist() for batch in batches]


def by_index(batches, field="image"):
    """The bytes of each sample's field."""
    return {
        index: np.asarray(value).tobytes()
        for batch in batches
        for index, value in zip(batch["index"].tolist(), batch[field], strict=True)
    }
