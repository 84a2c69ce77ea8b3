"""Reading the images, for what the plan depends on: their size, their number and their classes."""

from contextlib import suppress
from dataclasses import dataclass

from losslab.compare.request import Clock, Request
from losslab.config.compose import Composer, Config
from losslab.config.schema import RunSettings, check
from losslab.data.dataset import Dataset
from losslab.data.folder import list_folder
from losslab.data.images import SMALL_SIZE, Preprocessing
from losslab.data.listing import Listing, decoding_seconds, location, size_that_holds
from losslab.data.manifest import list_manifest
from losslab.data.selection import Selection
from losslab.errors import UserError
from losslab.trials.build import build_data, build_source

FOLDS = 5
FEW_IMAGES = 6_000  # below this, one drawn split would test fewer than 900
UNEVEN = 3  # times as many images in the largest class as in the smallest


@dataclass(frozen=True)
class Survey:
    overrides: list[str]
    dataset: Dataset  # of the first fold
    folds: int | None

    @property
    def small(self) -> bool:
        return self.dataset.preprocessing.size <= SMALL_SIZE

    @property
    def grey(self) -> bool:
        train = self.dataset.train
        pixels = train.read(slice(None, None, max(1, len(train) // 32)))
        return bool((pixels == pixels[..., :1]).all())

    @property
    def uneven(self) -> bool:
        counts = self.dataset.class_counts
        return max(counts) >= UNEVEN * min(counts)


def survey(composer: Composer, request: Request, clock: Clock) -> Survey:
    given = [each for each in request.overrides if each.lstrip("+").startswith(("data", "experiment"))]
    data = composer.compose(given)["data"]
    # One filter for every recipe, so that the images are decoded once.
    own = ["data.interpolation=bicubic"] if "interpolation" in data else []
    if listing := _listing(data):
        if size := size_that_holds(listing.root, [entry.id for entry in listing.entries], SMALL_SIZE):
            own.append(f"data.image_size={size}")
        _refuse_slow_decoding(listing, composer.compose([*own, *given])["data"], clock)

    source = build_source(composer.compose([*own, *given])["data"])
    wants_folds = len(source.ids) < FEW_IMAGES and not source.splits.any()
    for folds in range(FOLDS, 2, -1) if wants_folds else ():
        with suppress(UserError):  # as with too few groups
            return _surveyed(composer, [*own, f"data.folds={folds}"], given)
    return _surveyed(composer, own, given)


def _surveyed(composer: Composer, own: list[str], given: list[str]) -> Survey:
    run = check(RunSettings, composer.compose([*own, *given]))
    dataset, settings = build_data(run.data)
    return Survey(own, dataset, settings.folds)


def _listing(data: Config) -> Listing | None:
    """For images that are files."""
    if "manifest" in data:
        return list_manifest(data)
    if "label_pattern" in data and (root := location("root", data["root"])).is_dir():
        return list_folder(root, Selection.among(data)[0])
    return None


def _refuse_slow_decoding(listing: Listing, data: Config, clock: Clock) -> None:
    shape = Preprocessing.configured(**{key: data[key] for key in Preprocessing(8).settings() if key in data})
    if (seconds := decoding_seconds(listing, shape)) > max(clock.left, 30):
        minutes = clock.minutes_for(seconds)
        raise UserError(
            f"Decoding the {len(listing.entries):,} images takes about {minutes} minutes, the first time. To "
            f"leave {clock.minutes:g} for the comparison, give --minutes {minutes + clock.minutes:g}."
        )
