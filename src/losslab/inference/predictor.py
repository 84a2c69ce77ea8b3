"""A trained model, ready for images."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import nn

from losslab.data.images import ImageLike, Preprocessing, load_many
from losslab.errors import UserError
from losslab.models.classifier import Classifier
from losslab.models.stored import ModelCard, load_model
from losslab.training.evaluation import chunk_size, embed_images

TRIAL_FILES = (
    "model.safetensors",
    "predictions.csv",
    "history.csv",
    "result.json",
    "details.json",
    "config.yaml",
)


@dataclass(frozen=True, eq=False)
class Prediction:
    label: str
    confidence: float  # after temperature scaling, like the probabilities
    probabilities: np.ndarray  # [K], in the order of Predictor.classes
    embedding: np.ndarray  # [D]


class Predictor:
    def __init__(self, model: Classifier, card: ModelCard, path: Path) -> None:
        self.model, self.card, self.path = model, card, path
        self.classes = card.classes
        self.preprocessing = Preprocessing(**card.preprocessing)

    @classmethod
    def load(
        cls, trial: str | os.PathLike[str], *, device: str | None = None, backbone: nn.Module | None = None
    ) -> "Predictor":
        """`trial` is a trial's folder or its model.safetensors. Pass `backbone` if it was one of your own."""
        path = Path(trial).expanduser()
        if path.is_dir():
            path /= TRIAL_FILES[0]
        if not path.is_file():
            raise UserError(f"{path} does not exist. Give the folder of a finished trial, or its model file.")
        place = _device(device)
        model, card = load_model(path, backbone)
        return cls(model.place(place), card, path)

    def predict(self, images: ImageLike | Iterable[ImageLike]) -> list[Prediction]:
        """One prediction for each path or PIL image. A file that cannot be read raises UserError."""
        predictions = []
        for each in self.stream([images] if isinstance(images, str | os.PathLike | Image.Image) else images):
            if isinstance(each, UserError):
                raise each
            predictions.append(each)
        return predictions

    def stream(self, images: Iterable[ImageLike]) -> Iterator[Prediction | UserError]:
        """In order and in bounded memory, with an error in the place of each file that cannot be read."""
        loaded = load_many(self.preprocessing, images)
        while chunk := list(islice(loaded, chunk_size(self.model))):
            readable = [each for each in chunk if isinstance(each, np.ndarray)]
            predictions = iter(self._predict(np.stack(readable)) if readable else ())
            yield from (each if isinstance(each, UserError) else next(predictions) for each in chunk)

    @torch.no_grad()
    def _predict(self, pixels: np.ndarray) -> list[Prediction]:
        embedding = embed_images(self.model, pixels)
        logits = self.model.classify(embedding)
        probabilities = (logits / self.card.temperature).softmax(1).cpu().numpy()
        return [
            Prediction(self.classes[best], float(row[best]), row, vector)
            for best, row, vector in zip(
                logits.argmax(1).tolist(), probabilities, embedding.cpu().numpy(), strict=True
            )
        ]

    def check_output(self, path: Path) -> None:
        """Refuse a path whose writing would destroy the model or its trial's record."""
        folder = self.path.resolve().parent
        record = [folder / name for name in TRIAL_FILES] if (folder / "config.yaml").exists() else []
        if path.resolve() in (self.path.resolve(), *record):
            raise UserError(f"{path} is one of the trial's own files. Choose another place with --out.")
        if path.is_dir():
            raise UserError(f"{path} is a folder. Give the name of a file to write.")


def _device(name: str | None) -> torch.device:
    if name is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    present = [
        "cpu",
        *(["cuda"] * torch.cuda.is_available()),
        *(f"cuda:{i}" for i in range(torch.cuda.device_count())),
    ]
    if str(name) not in present:
        raise UserError(f"--device {name} is not there. Choose from: {', '.join(present)}.")
    return torch.device(name)
