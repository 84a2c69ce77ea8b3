"""`losslab train`, and `losslab.train`."""

import hashlib
import json
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from losslab.config.compose import Composer
from losslab.config.schema import RunSettings, check
from losslab.errors import UserError
from losslab.records.study import PLANS, Study
from losslab.storage.atomic import write_text
from losslab.sweeps.plan import Point, plan
from losslab.sweeps.single import train_one
from losslab.trials.job import Job


def train(
    overrides: Sequence[str], config_dirs: Sequence[Path | str], *, multirun: bool, dry_run: bool
) -> Study:
    composer = Composer(config_dirs)
    points, is_sweep = plan(composer, overrides, multirun=multirun)
    if not is_sweep and any(each.startswith(("hydra/launcher=", "hydra.launcher.")) for each in overrides):
        raise UserError("hydra/launcher is for sweeps. Add -m, also for a single trial.")
    run = check(RunSettings, points[0].config)
    if len({point.config["output_dir"] for point in points}) > 1:
        raise UserError("output_dir must be the same for all of a sweep's trials.")
    folder = Path(run.output_dir).expanduser().absolute()

    with _rerun_pass(folder, points, asked=run.rerun, stored=not (dry_run or run.trainer.rehearses)) as rerun:
        if is_sweep or dry_run or run.sweep.winner_seeds:
            from losslab.sweeps.launcher import chosen_launcher
            from losslab.sweeps.sweep import Sweep
            from losslab.trials.identity import forget_files

            forget_files()
            sweep = Sweep(composer, points, chosen_launcher(composer, overrides, folder), rerun)
            sweep.run(dry_run=dry_run)
            trials, failure = sweep.trials, sweep.failure_message()
        else:
            ended = train_one(
                Job(points[0].config, rerun=rerun, command=composer.command(points[0].overrides))
            )
            trials, failure = (
                [ended.trial] if ended.trial else [],
                ended.failure.message if ended.failure else None,
            )
    if failure:
        raise UserError(failure)
    return Study(folder, trials)


@contextmanager
def _rerun_pass(folder: Path, points: Sequence[Point], *, asked: bool, stored: bool) -> Iterator[str | None]:
    """A name for this pass of rerun=true.

    It is kept until the pass is over, so that the same command goes on.
    """
    if not asked:
        yield None
        return
    digest = hashlib.sha256(
        json.dumps([point.config | {"sweep": 0} for point in points]).encode()
    ).hexdigest()
    marker = folder / PLANS / f"{digest[:12]}.rerun"
    name = marker.read_text() if marker.exists() else ""
    if len(name) != len(fresh := uuid.uuid4().hex):
        name = fresh
        if stored:
            write_text(marker, name)
    yield name
    if stored:
        marker.unlink(missing_ok=True)
