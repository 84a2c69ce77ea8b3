"""The verdict at a glance: each loss's paired differences from the baseline, with their interval."""

from losslab.records.verdict import Verdict
from losslab.report.figures.style import FINDING_COLOURS, INK, MUTED, RULE, Chart, label, panels
from losslab.report.findings import runs
from losslab.report.wording import noun
from losslab.scoreboard import LOWER_IS_BETTER


def differences(verdict: Verdict, title: str) -> Chart | None:
    shown = [one for one in verdict.comparisons if one.differences]
    if not shown:
        return None
    figure, (axes,) = panels(9.5, 1.15 + 0.4 * len(shown))
    axes.axvline(0, color=INK, linewidth=1)
    axes.axvspan(-verdict.tolerance, verdict.tolerance, color=RULE, alpha=0.6, linewidth=0)
    for row, one in enumerate(shown):
        colour = FINDING_COLOURS[one.finding]
        seeds = list(one.differences.values())
        axes.plot([one.mean or 0], [row], "o", color=colour, markersize=8.5, mec="white", mew=1.2, zorder=3)
        if one.interval:
            axes.plot(seeds, [row + 0.24] * len(seeds), "o", color=colour, markersize=3.2, alpha=0.55, mew=0)
            axes.plot(
                [one.interval.low, one.interval.high],
                [row, row],
                color=colour,
                linewidth=2.6,
                solid_capstyle="round",
            )
        failures = len(verdict.winners[one.choice].failed)
        for offset, text, style in (
            (12, f"{one.mean:+.4f}", {"color": INK}),
            (
                64,
                "no difference" if one.finding.startswith("no") else one.finding,
                {"color": colour, "fontweight": "normal" if colour == MUTED else "bold"},
            ),
            (140, runs(verdict, len(seeds)) + f", {failures} failed" * bool(failures), {"color": MUTED}),
        ):
            edge = axes.get_yaxis_transform()
            axes.annotate(text, (1, row), (offset, 0), edge, "offset points", va="center").update(style)

    baseline = label(verdict.baseline)
    direction = "lower" if verdict.metric in LOWER_IS_BETTER else "higher"
    axes.set_title(f"Each {noun(verdict.group)} against {baseline}:  {label(title, 64)}", pad=10)
    bars = ", with 95% intervals" * any(one.interval for one in shown)
    axes.set_xlabel(f"test {verdict.metric} minus {baseline}'s{bars} ({direction} is better)")
    axes.set_yticks(range(len(shown)), [label(one.choice) for one in shown], color=INK)
    axes.set_ylim(len(shown) - 0.4, -0.55)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x")
    note = (
        "Small dots are single seeds, the large dot their mean. A bar within the grey band is no difference "
        "that matters; any other that crosses zero gives no verdict."
    )
    return Chart("verdict", "Paired differences", note, figure)
