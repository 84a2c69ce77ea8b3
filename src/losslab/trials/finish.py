"""The end of a trial: the chosen epoch is scored in float32, once, and stored."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from losslab.data.settings import COSMETIC
from losslab.models.stored import ModelCard, save_model
from losslab.training.epochs import Progress
from losslab.training.evaluation import embed_split
from losslab.training.module import TrainingModule
from losslab.training.testing import Tested
from losslab.training.validation import Validator
from losslab.trials.folder import MODEL
from losslab.trials.trial import Trial


def finish(
    module: TrainingModule, validate: Validator, progress: Progress, trial: Trial, folder: Path
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Write the model, predictions and details. Gives the fields for result.json, and the details."""
    model, dataset = module.model, validate.dataset
    module.load_state_dict(progress.best_weights)
    model.place(module.data.device)  # Lightning has moved it to the CPU
    val, temperature = validate(progress.best_epoch, final=True)
    embedding = embed_split(model, dataset.test.read, len(dataset.test))
    tested = Tested.of(model, embedding, torch.tensor(dataset.test.labels), temperature)

    data = {key: value for key, value in trial.config["data"].items() if key not in ("_target_", *COSMETIC)}
    data["fingerprint"] = dataset.fingerprint
    card = ModelCard(model.architecture, dataset.classes, asdict(dataset.preprocessing), temperature, data)
    save_model(folder / MODEL, model, module.objective.state_dict(), card)
    tested.write(folder, dataset.test.ids, dataset.classes)
    return {"val": val, "test": tested.scores, "temperature": temperature}, tested.details
