"""`losslab data`: one page of what was read, and of what the network will see."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from losslab.config.compose import Config
from losslab.config.schema import RunSettings, check
from losslab.data.dataset import Dataset, Split
from losslab.data.images import SMALL_SIZE
from losslab.data.module import ImageDataModule
from losslab.data.source import SPLIT_NAMES
from losslab.errors import UserError
from losslab.phrases import data_title
from losslab.report.html import Shown, fill, inline
from losslab.storage.atomic import write_text
from losslab.trials.build import build, build_data
from losslab.trials.header import data_lines

CLASSES_SHOWN, SETS_SHOWN, IN_A_ROW = 12, 16, 8
FITS = {
    "stretch": "is stretched to",
    "pad": "is scaled and padded with black to",
    "crop": "has its centre cut out, at",
}


def show_data(config: Config, out: Path) -> list[str]:
    """Write the page, and give the lines of a run's header."""
    if out.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"--out {out} should end in .html.")
    run = check(RunSettings, config)
    dataset, settings = build_data(run.data, run.model)
    transform = build(settings.transform, "data.transform") if settings.transform else None
    loader = ImageDataModule(dataset, settings, seed=run.seed, transform=transform).train_dataloader()
    source, shape, splits = (
        dataset.train.source,
        dataset.preprocessing,
        (dataset.train, dataset.val, dataset.test),
    )
    counts = np.stack([np.bincount(split.labels, minlength=len(dataset.classes)) for split in splits], axis=1)
    by_size = np.argsort(-counts[:, 0], kind="stable").tolist()
    samples = []
    for label in dict.fromkeys([*by_size[: CLASSES_SHOWN // 2], *by_size[-CLASSES_SHOWN // 2 :]]):
        places = _spread(np.flatnonzero(dataset.train.labels == label), IN_A_ROW)
        few = Split(source, dataset.train.rows[places], dataset.train.labels[places])
        augmented = next(loader.batches(label, places[None]))[0].permute(0, 2, 3, 1).numpy()
        plain = [
            Shown(_uri(each, exact=True), "", name)
            for each, name in zip(few.read(slice(None)), few.ids, strict=True)
        ]
        samples.append(
            (dataset.classes[label], plain, [Shown(_uri(each, exact=True), "", "") for each in augmented])
        )
    used = np.concatenate([split.rows for split in splits])
    dropped = [source.ids[row] for row in np.setdiff1d(np.arange(len(source.ids)), used).tolist()]
    page = fill(
        "data.html",
        name=data_title(run.data),
        sizes=list(map(len, splits)),
        notes=dataset.notes,
        classes=list(zip(dataset.classes, counts.tolist(), strict=True)),
        preprocessing=f"Each image {FITS[shape.fit]} {shape.size} pixels square ({shape.interpolation}).",
        small=shape.size <= SMALL_SIZE,
        samples=samples,
        related=[
            ("Near-copies", *_sets(dataset, dataset.likeness.near, conflicting=False)),
            (
                "Copies and near-copies with conflicting labels",
                *_sets(dataset, dataset.likeness.near, conflicting=True),
            ),
        ],
        skipped=dict(source.skipped)
        | ({"image(s) left out as duplicates, or by a condition": dropped} if dropped else {}),
    )
    write_text(out, page)
    return data_lines(run, dataset)


def _spread(items: Sequence[int] | np.ndarray, count: int) -> np.ndarray:
    return np.asarray(items, int)[
        np.unique(np.linspace(0, len(items) - 1, min(count, len(items))).astype(int))
    ]


def _uri(pixels: np.ndarray, *, exact: bool = False) -> str:
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    image.thumbnail((256, 256))
    return inline(image, exact=exact)


def _sets(
    dataset: Dataset, numbers: np.ndarray, *, conflicting: bool
) -> tuple[int, list[tuple[int, list[Shown]]]]:
    """How many sets there are, and some of all sizes."""
    source, sizes, split_of = dataset.train.source, np.bincount(numbers), np.full(len(numbers), "unused")
    for name, split in zip(SPLIT_NAMES, (dataset.train, dataset.val, dataset.test), strict=True):
        split_of[split.rows] = name
    found = (
        np.unique(numbers[source.labels != source.labels[numbers]])
        if conflicting
        else np.flatnonzero(sizes > 1)
    )
    sets = []
    for number in _spread(found[np.argsort(-sizes[found], kind="stable")], SETS_SHOWN):
        members = np.flatnonzero(numbers == number)
        rows = _spread(members[np.argsort(source.labels[members], kind="stable")], IN_A_ROW)
        titles = (f"{dataset.classes[source.labels[row]]}, {split_of[row]}" for row in rows)
        images = zip(source.pixels[rows], titles, rows.tolist(), strict=True)
        sets.append(
            (len(members), [Shown(_uri(pixels), title, source.ids[row]) for pixels, title, row in images])
        )
    return len(found), sets
