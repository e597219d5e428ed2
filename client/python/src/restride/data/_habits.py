"""Arguments that were written for PyTorch's `DataLoader`, and what takes their place."""

from collections.abc import Iterable

from restride.data._dataset import Dataset

_NO_WORKERS = "the server does the work, so leave it out"
_NO_SAMPLER = "the loader shuffles and shares among ranks by itself, and dataset.subset chooses"
_INSTEAD = {
    "transform": "give it as the second argument, recipe",
    "num_workers": _NO_WORKERS,
    "persistent_workers": _NO_WORKERS,
    "worker_init_fn": _NO_WORKERS,
    "multiprocessing_context": _NO_WORKERS,
    "prefetch_factor": "use prefetch, which counts batches",
    "pin_memory": 'use device="cuda", which gives tensors there',
    "sampler": _NO_SAMPLER,
    "batch_sampler": _NO_SAMPLER,
    "generator": "use seed",
    "collate_fn": "apply it to the batch, in your loop",
    "timeout": "give it to restride.Client",
}


def refuse(dataset: object, recipe: object, options: Iterable[str]) -> None:
    if not isinstance(dataset, Dataset):
        kind = type(dataset)
        instead = {
            "Subset": "dataset.subset(indices)",
            "ImageFolder": "restride.data.ImageFolder(client, path)",
        }.get(kind.__name__, "Samples(client, items)")
        raise TypeError(
            f"dataset is a {kind.__module__}.{kind.__qualname__}; it must be one of "
            f"restride.data, such as {instead}"
        )
    if isinstance(recipe, int):
        raise TypeError(
            f"recipe is {recipe}; the transform comes before the batch size, as in "
            f"Loader(dataset, transform, {recipe})"
        )
    for name in options:
        if name in _INSTEAD:
            raise TypeError(f"{name!r} is not an option; {_INSTEAD[name]}")
