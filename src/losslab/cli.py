"""The commands. Nothing heavy is imported until one runs."""

import io
import os
import signal
import sys
import time
from argparse import ArgumentParser, RawDescriptionHelpFormatter
from collections.abc import Sequence
from pathlib import Path

from losslab import interrupts
from losslab.allocator import keep_freed_memory
from losslab.errors import UserError, expected
from losslab.scoreboard import METRICS


def path(text: str) -> Path:
    return Path(text).expanduser()


def _add_overrides(parser: ArgumentParser, example: str) -> None:
    parser.add_argument(
        "overrides", nargs="*", metavar="KEY=VALUE", help=f"Hydra overrides, such as {example}"
    )
    _add_config_dir(parser)


def _add_config_dir(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--config-dir",
        "-cd",
        type=path,
        action="append",
        default=[],
        metavar="DIR",
        help="a folder of your own configs and modules",
    )


def _train(parser: ArgumentParser, argv: Sequence[str]) -> None:
    """Train one trial, or with -m a sweep."""
    from losslab.config.compose import GROUPS, Composer

    _add_overrides(parser, "loss=focal loss.gamma=2 model=resnet50")
    parser.add_argument("-m", "--multirun", action="store_true", help="sweep over values such as seed=0,1,2")
    parser.add_argument("--dry-run", action="store_true", help="print the plan, and train nothing")
    parser.add_argument("--cfg", "-c", choices=["job"], help="print every setting, and train nothing")
    parser.add_argument("--resolve", action="store_true", help="as in Hydra; --cfg always resolves")
    if {"-h", "--help"} & set(argv):
        import textwrap

        composer = Composer()
        lines = (f"  {group}: {', '.join(composer.choices(group))}" for group in GROUPS)
        parser.epilog = "config groups:\n" + "\n".join(
            textwrap.fill(line, 100, subsequent_indent="    ") for line in lines
        )
    args = parser.parse_intermixed_args(argv)
    if args.cfg:
        import yaml

        from losslab.sweeps.plan import plan

        points, _ = plan(Composer(args.config_dir), args.overrides, multirun=args.multirun)
        print(yaml.safe_dump_all([point.config for point in points], sort_keys=False), end="")
    else:
        from losslab.sweeps.command import train

        train(args.overrides, args.config_dir, multirun=args.multirun, dry_run=args.dry_run)


def _compare(parser: ArgumentParser, argv: Sequence[str]) -> None:
    """Find the loss for your images within a time limit, and train a model with it."""
    began = time.monotonic()
    parser.usage = (
        "%(prog)s [IMAGES] [--minutes N] [--losses A,B] [--dry-run] [--config-dir DIR] [KEY=VALUE ...]"
    )
    parser.epilog = (
        "IMAGES is a folder with a folder for each class, or a label file. Without it: the bundled sample."
    )
    _add_overrides(parser, "output_dir=outputs/photos select=balanced_accuracy")
    parser.add_argument("--minutes", type=float, default=10, metavar="N", help="from start to end (10)")
    parser.add_argument(
        "--losses", default="", metavar="A,B", help="compare these with ce (those that suit the data)"
    )
    parser.add_argument("--dry-run", action="store_true", help="store the plan, and train nothing")
    args = parser.parse_intermixed_args(argv)
    from losslab.compare.command import compare
    from losslab.compare.request import Clock

    losses = args.losses.replace(",", " ").split()
    compare(
        args.overrides,
        Clock(args.minutes, began),
        losses=losses,
        config_dirs=args.config_dir,
        dry_run=args.dry_run,
    )


def _refit(parser: ArgumentParser, argv: Sequence[str]) -> None:
    """Train a study's winner again on all the labelled images."""
    parser.add_argument("folder", type=path, help="a sweep's output_dir, or one trial's folder")
    parser.add_argument(
        "--choice", metavar="NAME", help="a loss, or a value of the swept key (the recommended one)"
    )
    parser.add_argument(
        "--out", type=path, metavar="FILE", help="the model to write (FOLDER/model.safetensors)"
    )
    _add_config_dir(parser)
    args = parser.parse_args(argv)
    from losslab.compare.refit import refit

    refit(args.folder, choice=args.choice, out=args.out, config_dirs=args.config_dir)


