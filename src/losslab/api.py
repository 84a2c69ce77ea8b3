"""The commands, from Python. Nothing heavy is imported until one is called."""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from losslab.data.module import ImageDataModule
    from losslab.records.study import Study
    from losslab.training.module import TrainingModule

Overrides = str | Sequence[str]
Folder = str | os.PathLike[str]


def train(
    overrides: Overrides = (),
    *,
    multirun: bool = False,
    config_dir: Folder | None = None,
    dry_run: bool = False,
) -> "Study":
    """What `losslab train` does with these overrides. Gives the trials that it trained or reused."""
    from losslab.sweeps import command

    return command.train(_listed(overrides), _folders(config_dir), multirun=multirun, dry_run=dry_run)


def load(folder: Folder) -> "Study":
    """Every trial in an `output_dir`."""
    from losslab.records.study import read_study

    return read_study(Path(folder).expanduser().absolute())


def parts(
    overrides: Overrides = (), *, config_dir: Folder | None = None
) -> tuple["TrainingModule", "ImageDataModule"]:
    """The LightningModule and the DataModule that these overrides describe, for a Trainer of your own."""
    from losslab.config.compose import compose_config
    from losslab.config.schema import RunSettings, check
    from losslab.trials.assemble import assemble
    from losslab.trials.identity import forget_files

    forget_files()
    return assemble(check(RunSettings, compose_config(_listed(overrides), _folders(config_dir))))


def _listed(overrides: Overrides) -> list[str]:
    return shlex.split(overrides) if isinstance(overrides, str) else list(overrides)


def _folders(config_dir: Folder | None) -> list[Path]:
    return [] if config_dir is None else [Path(config_dir)]
