"""The lines with which a run says what it is about to train."""

from losslab.config.schema import RunSettings
from losslab.data.dataset import Dataset
from losslab.data.module import ImageDataModule
from losslab.models.classifier import Classifier
from losslab.phrases import data_title, printable
from losslab.records.trial import Trial

NAMED_CLASSES = 12


def header(run: RunSettings, trial: Trial, model: Classifier, data: ImageDataModule) -> list[str]:
    dataset, shape = data.dataset, model.architecture
    weights = sum(weight.numel() for weight in model.parameters())
    loss = " ".join(
        f"{key.removeprefix('loss.')}={value}"
        for key, value in trial.settings.items()
        if key.startswith("loss.") and type(value) in (int, float) and "ignore_index" not in key
    )
    optimizer, scheduler = (
        node["_target_"].rpartition(".")[2] if node["name"] == "custom" else node["name"]
        for node in (run.optimizer, run.scheduler)
    )
    rate = f" at {run.optimizer['lr']:g}" if "lr" in run.optimizer else ""
    callbacks = "".join(f", {name}" for name, node in (run.callbacks or {}).items() if node)
    precision = trial.identity["precision"]
    instead = (
        f" (in place of {run.trainer.precision})" if run.trainer.precision not in ("auto", precision) else ""
    )
    return [
        *data_lines(run, dataset),
        f"model   {run.model.name}: {shape.stem} stem, {shape.input_size} pixels, "
        f"{weights / 1e6:.1f} million weights",
        f"loss    {trial.loss} {loss}".rstrip(),
        f"recipe  {optimizer}{rate}, {scheduler}, {run.trainer.max_epochs} epochs, "
        f"batch {data.batch_size(1)}, seed {run.seed}{callbacks}",
        f"device  {trial.device}, {precision}{instead}",
    ]


def data_lines(run: RunSettings, dataset: Dataset) -> list[str]:
    return [
        f"data    {data_title(run.data)}: {len(dataset.classes):,} classes; {len(dataset.train):,} training, "
        f"{len(dataset.val):,} validation and {len(dataset.test):,} test images",
        f"        Training images by class: {_class_counts(dataset)}.",
        *(f"        {note}" for note in dataset.notes),
    ]


def _class_counts(dataset: Dataset) -> str:
    largest_first = sorted(zip(dataset.classes, dataset.class_counts, strict=True), key=lambda pair: -pair[1])
    named = [f"{printable(name)} {count:,}" for name, count in largest_first]
    return ", ".join(named if len(named) <= NAMED_CLASSES else [*named[:4], "...", *named[-4:]])
