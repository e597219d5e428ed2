"""Under torchrun: a plain loop, and then Lightning. usage: loader_ranks.py ADDRESS

Each rank writes the batches that it saw to rankN.json.
"""

import json
import sys
from pathlib import Path

import torch
from torch import distributed

import restride
from restride.data import ImageFolder, Loader

sys.path.append(str(Path(__file__).parents[1]))
from class_folders import AUGMENT
from lightning_runs import fit, summary

dataset = ImageFolder(restride.Client(sys.argv[1]), "ranked")
# Both are made before there is a process group.
plain, lit = (Loader(dataset, AUGMENT, 3, shuffle=True, device="cpu") for _ in range(2))
distributed.init_process_group("gloo")
rank, seen = distributed.get_rank(), []
if rank == 0:
    next(iter(plain))
for _ in range(2):
    for batch in plain:
        distributed.all_reduce(torch.ones(1))  # hangs unless the ranks take equal steps
        seen.append(summary(batch))
by_lightning = fit(lit, Path.cwd(), max_epochs=2, devices=2, strategy="ddp")
Path(f"rank{rank}.json").write_text(json.dumps([seen, by_lightning]))
distributed.destroy_process_group()
