"""What the report shows for one group, and in which order."""

from collections.abc import Iterator, Sequence

from losslab.records.study import Study
from losslab.records.verdict import Verdict
from losslab.report import classes, scores
from losslab.report.figures import curves
from losslab.report.figures.confusion import confusion
from losslab.report.figures.differences import differences
from losslab.report.figures.heatmap import heatmaps
from losslab.report.figures.per_class import per_class
from losslab.report.figures.reliability import reliability
from losslab.report.figures.style import Chart, loss_colours
from losslab.report.table import Table

# Tables for look-up, which the page keeps closed until asked.
FOLDED = ("settings", "per-class-f1", "per-class-precision", "per-class-recall", "confusions")


def exhibits(
    study: Study,
    verdict: Verdict,
    title: str,
    results: classes.ClassResults | None,
    columns: Sequence[str],
    *,
    figures: bool,
) -> Iterator[tuple[str, Table | Chart | None]]:
    """Each table and figure with its section, one at a time, so that figures never pile up in memory."""
    colours = loss_colours(verdict)

    yield "Verdict", differences(verdict, title) if figures else None
    yield "Verdict", scores.comparisons(verdict)

    yield "Scores", scores.scoreboard(verdict)
    yield "Scores", scores.paper(verdict, columns) if columns else None
    yield "Scores", scores.imbalance(verdict) if results and classes.bands(results.train_counts) else None
    yield "Scores", classes.head_middle_tail(results) if results else None
    yield "Scores", scores.recall(verdict)

    for chart in heatmaps(verdict) if figures else ():
        yield "Settings", chart
    yield "Settings", scores.settings(verdict)

    if figures:
        yield "Learning curves", curves.by_loss(study, verdict)
        for chart in curves.by_setting(study, verdict):
            yield "Learning curves", chart

    if results:
        if figures:
            yield "Classes", per_class(results, colours)
            yield "Classes", confusion(results)
        for score in ("f1", "precision", "recall"):
            yield "Classes", classes.per_class(results, score)
        yield "Classes", classes.confusions(results)

    yield "Confidence", reliability(results, colours) if results and figures else None
    yield "Confidence", scores.calibration(verdict)
