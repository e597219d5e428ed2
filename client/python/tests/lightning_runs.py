"""Training under Lightning that records its batches. It imports PyTorch."""

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint


def summary(batch):
    """The index of each sample, and the sum of its pixels."""
    sums = batch["image"].sum((1, 2, 3)).tolist()
    return [list(pair) for pair in zip(batch["index"].tolist(), sums, strict=True)]


class Recorder(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(1))
        self.seen = []

    def training_step(self, batch):
        self.seen.append(summary(batch))
        return self.weight * batch["label"].sum()

    def validation_step(self, batch):
        pass

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters())


def fit(loader, folder, validation=None, resume=None, **options):
    """Leaves a checkpoint in `folder` after every step, and another after every epoch."""
    callbacks = [
        ModelCheckpoint(folder, "{step}", save_top_k=-1, every_n_train_steps=1),
        ModelCheckpoint(folder, "{epoch}", save_top_k=-1, every_n_epochs=1),
    ]
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    model = Recorder()
    trainer = lightning.Trainer(accelerator="cpu", callbacks=callbacks, **quiet, **options)
    trainer.fit(model, loader, validation, ckpt_path=resume)
    return model.seen
