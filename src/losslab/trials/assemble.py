"""A trial's module and data, built from its config.

A mistake in the config shows here, before any training.
"""

import json
import math
from collections.abc import Callable
from typing import Any

import torch

from losslab.config.compose import Config
from losslab.config.schema import RunSettings, SchedulerSettings, split
from losslab.data.dataset import with_all_images
from losslab.data.module import ImageDataModule
from losslab.errors import UserError
from losslab.models.classifier import Classifier, Top
from losslab.training.evaluation import evaluation_batch_size
from losslab.training.module import TrainingModule
from losslab.training.objective import Objective
from losslab.training.optimization import Optimization
from losslab.training.schedules import Constant
from losslab.training.seeding import reseed
from losslab.trials.build import bind, blaming, build, build_data, locate
from losslab.trials.frozen import frozen_layers
from losslab.trials.model import build_model
from losslab.trials.objective import build_objective
from losslab.trials.replayable import capture_of

ACTIVATIONS = 2**21  # values in a batch for evaluation


def assemble(
    run: RunSettings,
    *,
    on_gpu: bool = False,
    processes: int = 1,
    sync_batchnorm: bool = False,
    cached: bool = False,
    all_images: bool = False,
    models: dict[str, Classifier] | None = None,
) -> tuple[TrainingModule, ImageDataModule]:
    """A check of many trials passes `models`, in which those that would be built alike share one.

    If `cached`, a frozen model is trained on its frozen layers' output, where the augmentation allows that.
    """
    dataset, settings = build_data(run.data, run.model)
    dataset = with_all_images(dataset, settings) if all_images else dataset
    models = {} if models is None else models
    if (key := json.dumps([run.model.model_dump(), dataset.fingerprint])) not in models:
        models.clear()
        models[key] = model = build_model(run.model, dataset, run.seed)
        if sync_batchnorm and run.model.freeze != "backbone":
            from timm.layers import convert_sync_batchnorm  # torch's drops the activation that timm fuses in

            model.backbone = convert_sync_batchnorm(model.backbone)
        model.freeze(run.model.freeze)
    model = models[key]
    model.head.requires_grad_()
    cached = (
        cached
        and bool(model.start and settings.views)
        and not (settings.mixup or settings.cutmix or settings.transform)
    )
    frozen = frozen_layers(model, on_gpu=on_gpu) if cached else None
    eval_batch_size = evaluation_batch_size(model.architecture.input_size, on_gpu=on_gpu)

    def new_objective() -> Objective:
        reseed(run.seed, "loss weights")
        return build_objective(
            run.loss,
            num_classes=len(dataset.classes),
            embedding_size=model.embedding_size,
            class_counts=dataset.class_counts,
            max_epochs=run.trainer.max_epochs,
        )

    module = TrainingModule(
        Top(model) if frozen else model,
        new_objective(),
        _optimization(run),
        seed=run.seed,
        capture=capture_of(run),
        compile=run.trainer.compile,
    )
    data = ImageDataModule(
        dataset,
        settings,
        seed=run.seed,
        per_class=module.objective.per_class,
        transform=build(settings.transform, "data.transform") if settings.transform else None,
        eval_batch_size=max(eval_batch_size, ACTIVATIONS // math.prod(frozen.shape))
        if frozen
        else eval_batch_size,
        frozen=frozen,
    )
    _try_out(run, module, data, new_objective(), data.batch_size(processes))
    return module, data


def _optimization(run: RunSettings) -> Optimization:
    optimizer = {key: value for key, value in run.optimizer.items() if key != "name"}
    if "lr" in optimizer and not (isinstance(lr := optimizer["lr"], int | float) and 0 < lr < float("inf")):
        raise UserError(f"optimizer.lr={optimizer['lr']} should be greater than 0.")
    if optimizer.get("momentum") == 0 and optimizer.get("nesterov"):
        optimizer["nesterov"] = False  # the same update, which torch refuses under that name

    use, node = split(SchedulerSettings, run.scheduler, "scheduler")
    target = locate(node, "scheduler")
    if isinstance(target, type) and issubclass(target, Constant):
        if use.interval or use.monitor:
            raise UserError("scheduler.interval and scheduler.monitor are for torch's schedulers.")
        scheduler = build(node, "scheduler")
    elif "warmup" in node and target.__module__.startswith("torch."):
        raise UserError(f"{node['_target_']} takes no scheduler.warmup. Start from scheduler=custom.")
    else:
        scheduler = _unbuilt(node)
    return Optimization(
        bind(optimizer, "optimizer"), scheduler, use.interval, use.monitor or f"val/{run.select}"
    )


def _unbuilt(node: Config) -> Callable[..., Any]:
    """A scheduler waits for its optimizer, and so do the `schedulers` inside it."""
    inner = [each | {"_partial_": True} for each in node.get("schedulers", [])]
    return bind(node | ({"schedulers": inner} if inner else {}), "scheduler")


def _try_out(
    run: RunSettings, module: TrainingModule, data: ImageDataModule, spare: Objective, batch_size: int
) -> None:
    """Use each part once, on copies, for the faults that show only then."""
    steps = -(-len(data.dataset.train) // (batch_size * run.trainer.accumulate_grad_batches))
    optimization = module.optimization
    with blaming(run.optimizer, "optimizer"):
        optimization.optimizer(module.parameter_groups())
    with blaming(run.scheduler, "scheduler"):
        optimization.build(module.parameter_groups(), steps, steps * run.trainer.max_epochs, fuse=False)
    with blaming(run.loss, "loss"), torch.no_grad():
        shape = module.model.head.weight.shape
        labels = torch.arange(batch_size) // (data.per_class or 2) % shape[0]
        spare(torch.rand(batch_size, shape[1]), torch.rand(batch_size, shape[0]), labels)
    if data.transform:
        with blaming(data.settings.transform or {}, "data.transform"):
            next(iter(data.train_dataloader()))
