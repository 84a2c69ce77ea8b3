"""model.safetensors: the weights, and as JSON in its header all that is needed to use them."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn

from losslab.errors import UserError
from losslab.models.backbones import BUILT_IN
from losslab.models.classifier import Architecture, Classifier
from losslab.storage.atomic import atomic_path

FORMAT = 2  # format 1 lacks HASHES, and the preprocessing's later keys
SHARED = "backbones"  # beside the trials' folders
LOSS_PREFIX = "objective."
HASHES = ("seen", "tested")  # the card's fields that are stored as tensors


@dataclass(frozen=True)
class ModelCard:
    architecture: Architecture
    classes: list[str]
    preprocessing: dict[str, Any]
    temperature: float
    data: dict[str, Any]  # the data's plain settings, without paths, and its `fingerprint`
    seen: np.ndarray | None = None  # the hashes of the training and validation images
    tested: np.ndarray | None = None  # and of the test images
    shared_backbone: str | None = None  # the name of a file in SHARED that holds the frozen weights


def save_model(
    path: Path, model: Classifier, loss_state: Mapping[str, Tensor], card: ModelCard, *, alone: bool = False
) -> None:
    """What a frozen model has not changed is stored once for the study, unless the file stands `alone`."""
    state = model.state_dict() | {LOSS_PREFIX + key: value for key, value in loss_state.items()}
    if model.start and not alone:
        card = replace(card, shared_backbone=model.start.digest)
        fixed = model.start.backbone.state_dict(prefix="backbone.")
        if not _is_whole(shared := path.parents[1] / SHARED / f"{card.shared_backbone}.safetensors"):
            _write(shared, fixed, None)
        for key, value in fixed.items():
            if model.backbone is model.start.backbone or torch.equal(state[key].cpu(), value.cpu()):
                del state[key]
    write_tensors(path, state, card)


def write_tensors(path: Path, tensors: Mapping[str, Tensor], card: ModelCard) -> None:
    header, tensors = asdict(card), dict(tensors)
    for name in HASHES:
        if (hashes := header.pop(name)) is not None:
            tensors[f"images.{name}"] = torch.from_numpy(np.unique(hashes).view(np.int64))
    _write(path, tensors, {"losslab": json.dumps({"format": FORMAT, **header})})


def _write(path: Path, tensors: Mapping[str, Tensor], metadata: dict[str, str] | None) -> None:
    plain = {
        key: each.to("cpu", memory_format=torch.contiguous_format, copy=True) for key, each in tensors.items()
    }
    with atomic_path(path) as partial:
        partial.write_bytes(safetensors.torch.save(plain, metadata))


def _is_whole(path: Path) -> bool:
    with suppress(OSError, safetensors.SafetensorError), safetensors.safe_open(path, "pt"):
        return True
    return False


def _shared_backbone(path: Path, name: str) -> dict[str, Tensor]:
    file = f"{Path(name).name}.safetensors"
    places = [folder / SHARED / file for folder in path.resolve().parents[1::-1]]
    if not (found := next(filter(_is_whole, places), None)):
        raise UserError(
            f"{path} holds only the trained layers, and its frozen backbone, {places[0]}, is missing or "
            "damaged. Copy that folder along, or train one of the study's trials again with rerun=true. To "
            "move a model as one file, use: losslab export TRIAL --out model.safetensors"
        )
    return safetensors.torch.load_file(found)


def read_tensors(path: Path) -> tuple[dict[str, Tensor], ModelCard | None]:
    """A safetensors file's tensors, and its card if losslab wrote it."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            tensors = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
            text = (file.metadata() or {}).get("losslab")
        if text is None:
            return tensors, None
        fields = json.loads(text)
        if (version := fields.pop("format")) > FORMAT:
            raise UserError(f"{path} has format {version}, from a newer losslab. Upgrade to open it.")
        for name in HASHES:
            if f"images.{name}" in tensors:
                fields[name] = tensors.pop(f"images.{name}").numpy().view(np.uint64)
        if shared := fields.pop("shared_backbone", None):
            tensors = _shared_backbone(path, shared) | tensors
        return tensors, ModelCard(**fields | {"architecture": Architecture(**fields["architecture"])})
    except (OSError, safetensors.SafetensorError, ValueError, TypeError, KeyError) as error:
        raise UserError(f"{path} is damaged, or is not a safetensors file: {error}") from error


def load_model(path: Path, backbone: nn.Module | None = None) -> tuple[Classifier, ModelCard]:
    """Nothing is imported, downloaded or unpickled, so a backbone of the user's own must be passed in."""
    tensors, card = read_tensors(path)
    if card is None:
        raise UserError(f"{path} holds weights alone. Give the model.safetensors of a losslab trial.")
    architecture = card.architecture
    with torch.random.fork_rng(devices=[]):  # loading leaves the caller's random stream alone
        if backbone is None:
            target = architecture.backbone.get("_target_")
            if target not in BUILT_IN:
                raise UserError(
                    f"{path} was trained with a backbone of your own, {target}, and losslab imports nothing "
                    "that a model file names. Load it in Python with Predictor.load(path, backbone=...)."
                )
            name = {key: value for key, value in architecture.backbone.items() if key in ("name", "width")}
            backbone = BUILT_IN[target](stem=architecture.stem, **name)
        model = Classifier(backbone, architecture)
    try:
        model.load_state_dict(
            {key: value for key, value in tensors.items() if not key.startswith(LOSS_PREFIX)}
        )
    except RuntimeError as error:
        raise UserError(f"{path} does not fit its own architecture: {str(error)[:300]}") from error
    return model.eval(), card
