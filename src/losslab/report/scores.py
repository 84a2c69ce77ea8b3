"""The tables of one group that need no details.json."""

from collections.abc import Sequence

from losslab.phrases import listing
from losslab.records.standings import Standing
from losslab.records.verdict import Verdict
from losslab.report.findings import remark
from losslab.report.table import Cell, Spread, Table
from losslab.report.wording import draw_name, noun, setting_labels
from losslab.scoreboard import RECALL_AT

HEADLINE_METRICS = ("f1", "pair_f1", "nmi", "accuracy")
OF_IMBALANCE = ("balanced_accuracy", "worst_recall", "mcc", "auroc", "average_precision")


def _spread(standing: Standing, metric: str) -> Spread:
    return Spread.of(float(each[0]) for each in standing.scores(metric).values())


def comparisons(verdict: Verdict) -> Table:
    rows: list[list[Cell]] = []
    for one in verdict.comparisons:
        found = one.interval
        ends = [found.low, found.high] if found else [None, None]
        shares = [found.seeds_share, 1 - found.seeds_share] if found and one.covers_images else [None, None]
        rows.append(
            [one.choice, one.finding, one.mean, *ends, *shares, len(one.differences), remark(one, verdict)]
        )
    together = (
        "a 95% interval" if len(rows) == 1 else f"intervals that hold together at 95% for all {len(rows)}"
    )
    note = (
        f"Test {verdict.metric} of each {noun(verdict.group)}'s validation winner minus "
        f"{verdict.baseline}'s, paired by seed, with {together}. More seeds would remove the seeds' share of "
        "the variance, and only more test images the rest."
    )
    header = [
        noun(verdict.group),
        "verdict",
        "difference",
        "low",
        "high",
        "from seeds",
        "from images",
        "seeds",
        "remark",
    ]
    formats = dict.fromkeys(header, "+.4f") | dict.fromkeys(header[5:7], ".0%")
    return Table("comparisons", f"Against {verdict.baseline}", note, header, rows, formats)


def scoreboard(verdict: Verdict) -> Table:
    metrics = [verdict.metric] * (verdict.metric not in HEADLINE_METRICS) + list(HEADLINE_METRICS)
    labels, rows = setting_labels(verdict), []
    for each in verdict.standings:
        judged = each.winners.values() or [one for found in each.rankings.values() for one in found.settings]
        label = "no result"
        if commonest := each.commonest:
            wins, draws = len(each.wins(commonest)), len(each.winners)
            label = labels[commonest] + f", in {wins} of {draws}" * (wins < draws)
        row: list[Cell] = [
            each.choice,
            label,
            *(_spread(each, metric) for metric in metrics),
            len(each.repeats),
            sum(len(setting.seeds("failed")) for setting in judged),
            each.tried,
            Spread.of(trial.timings.get("train") for trial in each.finished).mean,
        ]
        rows.append(row)
    kind = noun(verdict.group)
    note = (
        f"Test scores of each {kind}'s validation winner: mean ± standard deviation over its finished seeds."
    )
    if any(each.folds > 1 for each in verdict.standings):
        note += " Each fold has its own winner, and a seed's score pools their predictions."
    if any(each.spent for each in verdict.standings):
        note += f" They include the seeds that chose it, which flatters a {kind} that tried many settings."
    if fitted := [
        each.choice for each in verdict.standings if any(t.classifier == "fitted" for t in each.finished)
    ]:
        note += f" For {listing(fitted)}, the classifier was fitted on the embeddings afterwards."
    header = [kind, "setting", *metrics, "seeds", "failed", "settings tried", "training (s)"]
    return Table("scoreboard", "Scoreboard", note, header, rows, {"training (s)": ",.1f"})


def paper(verdict: Verdict, metrics: Sequence[str]) -> Table:
    return _by_choice(
        verdict, "paper", "The chosen columns", "Mean ± standard deviation over seeds.", metrics
    )


def imbalance(verdict: Verdict) -> Table:
    note = "Every class counts alike in these, however few images it has."
    return _by_choice(verdict, "imbalance", "Scores for imbalanced data", note, OF_IMBALANCE)


def recall(verdict: Verdict) -> Table:
    note = "The share of test images with one of their own class among their K nearest neighbours."
    return _by_choice(verdict, "recall", "Recall@K", note, [f"recall@{k}" for k in RECALL_AT])


def calibration(verdict: Verdict) -> Table:
    note = "Lower is better. The scaled columns follow a temperature fitted on validation data."
    return _by_choice(verdict, "calibration", "Calibration", note, ["nll", "nll_scaled", "ece", "ece_scaled"])


def _by_choice(verdict: Verdict, name: str, title: str, note: str, metrics: Sequence[str]) -> Table:
    rows: list[list[Cell]] = [
        [choice, *(_spread(each, metric) for metric in metrics), len(each.repeats)]
        for choice, each in verdict.winners.items()
    ]
    return Table(name, title, note, [noun(verdict.group), *metrics, "seeds"], rows)


def settings(verdict: Verdict) -> Table:
    labels, several = setting_labels(verdict), len(verdict.group.draws) > 1
    rows: list[list[Cell]] = []
    for draw, found in (pair for each in verdict.standings for pair in each.rankings.items()):
        ranks = {setting: rank for rank, setting in enumerate(found.scores, 1)}
        for setting in [*ranks, *(setting for setting in found.settings if setting not in ranks)]:
            used = [seed for seed in found.seeds if seed in setting.seeds("finished") and setting in ranks]
            rows.append(
                [
                    found.choice,
                    *[draw_name(draw, verdict.group)] * several,
                    labels[setting],
                    ranks.get(setting),
                    found.scores.get(setting),
                    " ".join(map(str, used)),
                    *(len(setting.seeds(state)) for state in ("finished", "failed", "stopped")),
                ]
            )
    header = [
        noun(verdict.group),
        *["images"] * several,
        "setting",
        "rank",
        f"val {verdict.standings[0].metric}",
    ]
    return Table(
        "settings",
        "Every setting",
        "Ranked on the seeds that the settings share. Test scores are left out, lest they sway the choice.",
        [*header, "ranked on seeds", "finished", "failed", "stopped"],
        rows,
    )
