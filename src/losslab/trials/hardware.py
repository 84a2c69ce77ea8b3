"""What this machine has, and what a trial will therefore really use. torch is imported only when asked."""

import re
import warnings
from dataclasses import dataclass

from losslab.config.schema import TrainerSettings
from losslab.errors import UserError


@dataclass(frozen=True)
class Hardware:
    """By default, what any trial can be checked on."""

    accelerator: str = "cpu"  # or cuda, or mps
    gpus: tuple[int, ...] = ()
    processes: int = 1  # on each node
    nodes: int = 1
    precision: str = "fp32"

    @classmethod
    def of(cls, trainer: TrainerSettings, gpus: tuple[int, ...] | None = None) -> "Hardware":
        """On the given GPUs, or else on those that the settings name, or else on the first ones."""
        kind, count = accelerator(trainer), processes(trainer)
        named = trainer.devices if isinstance(trainer.devices, list) else range(count)
        gpus = (gpus or tuple(named)) if kind == "cuda" else ()
        return cls(kind, gpus, count, trainer.num_nodes, _precision(trainer.precision, kind, gpus))

    @property
    def world_size(self) -> int:
        return self.processes * self.nodes

    def describe(self) -> str:
        import torch

        threads = torch.get_num_threads()
        names = {"cpu": f"CPU, {threads} thread{'s' * (threads > 1)}", "mps": "Apple GPU"}
        name = names.get(self.accelerator) or torch.cuda.get_device_name(self.gpus[0])
        return name if self.world_size == 1 else f"{self.world_size} x {name}"


def accelerator(trainer: TrainerSettings) -> str:
    import torch

    asked, devices = trainer.accelerator, trainer.devices
    if asked == "cpu":
        if isinstance(devices, list):
            raise UserError(f"trainer.devices={devices} names GPUs. For CPU processes, give their number.")
        return "cpu"
    present = torch.cuda.device_count() if asked != "mps" else 0
    kind = "cuda" if present else "mps" if asked != "cuda" and torch.backends.mps.is_available() else "cpu"
    needed = max(devices) + 1 if isinstance(devices, list) else 1 if devices == "auto" else devices
    if kind == "cpu" and asked == "auto" and devices in (1, "auto"):
        return kind
    if needed > (present := present or int(kind == "mps")):
        setting = f"accelerator={asked}" if devices in (1, "auto") else f"devices={devices}"
        raise UserError(
            f"trainer.{setting}, but PyTorch sees {present} GPUs. "
            "To use CPU processes, set trainer.accelerator=cpu."
        )
    return kind


def gpu_count(trainer: TrainerSettings) -> int:
    """The CUDA devices that trials may use."""
    import torch

    return torch.cuda.device_count() if accelerator(trainer) == "cuda" else 0


def processes(trainer: TrainerSettings) -> int:
    """Of one trial, on each node."""
    if trainer.devices == "auto":
        return max(1, gpu_count(trainer))
    return len(trainer.devices) if isinstance(trainer.devices, list) else trainer.devices


def check_gpu(index: int, way_out: str) -> tuple[int, int]:
    """The card's compute capability. A card that is counted may yet be of no use to this PyTorch."""
    import torch

    advice = (
        "Install the cu126 wheels of torch and torchvision, which suit older drivers and cards "
        f"(see PyTorch's page Get Started), or use the CPU: {way_out}"
    )
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        if not torch.cuda.is_available():
            cause = str(caught[0].message).split(". Please")[0] if caught else "Its driver may be too old"
            raise UserError(
                f"There is a GPU, but PyTorch {torch.__version__}, built for CUDA {torch.version.cuda}, "
                f"cannot start it. {cause}. Update the driver. {advice}"
            )
        capability = torch.cuda.get_device_capability(index)
    built = [divmod(int(re.sub(r"\D", "", each)), 10) for each in torch.cuda.get_arch_list() if "sm_" in each]
    if built and capability < min(built):
        raise UserError(
            f"PyTorch {torch.__version__} has no kernels for the {torch.cuda.get_device_name(index)}, of "
            f"compute capability {capability[0]}.{capability[1]}. {advice}"
        )
    return capability


def _precision(asked: str, kind: str, gpus: tuple[int, ...]) -> str:
    import torch

    if kind == "cuda":
        generation = min(check_gpu(gpu, "trainer.accelerator=cpu")[0] for gpu in gpus)
        if asked == "bf16" and generation < 8:
            raise UserError(
                f"trainer.precision=bf16 needs a newer GPU than the {torch.cuda.get_device_name(gpus[0])}. "
                "Use auto or fp16."
            )
        fastest = "bf16" if generation >= 8 else "fp16" if generation == 7 else "fp32"
    elif kind == "mps":
        fastest = "fp32"
    else:
        has = torch.cpu.get_capabilities()
        fastest = "bf16" if has.get("avx512_bf16") or has.get("amx_bf16") else "fp32"
        asked = asked.replace("fp16", "bf16")  # as Lightning does on a CPU
    return fastest if asked == "auto" else asked
