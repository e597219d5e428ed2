"""Trains on ./fashion under torchrun, up to the step that is its argument, or from there on."""

import os
import sys

import torch
from torch import distributed, nn

import restride
from restride import transforms as T
from restride.data import ImageFolder, Loader


def network():
    layers = [nn.Conv2d(1, 16, 5, 2), nn.ReLU(), nn.Conv2d(16, 32, 3, 2), nn.ReLU()]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(800, 10))


def main(stop_at=None):
    distributed.init_process_group("gloo")
    client = restride.Client("localhost:50051")
    recipe = T.Compose([T.RandomCrop(28, padding=1), T.RandomHorizontalFlip(), T.ToTensor()])
    options = {"batch_size": 128 // distributed.get_world_size(), "device": "cpu", "mode": "L"}
    loader = Loader(ImageFolder(client, "fashion/train"), recipe, shuffle=True, **options)

    torch.manual_seed(0)
    model = nn.parallel.DistributedDataParallel(network())
    optimizer = torch.optim.Adam(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, total_steps=len(loader))
    parts = {"model": model, "optimizer": optimizer, "schedule": schedule, "loader": loader}
    if os.path.exists("checkpoint.pt"):
        for name, state in torch.load("checkpoint.pt").items():
            parts[name].load_state_dict(state)

    for batch in loader:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(batch["image"]), batch["label"]).backward()
        optimizer.step()
        schedule.step()
        if str(schedule.last_epoch) == stop_at:
            if distributed.get_rank() == 0:
                torch.save(
                    {name: part.state_dict() for name, part in parts.items()}, "checkpoint.pt"
                )
            return

    test, right = ImageFolder(client, "fashion/t10k"), torch.tensor(0)
    for batch in Loader(test, T.ToTensor(), **options):
        right += (model.module(batch["image"]).argmax(1) == batch["label"]).sum()
    distributed.all_reduce(right)
    print(f"accuracy {right / len(test):.4f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
    distributed.destroy_process_group()
