"""Lightning's Trainer, set up for one trial. Processes, signals and files are not left to it."""

import logging
import signal
import warnings
from collections.abc import Sequence
from typing import Any

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.plugins.environments import LightningEnvironment, TorchElasticEnvironment
from pytorch_lightning.strategies import DDPStrategy

from losslab.training.gather import world
from losslab.training.module import TrainingModule


class _KeepSignals(Callback):
    """Lightning's SIGTERM handler exits with status 0, and under DDP it starts a broadcast."""

    def __init__(self) -> None:
        self.handler = signal.getsignal(signal.SIGTERM)

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        signal.signal(signal.SIGTERM, self.handler)


def fit(
    module: TrainingModule, epochs: int, callbacks: Sequence[Callback], *, gpus: Sequence[int], devices: int
) -> None:
    """Train `epochs` more epochs with `devices` processes per node, on `gpus` or else on the CPU."""
    size = world()[1]
    for name in ("pytorch_lightning", "lightning_fabric"):  # the run's header says what these would
        logging.getLogger(name).setLevel(logging.WARNING)
    # A named environment keeps Lightning from reading Slurm's variables as a call for more processes.
    placement: dict[str, Any] = {"plugins": LightningEnvironment()}
    if size > 1:
        strategy = DDPStrategy(cluster_environment=TorchElasticEnvironment())
        placement = {"strategy": strategy, "num_nodes": size // devices}
    with warnings.catch_warnings():
        warnings.filterwarnings(
            "ignore", "GPU available but not used"
        )  # trainer.accelerator=cpu asked for it
        warnings.filterwarnings("ignore", r"Found \d+ module\(s\) in eval mode")  # model.freeze asked for it
        warnings.filterwarnings("ignore", "The `srun` command is available")  # launching is done already
        warnings.filterwarnings(
            "ignore", r".*isinstance\(treespec, LeafSpec\)"
        )  # torch, on Lightning's own code
        trainer = Trainer(
            accelerator="cuda" if gpus else "cpu",
            devices=list(gpus) or devices,
            max_epochs=epochs,
            callbacks=[_KeepSignals(), *callbacks],
            benchmark=bool(gpus),
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
            **placement,
        )
        trainer.fit(module, module.data.train_dataloader())


def synchronise_batchnorm(backbone: torch.nn.Module) -> torch.nn.Module:
    """timm's conversion, because torch's drops the activation that timm fuses into its BatchNorm."""
    from timm.layers import convert_sync_batchnorm

    return convert_sync_batchnorm(backbone)
