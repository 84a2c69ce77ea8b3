"""`losslab eval`."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import torch
import yaml
from PIL import Image
from torch import Tensor

from losslab.config.compose import Composer, Config
from losslab.data.images import ImageLike
from losslab.data.labelled import read_labelled
from losslab.data.settings import COSMETIC
from losslab.errors import UserError
from losslab.inference.predictor import Predictor
from losslab.storage.atomic import write_json
from losslab.terminal import console, print_scores
from losslab.training.evaluation import embed_split
from losslab.training.testing import Tested
from losslab.trials.build import build_data

Embedded = tuple[list[str], np.ndarray, Tensor]  # ids, labels, embeddings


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
        predictor.check_output(out / "predictions.csv")

    places = _own_places(predictor)
    data = composer.compose(overrides)["data"] if "data" in keys else {}
    files = data.get("manifest", data.get("root")) if "image_size" in data else None
    if not data:
        ids, labels, embedding = _own_test_split(predictor, composer, places, overrides)
    elif files and _resolved(files) == _resolved(
        places.get("manifest") or places.get("root") or predictor.path
    ):
        # All of it would include the images that the model was trained on.
        ids, labels, embedding = _own_test_split(predictor, composer, places, [])
    elif files:
        ids, labels, embedding = _files(predictor, files, data)
    else:
        ids, labels, embedding = _test_split(predictor, data)

    tested = Tested.of(predictor.model, embedding, torch.tensor(labels), predictor.card.temperature)
    print_scores({"test": tested.scores})
    if out:
        tested.write(out, ids, predictor.classes)
        write_json(out / "scores.json", {"samples": len(ids), "test": tested.scores})
        console.print(f"Wrote scores.json, details.json and predictions.csv to {out}")


def _resolved(path: str | Path) -> Path:
    return Path(path).expanduser().resolve()


def _own_places(predictor: Predictor) -> Config:
    """Where the trial's data lay. A model that was moved away from its config.yaml does not know."""
    try:
        data = yaml.safe_load(predictor.path.with_name("config.yaml").read_bytes())["data"]
    except (OSError, yaml.YAMLError, KeyError, TypeError):
        return {}
    return {key: data[key] for key in COSMETIC if data.get(key)}


def _own_test_split(
    predictor: Predictor, composer: Composer, places: Config, overrides: Sequence[str]
) -> Embedded:
    """The code comes from the installed config of that name, never from what a stored file names."""
    stored = dict(predictor.card.data)
    name, fingerprint = stored["name"], stored.pop("fingerprint")
    if name not in composer.choices("data"):
        raise UserError(f"This model was trained on data={name}. Add the --config-dir that defines it.")
    typed = composer.compose([f"data={name}", *overrides])["data"]
    changed = {composer.parse(each).key_or_group.split(".")[1] for each in overrides}
    plain = {key: value for key, value in (stored | places).items() if "_target_" not in f"{key}{value}"}
    data = typed | {key: value for key, value in plain.items() if key in typed and key not in changed}
    if build_data(data)[0].fingerprint != fingerprint:
        raise UserError(
            f"data={name} no longer gives the images and splits of this trial, so its test split could hold "
            "training images. To score other images, name them: data=folder data.root=PATH."
        )
    return _test_split(predictor, data)


def _test_split(predictor: Predictor, data: Config) -> Embedded:
    dataset, _ = build_data(data)
    test = dataset.test
    if unknown := [name for name in dataset.classes if name not in predictor.classes]:
        raise UserError(f"data={dataset.name} has classes that the model lacks: {', '.join(unknown[:10])}.")
    console.print(f"data    {dataset.name}: {len(test):,} test images")
    labels = np.array([predictor.classes.index(name) for name in dataset.classes])[test.labels]
    if dataset.preprocessing == predictor.preprocessing:
        return test.ids, labels, embed_split(predictor.model, test.read, len(test))
    images = (Image.fromarray(test.read(row, row + 1).squeeze()) for row in range(len(test)))
    return test.ids, labels, _embed(predictor, images)


def _files(predictor: Predictor, path: str, data: Config) -> Embedded:
    files, labels = read_labelled(path, predictor.classes, data)
    console.print(f"data    {path}: {len(files):,} images")
    return list(map(str, files)), labels, _embed(predictor, files)


def _embed(predictor: Predictor, images: Iterable[ImageLike]) -> Tensor:
    vectors, unreadable = [], []
    for each in predictor.stream(images):
        if isinstance(each, UserError):
            unreadable.append(str(each))
        else:
            vectors.append(each.embedding)
    if unreadable:
        raise UserError(
            "\n".join([f"{len(unreadable):,} files cannot be read, so there is no score.", *unreadable])
        )
    return torch.from_numpy(np.stack(vectors)).to(predictor.model.shift.device)
