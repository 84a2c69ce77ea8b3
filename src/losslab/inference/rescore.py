"""`losslab eval`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from losslab.config.compose import Composer
from losslab.errors import UserError
from losslab.inference.held_out import other_images, own_test_images
from losslab.inference.predictor import Predictor, check_output
from losslab.metrics.scores import details
from losslab.records import files
from losslab.records.images import Predictions, write_details, write_predictions
from losslab.storage.atomic import write_json
from losslab.terminal import console, print_scores
from losslab.training.evaluation import Evaluation
from losslab.training.gather import Embedded


def rescore(
    trial: Path,
    overrides: Sequence[str],
    config_dirs: Sequence[Path],
    *,
    device: str | None,
    out: Path | None,
) -> None:
    composer = Composer(config_dirs)
    keys = [composer.parse(each).key_or_group for each in overrides]
    if stray := [key for key in keys if key.partition(".")[0] != "data"]:
        raise UserError(f"{stray[0]} cannot change a trained model. losslab eval takes data settings alone.")
    predictor = Predictor.load(trial, device=device)
    if out:
        check_output(out / files.PREDICTIONS, predictor.path)

    images = (other_images if "data" in keys else own_test_images)(predictor, composer, overrides)
    console.print(f"data    {images.title}: {len(images.ids):,} test images")
    for note in images.notes:
        console.print(f"        {note}")
    places = np.arange(len(images.ids))
    batches = np.split(places, places[predictor.batch_size :: predictor.batch_size])
    embedding = torch.cat([predictor.embed(images.read(batch)) for batch in batches])
    where = "cpu" if predictor.device.type == "mps" else predictor.device
    embedded = Embedded(embedding.to(where), torch.from_numpy(images.labels).to(where), places)
    found = Evaluation.of(embedded, predictor.model.head.to(where), predictor.card.temperature)

    print_scores({"test": found.scores})
    if out:
        write_predictions(out, Predictions.of(found.answers, images.ids, predictor.classes))
        write_details(out, details(found.answers, len(predictor.classes)))
        write_json(out / "scores.json", {"samples": len(places), "test": found.scores})
        console.print(f"Wrote scores.json, details.json and predictions.csv to {out}")
