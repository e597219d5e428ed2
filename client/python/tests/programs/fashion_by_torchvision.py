"""The run of docs/examples/train_fashion.py with torchvision's loader, beside a copy, train.py.

usage: fashion_by_torchvision.py SEEDS
"""

import runpy
import sys

import torch
from PIL import Image
from torch.utils.data import DataLoader
from torchvision import datasets
from torchvision import transforms as T

torch.set_num_threads(1)
network = runpy.run_path("train.py")["network"]
recipe = T.Compose([T.RandomCrop(28, padding=1), T.RandomHorizontalFlip(), T.ToTensor()])
train = datasets.ImageFolder("fashion/train", recipe, loader=Image.open)
test = datasets.ImageFolder("fashion/t10k", T.ToTensor(), loader=Image.open)
test_images, test_labels = next(iter(DataLoader(test, len(test))))

for seed in range(int(sys.argv[1])):
    torch.manual_seed(seed)
    model, loader = network(), DataLoader(train, 128, shuffle=True)
    optimizer = torch.optim.Adam(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, total_steps=len(loader))
    for images, labels in loader:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(images), labels).backward()
        optimizer.step()
        schedule.step()
    with torch.no_grad():
        print(f"accuracy {(model(test_images).argmax(1) == test_labels).float().mean():.4f}")
