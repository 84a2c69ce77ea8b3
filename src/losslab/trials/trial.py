"""The plain values that pass between a sweep and the processes that train its trials."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from losslab.config.compose import Config


@dataclass(frozen=True)
class Trial:
    config: Config
    id: str
    folder: Path
    settings: Config  # flat: every setting that determines the result
    identity: dict[str, str]  # what else does: data, precision, code and loss_code


@dataclass(frozen=True)
class Job:
    config: Config
    until: int | None = None  # stop after this epoch, ready to go on
    gpus: tuple[int, ...] | None = None  # None: the first ones, if the config asks for any
    threads: int | None = None


@dataclass(frozen=True)
class Started:
    trial: Trial
    header: list[str]
    epochs_done: int


# What a running trial tells: that it began, the epochs done as a fraction, or a row of its history.
News = Started | float | dict[str, Any]


@dataclass(frozen=True)
class Outcome:
    """`state` is a trial's status, or: `stopped` at `until`; `reused`; `busy` in another process;
    `helped`, from a process that shared the training but does not keep the result."""

    state: str
    folder: Path | None = None
    result: dict[str, Any] = field(default_factory=dict)
    history: list[dict[str, Any]] = field(default_factory=list)
    message: str = ""
    traceback: str = ""  # empty when the message is all that the user needs

    @property
    def done(self) -> bool:
        return self.state in ("finished", "reused")
