"""The report's page."""

from base64 import b64encode
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from losslab.phrases import count
from losslab.records.groups import Group
from losslab.records.study import Study
from losslab.report.gallery import Gallery
from losslab.report.html import fill
from losslab.report.problems import unfinished
from losslab.report.sections import FOLDED
from losslab.report.table import Table

MAX_ROWS = 1000  # on the page; the files hold every row
MAX_TRACEBACKS = 20


@dataclass
class Exhibit:
    """A table or a figure, once its files are written."""

    name: str
    title: str
    note: str
    files: list[Path]
    table: Table | None = None

    @property
    def image(self) -> str:
        # As an <img>, an SVG can run nothing, whatever the names in it.
        svg = next(path for path in self.files if path.suffix == ".svg")
        return f"data:image/svg+xml;base64,{b64encode(svg.read_bytes()).decode()}"


@dataclass
class Chapter:
    """One group's part of the page."""

    group: Group
    title: str
    verdict: str
    recommendation: str
    warnings: list[str]
    illustrated: bool
    sections: dict[str, list[Exhibit]] = field(default_factory=dict)

    @property
    def facts(self) -> list[str]:
        finished = self.group.finished
        facts = [count(len(finished), "finished trial")]
        if finished and finished[0].classes:
            facts.append(f"{len(finished[0].classes):,} classes")
        if finished and finished[0].samples:
            facts.append(" / ".join(f"{n:,} {split}" for split, n in finished[0].samples.items()) + " images")
        if len(self.group.draws) > 1:
            facts[-1] += f" in the first of {len(self.group.draws)} splits or folds"
        return facts + sorted({trial.device for trial in finished if trial.device})[:3]


def render(
    study: Study,
    out: Path,
    lead: str,
    chapters: list[Chapter],
    problems: Exhibit | None,
    gallery: Gallery | None,
) -> str:
    states = Counter(trial.state for trial in study.trials) + Counter(unreadable=len(study.unreadable))
    crashes = [trial for trial in unfinished(study) if trial.error and trial.error.traceback]
    return fill(
        "page.html",
        link=lambda path: path.relative_to(out).as_posix(),
        name=study.folder.resolve().name,
        lead=lead,
        states=states.most_common(),
        chapters=chapters,
        problems=problems,
        gallery=gallery,
        crashes=crashes[:MAX_TRACEBACKS],
        folded=FOLDED,
        max_rows=MAX_ROWS,
    )
