"""The type and range of each setting that no `_target_` checks for itself."""

from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from losslab.errors import UserError
from losslab.scoreboard import METRICS

MAX_EPOCHS = 100_000
MAX_DEVICES = 64

Seed = Annotated[int, Field(ge=0, lt=2**63)]
Count = Annotated[int, Field(ge=1)]
Positive = Annotated[float, Field(gt=0)]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


class TrainerSettings(Settings):
    max_epochs: Count = Field(le=MAX_EPOCHS)
    accelerator: Literal["auto", "cpu", "gpu", "cuda"]
    devices: Count = Field(le=MAX_DEVICES)
    num_nodes: Count
    precision: Literal["auto", "bf16", "fp32"]
    gradient_clip_val: Positive | None
    accumulate_grad_batches: Count = Field(le=4096)
    capture: bool
    compile: bool
    threads: Annotated[int, Field(ge=1, le=1024)] | None

    @field_validator("precision", mode="before")
    @classmethod
    def _lightning_spelling(cls, value: object) -> object:
        return {"32": "fp32", "32-true": "fp32", "bf16-mixed": "bf16"}.get(str(value), value)

    @property
    def world_size(self) -> int:
        return self.devices * self.num_nodes


class ModelSettings(Settings):
    name: str
    backbone: dict[str, Any]
    stem: Literal["auto", "small", "standard"]
    embedding_size: Annotated[int, Field(ge=2, le=65_536)] | None
    input_size: Annotated[int, Field(ge=8, le=2048)] | None
    pretrained: bool
    weights: str | None
    freeze: Literal["none", "batchnorm", "backbone"]


class TermSettings(Settings):
    """The keys of a loss's config that are for the trainer. The others go to the loss's constructor."""

    name: str = "loss"
    reads: Literal["logits", "embedding"] = "logits"
    needs: list[Literal["num_classes", "embedding_size", "class_counts", "max_epochs"]] = Field(default=[])
    per_class: Annotated[int, Field(ge=2)] | None = None
    lr: Annotated[float, Field(ge=0)] | None = None
    coefficient: float = 1.0
    cosine_scale: Positive | None = None


class SweepSettings(Settings):
    search: Literal["grid", "coordinate", "halving"]
    workers: Annotated[int, Field(ge=1, le=1024)] | None
    winner_seeds: list[Seed]
    per_loss: dict[str, list[str]]


class RunSettings(Settings):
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
    logger: dict[str, Any]

    @field_validator("select")
    @classmethod
    def _is_metric(cls, value: str) -> str:
        if value not in METRICS:
            raise ValueError(f"should be one of {', '.join(METRICS)}")
        return value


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
