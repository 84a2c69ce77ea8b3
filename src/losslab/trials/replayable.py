"""Whether `trainer.capture=auto` may replay a trial's step.

A graph replays no Python. A number that a part changes between steps, or a weight that it replaces, would
silently keep its first value, so only parts that are known to do neither qualify.
"""

from typing import Literal

from losslab.config.schema import RunSettings
from losslab.trials.identity import WATCHERS
from losslab.trials.sources import targets

CALLBACKS = ("EarlyStopping", *WATCHERS)  # of Lightning's


def capture_of(run: RunSettings) -> bool | Literal["auto"]:
    if run.trainer.capture != "auto":
        return run.trainer.capture
    parts = run.model_dump(include={"model", "loss", "optimizer", "callbacks"})
    known = all(
        target.startswith(("losslab.", "torch.nn.", "torch.optim."))
        or (target.startswith("pytorch_lightning.") and target.endswith(CALLBACKS))
        for _, target in targets("", parts)
    )
    eager = run.trainer.compile or run.trainer.for_lightning.get("detect_anomaly")
    return "auto" if known and not eager else False
