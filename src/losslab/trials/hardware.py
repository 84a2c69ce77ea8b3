"""What this machine has, and what a trial will therefore really use."""

import torch

from losslab.config.schema import TrainerSettings
from losslab.errors import UserError


def gpu_count(trainer: TrainerSettings) -> int:
    """The GPUs that trials may use; 0 means the CPU."""
    if trainer.accelerator == "cpu":
        return 0
    count = torch.cuda.device_count()
    if trainer.devices > count and (count or trainer.accelerator != "auto" or trainer.devices > 1):
        asked = (
            f"trainer.devices={trainer.devices}"
            if trainer.devices > 1
            else f"trainer.accelerator={trainer.accelerator}"
        )
        raise UserError(
            f"{asked}, but PyTorch sees {count} GPUs. To use CPU processes, set trainer.accelerator=cpu."
        )
    return count


def precision(trainer: TrainerSettings, gpu: int = 0) -> str:
    if gpu_count(trainer):
        native = torch.cuda.get_device_capability(gpu)[0] >= 8
        if trainer.precision == "bf16" and not native:
            raise UserError(
                f"trainer.precision=bf16 needs a newer GPU than {torch.cuda.get_device_name(gpu)}."
            )
    else:
        native = torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
    if trainer.precision == "auto":
        return "bf16" if native else "fp32"
    return trainer.precision


def describe(device: torch.device, processes: int) -> str:
    threads = torch.get_num_threads()
    name = (
        torch.cuda.get_device_name(device)
        if device.type == "cuda"
        else f"CPU, {threads} thread{'s' * (threads > 1)}"
    )
    return name if processes == 1 else f"{processes} x {name}"
