"""What the user asked of `losslab compare`."""

import hashlib
import math
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from losslab.config.compose import Composer
from losslab.errors import UserError
from losslab.records.groups import BASELINE, TUNED, slug

MAX_MINUTES = 60 * 24 * 30
# What would keep the plan from being one timed sweep on this machine.
UNPLANNED = ("hydra.", "hydra/", "rerun.", "data.fold.", "trainer.fast_dev_run.", "trainer.num_nodes.")


@dataclass(frozen=True)
class Request:
    """Two requests are equal if they are the same command."""

    minutes: float
    losses: tuple[str, ...]  # empty: those that suit the data
    overrides: tuple[str, ...]  # those that name the images come first
    config_dirs: tuple[str, ...]
    output_dir: str | None = field(default=None, compare=False)

    @classmethod
    def of(
        cls, arguments: Sequence[str], minutes: float, losses: Sequence[str], composer: Composer
    ) -> "Request":
        if not 0 < minutes <= MAX_MINUTES:
            raise UserError(f"--minutes {minutes:g} should be above 0, and at most {MAX_MINUTES:,}.")
        places = [each for each in arguments if "=" not in each or os.path.lexists(Path(each).expanduser())]
        if len(places) > 1:
            raise UserError(
                f"{places[0]} and {places[1]} both look like paths. Give one folder or label file. A setting "
                "is key=value, with no spaces around the =."
            )
        overrides, output_dir, losses = _reading(places[0]) if places else [], None, list(losses)
        for text in (each for each in arguments if each not in places):
            parsed = composer.parse(text)
            key = parsed.get_key_element().lstrip("+")
            if key == "loss":
                losses += text.partition("=")[2].split(",")
            elif parsed.is_delete() or f"{key}.".startswith(UNPLANNED):
                raise UserError(f"{text} cannot be planned for. {_ADVICE}")
            elif parsed.is_sweep_override() and not key.startswith(TUNED):
                raise UserError(f"{text} has several values, but only losses are compared. {_ADVICE}")
            elif key == "output_dir":
                output_dir = composer.compose([text])["output_dir"]
            elif key == "data" and places:
                raise UserError(f"{places[0]} and {text} both name the images. Leave one out.")
            else:
                overrides.append(text)
        field = tuple(dict.fromkeys([BASELINE, *losses])) if losses else ()
        if len(field) == 1:
            raise UserError(f"--losses needs a loss to compare with {BASELINE}.")
        return cls(minutes, field, tuple(overrides), tuple(map(str, composer.folders[1:])), output_dir)

    @property
    def folder(self) -> Path:
        """By default, each command has its own."""
        if self.output_dir:
            return Path(self.output_dir).expanduser().absolute()
        named = [each.partition("=")[2] for each in self.overrides if each.startswith(("data=", *_PLACES))]
        name = slug(Path(named[-1]).stem.lower() if named else "sample")
        return Path(
            "outputs", f"compare-{name}-{hashlib.sha256(ascii(self).encode()).hexdigest()[:6]}"
        ).absolute()

    def sets(self, *prefixes: str) -> bool:
        return any(each.lstrip("+").startswith(prefixes) for each in self.overrides)


_PLACES = ("data.root=", "data.manifest=")
_ADVICE = "Store a plan without it by --dry-run, and run that with losslab train."


def _reading(place: str) -> list[str]:
    path = Path(os.path.abspath(Path(place).expanduser()))  # noqa: PTH100 (links stay as they were typed)
    if not path.exists():
        raise UserError(
            f"{place} does not exist. Give a folder with a folder of images per class, or a label file."
        )
    if path.is_dir() or path.suffix == ".npz":
        return [f"data={'folder' if path.is_dir() else 'npz'}", f"data.root={path}"]
    return ["data=manifest", f"data.manifest={path}"]


@dataclass(frozen=True)
class Clock:
    minutes: float
    began: float = field(default_factory=time.monotonic)

    @property
    def end(self) -> float:
        return self.began + 60 * self.minutes

    @property
    def left(self) -> float:
        """Seconds."""
        return self.end - time.monotonic()

    def minutes_for(self, seconds: float) -> int:
        """What to ask for, so that these seconds are left at this point, with some to spare."""
        return math.ceil(1.15 * (time.monotonic() - self.began + seconds) / 60)
