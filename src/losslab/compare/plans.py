"""A stored plan: an experiment config that `losslab train` can run, and what keeping its time needs."""

import shlex
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from losslab.compare.request import Request
from losslab.config.compose import GROUPS, Composer, escaped
from losslab.errors import UserError
from losslab.phrases import printable
from losslab.records.files import FORMAT, RESULT, read_versioned, reading, typed
from losslab.storage.atomic import write_json, write_text
from losslab.terminal import short

FOLDER, NAME, RECORD = "plan", "compare", "plan.json"


@dataclass(frozen=True)
class Plan:
    request: Request
    reasons: list[str]
    # Estimates in seconds: see costs.Cost.
    start: float
    repeat: float
    ending: float

    @property
    def config_dirs(self) -> list[Path]:
        return [*map(Path, self.request.config_dirs), self.request.folder / FOLDER]

    @property
    def command(self) -> str:
        dirs = (word for each in self.config_dirs for word in ("--config-dir", str(short(each))))
        return shlex.join(["losslab", "train", *dirs, f"experiment={NAME}"])


def experiment_file(folder: Path) -> Path:
    return folder / FOLDER / "experiment" / f"{NAME}.yaml"


def read_plan(request: Request) -> Plan | None:
    """The plan that this same command stored, if any. A folder that holds other work is refused."""
    folder, plan = request.folder, None
    if (path := folder / FOLDER / RECORD).exists() and experiment_file(folder).exists():
        with reading(path):
            content = read_versioned(path)
            plan = typed(Plan, content)
        if plan.request == request:
            return replace(plan, request=request)
    if found := next(
        (each for pattern in (f"[!.]*/{RESULT}", "*.safetensors") for each in folder.glob(pattern)), None
    ):
        other = (
            f"a comparison with other arguments, which {short(path)} lists"
            if plan
            else f"other work, such as {short(found)}"
        )
        raise UserError(f"output_dir={short(folder)} holds {other}. Give another output_dir.")
    return None


def write_plan(plan: Plan, overrides: Sequence[str], composer: Composer) -> None:
    folder = plan.request.folder
    notes = [f"Run it with: {plan.command}", "", *plan.reasons]
    comments = "".join(f"# {printable(line)}".rstrip() + "\n" for line in notes)
    config = _experiment(overrides, composer) | {"output_dir": escaped(str(folder))}
    write_text(experiment_file(folder), f"# @package _global_\n{comments}{OmegaConf.to_yaml(config)}")
    write_json(folder / FOLDER / RECORD, {"format": FORMAT} | asdict(plan))


def _experiment(overrides: Sequence[str], composer: Composer) -> dict[str, Any]:
    """The overrides as a config. Those for losses stay overrides, since each loss takes only its own."""
    recipe: list[str] = []
    groups, params, values = {}, {}, OmegaConf.create()
    for text in overrides:
        parsed = composer.parse(text)
        key, value = parsed.get_key_element().lstrip("+"), parsed.value()
        if key == "experiment":
            recipe = [f"/experiment/{value}@_global_"]
        elif parsed.is_sweep_override() or key.startswith("loss") or parsed.package:
            params[parsed.get_key_element()] = escaped(text.partition("=")[2])
        elif key in GROUPS:
            groups[f"override /{key}"] = value
        else:
            OmegaConf.update(values, key, value)
    defaults = [*recipe, *({key: value} for key, value in groups.items()), "_self_"]
    plain: Any = OmegaConf.to_container(values)
    return {"defaults": defaults} | plain | {"hydra": {"mode": "MULTIRUN", "sweeper": {"params": params}}}
