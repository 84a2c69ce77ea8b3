"""`losslab report`: one page for a folder of trials, with its tables and figures as files."""

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from losslab.errors import UserError
from losslab.phrases import count, listing
from losslab.records.groups import group_trials
from losslab.records.study import read_study
from losslab.records.verdict import judge
from losslab.report import scores
from losslab.report.figures.style import Chart, drawing
from losslab.report.page import Chapter, Exhibit, render
from losslab.report.problems import problems
from losslab.report.sections import exhibits
from losslab.report.table import Plain, Table
from losslab.report.wording import sentence, titles
from losslab.scoreboard import METRICS
from losslab.storage.atomic import write_json, write_text

DEFAULT_BASELINE = "ce"
MAX_ILLUSTRATED_GROUPS = 12


@dataclass
class GroupReport:
    """One group of comparable trials."""

    title: str
    slug: str  # the name of its folder in the report
    verdict: str
    header: list[str]  # of the scoreboard
    rows: list[list[Plain]]
    heatmap: Path | None  # a PNG


@dataclass
class Report:
    page: Path
    verdicts: list[
        str
    ]  # a sentence per group (after its title if there are several), then one on unreadable files
    groups: list[GroupReport]
    unreadable: dict[Path, str]  # the files that were left out, and why


def write_report(
    folder: Path, *, baseline: str = DEFAULT_BASELINE, metric: str | None = None, out: Path | None = None
) -> Report:
    """Write the report on `folder` into `out`, by default `folder`/report.

    `metric` ranks the settings and is compared; by default it is the trials' own `select`.
    """
    if metric is not None and metric not in METRICS:
        raise UserError(f"metric={metric} is not a metric. Choose from {', '.join(METRICS)}.")
    study = read_study(folder)
    losses = sorted({trial.loss for trial in study.trials})
    if losses and baseline not in (DEFAULT_BASELINE, *losses):
        raise UserError(f"baseline={baseline} is not a loss in {folder}. Choose {listing(losses, 'or')}.")
    out = out or folder / "report"

    # A group in which nothing has settled has nothing to show but its line among the unfinished trials.
    groups = [group for group in group_trials(study.trials) if any(trial.settled for trial in group.trials)]
    chapters, reports = [], []
    written: list[Path] = []
    with drawing():
        for index, (group, title) in enumerate(zip(groups, titles(groups), strict=True)):
            verdict = judge(group, baseline, metric or group.select)
            chapter = Chapter(group, title, sentence(group, verdict), index < MAX_ILLUSTRATED_GROUPS)
            files: list[Path] = []
            for section, item in exhibits(study, verdict, title, figures=chapter.illustrated):
                if exhibit := _write(item, out / group.slug):
                    chapter.sections.setdefault(section, []).append(exhibit)
                    files += exhibit.files
            heatmap = next((path for path in files if path.match("heatmap-*.png")), None)
            board = scores.scoreboard(verdict).plain()
            reports.append(GroupReport(title, group.slug, chapter.verdict, *board, heatmap))
            chapters.append(chapter)
            written += files

    if len(reports) > 1:
        lead = f"These trials form {len(reports)} groups that cannot be compared; each has its own verdict."
        verdicts = [f"{report.title}: {report.verdict}" for report in reports]
    else:
        lead = reports[0].verdict if reports else "No verdict: no trial has finished."
        verdicts = [lead]
    if study.unreadable:
        warning = f"{count(len(study.unreadable), 'file')} could not be read; the page says which."
        verdicts.append(warning)

    unfinished = _write(problems(study), out)
    write_text(out / "verdict.txt", "".join(f"{line}\n" for line in verdicts))
    write_text(out / "index.html", render(study, out, lead, chapters, unfinished))
    _drop_stale(out, written + (unfinished.files if unfinished else []))
    return Report(out / "index.html", verdicts, reports, study.unreadable)


def _write(item: Table | Chart | None, folder: Path) -> Exhibit | None:
    if item is None or (isinstance(item, Table) and not item.rows):
        return None
    return Exhibit(
        item.name, item.title, item.note, item.write(folder), item if isinstance(item, Table) else None
    )


def _drop_stale(out: Path, written: list[Path]) -> None:
    """Remove what the last report wrote and this one did not, so that no old table passes for current."""
    record = out / ".files.json"
    current = sorted(path.relative_to(out).as_posix() for path in written)
    earlier: set[str] = set()
    with suppress(OSError, ValueError, TypeError):
        earlier = set(map(str, json.loads(record.read_bytes())))
    for name in earlier.difference(current):
        if (path := (out / name).resolve()).is_relative_to(out.resolve()):
            with suppress(OSError):
                path.unlink()
                path.parent.rmdir()
    write_json(record, current)
