"""The parts of a trial, built from its config. A mistake in the config shows here, before any training."""

import torch

from losslab.config.compose import Config
from losslab.config.schema import RunSettings, check
from losslab.data.module import ImageDataModule
from losslab.training.engine import synchronise_batchnorm
from losslab.training.gather import world
from losslab.training.module import Recipe, TrainingModule
from losslab.training.streams import reseed
from losslab.trials.build import build, build_data, build_objective, build_optimizer, without_name
from losslab.trials.model import build_model


def assemble(config: Config, device: torch.device, precision: str) -> TrainingModule:
    run = check(RunSettings, config)
    trainer = run.trainer
    dataset, data_settings = build_data(run.data)
    recipe = Recipe(
        optimizer=build_optimizer(run.optimizer),
        schedule=build(without_name(run.scheduler), "scheduler"),
        epochs=trainer.max_epochs,
        seed=run.seed,
        bf16=precision == "bf16",
        clip=trainer.gradient_clip_val,
        capture=trainer.capture,
        compile=trainer.compile,
    )
    rank, size = world()

    reseed(run.seed, "weights")
    model = build_model(run.model, dataset)
    if size > 1 and device.type == "cuda":
        model.backbone = synchronise_batchnorm(model.backbone)
    model.freeze(run.model.freeze)
    reseed(run.seed, "loss weights")
    objective = build_objective(
        run.loss,
        num_classes=len(dataset.classes),
        embedding_size=model.embedding_size,
        class_counts=dataset.class_counts,
        max_epochs=trainer.max_epochs,
    )
    data = ImageDataModule(
        dataset,
        data_settings,
        seed=run.seed,
        per_class=objective.per_class,
        accumulate=trainer.accumulate_grad_batches,
        device=device,
        rank=rank,
        world_size=size,
    )
    model.place(device)
    return TrainingModule(model, objective.to(device), data, recipe)
