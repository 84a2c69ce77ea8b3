"""`losslab report`."""

from dataclasses import dataclass
from html import escape
from pathlib import Path

from losslab.report import scores
from losslab.report.groups import group_trials
from losslab.report.stored import read_study
from losslab.report.table import Plain
from losslab.report.verdict import judge
from losslab.report.wording import sentence, titles
from losslab.storage.atomic import write_text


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
    verdicts: list[str]  # one sentence per group
    groups: list[GroupReport]


def write_report(
    folder: Path, *, baseline: str = "ce", metric: str | None = None, out: Path | None = None
) -> Report:
    out = out or folder / "report"
    groups = group_trials(read_study(folder).trials)
    reports = []
    for group, title in zip(groups, titles(groups), strict=True):
        verdict = judge(group, baseline, metric or group.select)
        board = scores.scoreboard(verdict)
        board.write(out / group.slug)
        reports.append(GroupReport(title, group.slug, sentence(group, verdict), *board.plain(), None))
    verdicts = [report.verdict for report in reports]
    write_text(out / "index.html", "".join(f"<p>{escape(verdict)}</p>" for verdict in verdicts))
    return Report(out / "index.html", verdicts, reports)
