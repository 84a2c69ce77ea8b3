"""What a trial stores about its images: predictions.csv, details.json and images.npz."""

import csv
import json
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Annotated, TypeVar

import numpy as np
from pydantic import Field, NonNegativeInt

from losslab.records.files import DETAILS, IMAGES, PREDICTIONS, reading, typed
from losslab.records.trial import Trial
from losslab.storage.atomic import atomic_path, write_json
from losslab.storage.tables import from_text, write_csv

CONFIDENCE_DIGITS = 4  # float32 sums differ by about 1e-6 between batch sizes and devices
NO_NEIGHBOUR = -1

Shares = list[Annotated[float, Field(ge=0, le=1.001)] | None]


@dataclass(frozen=True, eq=False)
class Answers:
    """A model's answer for each of N images, from which every metric follows. Classes are indices."""

    label: np.ndarray
    predicted: np.ndarray
    label_rank: np.ndarray  # how many classes the model puts before the true one
    confidence: np.ndarray
    confidence_scaled: np.ndarray
    nll: np.ndarray
    nll_scaled: np.ndarray
    cluster: np.ndarray
    neighbour_rank: np.ndarray  # images of other classes before the nearest classmate, or NO_NEIGHBOUR
    probabilities: np.ndarray | None = None  # [N, K], temperature-scaled; None where that is too large


@dataclass(frozen=True, eq=False)
class ImageKeys:
    """Which images a trial used. A hash stands for an image's decoded pixels."""

    group: np.ndarray  # of each test image: a number that it shares with those that it is never split from
    test_hash: np.ndarray
    val_hash: np.ndarray
    train_hash: np.ndarray

    @property
    def seen(self) -> np.ndarray:
        """The images that had a say in the model, and so cannot test it."""
        return np.concatenate([self.train_hash, self.val_hash])


@dataclass
class Bins:
    confidence: Shares
    accuracy: Shares
    count: list[NonNegativeInt | None]

    def __post_init__(self) -> None:
        if not len(self.confidence) == len(self.accuracy) == len(self.count):
            raise ValueError("its reliability columns differ in length")


@dataclass
class PerClass:
    precision: Shares
    recall: Shares
    f1: Shares
    support: list[NonNegativeInt]


@dataclass
class Details:
    """The test split, class by class."""

    per_class: PerClass
    confusion: list[tuple[NonNegativeInt, NonNegativeInt, NonNegativeInt]]  # true, predicted, images
    reliability: dict[str, Bins | None]


@dataclass(frozen=True)
class Predictions:
    """The columns of predictions.csv."""

    id: list[str]
    label: list[str]
    predicted: list[str]
    confidence: list[float]

    @classmethod
    def of(cls, answers: Answers, ids: Sequence[str], classes: Sequence[str]) -> "Predictions":
        label, predicted = (
            [classes[i] for i in each.tolist()] for each in (answers.label, answers.predicted)
        )
        confidence = [round(value, CONFIDENCE_DIGITS) for value in answers.confidence_scaled.tolist()]
        return cls(list(ids), label, predicted, confidence)


def write_predictions(folder: Path, predictions: Predictions) -> None:
    columns = vars(predictions)
    write_csv(folder / PREDICTIONS, list(columns), zip(*columns.values(), strict=True))


def read_predictions(folder: Path) -> Predictions:
    with reading(path := folder / PREDICTIONS), path.open(encoding="utf-8-sig", newline="") as file:
        columns = {name: cells for name, *cells in zip(*csv.reader(file), strict=True)}
        texts = (columns[name] for name in ("id", "label", "predicted"))
        names, label, predicted = (
            list(map(from_text, each)) if "'" in "".join(each) else each for each in texts
        )
        return Predictions(names, label, predicted, list(map(float, columns["confidence"])))


def write_details(folder: Path, details: Details) -> None:
    write_json(folder / DETAILS, asdict(details))


def read_details(folder: Path, num_classes: int) -> Details:
    with reading(path := folder / DETAILS):
        details = typed(Details, json.loads(path.read_bytes()))
        lengths = {len(column) for column in vars(details.per_class).values()}
        if lengths != {num_classes} or any(max(cell[:2]) >= num_classes for cell in details.confusion):
            raise ValueError(f"it does not describe the trial's {num_classes} classes")
        return details


def write_images(folder: Path, answers: Answers, keys: ImageKeys) -> None:
    arrays = {name: array for name, array in (vars(answers) | vars(keys)).items() if array is not None}
    with atomic_path(folder / IMAGES) as partial, partial.open("wb") as file:
        np.savez(file, **arrays)


Part = TypeVar("Part", Answers, ImageKeys)


def read_images(folder: Path, part: type[Part]) -> Part:
    """Format 1 has no such file."""
    with reading(path := folder / IMAGES), np.load(path) as stored:
        return part(**{each.name: stored[each.name] for each in fields(part) if each.name in stored})


def read_tested(trial: Trial, names: Collection[str], numbers: dict[str, int]) -> dict[str, np.ndarray]:
    """Those of the named arrays that the trial has, and `group`.

    In format 1 they come from predictions.csv, and each image is a group, numbered as in `numbers`.
    """
    if trial.format > 1:
        with reading(path := trial.folder / IMAGES), np.load(path) as stored:
            return {name: stored[name] for name in (*names, "group") if name in stored}
    table, index = read_predictions(trial.folder), {name: number for number, name in enumerate(trial.classes)}
    with reading(trial.folder / PREDICTIONS):
        return {
            "label": np.array([index[name] for name in table.label]),
            "predicted": np.array([index[name] for name in table.predicted]),
            "confidence_scaled": np.array(table.confidence),
            "group": np.array([numbers.setdefault(name, len(numbers)) for name in table.id]),
        }
