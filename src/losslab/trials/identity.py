"""A trial is named by what determines its result."""

import hashlib
import json
import re
import sys
from functools import lru_cache
from pathlib import Path

from losslab.config.compose import Config, flatten
from losslab.config.schema import RunSettings, TermSettings, check
from losslab.data.settings import LOCATIONS
from losslab.errors import UserError
from losslab.records.trial import Trial
from losslab.trials import sources
from losslab.trials.build import build_data, forget_data, locate
from losslab.trials.hardware import Hardware

# These say where and how fast a trial runs, and what it shows meanwhile.
COSMETIC = (
    *("output_dir", "rerun", "sweep", "logger"),
    *(f"data.{key}" for key in LOCATIONS),
    *(f"trainer.{key}" for key in ("accelerator", "strategy", "precision", "capture", "compile", "threads")),
    *(f"trainer.{key}" for key in ("benchmark", "inference_mode", "detect_anomaly", "profiler")),
    *(f"trainer.{key}" for key in ("log_every_n_steps", "num_sanity_val_steps", "enable_checkpointing")),
    *(f"trainer.{key}" for key in ("enable_progress_bar", "enable_model_summary", "enable_autolog_hparams")),
)
# Lightning's callbacks that only watch.
WATCHERS = (
    *("ProgressBar", "ModelSummary", "ModelCheckpoint", "BasePredictionWriter"),
    *("LearningRateMonitor", "DeviceStatsMonitor", "ThroughputMonitor"),
)


def identify(config: Config, hardware: Hardware | None = None) -> Trial:
    """The trial's record before it begins. By default, as this machine would train it."""
    run = check(RunSettings, config)
    hardware = hardware or Hardware.of(run.trainer)
    trainer = {key: value for key, value in config["trainer"].items() if value not in (None, False)}
    callbacks = {
        name: node for name, node in (run.callbacks or {}).items() if node and not _watches(name, node)
    }
    counted = config | {"trainer": trainer | {"devices": hardware.processes}, "callbacks": callbacks}
    settings = {
        key: str(value)
        if key.endswith("_batches") and value == 1 and type(value) is float
        else _canonical(value)
        for key, value in flatten(counted).items()
        if not f"{key}.".startswith(tuple(f"{each}." for each in COSMETIC))
    }
    if run.model.weights:
        settings["model.weights"] = _file_hash(Path(run.model.weights).expanduser())
    dataset = build_data(run.data, run.model)[0]
    identity = {
        "data": dataset.fingerprint,
        "precision": hardware.precision,
        "code": sources.training_code(),
        "parts_code": sources.parts_code(settings),
        "loss_code": sources.tuned_code(settings),
    }
    try:
        text = json.dumps([settings, identity], sort_keys=True, allow_nan=False)
    except ValueError as error:
        key = next(key for key, value in settings.items() if re.search("NaN|Infinity", json.dumps(value)))
        raise UserError(f"{key}={settings[key]} should be a finite number.") from error
    digest = hashlib.sha256(text.encode()).hexdigest()[:12]
    folder = Path(run.output_dir).expanduser().absolute() / f"{_readable_name(config)}-{digest}"
    source = dataset.train.source.fingerprint
    return Trial(
        folder, "missing", run.seed, settings, identity, id=digest, fold=run.data.get("fold"), source=source
    )


def forget_files() -> None:
    """Images, code and weights may have changed since a notebook's earlier call read them."""
    forget_data()
    sources.forget()
    if model := sys.modules.get("losslab.trials.model"):  # which is slow to import
        model.forget()
    _file_hash.cache_clear()


def _watches(name: str, node: Config) -> bool:
    from pytorch_lightning import callbacks

    target = locate(node, f"callbacks.{name}")
    return isinstance(target, type) and issubclass(
        target, tuple(getattr(callbacks, each) for each in WATCHERS)
    )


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
