"""images.html: the test images that the models get wrong, and those on which they disagree."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from losslab.errors import UserError
from losslab.records.images import read_predictions
from losslab.records.study import Study
from losslab.records.trial import Trial
from losslab.records.verdict import Verdict
from losslab.report.html import Shown, fill, inline
from losslab.report.originals import originals
from losslab.storage.atomic import write_text
from losslab.storage.tables import write_csv

IN_A_ROW, MOST_GROUPS, MOST_REPEATS = 32, 4, 6  # which keeps the page under 15 MB


@dataclass
class Gallery:
    files: list[Path] = field(default_factory=list)  # the page last
    problem: str | None = None  # why there is no page


@dataclass
class Votes:
    """What some runs answered for one image."""

    label: str = ""
    answers: Counter[str] = field(default_factory=Counter)
    confidence: float = 0.0  # summed over the wrong answers

    @property
    def right(self) -> float:
        return self.answers[self.label] / self.answers.total()

    @property
    def error(self) -> str:
        return next((answer for answer, _ in self.answers.most_common() if answer != self.label), "")

    @property
    def sureness(self) -> float:
        return self.confidence / self.answers.total()


@dataclass
class Row:
    title: str
    note: str
    votes: dict[str, Votes]  # the most telling first
    images: list[Shown] = field(default_factory=list)
    small: bool = False

    @property
    def total(self) -> int:
        return len(self.votes)


def write_gallery(study: Study, verdicts: Sequence[tuple[str, Verdict]], out: Path) -> Gallery:
    gallery, chapters = Gallery(), []
    for title, verdict in verdicts[:MOST_GROUPS]:
        try:
            if rows := list(_rows(verdict)):
                gallery.files += _list_suspects(
                    rows[-1], out / verdict.group.slug / "likely-wrong-labels.csv"
                )
                _illustrate(rows, verdict.group.finished[0])
                chapters.append((title, rows))
        except UserError as error:
            gallery.problem = str(error)
    if chapters:
        write_text(
            out / "images.html", fill("images.html", name=study.folder.resolve().name, chapters=chapters)
        )
        gallery.files.append(out / "images.html")
        gallery.problem = None
    return gallery


def votes_of(trials: Sequence[Trial]) -> dict[str, Votes]:
    found: dict[str, Votes] = defaultdict(Votes)
    for table in (read_predictions(trial.folder) for trial in trials):
        for name, label, predicted, confidence in zip(*vars(table).values(), strict=True):
            votes = found[name]
            votes.label = label
            votes.answers[predicted] += 1
            votes.confidence += confidence * (predicted != label)
    return dict(found)


def suspects(everyone: Sequence[dict[str, Votes]]) -> dict[str, Votes]:
    """The images for which all runs give one answer, and not the label. The surest come first."""
    found = {}
    for name, first in everyone[0].items():
        each = [votes[name] for votes in everyone if name in votes] if not first.answers[first.label] else []
        answers = sum((votes.answers for votes in each), Counter[str]())
        if len(+answers) == 1 and answers.total() > 1:
            found[name] = Votes(first.label, answers, sum(votes.confidence for votes in each))
    return dict(sorted(found.items(), key=lambda pair: -pair[1].sureness))


def _rows(verdict: Verdict) -> Iterator[Row]:
    votes = {
        choice: votes_of([trial for trials in list(each.repeats.values())[:MOST_REPEATS] for trial in trials])
        for choice, each in verdict.winners.items()
        if each.repeats and (each.learnt or not any(one.learnt for one in verdict.winners.values()))
    }
    if not votes:
        return
    best, baseline = next(iter(votes)), verdict.baseline
    wrong = sorted(
        ((name, each) for name, each in votes[best].items() if each.right < 0.5),
        key=lambda pair: -pair[1].sureness,
    )
    yield Row(f"The most confident mistakes of {best}", "Most of its seeds get these wrong.", dict(wrong))
    if baseline in votes and (rival := next((choice for choice in votes if choice != baseline), None)):
        for ahead, behind in ((rival, baseline), (baseline, rival)):
            leads = {
                name: each.right - other.right
                for name, each in votes[ahead].items()
                if (other := votes[behind].get(name)) and each.right > 0.5 > other.right
            }
            order = sorted(leads, key=lambda name: (-leads[name], -votes[behind][name].sureness))
            note = f"By most seeds of each. The answer shown is that of {behind}."
            yield Row(
                f"Right with {ahead}, wrong with {behind}",
                note,
                {name: votes[behind][name] for name in order},
            )
    note = "Every run gives the same other answer. Some are only hard images, so look before you relabel."
    yield Row("Likely wrong labels", note, suspects(list(votes.values())))


def _list_suspects(row: Row, path: Path) -> list[Path]:
    rows = ([name, each.label, each.error, round(each.sureness, 4)] for name, each in row.votes.items())
    write_csv(path, ["id", "label", "predicted", "confidence"], rows)
    return [path]


def _illustrate(rows: list[Row], trial: Trial) -> None:
    images = originals(
        trial, list(dict.fromkeys(name for row in rows for name in list(row.votes)[:IN_A_ROW]))
    )
    for row in rows:
        for name, each in list(row.votes.items())[:IN_A_ROW]:
            if image := images.get(name):
                row.images.append(
                    Shown(inline(image), each.label, f"taken for {each.error} ({each.sureness:.0%}) · {name}")
                )
                row.small = max(image.size) <= 64
