"""An epoch, by the loader and by PyTorch's, as a trainer would take it."""

import io

import numpy as np
import webdataset
from torch.utils.data import DataLoader
from torchvision import datasets
from torchvision.transforms import v2

from restride.data import ImageFolder, Loader, WebDataset
from restride.data._order import Order
from tests.bench.job import Job, as_arrays, identical
from tests.bench.jobs import use_threads as use_threads
from tests.bench.jobs import write_photos
from tests.bench.recipe_jobs import TRACED_SAMPLES, read_picture, read_tensor
from tests.support import stock, traces

CLASSES, BATCH_SIZE, SAMPLES, SHARDS = 8, 256, 1024, 4
RECIPE = v2.Compose([v2.RandomResizedCrop(224), v2.RandomHorizontalFlip(), v2.PILToTensor()])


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

    def locally(read):
        dataset = datasets.ImageFolder(root / "train", RECIPE, loader=read)
        return lambda _epoch: list(DataLoader(dataset, BATCH_SIZE, shuffle=True))

    local = {"pillow": locally(read_picture), "torchvision": locally(read_tensor)}
    return epoch_job(root, client, paths, ImageFolder(client, "train"), local)


def shards(root, client):
    paths = write_classes(root)
    names = [f"{shard}.tar" for shard in range(SHARDS)]
    for name, indices in zip(names, np.array_split(range(SAMPLES), SHARDS), strict=True):
        with webdataset.TarWriter(str(root / name)) as writer:
            for i in indices.tolist():
                members = {"jpg": (root / paths[i]).read_bytes(), "cls": i * CLASSES // SAMPLES}
                writer.write({"__key__": f"{i:06}", **members})

    def sample(members):
        return RECIPE(read_picture(io.BytesIO(members["jpg"]))), int(members["cls"])

    stream = webdataset.WebDataset([str(root / name) for name in names], shardshuffle=SHARDS)
    samples = stream.shuffle(SAMPLES).map(sample)
    local = {"webdataset": lambda _epoch: list(DataLoader(samples, BATCH_SIZE))}
    dataset = WebDataset(client, names, image="jpg", label="cls")
    return epoch_job(root, client, paths, dataset, local)


def epoch_job(root, client, paths, dataset, local):
    """The data set has the pictures at `paths`, in that order."""
    loader = Loader(dataset, RECIPE, BATCH_SIZE, shuffle=True, device="cpu")
    stub = stock.connect(*client._connection.settings.addresses)

    def by_restride(epoch):
        loader.set_epoch(epoch)
        return [[batch["image"], batch["label"]] for batch in loader]

    def follows_pillow(images, labels, epoch):
        """Some samples are run again for their trace, which is checked step by step."""
        order = Order(SAMPLES, shuffle=True, seed=0, epoch=epoch)
        indices = order.indices(range(SAMPLES))
        picks = np.argsort(indices)[:TRACED_SAMPLES]
        sources = [paths[i] for i in indices[picks]]
        chains = client.map(RECIPE, sources, order.seeds(indices[picks]), trace=True).operations
        return identical(labels, indices * CLASSES // SAMPLES) and all(
            identical(traces.check_steps(stub, np.asarray(read_picture(root / path)), chain), image)
            for path, chain, image in zip(sources, chains, images[picks], strict=True)
        )

    def check(who, result, epoch):
        images, labels = (np.concatenate(as_arrays(result)[i::2]) for i in range(2))
        fits = (images.dtype, images.shape) == (np.uint8, (SAMPLES, 3, 224, 224))
        is_whole = np.bincount(labels).tolist() == [SAMPLES // CLASSES] * CLASSES
        return fits and is_whole and (who in local or follows_pillow(images, labels, epoch))

    return Job(
        lambda rng: [int(rng.integers(1 << 30))],
        {"restride_python": by_restride},
        local,
        check=check,
    )


JOBS = {f"job_{job.__name__}": job for job in [imagenet, shards]}
