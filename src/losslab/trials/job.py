"""What passes between a sweep and the processes that train its trials."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from losslab.config.compose import Config
from losslab.records.trial import Epoch, Failure, Trial


@dataclass(frozen=True)
class Refit:
    """What a training on all the images takes from earlier trials, since it has none to validate on."""

    out: Path
    epoch: int
    temperature: float
    rates: tuple[float | None, ...]  # of each epoch, for a scheduler that follows validation scores


@dataclass(frozen=True)
class Job:
    config: Config
    until: int | None = None  # pause after this epoch, ready to go on
    rerun: str | None = None  # names one pass of rerun=true: results from before it do not count
    planned: Trial | None = None  # as the sweep saw it
    command: tuple[str, ...] = ()  # the arguments of `losslab train` that give this config
    gpus: tuple[int, ...] | None = None  # None: those that the config names, or else the first ones
    threads: int | None = None
    refit: Refit | None = None  # gives a model, and no trial


@dataclass(frozen=True)
class Started:
    trial: Trial
    header: list[str]


@dataclass(frozen=True)
class Stepped:
    epochs_done: float


@dataclass(frozen=True)
class EpochEnded:
    epoch: Epoch


@dataclass(frozen=True)
class Ended:
    """How a job ended. Besides the plain states:

    `paused` at the job's `until`; `busy` in another process; `rehearsed` by fast_dev_run; `helped`, from a
    rank that keeps no record; `cancelled` by a cluster; and `outdated`, as the data is not what was planned.
    """

    state: Literal[
        "finished", "reused", "failed", "paused", "busy", "rehearsed", "helped", "cancelled", "outdated"
    ]
    trial: Trial | None = None
    failure: Failure | None = None  # without a traceback when the message is all that the user needs


Message = Started | Stepped | EpochEnded | Ended
Send = Callable[[Message], None]
