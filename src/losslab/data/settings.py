"""The settings that every data set shares."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

# These only say where the images lie; the data's fingerprint stands for them.
LOCATIONS = ("root", "manifest", "train", "val", "test")


class DataSettings(BaseModel):
    """docs/data.md explains each field. A crop setting of None is chosen from the image size."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)

    name: str = "images"
    batch_size: int = Field(default=128, ge=2, le=65_536)

    val_fraction: float = Field(default=0.1, gt=0, le=0.5)
    test_fraction: float = Field(default=0.15, gt=0, le=0.5)
    split_seed: int = Field(default=0, ge=0)
    folds: int | None = Field(default=None, ge=2, le=100)
    fold: int | None = Field(default=None, ge=0)
    duplicates: Literal["refuse", "drop", "keep"] = "refuse"
    near_copies: bool = False
    max_eval: int | None = Field(default=None, ge=2)

    crop_scale: float | None = Field(default=None, gt=0, le=1)
    crop_padding: int | None = Field(default=None, ge=0)
    flip: bool = True
    alternate_flips: bool = False
    cutout: int = Field(default=0, ge=0)
    views: int | None = Field(default=4, ge=1, le=100)
    transform: dict[str, Any] | None = None
    mixup: float = Field(default=0, ge=0)
    cutmix: float = Field(default=0, ge=0)
    sampler: Literal["shuffled", "weighted"] = "shuffled"

    imbalance: float = Field(default=1, ge=1)
    tail_val_from: Literal["train", "test"] = "train"
    label_noise: float = Field(default=0, ge=0, lt=1)
    fraction: float = Field(default=1, gt=0, le=1)
