"""What is chosen or refused on machines that this is not. torch's answers are made up."""

import warnings

import pytest
import torch

from losslab.config.schema import RunSettings, check
from losslab.trials.hardware import Hardware
from tests.running import config, refusal

AUTO = ("trainer.accelerator=auto", "trainer.precision=auto")


@pytest.fixture
def cards(monkeypatch):
    def install(*capabilities):
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(capabilities))
        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(torch.cuda, "get_device_capability", capabilities.__getitem__)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda index: "Old Card")
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_90a", "sm_120", "compute_120"])

    return install


def hardware(*overrides):
    return Hardware.of(check(RunSettings, config("unused", *AUTO, *overrides)).trainer)


@pytest.mark.parametrize(
    ("devices", "gpus", "precision"),
    [("1", (0,), "bf16"), ("[2,0]", (2, 0), "bf16"), ("auto", (0, 1, 2), "fp16")],
)
def test_auto_is_the_fastest_precision_that_all_of_a_trials_cards_have(devices, gpus, precision, cards):
    cards((8, 0), (7, 5), (12, 0))
    found = hardware(f"trainer.devices={devices}")
    assert (found.gpus, found.processes, found.precision) == (gpus, len(gpus), precision)


def test_too_old_a_driver_is_named_with_the_ways_out(cards, monkeypatch, tmp_path):
    def unavailable():
        warnings.warn(
            "The NVIDIA driver on your system is too old (found version 12040). Please update", stacklevel=1
        )
        return False

    cards((8, 0))
    monkeypatch.setattr(torch.cuda, "is_available", unavailable)
    message = refusal(tmp_path, *AUTO)
    assert all(
        words in message for words in ("too old (found version 12040)", "cu126", "trainer.accelerator=cpu")
    )


@pytest.mark.parametrize("capability", [(6, 0), (7, 0)], ids=["P100", "V100"])
def test_a_card_without_kernels_is_named(capability, cards, tmp_path):
    cards(capability)
    assert all(words in refusal(tmp_path, *AUTO) for words in ("no kernels for the Old Card", "cu126"))


@pytest.mark.parametrize("asked", ["auto", "mps", "gpu"])
def test_apples_gpu_is_used(asked, cards, monkeypatch):
    cards()
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert hardware(f"trainer.accelerator={asked}") == Hardware("mps")
