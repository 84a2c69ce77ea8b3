"""Sorting trials: into groups that may be compared, then by split, choice, setting and seed."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from losslab.phrases import data_title
from losslab.records.files import UnreadableError
from losslab.records.trial import Trial

LOSS = "loss"  # what is compared, unless another key is
BASELINE = "ce"  # the loss that the others are compared with
TUNED = ("loss.", "optimizer.", "scheduler.", "loss_code")  # a difference in any other makes another group
DRAWN_BY = ("data.split_seed", "data.fold")

Values = dict[str, Any]


@dataclass(eq=False)
class Setting:
    """The trials of one choice, such as a loss, that differ in the seed alone."""

    choice: str
    values: Values
    trials: dict[int, Trial] = field(default_factory=dict)

    def seeds(self, *states: str) -> list[int]:
        return sorted(seed for seed, trial in self.trials.items() if trial.state in states)

    @property
    def finished(self) -> list[Trial]:
        return [self.trials[seed] for seed in self.seeds("finished")]

    @property
    def settled(self) -> set[int]:
        return {seed for seed, trial in self.trials.items() if trial.settled}


@dataclass(eq=False)
class Draw:
    """The trials on one division of the images. Each draw picks its own settings."""

    split_seed: int | None
    fold: int | None
    choices: dict[str, list[Setting]]


@dataclass(eq=False)
class Group:
    """Trials on the same images, model, epochs, precision and training code, but for the `compared` key."""

    conditions: Values
    compared: str
    draws: list[Draw]

    @property
    def contests(self) -> list[list[Setting]]:
        """The settings of each choice in each draw."""
        return [settings for draw in self.draws for settings in draw.choices.values()]

    @property
    def choices(self) -> list[str]:
        return sorted({choice for draw in self.draws for choice in draw.choices}, key=_natural)

    @property
    def trials(self) -> list[Trial]:
        return [trial for settings in self.contests for one in settings for trial in one.trials.values()]

    @property
    def finished(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.state == "finished"]

    @property
    def select(self) -> str:
        return self.conditions.get("select", "f1")

    @cached_property
    def data_name(self) -> str:
        for trial in self.trials[:5]:
            with suppress(UnreadableError, KeyError):
                return data_title(trial.config["data"])
        return str(self.conditions.get("data.name"))

    @property
    def slug(self) -> str:
        """A folder name that stays the same whatever else joins the study."""
        first = {} if (seed := self.draws[0].split_seed) is None else {DRAWN_BY[0]: seed}
        digest = hashlib.sha256(ascii(sorted((self.conditions | first).items())).encode()).hexdigest()[:6]
        names = (slug(self.conditions.get(key, "various")) for key in ("data.name", "model.name"))
        return "-".join([*names, digest])


def group_trials(trials: Iterable[Trial], compared: str = LOSS) -> list[Group]:
    """The groups, those with the most finished trials first. A copied trial counts once."""
    compared = compared.removesuffix(".name").replace("trainer.precision", "precision")
    own = (f"{compared}.", *["parts_code."] * compared.startswith(("model", "callbacks", "data.transform")))
    alike: dict[Any, list[tuple[Trial, str, Values]]] = defaultdict(list)
    for trial in sorted(trials, key=lambda trial: (trial.state != "finished", not trial.settled)):
        tuned, fixed = {}, {}
        for key, value in (*trial.settings.items(), *trial.identity.items()):
            if f"{key}.".startswith(own) or (key.startswith(TUNED) and key != "loss.name"):
                tuned[key] = _hashable(value)
            elif key not in ("seed", "data", *DRAWN_BY):
                fixed[key] = _hashable(value)
        alike[frozenset(fixed.items())].append((trial, _choice(tuned, compared), dict(sorted(tuned.items()))))
    groups = [
        _group(dict(sorted(conditions)), compared, members)
        for conditions, everyone in alike.items()
        for members in _by_images(everyone, compared)
    ]
    return sorted(groups, key=lambda group: (-len(group.finished), group.slug))


def _choice(values: Values, compared: str) -> str:
    if f"{compared}.name" in values:
        return str(values[f"{compared}.name"])
    inside = {
        key.removeprefix(f"{compared}."): value
        for key, value in values.items()
        if key.startswith(f"{compared}.")
    }
    parts = (
        [inside["_target_"].rpartition(".")[2]]
        if "_target_" in inside
        else {key.partition(".")[0] for key in inside}
    )
    value = "+".join(sorted(parts)) or values.get(compared)
    return (
        f"{compared}={'none' if value is None else str(value).lower() if isinstance(value, bool) else value}"
    )


def _draw(trial: Trial) -> tuple[Any, Any]:
    return trial.settings.get(DRAWN_BY[0]), trial.settings.get(DRAWN_BY[1])


def _by_images(
    members: list[tuple[Trial, str, Values]], compared: str
) -> Iterable[list[tuple[Trial, str, Values]]]:
    """Fingerprints differ with the split, and may with the choice. Otherwise the images differ."""
    seen: dict[object, set[str | None]] = defaultdict(set)
    for trial, choice, _ in members:
        side = choice if compared.startswith(("data", "model")) else None
        seen[side].add(trial.source)
        seen[side, _draw(trial)].add(trial.identity.get("data"))
    if all(len(found - {None}) <= 1 for found in seen.values()):
        return [members]
    has_one_source = len({trial.source for trial, _, _ in members}) == 1
    apart = defaultdict(list)
    for member in members:
        apart[member[0].identity.get("data") if has_one_source else _images(member[0])].append(member)
    return apart.values()


def _images(trial: Trial) -> str | None:
    return trial.source or trial.identity.get("data")


def _group(conditions: Values, compared: str, members: list[tuple[Trial, str, Values]]) -> Group:
    found: dict[Any, dict[str, Setting]] = defaultdict(dict)
    for trial, choice, values in members:
        found[_draw(trial)].setdefault(repr(values), Setting(choice, values)).trials.setdefault(
            trial.seed, trial
        )
    draws = []
    for place in sorted(found, key=lambda place: [-1 if each is None else each for each in place]):
        choices = defaultdict(list)
        for _, setting in sorted(found[place].items()):
            choices[setting.choice].append(setting)
        draws.append(Draw(place[0], place[1], dict(sorted(choices.items()))))
    first = min(
        (trial for trial, _, _ in members), key=lambda trial: (repr(_draw(trial)), repr(_images(trial)))
    )
    return Group(dict(sorted((conditions | {"data": _images(first)}).items())), compared, draws)


def swept_key(trials: Sequence[Trial]) -> str:
    """What a study compares: the loss, unless it has one loss and sweeps one other key."""
    keys = [key for key in varying([trial.settings for trial in trials]) if key not in ("seed", *DRAWN_BY)]
    named = [key.removesuffix(".name") for key in keys if re.fullmatch(r"\w+\.name", key)] + [
        "callbacks",
        "data.transform",
    ]
    found = {next((name for name in named if f"{key}.".startswith(f"{name}.")), key) for key in keys}
    untuned = {key for key in found if not f"{key}.".startswith(TUNED)}
    return LOSS if LOSS in found or len(candidates := untuned or found) != 1 else candidates.pop()


def _natural(choice: str) -> tuple[bool, float, str]:
    """Off comes first, and numbers go by their size."""
    value = choice.partition("=")[2]
    try:
        return float(value) != 0, float(value), choice
    except ValueError:
        return value not in ("none", "false"), 0, choice


def varying(items: Sequence[Mapping[str, Any]]) -> list[str]:
    """The keys whose values are not the same throughout."""
    keys = sorted({key for item in items for key in item})
    return [key for key in keys if len({_hashable(item.get(key)) for item in items}) > 1]


def numeric_axes(settings: Sequence[Setting]) -> dict[str, list[float]]:
    """The numeric keys that vary, with their values: the loss's own first, then the most finely swept."""
    axes = {}
    for key in varying([setting.values for setting in settings]):
        values: set[Any] = {setting.values.get(key) for setting in settings} - {None}
        if len(values) > 1 and all(type(value) in (int, float) for value in values):
            axes[key] = sorted(values)
    return dict(sorted(axes.items(), key=lambda axis: (not axis[0].startswith("loss."), -len(axis[1]))))


def slug(name: object) -> str:
    """A name that is safe as a file's on any system. One that had to change gets a hash, to stay distinct."""
    text = str(name)
    safe = re.sub(r"[^a-z0-9_]+", "-", text.lower()).strip("-")[:40]
    return (
        safe if safe == text else f"{safe}-{hashlib.sha256(ascii(text).encode()).hexdigest()[:4]}".strip("-")
    )


def _hashable(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(_hashable, value))
    if isinstance(value, dict):
        return tuple((key, _hashable(item)) for key, item in sorted(value.items()))
    return int(value) if isinstance(value, float) and value.is_integer() else value
