"""The images that `losslab eval` scores.

Those that trained a model are known by their content, and left out.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

from losslab.config.compose import Composer, Config
from losslab.data.cache import spool
from losslab.data.images import Preprocessing
from losslab.data.labelled import read_labelled
from losslab.data.listing import unreadable
from losslab.data.settings import LOCATIONS, DataSettings
from losslab.data.source import Pixels, Source
from losslab.errors import UserError
from losslab.inference.predictor import Predictor
from losslab.phrases import some
from losslab.records import files
from losslab.records.images import read_predictions
from losslab.records.trial import read_trial
from losslab.trials.build import build_data, build_source


@dataclass(frozen=True)
class Images:
    """Some `rows` of decoded images, with their labels among the model's classes."""

    title: str
    pixels: Pixels
    preprocessing: Preprocessing
    rows: np.ndarray
    hashes: np.ndarray
    ids: list[str]
    labels: np.ndarray
    notes: Sequence[str] = ()

    def read(self, places: np.ndarray) -> np.ndarray:
        return self.preprocessing.view(self.pixels[self.rows[places]])

    def only(self, kept: np.ndarray, note: str) -> "Images":
        ids = [self.ids[place] for place in np.flatnonzero(kept)]
        return replace(
            self,
            rows=self.rows[kept],
            hashes=self.hashes[kept],
            ids=ids,
            labels=self.labels[kept],
            notes=[note],
        )


def own_test_images(predictor: Predictor, composer: Composer, overrides: Sequence[str]) -> Images:
    """Those that the trial's record lists.

    For a model that was moved away from it, the split is drawn again.
    """
    if predictor.card.tested is not None and not len(predictor.card.tested):
        raise UserError(
            "This model was trained on all its images, so it has no test split. To score other images, name "
            "them: data=folder data.root=PATH."
        )
    data = _own_data(predictor, composer, overrides)
    changed = UserError(
        f"data={data['name']} no longer gives the images and splits of this trial, so its test split could "
        "hold training images. To score other images, name them: data=folder data.root=PATH."
    )
    stored = predictor.card.data
    if any(data.get(key) != stored[key] for key in stored.keys() & DataSettings.model_fields.keys()):
        raise changed
    if not (
        predictor.path.with_name(files.PREDICTIONS).exists()
        and predictor.path.with_name(files.RESULT).exists()
    ):
        dataset = build_data(data)[0]
        if dataset.fingerprint != stored["fingerprint"]:
            raise changed
        return _of_source(predictor, dataset.name, dataset.test.source, dataset.test.rows)

    source, listed = build_source(data), read_predictions(predictor.path.parent)
    row_of = {name: row for row, name in enumerate(source.ids)}
    if not row_of.keys() >= set(listed.id):
        raise changed
    images = _of_source(predictor, data["name"], source, np.array([row_of[name] for name in listed.id]))
    tested = predictor.card.tested
    same_pixels = tested is None or np.isin(images.hashes, tested).all()
    if not same_pixels or [predictor.classes[label] for label in images.labels] != listed.label:
        raise changed
    return images


def other_images(predictor: Predictor, composer: Composer, overrides: Sequence[str]) -> Images:
    data = composer.compose(overrides)["data"]
    images = _named(predictor, data, whole=False)
    seen, tested = _known_hashes(predictor, composer, data)
    if seen is None or tested is None:
        note = "These could not be checked against the model's training images, which are gone."
        return replace(images, notes=[note])
    if not (used := np.isin(images.hashes, seen)).any():
        return images
    whole = images if np.isin(tested, images.hashes).all() else _named(predictor, data, whole=True)
    if len(tested) and np.isin(tested, whole.hashes).all():
        held_out = np.isin(whole.hashes, tested)
        whole = replace(whole, ids=[each.removeprefix(f"{whole.title}/") for each in whole.ids])  # as it had
        return whole.only(held_out, "This is the model's own data, so only its own test images are scored.")
    if used.all():
        raise UserError(
            f"All {len(used):,} images of {images.title} trained or validated this model, so none can test "
            "it."
        )
    return images.only(~used, f"Left out {used.sum():,} image(s) that trained or validated this model.")


