"""The verdict, settings and groups in words."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from losslab.phrases import count, listing, printable
from losslab.records.groups import Group, Setting, varying
from losslab.records.ranking import Ranking
from losslab.records.verdict import Comparison, Verdict


def seed_list(seeds: Sequence[int]) -> str:
    return f"{'seed' if len(seeds) == 1 else 'seeds'} {listing(seeds)}"


def short(key: str) -> str:
    return key.removeprefix("loss.")


def assignments(values: Mapping[str, Any], keys: Iterable[str]) -> str:
    return ", ".join(f"{short(key)}={values[key]}" for key in keys if key in values)


def setting_labels(rankings: Sequence[Ranking]) -> dict[Setting, str]:
    """What tells each setting apart: the keys swept for its loss, and any recipe not shared by all."""
    recipe = varying([setting.values for found in rankings for setting in found.settings])
    labels: dict[Setting, str] = {}
    for found in rankings:
        keys = varying([setting.values for setting in found.settings])
        keys += [key for key in recipe if not key.startswith("loss") and key not in keys]
        keys = [key for key in keys if key.startswith("loss") or not key.endswith("._target_")]
        labels |= {setting: assignments(setting.values, keys) for setting in found.settings}
    return labels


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
    model, epochs = map(group.conditions.get, ("model.name", "trainer.max_epochs"))
    return f"{group.data_name}, {model}, {epochs} {'epoch' if epochs == 1 else 'epochs'}"


def sentence(group: Group, verdict: Verdict) -> str:
    """The whole verdict, with every caveat that bears on it."""
    clauses = _findings(verdict) if verdict.comparisons else [_why_none(group, verdict)]
    for found in verdict.rankings:
        if found.winner and (failed := found.winner.seeds("failed")):
            clauses.append(f"{found.loss} failed on {len(failed)} of {len(found.winner.settled)} seeds")
        elif not found.winner and verdict.comparisons:
            clauses.append(f"{found.loss} has no result")
    pending = sum(not trial.settled for trial in group.trials)
    if pending and verdict.comparisons:
        clauses.append(f"this may change, with {count(pending, 'trial')} still to finish")
    return printable("; ".join(clauses) + ".")


def _findings(verdict: Verdict) -> list[str]:
    clauses = []
    for finding in ("better", "worse"):
        if decided := [one for one in verdict.comparisons if one.finding == finding]:
            names = listing(f"{one.loss} ({one.mean:+.4f})" for one in decided)
            names = decided[0].loss if len(verdict.comparisons) == 1 else names
            clauses.append(
                f"{names} {'is' if len(decided) == 1 else 'are'} {finding} than {verdict.baseline}"
            )
    undecided = [one for one in verdict.comparisons if one.finding == "cannot tell"]
    if unclear := [one for one in undecided if not one.withheld]:
        fewest, most = (pick(len(one.differences) for one in unclear) for pick in (min, max))
        seeds = f"{fewest} to " * (fewest < most) + count(most, "seed") if most else "no usable seed"
        names = listing((one.loss for one in unclear), "or")
        clauses.append(f"we cannot tell with {seeds} whether {names} differs from {verdict.baseline}")
    if withheld := [one.loss for one in undecided if one.withheld]:
        names = listing(withheld, "or")
        clauses.append(
            f"we cannot tell whether {names} differs from {verdict.baseline}, as failed seeds cancel a lead"
        )
    if len(verdict.comparisons) == 1 and (only := verdict.comparisons[0]).interval:
        seeds_used = "" if unclear else f", {count(len(only.differences), 'seed')}"
        low, high = only.interval
        clauses[0] += f" ({only.mean:+.4f}, 95% interval {low:+.4f} to {high:+.4f}{seeds_used})"
    return [f"On test {verdict.metric}, {clauses[0]}", *clauses[1:]]


def _why_none(group: Group, verdict: Verdict) -> str:
    if not group.finished:
        return "No verdict: no trial has finished"
    if not verdict.winners:
        return f"No verdict: no finished trial has a validation {verdict.metric}"
    if len(verdict.winners) == 1:
        return (
            f"No verdict: only {listing(verdict.winners)} has a result, and a comparison needs a second loss"
        )
    return (
        f"No verdict: the baseline {verdict.baseline} has no result, so train it, "
        f"or name {listing(verdict.winners, 'or')} as the baseline"
    )


def remark(comparison: Comparison, verdict: Verdict) -> str:
    """How this interval came about, where that is not the plain way."""
    remarks = []
    if comparison.set_aside:
        remarks.append(f"without {seed_list(comparison.set_aside)}, which chose the settings")
    elif comparison.corrected_for > len(verdict.comparisons):
        advice = "widened" if comparison.interval else "train further seeds"
        remarks.append(f"{advice}, as the seeds also chose the settings")
    elif not comparison.interval:
        remarks.append("needs two seeds in common")
    for loss in (comparison.loss, verdict.baseline):
        if failed := verdict.winners[loss].seeds("failed"):
            remarks.append(f"{loss} failed on {seed_list(failed)}")
    if comparison.withheld:
        remarks.append("a lead on the surviving seeds does not count")
    return "; ".join(remarks)
