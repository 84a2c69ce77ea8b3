"""The verdict in words: what was found, what undermines it, and what to do.

Only a decided comparison says "better than" or "worse than".
"""

import shlex
from collections.abc import Iterator
from pathlib import Path

from losslab.phrases import count, listing, printable
from losslab.records.groups import varying
from losslab.records.standings import RATE, LeftOut, Standing
from losslab.records.verdict import Comparison, Verdict
from losslab.report.classes import ClassResults
from losslab.report.wording import assignments, noun, seed_list

FEW_IMAGES = 5  # of a class, among the test images


def sentence(verdict: Verdict) -> str:
    clauses = _findings(verdict) if verdict.comparisons else [_why_none(verdict)]
    for each in verdict.standings:
        if each.failed:
            settled = {seed for winner in each.winners.values() for seed in winner.settled}
            clauses.append(f"{each.choice} failed on {len(each.failed)} of {len(settled)} seeds")
        elif not each.winners and verdict.comparisons:
            clauses.append(f"{each.choice} has no result")
    pending = sum(not trial.settled for trial in verdict.group.trials)
    if pending and verdict.comparisons:
        clauses.append(f"this may change, with {count(pending, 'trial')} still to finish")
    idle = [choice for choice, each in verdict.winners.items() if not each.learnt]
    return printable(f"{listing(idle)} did not learn. " if idle else "") + printable("; ".join(clauses) + ".")


def runs(verdict: Verdict, number: int) -> str:
    """Repeats on several splits are more than seeds."""
    return count(number, "seed" if len({draw.split_seed for draw in verdict.group.draws}) == 1 else "run")


def _findings(verdict: Verdict) -> list[str]:
    clauses, baseline, alone = [], verdict.baseline, len(verdict.comparisons) == 1

    def found(finding: str, obstacle: str | None = None) -> list[Comparison]:
        return [one for one in verdict.comparisons if (one.finding, one.obstacle) == (finding, obstacle)]

    for finding in ("better", "worse"):
        if decided := found(finding):
            names = listing(one.choice if alone else f"{one.choice} ({one.mean:+.4f})" for one in decided)
            clauses.append(f"{names} {'is' if len(decided) == 1 else 'are'} {finding} than {baseline}")
    if level := found("no difference that matters"):
        names = listing((one.choice for one in level), "or")
        clauses.append(f"there is no difference that matters between {names} and {baseline}")
    if unclear := found("cannot tell"):
        fewest, most = (pick(len(one.differences) for one in unclear) for pick in (min, max))
        seeds = f"{fewest} to " * (fewest < most) + runs(verdict, most) if most else "no usable seed"
        clauses.append(
            f"we cannot tell with {seeds} whether {listing((one.choice for one in unclear), 'or')} differs "
            f"from {baseline}"
        )
    for obstacle, reason in {
        "failed seeds": "failed seeds cancel a lead",
        "beaten baseline": f"the study has a higher-scoring setting of {baseline}, which lacks seeds",
        "did not learn": "a run that did not learn says nothing about it",
    }.items():
        if blocked := [one.choice for one in found("cannot tell", obstacle)]:
            clauses.append(
                f"we cannot tell whether {listing(blocked, 'or')} differs from {baseline}, as {reason}"
            )
    if alone and (only := verdict.comparisons[0]).interval and only.obstacle != "did not learn":
        used = "" if unclear else f", {runs(verdict, len(only.differences))}"
        clauses[0] += (
            f" ({only.mean:+.4f}, 95% interval {only.interval.low:+.4f} to {only.interval.high:+.4f}{used})"
        )
    return [f"On test {verdict.metric}, {clauses[0]}", *clauses[1:]]


def _why_none(verdict: Verdict) -> str:
    if not verdict.group.finished:
        return "No verdict: no trial has finished"
    if not verdict.winners:
        return f"No verdict: no finished trial has a validation {verdict.metric}"
    if len(verdict.winners) == 1:
        return (
            f"No verdict: only {listing(verdict.winners)} has a result, and a comparison needs a second "
            f"{noun(verdict.group)}"
        )
    return (
        f"No verdict: the baseline {verdict.baseline} has no result, so train it, "
        f"or name {listing(verdict.winners, 'or')} as the baseline"
    )


