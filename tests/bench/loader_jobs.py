"""An epoch, by the loader and by PyTorch's, as a trainer would take it."""

import numpy as np
from torch.utils.data import DataLoader
from torchvision import datasets
from torchvision.transforms import v2

from restride.data import ImageFolder, Loader
from restride.data._order import Order
from tests.bench.job import Job, as_arrays, identical
from tests.bench.jobs import use_threads as use_threads
from tests.bench.jobs import write_photos
from tests.bench.recipe_jobs import TRACED_SAMPLES, read_picture, read_tensor
from tests.support import stock, traces

CLASSES, BATCH_SIZE, SAMPLES = 8, 256, 1024


def write_classes(root):
    """Returns the pictures' paths in the data set's order."""
    paths = []
    for i, name in enumerate(write_photos(root, SAMPLES)):
        paths.append(f"train/class{i % CLASSES}/{name}")
        (root / paths[-1]).parent.mkdir(parents=True, exist_ok=True)
        (root / name).rename(root / paths[-1])
    return sorted(paths)


def imagenet(root, client):
    paths = write_classes(root)
    recipe = v2.Compose([v2.RandomResizedCrop(224), v2.RandomHorizontalFlip(), v2.PILToTensor()])
    loader = Loader(ImageFolder(client, "train"), recipe, BATCH_SIZE, shuffle=True, device="cpu")
    stub = stock.connect(*client._connection.settings.addresses)
    readers = {"pillow": read_picture, "torchvision": read_tensor}

    def by_restride(epoch):
        loader.set_epoch(epoch)
        return [[batch["image"], batch["label"]] for batch in loader]

    def locally(read):
        dataset = datasets.ImageFolder(root / "train", recipe, loader=read)
        return lambda _epoch: list(DataLoader(dataset, BATCH_SIZE, shuffle=True))

    def follows_pillow(images, labels, epoch):
        """Some samples are run again for their trace, which is checked step by step."""
        order = Order(SAMPLES, shuffle=True, seed=0, epoch=epoch)
        indices = order.indices(range(SAMPLES))
        picks = np.argsort(indices)[:TRACED_SAMPLES]
        sources = [paths[i] for i in indices[picks]]
        chains = client.map(recipe, sources, order.seeds(indices[picks]), trace=True).operations
        return identical(labels, indices * CLASSES // SAMPLES) and all(
            identical(traces.check_steps(stub, np.asarray(read_picture(root / path)), chain), image)
            for path, chain, image in zip(sources, chains, images[picks], strict=True)
        )

    def check(who, result, epoch):
        images, labels = (np.concatenate(as_arrays(result)[i::2]) for i in range(2))
        fits = (images.dtype, images.shape) == (np.uint8, (SAMPLES, 3, 224, 224))
        is_whole = np.bincount(labels).tolist() == [SAMPLES // CLASSES] * CLASSES
        return fits and is_whole and (who in readers or follows_pillow(images, labels, epoch))

    return Job(
        lambda rng: [int(rng.integers(1 << 30))],
        {"restride_python": by_restride},
        {who: locally(read) for who, read in readers.items()},
        check=check,
    )


JOBS = {f"job_{job.__name__}": job for job in [imagenet]}
