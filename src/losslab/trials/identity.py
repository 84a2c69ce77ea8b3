"""A trial is named by what determines its result."""

import hashlib
import json
import re
from functools import lru_cache
from pathlib import Path

from losslab.config.compose import Config, flatten
from losslab.config.schema import RunSettings, TermSettings, check
from losslab.data.settings import COSMETIC as COSMETIC_DATA
from losslab.errors import UserError
from losslab.trials import hardware, sources
from losslab.trials.build import build_data
from losslab.trials.trial import Trial

# These say where and how fast a trial runs. The precision really used is part of the identity instead.
COSMETIC = (
    *("output_dir", "rerun", "sweep", "logger"),
    *(f"trainer.{key}" for key in ("accelerator", "precision", "capture", "compile", "threads")),
    *(f"data.{key}" for key in COSMETIC_DATA),
)


def identify(config: Config, *, gpu: int = 0, elsewhere: bool = False) -> Trial:
    """With `elsewhere`, another machine will train it, and is taken to have bf16."""
    run = check(RunSettings, config)
    precision = (
        run.trainer.precision.replace("auto", "bf16") if elsewhere else hardware.precision(run.trainer, gpu)
    )
    settings = {
        key: _canonical(value)
        for key, value in flatten(config).items()
        if key not in COSMETIC and key.partition(".")[0] not in COSMETIC
    }
    if run.model.weights:
        settings["model.weights"] = _file_hash(Path(run.model.weights).expanduser())
    code = {"code": sources.training_code(config), "loss_code": sources.tuned_code(config)}
    identity = {"data": build_data(run.data)[0].fingerprint, "precision": precision, **code}
    try:
        text = json.dumps([settings, identity], sort_keys=True, allow_nan=False)
    except ValueError as error:
        key = next(key for key, value in settings.items() if re.search("NaN|Infinity", json.dumps(value)))
        raise UserError(f"{key}={settings[key]} should be a finite number.") from error
    digest = hashlib.sha256(text.encode()).hexdigest()[:12]
    folder = Path(run.output_dir).expanduser().absolute() / f"{_readable_name(config)}-{digest}"
    return Trial(config, digest, folder, settings, identity)


def _canonical(value: object) -> object:
    """So that 4 and 4.0 name one trial."""
    if isinstance(value, list):
        return [_canonical(each) for each in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _readable_name(config: Config) -> str:
    numbers = [
        f"{key}{_canonical(value)}"
        for key, value in config["loss"].items()
        if type(value) in (int, float) and key not in (*TermSettings.model_fields, "ignore_index")
    ]
    parts = [config["loss"]["name"], *numbers[:2], config["model"]["name"], config["data"]["name"]]
    words = (re.sub(r"[^A-Za-z0-9_.]+", "_", str(part))[:32].lstrip(".") for part in parts)
    return "-".join([*words, f"seed{config['seed']}"])


@lru_cache(maxsize=16)
def _file_hash(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return "sha256:" + hashlib.file_digest(file, "sha256").hexdigest()[:16]
    except OSError as error:
        raise UserError(f"model.weights={path} cannot be read: {error.strerror}.") from error
