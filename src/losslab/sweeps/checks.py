"""Finding the mistakes in a sweep's settings before the first trial trains."""

import json
from collections.abc import Sequence

from losslab.config.schema import RunSettings, check
from losslab.trials.build import build, build_data, build_objective, build_optimizer, without_name
from losslab.trials.trial import Trial

ANY_WIDTH = 8


def check_trials(trials: Sequence[Trial]) -> None:
    """Build each distinct part once."""
    seen: set[str] = set()

    def is_new(*nodes: object) -> bool:
        size = len(seen)
        seen.add(json.dumps(nodes))
        return len(seen) > size

    for trial in trials:
        config = trial.config
        dataset, _ = build_data(config["data"])
        build_optimizer(config["optimizer"])
        if is_new(config["scheduler"], config["logger"]):
            build(without_name(config["scheduler"]), "scheduler")
            build(config["logger"], "logger")
        if is_new(config["loss"], trial.identity["data"]):
            build_objective(
                config["loss"],
                num_classes=len(dataset.classes),
                embedding_size=ANY_WIDTH,
                class_counts=dataset.class_counts,
                max_epochs=config["trainer"]["max_epochs"],
            )
        if is_new(config["model"], dataset.preprocessing.size):
            from losslab.trials.model import build_model

            build_model(check(RunSettings, config).model, dataset)
