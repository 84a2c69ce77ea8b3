"""How often the report's verdict calls equal losses different, and how often it finds a real gain.

Each study is made up, and has seeds alone for its luck. Its winners are chosen and judged by the report's
own code. verdict_coverage.py does the same with real models and images.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.special import stdtrit

from losslab.records.groups import group_trials
from losslab.records.trial import Trial
from losslab.records.verdict import Verdict, judge

NOISE = 0.005  # a run's own standard deviation; a seed adds as much again to all of its runs
CORRELATION = 0.9  # between a run's own luck on validation and on test data


@dataclass(frozen=True)
class Design:
    name: str
    search_seeds: int  # run by every setting
    further_seeds: int = 0  # run by each loss's winner alone
    settings: int = 1  # of each rival
    baseline_settings: int = 1
    rivals: int = 1
    test_images: int = 10_000  # scores are multiples of one over this
    skewed: bool = False  # a rival's luck has a long tail of bad runs, and the same mean


DESIGNS = (
    Design("One setting each, 2 seeds", 2),
    Design("One setting each, 5 seeds", 5),
    Design("One setting each, 3 seeds, 100 test images", 3, test_images=100),
    Design("8 rivals, 5 seeds", 5, rivals=8),
    Design("Best of 45 on 1 seed, then 5 more", 1, 5, settings=45),
    Design("Best of 45 on 3 seeds, then 5 more", 3, 5, settings=45),
    Design("Best of 45 on 5 seeds, and no more", 5, settings=45),
    Design("Best of 2 on 3 seeds, and no more", 3, settings=2),
    Design("8 rivals and the baseline, each best of 6 on 1 seed, then 5 more", 1, 5, 6, 6, rivals=8),
    Design("One setting each, 5 seeds, only the rival's runs skewed", 5, skewed=True),
)


def study(design: Design, gain: float, rng: np.random.Generator) -> Verdict:
    """Run a search, then further seeds of its winners. Rivals are truly ahead by `gain` x NOISE."""
    seeds = range(design.search_seeds + design.further_seeds)
    seed_luck = rng.standard_normal(len(seeds)).tolist()

    def run(loss: str, setting: int, seed: int) -> Trial:
        luck, blur = rng.standard_normal(2).tolist()
        if loss != "ce" and design.skewed:
            luck = 1 - rng.exponential()
        level = 0.8 + NOISE * (seed_luck[seed] + (gain if loss != "ce" else 0))
        val = level + NOISE * (CORRELATION * luck + (1 - CORRELATION**2) ** 0.5 * blur)
        test = round((level + NOISE * luck) * design.test_images) / design.test_images
        settings = {"loss.name": loss, "loss.beta": setting}
        samples = {"test": design.test_images}
        return Trial(
            here, "finished", seed, settings, {}, val={"f1": val}, test={"f1": test}, samples=samples
        )

    def verdict() -> Verdict:
        return judge(group_trials(trials)[0], "ce", "f1", tolerance=0, read=lambda *_: {})

    here = Path()
    budgets = {"ce": design.baseline_settings} | {f"rival {i}": design.settings for i in range(design.rivals)}
    trials = [
        run(loss, setting, seed)
        for loss, budget in budgets.items()
        for setting in range(budget)
        for seed in seeds[: design.search_seeds]
    ]
    if design.further_seeds:
        for loss, standing in verdict().winners.items():
            trials += [
                run(loss, standing.commonest.values["loss.beta"], seed)
                for seed in seeds[design.search_seeds :]
            ]
    return verdict()


def naive_call(verdict: Verdict) -> bool:
    """Whether a plain paired t-test on all of the winners' seeds finds any difference."""
    scores = {
        loss: np.array([trial.score("test", "f1") for trial in winner.finished])
        for loss, winner in verdict.winners.items()
    }
    baseline = scores.pop("ce")
    differences, n = np.array(list(scores.values())) - baseline, len(baseline)
    half = stdtrit(n - 1, 0.975) * differences.std(axis=1, ddof=1) / n**0.5
    return bool((abs(differences.mean(axis=1)) > half).any())


def false_positives(design: Design, studies: int) -> tuple[float, float]:
    """The share of studies of equal losses in which any is called different: by the report, and naively."""
    rng = np.random.default_rng(0)
    verdicts = (study(design, 0, rng) for _ in range(studies))
    calls = [(any(c.finding != "cannot tell" for c in one.comparisons), naive_call(one)) for one in verdicts]
    ours, naive = np.mean(calls, axis=0).tolist()
    return ours, naive


def power(design: Design, gain: float, studies: int) -> float:
    """The share of truly better rivals that are called better."""
    rng = np.random.default_rng(1)
    found = [one.finding == "better" for _ in range(studies) for one in study(design, gain, rng).comparisons]
    return float(np.mean(found))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--studies", type=int, default=4000, help="per design; a quarter as many for the gain"
    )
    studies = max(parser.parse_args().studies, 4)
    print("| Design | Equal losses called different | By a plain paired t-test | A gain of 3 sd is found |")
    print("|---|---:|---:|---:|")
    for design in DESIGNS:
        ours, naive = false_positives(design, studies)
        print(
            f"| {design.name} | {ours:.1%} | {naive:.1%} | {power(design, 3, studies // 4):.0%} |", flush=True
        )


if __name__ == "__main__":
    main()
