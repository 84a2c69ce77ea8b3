"""Lightning's Trainer for one trial, with the callbacks and loggers that its config names."""

import logging
import signal
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from inspect import signature
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.callbacks import ProgressBar, StochasticWeightAveraging
from pytorch_lightning.loggers import Logger, TensorBoardLogger
from pytorch_lightning.plugins.environments import LightningEnvironment, TorchElasticEnvironment
from pytorch_lightning.plugins.io import CheckpointIO
from pytorch_lightning.strategies import DDPStrategy

from losslab.config.compose import Config, advice
from losslab.config.schema import RunSettings
from losslab.errors import UserError
from losslab.trials.build import blaming, build, locate
from losslab.trials.hardware import Hardware

PRECISIONS: dict[str, Any] = {"fp32": "32-true", "bf16": "bf16-mixed", "fp16": "16-mixed"}
# What the run's header says, or what follows from the trial's own settings.
NEEDLESS_WARNINGS = (
    "GPU available but not used",
    r"Found \d+ module\(s\) in eval mode",
    "Synchronization debug mode is a prototype",
    "The `srun` command is available",
    r".*isinstance\(treespec, LeafSpec\)",
    r"The number of training batches \(\d+\) is smaller than the logging interval",
    r"Detected call of `lr_scheduler.step\(\)` before",  # fp16 skips its first steps
    r"You called `self.log\('[^']*', ..., logger=True\)` but have no logger",
    r"Using `DistributedSampler` with the dataloaders",
)


def build_callbacks(run: RunSettings) -> list[Callback]:
    callbacks = []
    for name, node in (run.callbacks or {}).items():
        if node is not None:
            callbacks.append(_built(node, f"callbacks.{name}", Callback))
            if isinstance(callbacks[-1], StochasticWeightAveraging):
                raise UserError(
                    f"callbacks.{name} cannot work: its average is never validated, and a trial keeps its "
                    "best validated epoch. Use callbacks=ema, or pytorch_lightning.callbacks.WeightAveraging."
                )
    return callbacks


def logger_nodes(run: RunSettings) -> dict[str, Config]:
    """`logger` may be a logger itself, and may hold others by name."""
    block = run.logger or {}
    named = {name: node for name, node in block.items() if isinstance(node, dict) and "_target_" in node}
    own = {name: value for name, value in block.items() if name not in named and value is not None}
    nodes = {f"logger.{name}": node for name, node in named.items()}
    return nodes | ({"logger": own} if own else {})


def build_loggers(run: RunSettings, folder: Path) -> list[Logger]:
    loggers = []
    for key, node in logger_nodes(run).items():
        target = locate(node, key)
        if target is TensorBoardLogger and not (find_spec("tensorboard") or find_spec("tensorboardX")):
            raise UserError(f"{key} needs the tensorboard extra. In the checkout: scripts/setup tensorboard")
        if "save_dir" in signature(target).parameters and node.get("save_dir") is None:
            node = node | {"save_dir": str(folder)}
        loggers.append(_built(node, key, Logger))
    return loggers


def _built(node: Config, key: str, base: type) -> Any:
    if not isinstance(part := build(node, key), base):
        raise UserError(
            f"{key}._target_={node['_target_']} should be a {base.__name__} of pytorch_lightning."
        )
    return part


def build_trainer(
    run: RunSettings,
    hardware: Hardware,
    folder: Path,
    callbacks: Sequence[Callback] = (),
    loggers: Sequence[Logger] = (),
    writer: CheckpointIO | None = None,
    **changes: Any,
) -> Trainer:
    given = run.trainer.for_lightning | changes
    known = [f"trainer.{name}" for name in (*signature(Trainer).parameters, *type(run.trainer).model_fields)]
    for key in (f"trainer.{name}" for name in given):
        if key not in known:
            raise UserError(f"{key} is no argument of Lightning's Trainer. {advice(key, sorted(set(known)))}")
    if isinstance(given.get("profiler"), dict):
        given["profiler"] = build(given["profiler"], "trainer.profiler")
    given.pop("sync_batchnorm", None)  # see `synchronises_batchnorm`
    # A named environment keeps Lightning from reading Slurm's variables as a call for more processes.
    plugins: list[Any] = [TorchElasticEnvironment() if hardware.world_size > 1 else LightningEnvironment()]
    finds_unused = given.pop("strategy", None) == "ddp_find_unused_parameters_true"
    defaults: dict[str, Any] = {
        "strategy": DDPStrategy(find_unused_parameters=finds_unused) if hardware.world_size > 1 else "auto",
        "benchmark": hardware.accelerator == "cuda" and not given.get("deterministic"),
        "num_sanity_val_steps": 0,
        "enable_checkpointing": bool(writer),
        "enable_progress_bar": any(isinstance(each, ProgressBar) for each in callbacks),
        "enable_model_summary": False,
    }
    with blaming(run.trainer.for_lightning, "trainer"):
        return Trainer(
            accelerator=hardware.accelerator,
            devices=list(hardware.gpus) or hardware.processes,
            num_nodes=hardware.nodes,
            precision=PRECISIONS[hardware.precision],
            max_epochs=run.trainer.max_epochs,
            gradient_clip_val=run.trainer.gradient_clip_val,
            accumulate_grad_batches=run.trainer.accumulate_grad_batches,
            callbacks=[_KeepSignals(), *callbacks],
            logger=list(loggers) or False,
            plugins=[*plugins, *filter(None, [writer])],
            default_root_dir=folder,
            **defaults | given,
        )


def synchronises_batchnorm(run: RunSettings, hardware: Hardware) -> bool:
    asked = run.trainer.for_lightning.get("sync_batchnorm")
    if asked and hardware.world_size > 1 and hardware.accelerator != "cuda":
        raise UserError(
            "trainer.sync_batchnorm=true cannot work on CPU processes: torch has it for GPUs alone."
        )
    return hardware.world_size > 1 and hardware.accelerator == "cuda" and asked is not False


@contextmanager
def lightning_state(hardware: Hardware) -> Iterator[None]:
    """Keeps Lightning quiet, and puts back the switches that it sets for the whole process."""
    for name in ("utilities.rank_zero", "utilities.distributed", "accelerators.cuda"):
        for package in ("pytorch_lightning", "lightning_fabric"):
            logging.getLogger(f"{package}.{name}").setLevel(logging.WARNING)
    cudnn, strict = torch.backends.cudnn, torch.are_deterministic_algorithms_enabled()
    flags = cudnn.flags(True, deterministic=cudnn.deterministic, allow_tf32=hardware.precision != "fp32")
    with warnings.catch_warnings(), flags:
        for pattern in NEEDLESS_WARNINGS:
            warnings.filterwarnings("ignore", pattern)
        try:
            yield
        finally:
            if torch.are_deterministic_algorithms_enabled() != strict:
                torch.use_deterministic_algorithms(strict)


class _KeepSignals(Callback):
    """Lightning's SIGTERM handler exits with status 0, and under DDP it starts a broadcast."""

    def __init__(self) -> None:
        self.handler = signal.getsignal(signal.SIGTERM)

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if signal.getsignal(signal.SIGTERM) is not self.handler:
            signal.signal(signal.SIGTERM, self.handler)

    on_validation_start = on_test_start = on_train_start
