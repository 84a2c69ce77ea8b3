"""`losslab report`: one page for a folder of trials, with its tables and figures as files."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

from losslab.errors import UserError
from losslab.phrases import count, listing
from losslab.records.groups import BASELINE, DRAWN_BY, LOSS, Group, group_trials, swept_key, varying
from losslab.records.study import Study, read_study
from losslab.records.verdict import TOLERANCE, Verdict, judge
from losslab.report import scores
from losslab.report.classes import read_class_results
from losslab.report.figures.style import Chart, drawing
from losslab.report.findings import recommendation, sentence, warnings
from losslab.report.gallery import write_gallery
from losslab.report.page import Chapter, Exhibit, render
from losslab.report.problems import problems
from losslab.report.sections import exhibits
from losslab.report.table import Plain, Table
from losslab.report.wording import noun, titles
from losslab.scoreboard import METRICS
from losslab.storage.atomic import write_json, write_text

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
    recommendation: str
    warnings: list[str]
    judged: Verdict


@dataclass
class Report:
    page: Path
    verdicts: list[
        str
    ]  # a sentence per group (after its title if there are several), then one on unreadable files
    groups: list[GroupReport]
    unreadable: dict[Path, str]  # the files that were left out, and why

    @property
    def lines(self) -> list[str]:
        """The verdicts, each with what undermines it and with what to do."""
        more = [[*group.warnings, group.recommendation] for group in self.groups]
        return [
            line
            for first, rest in zip_longest(self.verdicts, more)
            for line in (first, *(rest or ()))
            if line
        ]


def write_report(
    folder: Path,
    *,
    baseline: str | None = None,
    metric: str | None = None,
    out: Path | None = None,
    compare: str | None = None,
    tolerance: float = TOLERANCE,
    columns: Sequence[str] = (),
    images: bool = True,
) -> Report:
    """Write the report on `folder`. docs/report.md explains the arguments."""
    for name in (*filter(None, [metric]), *columns):
        if name not in METRICS:
            raise UserError(f"metric={name} is not a metric. Choose from {', '.join(METRICS)}.")
    if not 0 <= tolerance < float("inf"):
        raise UserError(f"--tolerance {tolerance} should be 0 or more.")
    study, out = read_study(folder), out or folder / "report"
    groups, baseline = comparable(study, compare, baseline)
    chapters, reports = [], []
    written: list[Path] = []
    with drawing():
        for index, (group, title) in enumerate(zip(groups, titles(groups), strict=True)):
            verdict = judge(group, baseline, metric or group.select, tolerance)
            results = read_class_results(study, verdict)
            words = sentence(verdict), recommendation(verdict), warnings(verdict, results)
            chapter = Chapter(group, title, *words, index < MAX_ILLUSTRATED_GROUPS)
            files: list[Path] = []
            for section, item in exhibits(
                study, verdict, title, results, columns, figures=chapter.illustrated
            ):
                if exhibit := _write(item, out / group.slug):
                    chapter.sections.setdefault(section, []).append(exhibit)
                    files += exhibit.files
            heatmap = next((path for path in files if path.match("heatmap-*.png")), None)
            header, rows = scores.scoreboard(verdict).plain()
            reports.append(
                GroupReport(title, group.slug, words[0], header, rows, heatmap, *words[1:], verdict)
            )
            chapters.append(chapter)
            written += files
    if len(reports) > 1:
        lead = f"These trials form {len(reports)} groups that cannot be compared; each has its own verdict."
        verdicts = [f"{report.title}: {report.verdict}" for report in reports]
    else:
        lead = reports[0].verdict if reports else "No verdict: no trial has finished."
        verdicts = [lead]
    if study.unreadable:
        verdicts.append(f"{count(len(study.unreadable), 'file')} could not be read; the page says which.")
    gallery = write_gallery(study, [(each.title, each.judged) for each in reports], out) if images else None
    report, unfinished = (
        Report(out / "index.html", verdicts, reports, study.unreadable),
        _write(problems(study), out),
    )
    write_text(out / "verdict.txt", "".join(f"{line}\n" for line in report.lines))
    write_text(report.page, render(study, out, lead, chapters, unfinished, gallery))
    _drop_stale(out, written + (unfinished.files if unfinished else []) + (gallery.files if gallery else []))
    return report


def comparable(
    study: Study, compare: str | None = None, baseline: str | None = None
) -> tuple[list[Group], str]:
    """The study's groups in which some trial has settled, and their baseline."""
    groups = _groups(study, compare, baseline)
    settled = [group for group in groups if any(trial.settled for trial in group.trials)]
    return settled, _baseline(groups, baseline, study.folder)


def _groups(study: Study, compare: str | None, baseline: str | None) -> list[Group]:
    if compare is None:
        named_a_loss = any(trial.loss == baseline for trial in study.trials)
        return group_trials(study.trials, LOSS if named_a_loss else swept_key(study.trials))
    keys = {key for trial in study.trials for key in trial.settings} | {"trainer.precision"}
    if compare in ("seed", *DRAWN_BY) or not any(f"{key}.".startswith(f"{compare}.") for key in keys):
        swept = [
            key for key in varying([each.settings for each in study.trials]) if key not in ("seed", *DRAWN_BY)
        ]
        raise UserError(
            f"--compare {compare} is no setting that can be compared. These vary: "
            f"{', '.join(swept) or 'none'}."
        )
    return group_trials(study.trials, compare)


def _baseline(groups: Sequence[Group], asked: str | None, folder: Path) -> str:
    choices = list(dict.fromkeys(choice for group in groups for choice in group.choices))
    if not groups or (groups[0].compared == LOSS and asked in (None, BASELINE)):
        return BASELINE
    if asked is None:
        return choices[0]
    spellings = {str(asked).lower(), str(asked).lower().replace("null", "none")}
    with suppress(ValueError):
        spellings |= {str(float(asked)), str(float(asked)).removesuffix(".0")}
    for choice in choices:
        if spellings & {choice.lower(), choice.partition("=")[2].lower()}:
            return choice
    raise UserError(
        f"baseline={asked} is not a {noun(groups[0])} in {folder}. Choose {listing(choices, 'or')}."
    )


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