def _report(parser: ArgumentParser, argv: Sequence[str]) -> None:
    """Compare the losses, or any other choice, in a folder of trials, on one HTML page."""
    parser.add_argument("folder", type=path, help="a sweep's output_dir")
    parser.add_argument(
        "--compare", metavar="KEY", help="what is compared (the loss, or the one key that was swept)"
    )
    parser.add_argument("--baseline", help="what the others are compared with (ce, or the key's first value)")
    parser.add_argument(
        "--tolerance", type=float, default=0.01, help="the largest difference that does not matter (0.01)"
    )
    parser.add_argument(
        "--columns", default="", metavar="KEY,KEY", help="also write a table of just these metrics"
    )
    parser.add_argument(
        "--metric", choices=METRICS, metavar="KEY", help="ranks and compares (the trials' select)"
    )
    parser.add_argument("--out", type=path, metavar="DIR", help="where to write (FOLDER/report)")
    args = parser.parse_args(argv)
    from losslab.report.command import write_report

    report = write_report(**vars(args) | {"columns": args.columns.replace(",", " ").split()})
    print(*report.lines, f"Report: {report.page}", sep="\n")


def _add_trial(parser: ArgumentParser) -> None:
    parser.add_argument("trial", type=path, help="a trial's folder, or its model.safetensors")


def _add_device(parser: ArgumentParser) -> None:
    parser.add_argument("--device", help="cpu, cuda or cuda:N (a GPU if there is one)")


def _eval(parser: ArgumentParser, argv: Sequence[str]) -> None:
    """Score a trained model again, or on other data."""
    _add_trial(parser)
    _add_overrides(parser, "data=folder data.root=new_photos")
    _add_device(parser)
    parser.add_argument("--out", type=path, metavar="DIR", help="also write scores and predictions here")
    args = parser.parse_intermixed_args(argv)
    from losslab.inference.rescore import rescore

    keep_freed_memory()
    rescore(args.trial, args.overrides, args.config_dir, device=args.device, out=args.out)


def _predict(parser: ArgumentParser, argv: Sequence[str]) -> None:
    """Classify image files with a trained model."""
    _add_trial(parser)
    parser.add_argument("images", type=path, nargs="+", help="files, and folders to search")
    parser.add_argument(
        "--out", type=path, default="predictions.csv", help="the table to write (predictions.csv)"
    )
    parser.add_argument("--top-k", type=int, default=1, metavar="K", help="list the K likeliest classes")
    parser.add_argument(
        "--embeddings", type=path, metavar="FILE.npy", help="also write one embedding per row"
    )
    _add_device(parser)
    args = parser.parse_intermixed_args(argv)
    from losslab.inference.predict import predict_files

    keep_freed_memory()
    predict_files(
        args.trial, args.images, args.out, top_k=args.top_k, embeddings=args.embeddings, device=args.device
    )


def _export(parser: ArgumentParser, argv: Sequence[str]) -> None:
    """Write a trained model as ONNX, or as one self-contained .safetensors file."""
    _add_trial(parser)
    parser.add_argument("--out", type=path, default="model.onnx", help="the file to write (model.onnx)")
    args = parser.parse_args(argv)
    from losslab.inference.export import export

    export(args.trial, args.out)
    print(f"Wrote {args.out}")


def _inspect(parser: ArgumentParser, argv: Sequence[str]) -> None:
    """Check a loss's numerics, and plot it beside cross-entropy."""
    _add_overrides(parser, "loss=modulated_ce loss.beta=2,4,8")
    parser.add_argument(
        "--out", type=path, default="outputs/inspect.png", help="the plot (outputs/inspect.png)"
    )
    args = parser.parse_intermixed_args(argv)
    from losslab.sweeps.plan import expand

    configs = expand(args.overrides, args.config_dir)
    from losslab.inspection.command import inspect_losses

    if not inspect_losses(configs, args.out):
        raise UserError("A check failed.")