def recommendation(verdict: Verdict) -> str:
    """Empty where nothing was compared."""
    if not verdict.comparisons:
        return ""
    baseline, choice = verdict.baseline, verdict.recommended
    if not verdict.winners[baseline].learnt:
        return printable(f"Choose nothing yet: first find a learning rate at which {baseline} learns.")
    if any(one.obstacle == "beaten baseline" for one in verdict.comparisons):
        return printable(
            f"Choose nothing yet: first give the higher-scoring setting of {baseline} its seeds."
        )
    best = (
        verdict.comparisons[0]
        if choice == baseline
        else next(one for one in verdict.comparisons if one.choice == choice)
    )
    if choice != baseline:
        return printable(
            f"Use {choice}: expect its {verdict.metric} on new images to beat {baseline}'s by about "
            f"{abs(best.mean or 0):.3f}."
        )
    still_open = [one for one in verdict.comparisons if one.finding == "cannot tell"]
    if not still_open:
        return printable(
            f"Use {baseline}: nothing else that was tried gains more than {verdict.tolerance:g}."
        )
    share = still_open[0].interval.seeds_share if still_open[0].interval else 1
    more = "label more" if verdict.winners[baseline].folds > 1 else "test more"
    remedy = (
        "More seeds would narrow that."
        if share > 0.5
        else f"That is mostly the luck of the test images, so {more}: more seeds would help little."
    )
    return printable(
        f"Keep {baseline}: nothing was shown to beat it, though {still_open[0].choice} is not ruled out. "
        f"{remedy}"
    )


def warnings(verdict: Verdict, results: ClassResults | None) -> list[str]:
    return list(map(printable, _warnings(verdict, results)))


def _warnings(verdict: Verdict, results: ClassResults | None) -> Iterator[str]:
    if idle := [choice for choice, each in verdict.winners.items() if not each.learnt]:
        yield (
            f"On validation data, {listing(idle)} did not clearly beat guessing from the class shares or, "
            "for a loss on embeddings, its untrained network. Try another optimizer.lr, or more epochs."
        )
    for standing in verdict.standings:
        if left := max(standing.left_out, key=lambda each: each.clearly, default=None):
            yield _left_out(standing, left)
    for end in ("highest", "lowest") if verdict.group.compared != RATE else ():
        if names := [choice for choice, each in verdict.winners.items() if each.edge == end]:
            yield (
                f"For {listing(names)}, the best learning rate was the {end} that was tried, at the edge of "
                "its range, so the best setting may lie beyond it. "
                "sweep.search=bracket looks further, given enough sweep.trials."
            )
    if results and verdict.comparisons:
        few = [
            f"{name} ({n})"
            for name, n in zip(results.classes, results.test_counts, strict=True)
            if n < FEW_IMAGES
        ]
        if few:
            names = few if len(few) <= 6 else [*few[:5], f"{len(few) - 5:,} more"]
            remedy = (
                "" if verdict.group.conditions.get("data.folds") else " data.folds=5 would test every image."
            )
            yield (
                "Some classes have almost no test images, so little is known of them: "
                f"{listing(names)}.{remedy}"
            )
    judged = [one for one in verdict.comparisons if one.interval]
    if not all(one.covers_images for one in judged):
        yield (
            f"The intervals omit the luck of the test images, since some trials hold no {verdict.metric} for "
            "each image."
        )
    elif judged and any(
        trial.format == 1 and "data.image_size" in trial.settings for trial in verdict.group.finished
    ):
        yield (
            "These trials recorded no groups, so the intervals omit the luck of whole groups and near-copies."
        )
    incomplete = {
        each.choice
        for each in verdict.winners.values()
        if len(each.finished) > each.folds * len(each.repeats)
    }
    if incomplete and all(trial.settled for trial in verdict.group.trials):
        yield f"Seeds of {listing(sorted(incomplete))} that lack some folds are left out."


def _left_out(standing: Standing, left: LeftOut) -> str:
    keys = varying([left.setting.values, *(winner.values for winner in standing.winners.values())])
    trial, seeds = left.setting.finished[0], f"seed={','.join(map(str, left.lacks))}"
    replaced = ("seed=", "output_dir=", "sweep.", "rerun=")
    given = [each for each in trial.command if not each.startswith(replaced)]
    own = [
        f"{key.removesuffix('.name')}={trial.settings[key]}"
        for key in ["loss.name", *keys]
        if key in trial.settings
    ]
    folder = trial.folder.parent
    where = f"output_dir={folder.relative_to(Path.cwd()) if folder.is_relative_to(Path.cwd()) else folder}"
    plain = ["sweep.search=grid", "sweep.winner_seeds=[]"] * any(
        each.startswith("experiment=") for each in given
    )
    command = shlex.join(["losslab", "train", "-m", *(given or own), *plain, seeds, where])
    return (
        f"{standing.choice} with {assignments(left.setting.values, keys)} scores higher on validation data, "
        f"but was left out, since it lacks {seed_list(left.lacks)}. To complete "
        f"it{'' if given else ', with your other settings'}: {command}"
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
    for choice in (comparison.choice, verdict.baseline):
        if failed := verdict.winners[choice].failed:
            remarks.append(f"{choice} failed on {seed_list(failed)}")
        if not verdict.winners[choice].learnt:
            remarks.append(f"{choice} did not learn")
    if comparison.obstacle == "failed seeds":
        remarks.append("a lead on the surviving seeds does not count")
    return "; ".join(remarks)
