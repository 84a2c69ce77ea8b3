"""The recipes that a comparison may use, and how to say one in words."""

from collections.abc import Iterator
from dataclasses import dataclass

from losslab.compare.request import Request
from losslab.compare.survey import Survey
from losslab.config.compose import Config
from losslab.data.images import SMALL_SIZE
from losslab.phrases import count, printable

Recipe = tuple[str, ...]  # overrides


@dataclass(frozen=True)
class Ladder:
    """A recipe to start from, with the others in the order in which they are tried."""

    usual: Recipe
    stronger: tuple[Recipe, ...] = ()
    cheaper: tuple[Recipe, ...] = ()


def ladders(request: Request, survey: Survey) -> Iterator[Ladder]:
    """The first that can be built is taken."""
    if not request.sets("experiment="):
        sprint = ("experiment=sprint/recipe", *[f"model.input_size={SMALL_SIZE}"] * (not survey.small))
        if request.sets("data=", "model.pretrained", "model.weights"):  # the bundled sample needs no download
            frozen, early, full = ((f"experiment=photos/{name}",) for name in ("frozen", "early", "full"))
            # Published features suit small images less if they are grey.
            from_scratch = survey.small and survey.grey
            yield Ladder(
                frozen,
                (*[sprint] * (from_scratch and not request.sets("model")), early, full),
                tuple((*frozen, f"model.input_size={size}") for size in (160, 128, 96, 64)),
            )
        shorter = ((48, 6), (32, 6), (24, 5), (16, 4))
        yield Ladder(
            sprint,
            cheaper=tuple(
                (*sprint, f"model.width={width}", f"trainer.max_epochs={epochs}") for width, epochs in shorter
            ),
        )
    yield Ladder(())


def in_words(config: Config) -> str:
    model = config["model"]
    name = model["name"] + (f" of width {model['width']}" if model.get("width") else "")
    start = model["pretrained"] or model["weights"]
    what = {
        "backbone": f"a head on the frozen features of a pretrained {name}",
        "early": f"the last stage of a pretrained {name}",
    }.get(model["freeze"], f"all of a pretrained {name}" if start else f"{name} from scratch")
    size = f" at {model['input_size']} pixels" if model["input_size"] else ""
    return printable(f"{what}{size}, for {count(config['trainer']['max_epochs'], 'epoch')}")
