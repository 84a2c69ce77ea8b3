"""Starting a backbone from a local file of weights."""

import pickle
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

from losslab.errors import UserError
from losslab.models.classifier import Architecture
from losslab.models.stored import read_tensors

_HEADS = ("fc.", "classifier.", "head.", "aux1.", "aux2.")


@dataclass(frozen=True)
class LocalWeights:
    path: Path
    tensors: dict[str, Tensor]
    architecture: Architecture | None  # known when the file is a trial's own model

    @classmethod
    def read(cls, path: Path) -> "LocalWeights":
        """A trial's model.safetensors, or a state dict with timm's or torchvision's names."""
        if path.suffix != ".safetensors":
            try:
                state = torch.load(path, map_location="cpu", weights_only=True)
                return cls(path, dict(state.get("state_dict", state)), None)
            except (
                pickle.UnpicklingError,
                RuntimeError,
                OSError,
                EOFError,
                AttributeError,
                LookupError,
            ) as error:
                raise UserError(
                    f"model.weights={path} is damaged, or holds more than tensors. Give a plain state dict."
                ) from error
        tensors, card = read_tensors(path)
        if card is None:
            return cls(path, tensors, None)
        own = {
            key.removeprefix("backbone."): value
            for key, value in tensors.items()
            if key.startswith("backbone.")
        }
        return cls(path, own, card.architecture)

    def load_into(self, backbone: nn.Module) -> None:
        wanted = backbone.state_dict()
        given = {key.removeprefix("module."): value for key, value in self.tensors.items()}
        faults = [
            *(f"it lacks {key}" for key in wanted if key not in given and "num_batches_tracked" not in key),
            *(f"it has an extra {key}" for key in given if key not in wanted and not key.startswith(_HEADS)),
            *(
                f"{key} has another shape"
                for key in wanted
                if key in given and given[key].shape != wanted[key].shape
            ),
        ]
        if faults:
            raise UserError(
                f"model.weights={self.path} does not fit this model and stem: {'; '.join(faults[:3])}."
            )
        backbone.load_state_dict({key: given.get(key, value) for key, value in wanted.items()})
