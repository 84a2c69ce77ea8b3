"""The type and range of each setting that no `_target_` checks for itself."""

from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from losslab.errors import UserError
from losslab.scoreboard import METRICS

MAX_EPOCHS = 100_000
MAX_DEVICES = 64

Seed = Annotated[int, Field(ge=0, lt=2**63)]
Count = Annotated[int, Field(ge=1)]
Positive = Annotated[float, Field(gt=0)]


class Schema(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


# Arguments of Lightning's Trainer that cannot take other values than these, and why.
_FIXED: dict[str, tuple[tuple[object, ...], str]] = {
    "strategy": (("auto", "ddp", "ddp_find_unused_parameters_true"), "trials span devices by DDP alone"),
    "logger": ((), "loggers have a group of their own, as in logger=tensorboard"),
    "callbacks": ((), "callbacks have a group of their own, as in callbacks=early_stopping"),
    "plugins": ((), "losslab sets the cluster environment and how checkpoints are written"),
    "default_root_dir": ((), "files go in the trial's folder, under output_dir"),
    "enable_checkpointing": ((True,), "last.ckpt is how a trial resumes. It is removed at the end"),
    "barebones": ((False,), "it turns off the logging and checkpoints that a trial's record needs"),
    "val_check_interval": (
        (1.0,),
        "a trial keeps one score per epoch. Shorten the epochs by limit_train_batches",
    ),
    "min_steps": ((), "a trial stops only at an epoch's end. Use trainer.min_epochs"),
}
_PRECISIONS = {"32": "fp32", "32-true": "fp32", "bf16-mixed": "bf16", "16": "fp16", "16-mixed": "fp16"}


class TrainerSettings(Schema):
    """Any other key is an argument of Lightning's Trainer."""

    model_config = ConfigDict(extra="allow")

    max_epochs: Count = Field(le=MAX_EPOCHS)
    accelerator: Literal["auto", "cpu", "gpu", "cuda", "mps"]
    devices: int | list[int] | Literal["auto"]
    num_nodes: Count
    precision: Literal["auto", "bf16", "fp16", "fp32"]
    gradient_clip_val: Annotated[float, Field(ge=0)] | None
    accumulate_grad_batches: Count = Field(le=4096)
    capture: bool | Literal["auto"]
    compile: bool
    threads: Annotated[int, Field(ge=1, le=1024)] | None

    @field_validator("precision", mode="before")
    @classmethod
    def _lightning_spelling(cls, value: object) -> object:
        if str(value) in ("16-true", "bf16-true", "64", "64-true"):
            raise ValueError("cannot work: weights and losses are float32. Choose bf16, fp16 or fp32")
        return _PRECISIONS.get(str(value), value)

    @field_validator("devices", mode="before")
    @classmethod
    def _devices(cls, value: object) -> object:
        if value in ("auto", -1):
            return "auto"
        listed = isinstance(value, list) and all(type(each) is int and each >= 0 for each in value)
        count = len(value) if isinstance(value, list) and listed and len(set(value)) == len(value) else value
        if type(count) is not int or not 1 <= count <= MAX_DEVICES:
            raise ValueError(f"should be auto, a number up to {MAX_DEVICES}, or a list of GPUs such as [0,1]")
        return value

    @model_validator(mode="after")
    def _workable(self) -> Self:
        for key, value in self.for_lightning.items():
            if key in _FIXED and repr(value) not in map(repr, _FIXED[key][0]):
                raise UserError(f"trainer.{key}={value} cannot work: {_FIXED[key][1]}.")
            if key.startswith("limit_") and key != "limit_predict_batches" and not value:
                raise UserError(f"trainer.{key}={value} cannot work: a trial trains, validates and tests.")
        return self

    @property
    def for_lightning(self) -> dict[str, Any]:
        return {key: value for key, value in (self.model_extra or {}).items() if value is not None}

    @property
    def rehearses(self) -> bool:
        return bool(self.for_lightning.get("fast_dev_run"))


class ModelSettings(Schema):
    name: str
    backbone: dict[str, Any]
    stem: Literal["auto", "small", "standard"]
    embedding_size: Annotated[int, Field(ge=2, le=65_536)] | None
    input_size: Annotated[int, Field(ge=8, le=2048)] | None
    pretrained: bool
    weights: str | None
    freeze: Literal["none", "batchnorm", "early", "backbone"]
    standardise: bool = False
    width: int | None = None


class TermSettings(Schema):
    """The keys of a loss's config that are for the trainer. The others go to the loss's constructor."""

    name: str = "loss"
    reads: Literal["logits", "embedding"] = "logits"
    needs: list[Literal["num_classes", "embedding_size", "class_counts", "max_epochs"]] = Field(default=[])
    per_class: Annotated[int, Field(ge=2)] | None = None
    lr: Annotated[float, Field(ge=0)] | None = None
    coefficient: float = 1.0
    cosine_scale: Positive | None = None


class SchedulerSettings(Schema):
    """The keys of a scheduler's config that are for the trainer."""

    name: str = "scheduler"
    interval: Literal["epoch", "step"] | None = None
    monitor: str | None = None


class SweepSettings(Schema):
    search: Literal["grid", "coordinate", "halving", "bracket", "optuna"]
    trials: Annotated[int, Field(ge=1, le=10_000)]
    workers: Annotated[int, Field(ge=1, le=1024)] | None
    winner_seeds: list[Seed]
    per_loss: dict[str, list[str]]


class RunSettings(Schema):
    seed: Seed
    select: str
    output_dir: str = Field(min_length=1)
    rerun: bool
    trainer: TrainerSettings
    model: ModelSettings
    sweep: SweepSettings
    data: dict[str, Any]
    loss: dict[str, Any]
    optimizer: dict[str, Any]
    scheduler: dict[str, Any]
    callbacks: dict[str, Any] | None
    logger: dict[str, Any] | None

    @field_validator("select")
    @classmethod
    def _is_metric(cls, value: str) -> str:
        if value not in METRICS:
            raise ValueError(f"should be one of {', '.join(METRICS)}")
        return value

    @model_validator(mode="after")
    def _searchable(self) -> Self:
        if (
            self.sweep.search == "halving"
            and self.trainer.for_lightning.get("check_val_every_n_epoch", 1) != 1
        ):
            raise UserError(
                "sweep.search=halving needs every epoch's score. Leave out trainer.check_val_every_n_epoch."
            )
        return self


Checked = TypeVar("Checked", bound=BaseModel)


def check(schema: type[Checked], node: dict[str, Any], prefix: str = "") -> Checked:
    try:
        return schema.model_validate(node)
    except ValidationError as error:
        lines = []
        for fault in error.errors():
            key = ".".join(str(part) for part in (prefix, *fault["loc"]) if part != "")
            reason = fault["msg"].removeprefix("Input ").removeprefix("Value error, ")
            if fault["type"] == "extra_forbidden":
                lines.append(f"{key} is not a setting.")
            elif fault["type"] == "missing" or not fault["loc"]:
                lines.append(f"{key}: {reason}")
            else:
                lines.append(f"{key}={fault['input']} {reason}.")
        raise UserError("\n".join(lines)) from error


def split(schema: type[Checked], node: dict[str, Any], prefix: str) -> tuple[Checked, dict[str, Any]]:
    """The keys that `schema` knows, checked, and the rest."""
    known = {key: value for key, value in node.items() if key in schema.model_fields}
    return check(schema, known, prefix), {key: value for key, value in node.items() if key not in known}
