"""Where in W&B a study's runs go."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, ValidationError, field_validator

from losslab.errors import UserError

NAME_LIMIT = 128
FOLDER = "wandb"  # under output_dir; the client's own name for it

Name = Annotated[str, StringConstraints(min_length=1, max_length=NAME_LIMIT)]


class Destination(BaseModel):
    """The `logger` block of the config. The limits on names are W&B's."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    project: Name = "losslab"
    entity: Name | None = None
    group: Name | None = None
    name: Name | None = None
    tags: list[Annotated[str, StringConstraints(min_length=1, max_length=64)]] = []
    notes: str | None = None
    mode: Literal["online", "offline", "disabled"] | None = None
    system_metrics: bool = False
    timeout: float = Field(30.0, gt=0, le=3600)

    @field_validator("project", "entity")
    @classmethod
    def _fits_in_an_address(cls, name: str | None) -> str | None:
        if name and set(name) & set("/\\#?%:"):
            raise ValueError("it cannot contain any of / \\ # ? % :")
        return name

    @classmethod
    def checked(cls, block: dict[str, Any]) -> "Destination":
        try:
            return cls(**block)
        except ValidationError as error:
            fault = error.errors()[0]
            advice = fault["msg"].removeprefix("Value error, ")
            if fault["type"] == "extra_forbidden":
                advice = f"no such setting. Choose from {', '.join(cls.model_fields)}"
            raise UserError(f"logger.{fault['loc'][0]}={fault['input']!r}: {advice}.") from None

    @classmethod
    def of(cls, block: Mapping[str, Any]) -> "Destination":
        """From a `logger` block, which may hold other loggers too."""
        return cls.checked({key: value for key, value in block.items() if key in cls.model_fields})

    def group_of(self, output_dir: Path) -> str:
        name = output_dir.resolve().name.encode(errors="replace").decode()
        return self.group or name[:NAME_LIMIT] or "study"