def _data(parser: ArgumentParser, argv: Sequence[str]) -> None:
    """Show what is read of your images, and what the network will see, on one HTML page."""
    _add_overrides(parser, "data=folder data.root=~/photos")
    parser.add_argument("--out", type=path, default="outputs/data.html", help="the page (outputs/data.html)")
    args = parser.parse_intermixed_args(argv)
    from losslab.config.compose import Composer
    from losslab.sweeps.plan import plan

    (point, *_), _ = plan(Composer(args.config_dir), args.overrides, multirun=False)
    from losslab.inspection.data import show_data

    print(*show_data(point.config, args.out), f"Page: {args.out}", sep="\n")


def _list(parser: ArgumentParser, argv: Sequence[str]) -> None:
    """Show a folder's trials, with their state, score and size."""
    parser.add_argument(
        "folder", type=path, nargs="?", default="outputs", help="searched at any depth (outputs)"
    )
    args = parser.parse_args(argv)
    from losslab.housekeeping import list_trials

    list_trials(args.folder)


def _prune(parser: ArgumentParser, argv: Sequence[str]) -> None:
    """Free the space that the weights of losing trials take."""
    parser.add_argument(
        "folder", type=path, nargs="?", default="outputs", help="searched at any depth (outputs)"
    )
    parser.add_argument(
        "--yes", "-y", action="store_true", help="remove them; without it, they are only listed"
    )
    args = parser.parse_args(argv)
    from losslab.housekeeping import prune

    prune(args.folder, confirmed=args.yes)


def _dashboard(parser: ArgumentParser, argv: Sequence[str]) -> None:
    """Upload a study's trials to W&B where they have no run, and build its workspace."""
    parser.add_argument("folder", type=path, help="a sweep's output_dir")
    parser.add_argument("--project", help="the W&B project (the trials' own)")
    parser.add_argument("--entity", help="the W&B team or user (the trials' own)")
    args = parser.parse_args(argv)
    from losslab.tracking.dashboard import build_dashboard

    print(build_dashboard(args.folder, project=args.project, entity=args.entity))


COMMANDS = {
    command.__name__[1:]: command
    for command in (
        _compare,
        _train,
        _report,
        _refit,
        _data,
        _eval,
        _predict,
        _export,
        _inspect,
        _dashboard,
        _list,
        _prune,
    )
}


def run(argv: Sequence[str]) -> int:
    """Run a command, and give its exit status."""
    listing = "\n".join(f"  {name:<10} {command.__doc__}" for name, command in COMMANDS.items())
    top = ArgumentParser(
        "losslab", epilog=f"commands:\n{listing}", formatter_class=RawDescriptionHelpFormatter
    )
    top.add_argument("command", choices=COMMANDS, metavar="COMMAND", help="see also: losslab COMMAND --help")
    name = top.parse_args(argv[:1] or ["--help"]).command
    command = COMMANDS[name]
    parser = ArgumentParser(
        f"losslab {name}", description=command.__doc__, formatter_class=RawDescriptionHelpFormatter
    )
    try:
        command(parser, argv[1:])
    except interrupts.Interrupted as interrupted:
        advice = (
            " The same command continues from the last whole epoch."
            if name in ("train", "compare", "refit")
            else ""
        )
        print(f"Interrupted by {interrupted.name}.{advice}", file=sys.stderr)
        return interrupted.exit_status
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except Exception as error:
        if (message := expected(error)) is None:
            raise
        print(f"Error: {message}", file=sys.stderr)
        return 1
    return 0


def main(argv: Sequence[str] | None = None) -> None:
    interrupts.raise_on(signal.SIGINT, signal.SIGTERM)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a class's name must not stop a run
    status = run(sys.argv[1:] if argv is None else argv)
    if runs := sys.modules.get("losslab.tracking.runs"):
        runs.disconnect()
    sys.exit(status)


def train() -> None:
    main(["train", *sys.argv[1:]])
