"""Sorting trials: into groups that may be compared, then by loss, then by setting, then by seed."""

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

TUNED = ("loss.", "optimizer.", "scheduler.", "loss_code")  # a difference in any other makes another group
Values = dict[str, Any]


@dataclass(eq=False)
class Setting:
    """The trials of one loss that differ in the seed alone."""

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
class Group:
    """Trials on the same data, model, epochs, precision and training code."""

    conditions: Values
    losses: dict[str, list[Setting]]

    @property
    def trials(self) -> list[Trial]:
        return [trial for tried in self.losses.values() for one in tried for trial in one.trials.values()]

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
        digest = hashlib.sha256(ascii(sorted(self.conditions.items())).encode()).hexdigest()[:6]
        return f"{slug(self.conditions.get('data.name'))}-{slug(self.conditions.get('model.name'))}-{digest}"


def group_trials(trials: Iterable[Trial]) -> list[Group]:
    """The groups, those with the most finished trials first. A copied trial counts once."""
    found: dict[Any, dict[Any, Setting]] = defaultdict(dict)
    for trial in sorted(trials, key=lambda trial: (trial.state != "finished", not trial.settled)):
        tuned: list[tuple[str, Any]] = []
        fixed: list[tuple[str, Any]] = []
        for key, value in (*trial.settings.items(), *trial.identity.items()):
            if key != "seed":
                (tuned if key.startswith(TUNED) else fixed).append((key, _hashable(value)))
        settings = found[frozenset(fixed)]
        if (same := frozenset(tuned)) not in settings:
            settings[same] = Setting(dict(sorted(tuned)))
        settings[same].trials.setdefault(trial.seed, trial)

    groups = []
    for conditions, settings in found.items():
        losses = defaultdict(list)
        for setting in sorted(settings.values(), key=lambda setting: repr(setting.values)):
            losses[setting.values["loss.name"]].append(setting)
        groups.append(Group(dict(sorted(conditions)), dict(sorted(losses.items()))))
    return sorted(groups, key=lambda group: (-len(group.finished), group.slug))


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
    return value
