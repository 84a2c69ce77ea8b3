"""A user's own backbone and loss: one is quick, and the other misbehaves on request."""

import json
import os
import signal
import time
from pathlib import Path

import torch
from pytorch_lightning import Callback
from torch import nn


def tiny(*, stem, pretrained, batchnorm, dropout, bias):
    norm = nn.BatchNorm2d(8) if batchnorm else nn.Identity()
    layers = [nn.Conv2d(3, 8, 5, stride=4, bias=bias), norm, nn.ReLU(), nn.Flatten(), nn.Dropout(dropout)]
    return nn.Sequential(*layers, nn.Linear(8 * 6 * 6, 32), nn.ReLU())


class Unruly(nn.Module):
    """Cross-entropy, until its third epoch. Then it does its `trick`, or the one in $TRICK."""

    def __init__(self, trick, scale):
        super().__init__()
        self.trick, self.scale, self.epoch = os.environ.get("TRICK", trick), scale, 0

    def set_epoch(self, epoch):
        self.epoch = epoch

    def forward(self, logits, target):
        trick = self.trick if self.epoch == 2 else None
        if trick == "raise":
            raise ZeroDivisionError("on purpose")
        if trick == "interrupt":
            from losslab.interrupts import Interrupted

            raise Interrupted(signal.SIGINT)
        if trick == "die":
            os.kill(os.getpid(), signal.SIGKILL)
        if trick == "greed":
            torch.empty(2**50, dtype=torch.uint8)
        if trick == "wait" and not Path(os.environ["WAITING"]).exists():
            time.sleep(0.5)  # for the last epoch's checkpoint
            Path(os.environ["WAITING"]).touch()
            time.sleep(120)
        return nn.functional.cross_entropy(logits * (torch.nan if trick == "diverge" else self.scale), target)


class Notebook(Callback):
    """Writes down what a callback gets to see."""

    def __init__(self, path):
        self.path = Path(path)

    def on_train_epoch_end(self, trainer, module):
        seen = {key: value.item() for key, value in trainer.callback_metrics.items()}
        with self.path.open("a") as file:
            print(json.dumps(seen | {"step": trainer.global_step}), file=file)
