"""`losslab export`."""

import json
import logging
import warnings
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from losslab.errors import UserError
from losslab.inference.predictor import Predictor, check_output, model_file
from losslab.models.stored import read_tensors, write_tensors
from losslab.storage.atomic import atomic_path

OUTPUTS = ("probabilities", "logits", "embedding")
TOLERANCE = 1e-3  # of each output's largest value


class _Served(nn.Module):
    """uint8 images [N, size, size, C] in, as Pillow and NumPy hold them; OUTPUTS out."""

    def __init__(self, predictor: Predictor) -> None:
        super().__init__()
        self.model, self.temperature = predictor.model, predictor.card.temperature

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        embedding, logits = self.model(images.permute(0, 3, 1, 2))
        return (logits / self.temperature).softmax(1), logits, embedding


def export(trial: Path, out: Path) -> None:
    """As one self-contained file, in the format that its suffix names."""
    if out.suffix != ".safetensors":
        return _to_onnx(trial, out)
    check_output(out, path := model_file(trial))
    tensors, card = read_tensors(path)
    if card is None:
        raise UserError(f"{path} holds weights alone. Give the model.safetensors of a losslab trial.")
    write_tensors(out, tensors, card)


def _to_onnx(trial: Path, out: Path) -> None:
    """Nothing is written unless onnxruntime agrees with PyTorch, at another batch size than was traced."""
    if not all(map(find_spec, ("onnx", "onnxscript", "onnxruntime"))):
        raise UserError("losslab export needs the onnx extra. In the checkout: scripts/setup onnx")
    import onnxruntime

    predictor = Predictor.load(trial, device="cpu")
    check_output(out, predictor.path)
    served, shape = _Served(predictor).eval(), predictor.preprocessing
    size = (3, shape.size, shape.size, shape.channels)
    images = torch.randint(256, size, dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # torch's exporter, on its own use of torch
        program = torch.onnx.export(
            served,
            (images[:2],),
            input_names=["images"],
            output_names=OUTPUTS,
            dynamic_shapes={"images": {0: "batch"}},
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    program.model.metadata_props.update(
        classes=json.dumps(predictor.classes), preprocessing=json.dumps(predictor.card.preprocessing)
    )
    content = program.model_proto.SerializeToString()

    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    with torch.no_grad():
        expected = served(images)
    for name, ours, theirs in zip(
        OUTPUTS, expected, session.run(None, {"images": images.numpy()}), strict=True
    ):
        if not (gap := np.abs(ours.numpy() - theirs).max()) <= TOLERANCE * max(1, ours.abs().max().item()):
            raise UserError(
                f"This model cannot be exported: under onnxruntime its {name} are off by {gap:.3g}."
            )
    with atomic_path(out) as partial:
        partial.write_bytes(content)
