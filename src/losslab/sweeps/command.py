"""`losslab train`."""

from collections.abc import Sequence
from pathlib import Path

import yaml

from losslab.config.compose import Composer
from losslab.errors import UserError
from losslab.sweeps.plan import plan


def train(
    overrides: Sequence[str], config_dirs: Sequence[Path], *, multirun: bool, dry_run: bool, show_config: bool
) -> None:
    composer = Composer(config_dirs)
    points, is_sweep = plan(composer, overrides, multirun=multirun)
    if show_config:
        print(yaml.safe_dump_all([point.config for point in points], sort_keys=False), end="")
        return
    if not is_sweep and any(each.startswith("hydra/launcher=") for each in overrides):
        raise UserError("hydra/launcher is for sweeps. Add -m, also for a single trial.")
    config = points[0].config
    if not (is_sweep or dry_run or config["sweep"]["winner_seeds"]):
        from losslab.sweeps.single import train_one

        return train_one(config)

    from losslab.sweeps.checks import check_trials
    from losslab.sweeps.launcher import Launcher
    from losslab.sweeps.study import Study

    output_dir = Path(str(config["output_dir"])).expanduser().absolute()
    study = Study(points, Launcher.chosen(composer, overrides, output_dir))
    pending = study.print_plan()
    if dry_run:
        check_trials([cell.trial for cell in pending])
    else:
        study.conduct(pending)
