"""`losslab compare`."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from losslab.compare.plans import FOLDER, NAME, Plan, experiment_file, read_plan, write_plan
from losslab.compare.request import Clock, Request
from losslab.config.compose import Composer
from losslab.errors import UserError
from losslab.phrases import count, printable
from losslab.records.files import MODEL
from losslab.records.groups import BASELINE
from losslab.storage.locks import BusyError, locked
from losslab.sweeps.plan import plan as plan_sweep
from losslab.terminal import console, short

if TYPE_CHECKING:
    from losslab.records.verdict import Verdict
    from losslab.sweeps.sweep import Sweep


def compare(
    arguments: Sequence[str],
    clock: Clock,
    *,
    losses: Sequence[str],
    config_dirs: Sequence[Path],
    dry_run: bool,
) -> None:
    composer = Composer(config_dirs)
    request = Request.of(arguments, clock.minutes, losses, composer)
    for loss in request.losses:  # before the slow imports
        composer.compose([f"loss={loss}"])
    if plan := read_plan(request):
        console.print("Continuing the stored plan.")
    else:
        console.print("Reading the images, and timing a few steps...")
        from losslab.compare.planner import make_plan

        plan, overrides = make_plan(composer, request, clock)
        write_plan(plan, overrides, composer)
    console.print("\n".join(plan.reasons))
    console.print(
        f"plan    {short(experiment_file(request.folder))}\n        Without the clock: {plan.command}"
    )

    from losslab.sweeps.sweep import Sweep

    composer = Composer(plan.config_dirs)
    points, _ = plan_sweep(composer, [f"experiment={NAME}", f"output_dir={request.folder}"], multirun=True)
    sweep = Sweep(composer, points)
    if dry_run:
        return
    try:
        with locked(request.folder / FOLDER):
            _run(sweep, plan, clock)
    except BusyError:
        raise UserError(f"Another losslab compare is running in {short(request.folder)}.") from None


def _run(sweep: "Sweep", plan: Plan, clock: Clock) -> None:
    from losslab.compare.refit import refit_job
    from losslab.compare.timed import TrialsBar, train_in_time
    from losslab.report.command import write_report
    from losslab.sweeps.pool import Pool

    with sweep.started() as pool, TrialsBar(sweep) as bar:
        assert isinstance(pool, Pool)
        dropped = train_in_time(sweep, pool, plan, clock, bar)
        bar.stage("Writing the report", bar.total - 1)
        report = write_report(sweep.folder, baseline=BASELINE)
        ours = {trial.folder for trial in sweep.trials}
        found = [
            each
            for each in report.groups
            if any(trial.folder in ours for trial in each.judged.group.finished)
        ]
        if not found or not (choice := found[0].judged.recommended):
            raise UserError(f"There is no verdict, since {BASELINE} has no result. {sweep.failure_message()}")
        verdict = found[0].judged
        bar.stage(f"Training {choice} on all the images", bar.total - 1)
        (ended,) = pool.run(
            [refit_job(verdict.winners[choice], sweep.folder / MODEL)], lambda index, message: None
        )
    sweep.log()
    lines = [found[0].recommendation, *_score(verdict, choice, sweep), found[0].verdict, *found[0].warnings]
    lines += [
        f"The machine ran slower than was measured, so every loss lost {count(len(dropped), 'repeat')}."
    ] * bool(dropped)
    lines += _failures(verdict)
    console.print("\n" + "\n".join(filter(None, lines)) + f"\nReport: {short(report.page)}")
    if ended.failure:
        raise UserError(f"{ended.failure.traceback}The last training failed. {ended.failure.message}")
    console.print(f"Model: {short(sweep.folder / MODEL)}")


def _score(verdict: "Verdict", choice: str, sweep: "Sweep") -> Iterator[str]:
    from losslab.compare.recipes import in_words

    standing = verdict.winners[choice]
    if verdict.scores[choice]:
        score, interval = verdict.score(choice)
        kind = "cross-validated" if standing.folds > 1 else "test"
        span = f" (95% interval {interval.low:.3f} to {interval.high:.3f})" if interval else ""
        sizes = standing.finished[0].samples
        yield printable(
            f"With {choice}, the {kind} {verdict.metric} is {score:.3f}{span}, from {sizes['train']:,} "
            "training images. The final model learns from all, and so tends to score higher."
        )
    yield f"This holds for training {in_words(sweep.settings.model_dump())}."


def _failures(verdict: "Verdict") -> Iterator[str]:
    """A rate that diverges is part of a search. A loss that never trained needs its reason."""
    for choice in sorted(set(verdict.group.choices) - set(verdict.winners)):
        errors = [trial.error for trial in verdict.group.trials if trial.loss == choice and trial.error]
        if errors:
            yield printable(f"{choice} failed: {errors[0].message}")