def _own_data(predictor: Predictor, composer: Composer, overrides: Sequence[str]) -> Config:
    """The trial's data config.

    Its code comes from the installed config of that name, never from a stored file.
    """
    stored = predictor.card.data
    if (name := stored["name"]) not in composer.choices("data"):
        raise UserError(f"This model was trained on data={name}. Add the --config-dir that defines it.")
    typed = composer.compose([f"data={name}", *overrides])["data"]
    changed = {composer.parse(each).key_or_group.split(".")[1] for each in overrides}
    kept = {
        key: value for key, value in (stored | _locations(predictor)).items() if key in typed.keys() - changed
    }
    code = [key for key, value in kept.items() if "_target_" in f"{key}{value}" and key != "transform"]
    # A model that knows no such setting was trained with no search for near-copies, and on every file.
    earlier = {"near_copies": False, "include": "*", "classes": predictor.classes}
    kept |= {key: value for key, value in earlier.items() if key in typed.keys() - stored.keys()}
    shape = predictor.preprocessing.settings() if "image_size" in typed else {}
    return typed | {key: value for key, value in kept.items() if key not in code} | shape


def _locations(predictor: Predictor) -> Config:
    with suppress(UserError):
        if trial := read_trial(predictor.path.parent):
            return {key: str(place) for key in LOCATIONS if (place := trial.place_of(key))}
    return {}


def _known_hashes(
    predictor: Predictor, composer: Composer, given: Config
) -> tuple[np.ndarray | None, np.ndarray | None]:
    """A format 1 model lists none.

    They follow from its data, if that is where it was or where the user points.
    """
    card = predictor.card
    if card.seen is None:
        for moved in ({}, {key: given[key] for key in ("root", "manifest") if given.get(key)}):
            with suppress(UserError):
                own = _own_data(predictor, composer, [])
                dataset = build_data(own | {key: value for key, value in moved.items() if key in own})[0]
                if dataset.fingerprint == card.data["fingerprint"]:
                    return np.r_[dataset.train.digests, dataset.val.digests], dataset.test.digests
    return card.seen, card.tested


def _named(predictor: Predictor, data: Config, *, whole: bool) -> Images:
    """The data's held-out split or else all of it, decoded as the model needs."""
    shape = predictor.preprocessing
    if "image_size" not in data:  # a published set
        dataset = build_data(data)[0]
        source = dataset.test.source
        return _of_source(
            predictor, dataset.name, source, np.arange(len(source.ids)) if whole else dataset.test.rows
        )
    if "class_names" in data:  # not a list of files
        source = build_source(data | shape.settings())
        rows = np.flatnonzero(whole | (source.splits == source.splits.max()))
        return _of_source(predictor, data["name"], source, rows)
    if not (path := data.get("manifest", data.get("root"))):
        raise UserError(
            f"data={data['name']} needs data.{'manifest' if 'manifest' in data else 'root'}=PATH."
        )
    paths, labels = read_labelled(path, predictor.classes, data, whole=whole)
    decoded, ids = spool(paths, shape), list(map(str, paths))
    if decoded.errors:
        raise UserError(f"There is no score, since {unreadable(decoded.errors, len(paths))}")
    return Images(str(path), decoded.pixels, shape, np.arange(len(paths)), decoded.digests, ids, labels)


def _of_source(predictor: Predictor, title: str, source: Source, rows: np.ndarray) -> Images:
    if unknown := [name for name in source.classes if name not in predictor.classes]:
        raise UserError(f"data={title} has classes that the model lacks: {some(unknown)}.")
    labels = np.array([predictor.classes.index(name) for name in source.classes])[source.labels[rows]]
    shape, ids = predictor.preprocessing, [source.ids[row] for row in rows.tolist()]
    if source.preprocessing == shape:
        return Images(title, source.pixels, shape, rows, source.digests[rows], ids, labels)
    originals = (
        Image.fromarray(source.pixels[rows[place : place + 1]].squeeze()) for place in range(len(rows))
    )
    decoded = spool(originals, shape)
    return Images(title, decoded.pixels, shape, np.arange(len(rows)), decoded.digests, ids, labels)
