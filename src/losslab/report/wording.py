"""Settings and groups in words."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from losslab.phrases import count, listing, printable
from losslab.records.groups import LOSS, Draw, Group, Setting, varying
from losslab.records.verdict import Verdict


def seed_list(seeds: Sequence[int]) -> str:
    return f"{'seed' if len(seeds) == 1 else 'seeds'} {listing(seeds)}"


def short(key: str) -> str:
    return key.removeprefix("loss.")


def assignments(values: Mapping[str, Any], keys: Iterable[str]) -> str:
    return ", ".join(f"{short(key)}={values[key]}" for key in keys if key in values)


def setting_labels(verdict: Verdict) -> dict[Setting, str]:
    """What tells each setting apart: the keys swept for its choice, and any recipe not shared by all."""
    tried = {
        each.choice: [setting for found in each.rankings.values() for setting in found.settings]
        for each in verdict.standings
    }
    recipe = varying([setting.values for settings in tried.values() for setting in settings])
    labels: dict[Setting, str] = {}
    for settings in tried.values():
        keys = varying([setting.values for setting in settings])
        keys += [
            key
            for key in recipe
            if not key.startswith(("loss", "parts", verdict.group.compared)) and key not in keys
        ]
        keys = [key for key in keys if key.startswith("loss") or not key.endswith("._target_")]
        labels |= {setting: assignments(setting.values, keys) for setting in settings}
    return labels


def noun(group: Group) -> str:
    """For what is compared."""
    return group.compared if group.compared in (LOSS, "model", "optimizer", "scheduler") else "choice"


def draw_name(draw: Draw, group: Group) -> str:
    """Empty where the group has one draw."""
    split = [f"split {draw.split_seed}"] * (len({each.split_seed for each in group.draws}) > 1)
    return ", ".join(split + [f"fold {draw.fold}"] * (draw.fold is not None))


def titles(groups: Sequence[Group]) -> list[str]:
    """Each group's data, model and epochs, and whatever else tells it from the groups that share those."""
    namesakes = defaultdict(list)
    for group in groups:
        namesakes[_title(group)].append(group.conditions)
    telling = {}
    for title, conditions in namesakes.items():
        keys = varying(conditions)
        # The data's fingerprint is worth naming only when no setting accounts for it.
        named = {tuple(one.get(key) for key in keys if key != "data") for one in conditions}
        telling[title] = [key for key in keys if key != "data" or len(named) < len(conditions)]
    return [
        printable(", ".join(filter(None, [title, assignments(group.conditions, telling[title])])))
        for group in groups
        for title in [_title(group)]
    ]


def _title(group: Group) -> str:
    loss, model, epochs = map(group.conditions.get, ("loss.name", "model.name", "trainer.max_epochs"))
    return ", ".join(filter(None, [group.data_name, model, loss, epochs and count(epochs, "epoch")]))
