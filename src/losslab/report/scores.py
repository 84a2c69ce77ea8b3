"""The tables of one group that result.json alone can fill."""

from collections.abc import Sequence

from losslab.phrases import listing
from losslab.records.groups import Setting
from losslab.records.verdict import Verdict
from losslab.report.table import Cell, Spread, Table
from losslab.report.wording import remark, setting_labels
from losslab.scoreboard import RECALL_AT

HEADLINE_METRICS = ("f1", "pair_f1", "nmi", "accuracy")


def _spread(setting: Setting | None, metric: str) -> Spread:
    return Spread.of(trial.score("test", metric) for trial in (setting.finished if setting else []))


def comparisons(verdict: Verdict) -> Table:
    rows: list[list[Cell]] = [
        [
            one.loss,
            one.finding,
            one.mean,
            *(one.interval or (None, None)),
            len(one.differences),
            remark(one, verdict),
        ]
        for one in verdict.comparisons
    ]
    note = (
        f"Test {verdict.metric} of each loss's validation winner minus {verdict.baseline}'s, paired by seed, "
    )
    note += (
        "with a 95% interval."
        if len(rows) == 1
        else f"with intervals that hold together at 95% for all {len(rows)}."
    )
    header = ["loss", "verdict", "difference", "low", "high", "seeds", "remark"]
    return Table(
        "comparisons", f"Against {verdict.baseline}", note, header, rows, dict.fromkeys(header, "+.4f")
    )


def scoreboard(verdict: Verdict) -> Table:
    metrics = [verdict.metric] * (verdict.metric not in HEADLINE_METRICS) + list(HEADLINE_METRICS)
    labels = setting_labels(verdict.rankings)
    rows: list[list[Cell]] = []
    fitted = []
    for found in verdict.rankings:
        finished = found.winner.finished if found.winner else []
        judged = [found.winner] if found.winner else found.settings
        if any(trial.classifier == "fitted" for trial in finished):
            fitted.append(found.loss)
        rows.append(
            [
                found.loss,
                labels[found.winner] if found.winner else "no result",
                *(_spread(found.winner, metric) for metric in metrics),
                len(finished),
                sum(len(setting.seeds("failed")) for setting in judged),
                found.tried,
                Spread.of(trial.timings.get("train") for trial in finished).mean,
            ]
        )
    note = "Test scores of each loss's validation winner: mean ± standard deviation over its finished seeds."
    if any(found.spent for found in verdict.rankings):
        note += (
            " They include the seeds that chose it, so a loss that tried many settings looks a little better."
        )
    if fitted:
        note += f" For {listing(fitted)}, the classifier was fitted on the embeddings afterwards."
    header = ["loss", "setting", *metrics, "seeds", "failed", "settings tried", "training (s)"]
    return Table("scoreboard", "Scoreboard", note, header, rows, {"training (s)": ",.1f"})


def recall(verdict: Verdict) -> Table:
    note = "The share of test images with one of their own class among their K nearest neighbours."
    return _by_loss(verdict, "recall", "Recall@K", note, [f"recall@{k}" for k in RECALL_AT])


def calibration(verdict: Verdict) -> Table:
    note = "Lower is better. The scaled columns follow a temperature fitted on validation data."
    return _by_loss(verdict, "calibration", "Calibration", note, ["nll", "nll_scaled", "ece", "ece_scaled"])


def _by_loss(verdict: Verdict, name: str, title: str, note: str, metrics: Sequence[str]) -> Table:
    rows: list[list[Cell]] = [
        [found.loss, *(_spread(found.winner, metric) for metric in metrics), len(found.winner.finished)]
        for found in verdict.rankings
        if found.winner
    ]
    return Table(name, title, note, ["loss", *metrics, "seeds"], rows)


def settings(verdict: Verdict) -> Table:
    labels = setting_labels(verdict.rankings)
    rows: list[list[Cell]] = []
    for found in verdict.rankings:
        ranks = {setting: rank for rank, setting in enumerate(found.scores, 1)}
        for setting in [*ranks, *(setting for setting in found.settings if setting not in ranks)]:
            used = [seed for seed in found.seeds if seed in setting.seeds("finished") and setting in ranks]
            rows.append(
                [
                    found.loss,
                    labels[setting],
                    ranks.get(setting),
                    found.scores.get(setting),
                    " ".join(map(str, used)),
                    *(len(setting.seeds(state)) for state in ("finished", "failed", "stopped")),
                ]
            )
    return Table(
        "settings",
        "Every setting",
        "Ranked on the seeds that the settings share. Test scores are left out, lest they sway the choice.",
        [
            "loss",
            "setting",
            "rank",
            f"val {verdict.metric}",
            "ranked on seeds",
            "finished",
            "failed",
            "stopped",
        ],
        rows,
    )
