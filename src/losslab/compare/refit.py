"""`losslab refit`: a study's winner, trained again on all the labelled images."""

from pathlib import Path
from statistics import median

from losslab.config.compose import Composer, Config, compose_config
from losslab.data.parallel import threads_if_busy
from losslab.data.pixels import FIRST_RULES
from losslab.data.settings import LOCATIONS
from losslab.errors import UserError
from losslab.phrases import count, listing
from losslab.records.files import MODEL, RESULT
from losslab.records.groups import slug
from losslab.records.standings import Standing
from losslab.records.study import read_study
from losslab.records.trial import Trial
from losslab.records.verdict import judge
from losslab.report.command import comparable
from losslab.sweeps.pool import Pool, Slot
from losslab.terminal import Bar, console, short
from losslab.trials.identity import identify
from losslab.trials.job import Job, Message, Refit, Stepped


def refit(folder: Path, *, choice: str | None, out: Path | None, config_dirs: list[Path]) -> None:
    name = slug(choice) if choice else "refitted" if (folder / RESULT).exists() else "model"
    out = out or folder / f"{name}.safetensors"
    if out.suffix != ".safetensors":
        raise UserError(f"--out {out} should end in .safetensors. losslab export turns that file into ONNX.")
    if out.name == MODEL and out.with_name(RESULT).exists():
        raise UserError(f"--out {out} would replace a trial's own model. Give another name.")
    standing = _chosen(folder, choice)
    Composer(config_dirs)  # which makes their modules importable

    with Pool([Slot(threads=threads_if_busy())]) as pool:
        pool.warm_up(1)
        job = refit_job(standing, out)
        assert job.refit
        console.print(f"Training {standing.choice} on all the images, up to epoch {job.refit.epoch}.")
        with Bar(job.refit.epoch) as bar:

            def show(index: int, message: Message) -> None:
                if isinstance(message, Stepped):
                    bar.move(message.epochs_done, standing.choice)

            (ended,) = pool.run([job], show)
    if ended.failure:
        raise UserError(ended.failure.traceback + ended.failure.message)
    console.print(f"Model: {short(out)}")


def _chosen(folder: Path, choice: str | None) -> Standing:
    groups, baseline = comparable(read_study(folder))
    if len(groups := [group for group in groups if group.finished]) != 1:
        raise UserError(
            f"{folder} holds {count(len(groups), 'group')} of finished trials that can be compared. Give an "
            "output_dir with one, or the folder of a finished trial."
        )
    verdict = judge(groups[0], baseline, groups[0].select)
    names = {name: each for full, each in verdict.winners.items() for name in (full, full.rpartition("=")[2])}
    only = next(iter(verdict.winners)) if len(verdict.winners) == 1 else None
    if (wanted := choice or verdict.recommended or only) not in names:
        problem = (
            f"--choice {choice} has no result" if choice else f"Without {baseline}, nothing is recommended"
        )
        raise UserError(f"{problem} in {folder}. Give --choice {listing(verdict.winners, 'or')}.")
    return names[wanted]


def refit_job(standing: Standing, out: Path) -> Job:
    """With the setting that won in the most folds, and the median epoch and temperature of its trials."""
    commonest = standing.commonest
    assert commonest
    trials = sorted(
        (trial for one in standing.wins(commonest) for trial in one.finished),
        key=lambda trial: (trial.best_epoch or 0, trial.seed, trial.fold or 0),
    )
    middle = trials[len(trials) // 2]
    epoch = middle.best_epoch or middle.epochs
    config = _config_of(middle) | {
        "output_dir": str(middle.folder.absolute().with_name(".refit") / str(epoch))
    }
    now = identify(config)
    for what, same in {
        "images": now.identity["data"] == middle.identity["data"],
        "starting weights": now.settings["model.weights"] == middle.settings["model.weights"],
    }.items():
        if not same:
            raise UserError(
                f"The {what} have changed since {short(middle.folder)} was trained, so its score and its "
                "epoch no longer hold. Put them back, or train the study again."
            )
    temperature = median(trial.temperature or 1.0 for trial in trials)
    rates = tuple(each.lr for each in middle.history[:epoch])
    return Job(config, refit=Refit(out.absolute(), epoch, temperature, rates))


def _config_of(trial: Trial) -> Config:
    """On one device of this machine. Settings that came after the trial's format are off."""
    config, today = trial.config, compose_config([])
    data = config["data"] | {key: str(place) for key in LOCATIONS if (place := trial.place_of(key))}
    if trial.format == 1:
        data |= {"views": None} | (
            {"fit": "crop", "interpolation": "bilinear", "rules": FIRST_RULES} if "image_size" in data else {}
        )
    alone = {"accelerator": "auto", "devices": 1, "num_nodes": 1, "min_epochs": None, "max_time": None}
    trainer = today["trainer"] | config["trainer"] | alone
    if config["trainer"]["accelerator"] == "cpu":
        trainer["accelerator"] = "cpu"
    return today | config | {"data": data, "trainer": trainer, "sweep": today["sweep"], "logger": None}
