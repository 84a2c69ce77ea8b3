"""What a recipe's trials will take on this machine, from a few timed steps."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from losslab.config.compose import Config
from losslab.config.schema import RunSettings, check
from losslab.data.module import HALVES
from losslab.sweeps.machine import divide
from losslab.training.capture import WARM_UP_PASSES, capture
from losslab.training.evaluation import Evaluation
from losslab.training.gather import Embedded
from losslab.training.probe import fit_head
from losslab.trials.hardware import Hardware
from losslab.trials.identity import identify
from losslab.trials.job import Job
from losslab.trials.session import Session
from losslab.trials.trainer import PRECISIONS, lightning_state

# Seconds that the framework adds, on the slower of the machines in docs/performance.md.
PER_STEP, PER_EPOCH, PER_TRIAL, PER_MILLION_WEIGHTS = 0.001, 0.015, 0.25, 0.03
WORKER_START, REPORT = 12.0, 12.0
PIXELS = 8 * 224**2  # in a batch that is timed on a CPU
SCORED = 1000  # embeddings on which the metrics are timed


@dataclass(frozen=True)
class Cost:
    """Seconds on the clock, with all workers busy."""

    start: float  # of the workers, and the frozen layers' one pass
    repeat: float  # one trial of every loss on every fold
    ending: float  # the last training and the report
    workers: int
    device: str

    def total(self, repeats: int) -> float:
        """Each try of the search counts as a repeat."""
        return self.start + repeats * self.repeat + self.ending


def measure(configs: Sequence[Config], folds: int) -> Cost:
    """From one config for each loss. Building them checks every setting."""
    run = check(RunSettings, configs[0])
    hardware, slots = Hardware.of(run.trainer), divide([run], len(configs) * folds)
    threads, models = torch.get_num_threads(), {}  # type: ignore[var-annotated]
    torch.set_num_threads(run.trainer.threads or slots[0].threads or threads)
    try:
        with lightning_state(Hardware()), torch.random.fork_rng(devices=[]):
            timer, trials = None, []
            for config in configs:
                session = Session(Job(config), identify(config), Hardware(), lambda message: None, models)
                timer = timer or _Timer(session, hardware)
                trials.append(timer.trial(session))
    finally:
        torch.set_num_threads(threads)
    assert timer
    dataset, workers = session.data.dataset, max(1, len(slots) // hardware.processes)
    trained, held_out = len(dataset.train), len(dataset.val) + len(dataset.test)
    late = 0 if folds > 1 else held_out  # images that only the last training needs augmented
    first_pass = timer.plain_view * (trained + held_out) + timer.other_views * (trained + held_out - late)
    rounds = max(sum(trials) * folds / workers, max(trials)) + min(trials) / 2  # a worker idles at the end
    return Cost(
        start=WORKER_START + first_pass / workers,
        repeat=rounds,
        ending=REPORT + max(trials) * (1 + held_out / trained) + timer.other_views * late,
        workers=workers,
        device={"cpu": "CPU", "mps": "Apple GPU"}.get(hardware.accelerator, "GPU"),
    )


class _Timer:
    """Times the parts of a trial that all losses share, in seconds per image or per step."""

    def __init__(self, session: Session, hardware: Hardware) -> None:
        module, data = session.module, session.data
        self.device = device = torch.device(
            f"cuda:{hardware.gpus[0]}" if hardware.gpus else hardware.accelerator
        )
        if hardware.gpus:
            torch.cuda.set_device(device)
        precision = HALVES.get(PRECISIONS[hardware.precision], torch.float32)
        half = partial(torch.autocast, device.type, precision, enabled=precision != torch.float32)
        model, batch, train = module.model, data.batch_size(1), data.dataset.train
        model.whole.place(device)
        few = batch if hardware.gpus else max(2, min(batch, PIXELS // model.architecture.input_size**2))
        inputs = torch.from_numpy(train.read(np.arange(few) % len(train))).permute(0, 3, 1, 2).to(device)

        self.plain_view = self.other_views = 0.0
        if frozen := data.frozen:
            self.plain_view = self._seconds(lambda: frozen.compute(inputs, torch.float32)) / few
            others = min(data.settings.views or 1, data.augmentation.distinct_views) - 1
            self.other_views = (
                others and others * self._seconds(lambda: frozen.compute(inputs, precision)) / few
            )
            few = batch if len(frozen.shape) == 1 else few
            inputs = torch.randn(few, *frozen.shape, device=device)

        def loss_of(inputs: Tensor) -> Tensor:
            return model(inputs)[1].square().mean()

        def passes() -> None:
            with half():
                loss = loss_of(inputs)
            loss.backward()

        model.train()
        optimizer = module.optimization.build(module.parameter_groups(), 1, 1, fuse=device.type != "mps")[
            "optimizer"
        ]
        self.passes = self._seconds(passes) * batch / few
        self.update = self._seconds(lambda: optimizer.step(lambda: torch.zeros(()))) + PER_STEP
        self.replay = 0.0
        if module.captures and len(hardware.gpus) == 1:
            with half():
                graph = capture(loss_of, [inputs], model, only_light=module.captures == "auto")
                self.replay = self._seconds(lambda: graph.replay([inputs])) if graph else 0.0
        with torch.no_grad():
            self.embed = self._seconds(lambda: model.eval().embed(inputs)) / few
        model.whole.place(torch.device("cpu")).zero_grad()
        self.writing = PER_MILLION_WEIGHTS * sum(each.numel() for each in module.parameters()) / 1e6

        classes, width = model.head.weight.shape
        labels = torch.arange(SCORED) % classes
        points = torch.randn(SCORED, width) + 3 / math.sqrt(width) * torch.randn(classes, width)[labels]
        embedded = Embedded(points, labels, np.arange(SCORED))
        self.score = self._seconds(lambda: Evaluation.of(embedded, model.head)) / SCORED
        self.probe = self._seconds(lambda: fit_head(nn.Linear(width, classes), points, labels)) / SCORED

    def trial(self, session: Session) -> float:
        module, data, trainer = session.module, session.data, session.run.trainer
        sizes, batch, epochs = data.dataset, data.batch_size(1), trainer.max_epochs
        classes, width = module.model.head.weight.shape
        labels = (torch.arange(batch) // (data.per_class or 2) % classes).to(self.device)
        outputs = [
            torch.randn(batch, size, device=self.device, requires_grad=True) for size in (width, classes)
        ]
        objective = module.objective.to(self.device)
        replays = bool(module.captures and self.replay)
        step = (self.replay if replays else self.passes) + self.update
        step += self._seconds(lambda: objective(*outputs, labels).backward())

        validations = 1 + math.ceil(epochs / trainer.for_lightning.get("check_val_every_n_epoch", 1))
        scored = validations * max(len(sizes.val), SCORED // 4) + len(sizes.test)
        fitted = module.fits_head * (validations + 1) * len(sizes.train)
        epoch = math.ceil(len(sizes.train) / batch) * step + PER_EPOCH + self.writing
        return (
            PER_TRIAL
            + replays * (WARM_UP_PASSES + 1) * self.passes
            + epochs * epoch
            + scored * (self.embed + self.score)
            + fitted * (self.embed + self.probe)
        )

    def _seconds(self, work: Callable[[], Tensor | object]) -> float:
        """The mean of a few calls, after one that warms up."""
        times: list[float] = []
        while len(times) < 2 or (sum(times) < 0.1 and len(times) < 20):
            began = time.perf_counter()
            work()
            if self.device.type != "cpu":
                getattr(torch, self.device.type).synchronize()
            times.append(time.perf_counter() - began)
        return sum(times[1:]) / (len(times) - 1)
