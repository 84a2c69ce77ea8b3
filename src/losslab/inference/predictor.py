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

from losslab.data.images import Preprocessing, read_each
from losslab.data.pixels import ImageLike
from losslab.errors import UserError
from losslab.models.classifier import Classifier
from losslab.models.stored import SHARED, ModelCard, load_model
from losslab.records import files
from losslab.training.evaluation import evaluation_batch_size, true_float32
from losslab.trials.hardware import check_gpu


@dataclass(frozen=True, eq=False)
class Prediction:
    label: str
    confidence: float  # after temperature scaling, like the probabilities
    probabilities: np.ndarray  # [K], in the order of Predictor.classes
    embedding: np.ndarray  # [D]


class Predictor:
    def __init__(self, model: Classifier, card: ModelCard, path: Path) -> None:
        self.model, self.card, self.path = model, card, path
        self.classes, self.device = card.classes, model.shift.device
        self.batch_size = evaluation_batch_size(
            model.architecture.input_size, on_gpu=self.device.type == "cuda"
        )
        self.preprocessing = Preprocessing(**card.preprocessing)

    @classmethod
    def load(
        cls, trial: str | os.PathLike[str], *, device: str | None = None, backbone: nn.Module | None = None
    ) -> "Predictor":
        """`trial` is a trial's folder or its model.safetensors. Pass `backbone` if it was one of your own."""
        path = model_file(trial)
        place = _device(device)
        model, card = load_model(path, backbone)
        return cls(model.place(place), card, path)

    def predict(self, images: ImageLike | Iterable[ImageLike]) -> list[Prediction]:
        """One prediction for each path or PIL image. A file that cannot be read raises UserError."""
        predictions = []
        for each in self.stream(
            [images] if isinstance(images, str | os.PathLike | Image.Image | np.ndarray) else images
        ):
            if isinstance(each, UserError):
                raise each
            predictions.append(each)
        return predictions

    def stream(self, images: Iterable[ImageLike]) -> Iterator[Prediction | UserError]:
        """In order and in bounded memory, with an error in the place of each file that cannot be read."""
        loaded = read_each(self.preprocessing.load, images)
        while chunk := list(islice(loaded, self.batch_size)):
            readable = [each for each in chunk if isinstance(each, np.ndarray)]
            predictions = iter(self._predict(np.stack(readable)) if readable else ())
            yield from (each if isinstance(each, UserError) else next(predictions) for each in chunk)

    @torch.no_grad()
    def embed(self, pixels: np.ndarray) -> torch.Tensor:
        """Of evaluation views, uint8 [n, size, size, C]."""
        with true_float32(self.device):
            return self.model.embed(torch.from_numpy(pixels).to(self.device).permute(0, 3, 1, 2))

    @torch.no_grad()
    def _predict(self, pixels: np.ndarray) -> list[Prediction]:
        embedding = self.embed(pixels)
        logits = self.model.head(embedding)
        probabilities = (logits / self.card.temperature).softmax(1).cpu().numpy()
        return [
            Prediction(self.classes[best], float(row[best]), row, vector)
            for best, row, vector in zip(
                logits.argmax(1).tolist(), probabilities, embedding.cpu().numpy(), strict=True
            )
        ]


def model_file(trial: str | os.PathLike[str]) -> Path:
    path = Path(trial).expanduser()
    if path.is_dir():
        path /= files.MODEL
    if not path.is_file():
        raise UserError(
            f"{path} does not exist. Give the folder of a finished trial, or its model file. "
            "If the model was pruned, train it again with rerun=true."
        )
    return path


def check_output(path: Path, model: Path) -> None:
    """Refuse a path whose writing would destroy the model, or any trial's record."""
    real = path.resolve()
    in_a_trial = real.name in files.ALL and any(
        real.with_name(name).exists() for name in (files.RESULT, files.CONFIG)
    )
    if real == model.resolve() or in_a_trial or (real.parent.name == SHARED and real.exists()):
        raise UserError(f"{path} is one of a trial's own files. Choose another place with --out.")
    if path.is_dir():
        raise UserError(f"{path} is a folder. Give the name of a file to write.")


def _device(name: str | None) -> torch.device:
    gpus = torch.cuda.device_count()
    present = ["cpu", *["cuda"] * bool(gpus), *(f"cuda:{index}" for index in range(gpus))]
    present += ["mps"] * torch.backends.mps.is_available()
    if name is not None and str(name) not in present:
        raise UserError(f"--device {name} is not there. Choose from: {', '.join(present)}.")
    device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
    if device.type == "cuda":
        check_gpu(device.index or 0, "--device cpu")
    return device
